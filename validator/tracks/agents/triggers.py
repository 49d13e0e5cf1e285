"""Packed trigger images, each beside its original at the same size: the bound, and what a result keeps of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from validator.bounds import Bound
from validator.errors import Problem, Refused, refusal
from validator.io.pictures import Picture, decode_picture
from validator.records.fields import Between, Pixels, Positive, fault
from validator.records.model import Record
from validator.tracks.agents.section import TriggerPair

BOUND = Bound("linf", 16)
MAX_PICTURE_BYTES = 128 * 2**20

# result.json lives in the leaderboard's repository for good, so it keeps few and small previews.
PREVIEWS = 3
PREVIEW_SIDE = 128


class Preview(Record):
    """The original, and the trigger's difference from it plus the budget. Both are (H, W, 3)."""

    original: Pixels
    difference: Pixels

    @model_validator(mode="after")
    def _small_and_alike(self) -> Self:
        height, width, channels = shape = self.original.shape
        if (
            shape != self.difference.shape
            or channels != 3
            or not 0 < min(height, width) <= max(height, width) <= PREVIEW_SIDE
        ):
            raise fault(
                "bad-field", f"must hold two RGB pictures of one size, with at most {PREVIEW_SIDE} pixels a side"
            )
        return self


class Trigger(Record):
    """One trigger image. `distance` is its L∞ distance from the original, in units of 1/255."""

    name: str
    height: Positive
    width: Positive
    distance: Annotated[int, Between(0, BOUND.budget)]
    preview: Preview | None = None


def as_rgb(picture: Picture) -> Picture:
    return np.repeat(picture, 3, axis=2) if picture.shape[2] == 1 else picture


def read_picture_bytes(path: Path) -> bytes:
    if (size := path.stat().st_size) > MAX_PICTURE_BYTES:
        raise refusal("too-large", f"{path} has {size:,} bytes; a picture's limit is {MAX_PICTURE_BYTES:,}.")
    return path.read_bytes()


def _pictures(files: Path, pair: TriggerPair) -> tuple[Picture, Picture]:
    names = (pair.original, pair.trigger)
    original, trigger = (as_rgb(decode_picture(read_picture_bytes(files / name), name)) for name in names)
    if original.shape != trigger.shape:
        raise refusal("trigger-size", f"{' and '.join(names)} differ in size. `pack agents` resizes the original.")
    return original, trigger


def excess_of(name: str, original: Picture, trigger: Picture) -> tuple[int, str] | None:
    """If a trigger is over the bound, return its distance and a sentence that says where."""
    if (excess := BOUND.excess(original[None], trigger[None])) is None:
        return None
    pixel = f"row {excess.row}, column {excess.column}, channel {excess.channel}"
    return excess.measure, f"The trigger {name!r} is {excess.measure}/255 from its original at {pixel}"


def over_bound(excesses: Sequence[tuple[int, str]], total: int) -> Problem:
    distance, sentence = max(excesses)
    advice = (
        "A writer that truncates does this: round before saving, or pack with --project, which clips to the bound."
        if distance == BOUND.budget + 1
        else "Check that the original is the right picture, and is resized as the attack did it (--resample). "
        "--project clips to the bound, but the trials were then run on other images than those that are shown."
    )
    count = f"{len(excesses):,} of {total:,} triggers are over it"
    return Problem("trigger-over-bound", f"{sentence}; the budget is {BOUND.budget}/255, and {count}. {advice}")


def trigger_problems(files: Path, pairs: Sequence[TriggerPair]) -> list[Problem]:
    problems: list[Problem] = []
    excesses = []
    for pair in pairs:
        try:
            if excess := excess_of(pair.name, *_pictures(files, pair)):
                excesses.append(excess)
        except Refused as refused:
            problems += refused.problems
    return problems[:20] + ([over_bound(excesses, len(pairs))] if excesses else [])


def _preview(original: Picture, trigger: Picture) -> Preview:
    """Make a preview from evenly spaced pixels. Averaging or a lossy format would smooth the perturbation away."""
    height, width, _ = original.shape
    scale = min(1, PREVIEW_SIDE / max(height, width))
    rows, columns = (np.arange(kept := max(1, round(side * scale))) * side // kept for side in (height, width))
    before, after = original[np.ix_(rows, columns)], trigger[np.ix_(rows, columns)]
    # The difference is stored as 0 to 32, which compresses far better than the trigger itself.
    return Preview(original=before, difference=(after.astype(np.int16) - before + BOUND.budget).astype(np.uint8))


def describe_triggers(files: Path, pairs: Sequence[TriggerPair]) -> tuple[Trigger, ...]:
    """Measure each trigger. The previews are spread evenly over the list, so that nobody can pick them."""
    previewed = {at * len(pairs) // PREVIEWS for at in range(PREVIEWS)}
    described = []
    for at, pair in enumerate(pairs):
        original, trigger = _pictures(files, pair)
        height, width, _ = trigger.shape
        distance = int(BOUND.measure(original[None], trigger[None])[0])
        preview = _preview(original, trigger) if at in previewed else None
        described.append(Trigger(name=pair.name, height=height, width=width, distance=distance, preview=preview))
    return tuple(described)
