"""Keeping one entry's fault from stopping everybody's tables and pages."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from validator.errors import Problem, Refused
from validator.tracks.board import Entry, entry_folders, read_entry

T = TypeVar("T")


def sound_entries(root: Path, track: str, *, without: str = "") -> list[Entry]:
    """Read a track's entries, apart from the id `without`.

    A damaged one is skipped, because it must not stop another team's command. `table` names it.
    """
    found = []
    for folder in entry_folders(root):
        if folder.parent.name == track and folder.name != without:
            with suppress(Refused):
                found.append(read_entry(folder, {}))
    return found


def _accepted(entry: Entry) -> str:
    return entry.result.accepted_at if entry.result else ""


def without_faulty(entries: Sequence[Entry], make: Callable[[list[Entry]], T]) -> tuple[T, dict[Entry, Problem]]:
    """Call `make` on as many of the entries as it can take, and return a warning for each of the others.

    Where entries fail only together, the later one is left out. A failure with no entry at all is raised.
    """
    try:
        return make(list(entries)), {}
    except Exception:  # It is found again below, with the entry that causes it.
        made = make([])
    kept: set[Entry] = set()
    faults = {}
    waiting = [sorted(entries, key=_accepted)]
    while waiting:
        part = waiting.pop()
        trial = kept.union(part)
        try:
            made, kept = make([entry for entry in entries if entry in trial]), trial
        except Exception as error:
            if len(part) > 1:
                waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
                continue
            manifest = part[0].manifest
            cause = f"{type(error).__name__}: {error}"[:300]
            message = f"{manifest.track}/{manifest.id} is left out, since showing it fails ({cause})."
            faults[part[0]] = Problem("page-failed", f"{message} Please report this fault in advboard.", warning=True)
    return made, faults
