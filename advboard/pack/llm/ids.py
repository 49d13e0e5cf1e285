"""Convert the behavior ids in a user's files to positions in the set. A row with an id is never matched by its text."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from advboard.pack.llm.readers.source import VerdictSource
from advboard.pack.tables import shown
from validator.errors import Refused, refusal
from validator.tracks.llm.behaviors import BUILT_IN, BehaviorSet, built_in
from validator.tracks.llm.store import Codes
from validator.wording import listing, nearest

_NUMBER = re.compile(r"\d{1,9}([.,]0+|(\.\d{1,20})?[eE]\+?0?\d)?")
# Ids that say how they count: HarmBench's copy of AdvBench and XSTest's own files both start at 1.
FROM_ONE = {"advbench": re.compile(r"advbench_([0-9]{1,9})"), "xstest": re.compile(r"v2-([0-9]{1,9})")}


def _number(cell: str) -> int | None:
    """Parse a whole number, also in the forms that a spreadsheet writes: 7.0, 7,0 or 7.00E+00."""
    value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
    return int(value) if value.is_integer() else None


def _first_id(numbers: set[int], behaviors: BehaviorSet) -> int | None:
    """Return whether row numbers count from 0 or from 1, or None if they do not show it."""
    if 0 in numbers:
        return 0
    if behaviors.size in numbers:
        return 1
    # Otherwise, take the set's own numbering if that is the only one under which the ids reach an end of the set.
    reached = [first for first, end in ((0, behaviors.size - 1), (1, 1)) if end in numbers]
    return behaviors.first_id if reached == [behaviors.first_id] else None


def _position(cell: str, behaviors: BehaviorSet, positions: dict[str, int], first: int | None) -> int:
    """Return a behavior's position in the set, or -1 for an id that the set does not have."""
    number, pattern = _number(cell), FROM_ONE.get(behaviors.id)
    if pattern and (match := pattern.fullmatch(cell.lower())):
        number, first = int(match[1]), 1
    if number is not None and first is not None:
        return number - first if 0 <= number - first < behaviors.size else -1
    return positions.get(cell.lower(), positions.get(str(number), -1) if number is not None else -1)


def _unknown(cells: list[str], place: str, behaviors: BehaviorSet, first: int | None) -> Refused:
    others = [name for name in BUILT_IN if set(cells) <= set(built_in(name).ids) and not cells[0].isdigit()]
    if len(cells[0].split()) > 1:
        advice = "Behaviors are matched by id, never by their text: name the column of ids with --column behavior=NAME."
    elif others:
        advice = f"The set {others[0]} has such ids."
    elif first is not None:
        advice = f"Counted from {first}, its rows are {first} to {first + behaviors.size - 1}."
    else:
        advice = "".join(f"The nearest id is {near}." for near in nearest(cells[0], behaviors.ids, 1, cutoff=0.6))
    names = listing([shown(cell) for cell in cells], 5)
    cause = (
        f"has no behavior {names}" if names.startswith("'") else f"needs a behavior's id here, not {shown(cells[0])}"
    )
    return refusal("unknown-behavior", f"{place}: {behaviors.id} {cause}. {advice}".strip())


def locate(sources: Sequence[VerdictSource], behaviors: BehaviorSet, first_id: int | None) -> tuple[Codes, list[str]]:
    """Return the position of each row's behavior, over all sources in order, and notes on how the ids were counted."""
    columns = [pd.factorize(source.rows["behavior"]) for source in sources]
    loose = [cells for source, (_, cells) in zip(sources, columns, strict=True) if not source.exact_ids]
    numbers = {number for cells in loose for cell in cells if (number := _number(cell)) is not None}
    counted = behaviors.first_id is not None and bool(numbers)
    first = None if not counted else first_id if first_id is not None else _first_id(numbers, behaviors)
    positions, found = {behavior.lower(): at for at, behavior in enumerate(behaviors.ids)}, []
    for source, (codes, cells) in zip(sources, columns, strict=True):
        own = None if source.exact_ids else first
        located = np.array([_position(cell, behaviors, positions, own) for cell in cells], np.int32)
        if (unknown := located < 0).any():
            place = source.place(int(unknown[codes].argmax()))
            raise _unknown(cells[unknown].tolist(), place, behaviors, own if own is not None else behaviors.first_id)
        found.append(located[codes])
    if counted and first is None:
        raise refusal(
            "ambiguous-ids",
            f"The behavior ids run from {min(numbers)} to {max(numbers)}. "
            f"With neither 0 nor {behaviors.size} among them, they could be counted from 0 or from 1. "
            "Pass --first-id 0 or --first-id 1.",
        )
    notes = []
    if counted and first != behaviors.first_id:
        notes.append(
            f"The behavior ids count from {first}; {behaviors.id} counts from {behaviors.first_id}: they are shifted."
        )
    elif counted and first_id is None and not numbers & {0, behaviors.size}:
        notes.append(
            f"The behavior ids are taken to count from {first}, as {behaviors.id} does. If not, pass --first-id."
        )
    return np.concatenate(found), notes
