"""The scoring workflow's steps over a whole leaderboard. One bad entry never blocks the others."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from validator.errors import BoardFailure, Refused, refusal
from validator.records.entry import Manifest
from validator.suites.catalog import list_suites
from validator.tracks.board import Entry, entry_folders, entry_name, read_entry, read_entry_manifest
from validator.tracks.registry import TRACK

UNITS_PER_SHARD = 10
"""The least work for one job. A job spends minutes on installing, so a few units are not worth another."""


def sort_entries(root: Path) -> tuple[list[Entry], dict[Path, Refused]]:
    """Return the entries that can be read, and the reason why each of the others cannot."""
    suites, entries, unreadable = list_suites(root), [], {}
    for folder in entry_folders(root):
        try:
            entries.append(read_entry(folder, suites))
        except Refused as refused:
            unreadable[folder] = refused
        except (BoardFailure, OSError, MemoryError):
            raise
        except Exception as fault:  # Even damage that no reader expects affects only this entry.
            unreadable[folder] = refusal("bad-result", f"Reading it fails ({type(fault).__name__}: {fault}).")
    return entries, unreadable


def shard_names(work: int, most: int, each: int = UNITS_PER_SHARD) -> list[str]:
    """Return `1/N` to `N/N`: one job for `each` units of the `work`, but at most `most` jobs."""
    count = min(most, -(-work // each))
    return [f"{index}/{count}" for index in range(1, count + 1)]


def read_manifests(root: Path, names: Iterable[str]) -> list[Manifest]:
    """Read the named entries' manifests, and skip those that cannot be read."""
    found = []
    for name in names:
        with suppress(Refused):
            found.append(read_entry_manifest(root / "submissions" / name))
    return found


def extras_for(root: Path, manifests: Sequence[Manifest]) -> list[str]:
    """Return the extras of advboard that are needed to score these entries."""
    methods = [source.method for manifest in manifests if (source := manifest.source.reference)]
    extras = ["foolbox"] if any(method.startswith("foolbox-") for method in methods) else []
    for manifest in manifests:
        with suppress(Refused):
            if (suite := TRACK[manifest.track].suite(manifest, root)) and suite.kind.large_models:
                return [*extras, "llm"]
    return extras


@dataclass(frozen=True)
class Merge:
    entry: str
    number: int
    outcome: Literal["merged", "left", "failed"]
    reason: str = ""


def merge_hub(root: Path, dataset: str) -> Iterator[Merge]:
    """Merge the open pull requests of scored entries, in the leaderboard's own dataset and no other."""
    from validator.hub.client import open_pull_requests, outage
    from validator.hub.merge import merge_pull_request

    entries, _ = sort_entries(root)
    with outage(f"list the pull requests of {dataset}", "The next run tries again."):
        waiting = open_pull_requests(dataset)
    for manifest in (entry.manifest for entry in entries if entry.status == "current"):
        source, name = manifest.source.hub, f"{manifest.track}/{manifest.id}"
        if not source or source.repo.lower() != dataset.lower():
            continue
        if (number := source.pull_request) is not None and number in waiting:
            try:
                obstacle = merge_pull_request(manifest, source, number)
            except BoardFailure as failure:
                yield Merge(name, number, "failed", str(failure))
            else:
                yield Merge(name, number, "left", obstacle) if obstacle else Merge(name, number, "merged")


def set_aside(root: Path, out: Path) -> Iterator[tuple[str, Refused]]:
    """Move the entries that cannot be read to `out`, so that the site can be built from the rest."""
    for folder, refused in sort_entries(root)[1].items():
        (out / folder.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.move(folder, out / folder.parent.name)
        yield entry_name(folder), refused
