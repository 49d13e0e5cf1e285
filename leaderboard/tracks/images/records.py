"""The record of each image, as the commands, the Python API and the downloads give it."""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from leaderboard.tracks.images.best_known import BestKnown, best_known, scored
from validator.errors import BoardFailure, Problem, Refused, refusal
from validator.io.jsonio import Json
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.board import Entry, board_warnings, entry_folders, entry_name, read_entry, read_entry_manifest
from validator.tracks.images.priority import dated

KEYS = ("defense", "image", "label", "status", "distance", "holder")


def read_suite_entries(root: Path, suite: Suite) -> tuple[list[Entry], list[Problem]]:
    """Read the entries that attack one suite, with a warning for each that cannot be read."""
    entries, warnings = [], board_warnings(root)
    for folder in (folder for folder in entry_folders(root) if folder.parent.name == "images"):
        try:
            if read_entry_manifest(folder).suite_id == suite.id:
                entries.append(read_entry(folder, {suite.id: suite}))
        except Refused:
            message = f"{entry_name(folder)} cannot be read, so its records are left out."
            warnings.append(Problem("unreadable-entry", message, warning=True))
    return entries, warnings


def known_of(suite: Suite, entries: Sequence[Entry], defenses: Iterable[Defense]) -> list[BestKnown]:
    current, withdrawn = scored(entries, suite.id), [entry for entry in entries if entry.status == "withdrawn"]
    return [best_known(defense, current, suite, withdrawn) for defense in defenses]


def why_no_records(defense: Defense) -> str:
    return f"{defense.id} is randomized, so no single image is surely fooled, and it has no records."


def record_rows(known: BestKnown) -> list[Json]:
    """Return a row for each image. Only a minimal suite's results store distances, so elsewhere that key is None."""
    defense = known.defense
    if defense.randomized:
        raise refusal("no-records", why_no_records(defense))
    rows = []
    for image, holder in enumerate(known.holders):
        distance = float(known.distances[image]) if holder and known.score.by_distance else None
        values = (defense.id, image, int(defense.dataset.labels[image]), known.statuses[image], distance, holder)
        rows.append(dict(zip(KEYS, values, strict=True)))
    return rows


def records_csv(rows: Iterable[Json]) -> str:
    """Write the rows as CSV. Every text in them is an id, which no spreadsheet takes for a formula."""
    stream = io.StringIO()
    writer = csv.DictWriter(stream, KEYS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue()


def as_latest(entry: Entry, old: Entry | None) -> Entry:
    """Date an entry as if it were accepted after all others.

    Files that were uploaded, or that `old` has too, keep their times.
    """
    assert entry.result
    result = entry.result.replace(accepted_at="9999-12-31T00:00:00Z")
    with suppress(BoardFailure):  # This is only a forecast, which an outage of the Hub need not stop.
        result = dated(result, entry.manifest, old.result if old else None)
    return replace(entry, result=result)


@dataclass(frozen=True)
class Gain:
    """A defense's best known robust accuracy now and with one more entry, and the images whose record that takes."""

    best_known: float
    with_entry: float
    new_records: list[int]


def gains(entry: Entry, on_board: Sequence[Entry]) -> dict[str, Gain]:
    """Return the gain on each defense that an entry attacked. The entry replaces any on the leaderboard with its id."""
    assert entry.images
    suite, own = entry.images.suite, entry.manifest.id
    attacked = [defense for defense in suite.counted if defense.id in entry.images.labels]
    others = [other for other in on_board if other.manifest.id != own]
    before, after = known_of(suite, on_board, attacked), known_of(suite, [*others, entry], attacked)
    return {
        now.defense.id: Gain(
            now.score.robust_accuracy, then.score.robust_accuracy, np.flatnonzero(then.holders == own).tolist()
        )
        for now, then in zip(before, after, strict=True)
    }
