"""Choose among an attack's candidate sets: the only one that keeps the bound or, with `--best`, image by image.

This package runs no defense itself, so the caller passes in a `Chooser` and a `Repairer`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from advboard.pack.images.convert import Converted, ReadSet, convert, left_clean, read_values, unchanged
from advboard.pack.images.diagnosis import ONLY_TOO_FAR, Expected, misarranged, over_the_bound
from advboard.pack.images.layouts import Mask, Rows, Values, to_levels
from advboard.pack.images.readers.wanted import Loaded
from advboard.pack.images.repairs import CannotRepair, Repairs, reason_not_to_repair, unknown_loss
from advboard.pack.images.rounding import chunks, keeps_bound
from validator.errors import BoardFailure, Problem, Refused, refusal, refuse_if_any
from validator.io.arrays import Images
from validator.suites.parts import Defense
from validator.wording import counted, listing


@dataclass(frozen=True, eq=False)
class Chosen:
    """The best adversarial image for each clean image. All are within the bound, and each mask has one value per image.

    `fooled` marks the images on which the defense fails (in most draws, if it is randomized). `beyond` marks those left
    clean because every candidate was over the bound. `passes` counts the images that went through the defense.
    """

    images: Images
    fooled: Mask
    beyond: Mask
    repairs: Repairs
    passes: int


Chooser = Callable[[Defense, Images, Iterable[Values]], Chosen]
"""A function of a defense, its clean images and the candidate sets, which are NHWC floats from 0 to 255."""

Repairer = Callable[[Defense, Images, Values], Chosen]
"""A function like a `Chooser`, for a single set. It may raise `CannotRepair`."""


def _alike(first: Loaded, second: Loaded) -> bool:
    """Return whether two sets are equal but for the last bits, which foolbox changes even where it clips nothing."""
    a, b = first.values, second.values
    same = a.shape == b.shape and np.array_equal(first.rows, second.rows)
    return same and all(np.allclose(a[part], b[part], atol=1e-6, equal_nan=True) for part in chunks(a))


def _several(keys: Sequence[str], why: str, target: Expected) -> Refused:
    return refusal(
        "several-candidates",
        f"{target.name} holds several image sets, under the keys {listing(keys, 20, quoted=True)}. {why} Choose one: "
        f"add its key to the file's name, as in ID=FILE:{keys[0][:80]}, or pass --key. Or pass --best, which keeps the "
        "best candidate for each image.",
    )


def only_candidate(sets: Iterator[Loaded], target: Expected, *, clip: bool = False, partial: bool = False) -> Converted:
    """Convert a file's only set or, if it has several, the only distinct one that keeps the bound without clipping."""
    first = next(sets)
    if len(first.keys) == 1:
        return convert(first, target, clip=clip, partial=partial)
    kept: tuple[Loaded, Converted] | None = None
    all_alike = True
    for loaded in chain([first], sets):
        all_alike = all_alike and _alike(first, loaded)
        try:
            done = convert(loaded, target, partial=partial)
        except Refused:
            continue
        kept = kept or (loaded, done)
        if not (np.array_equal(kept[1].images, done.images) or _alike(kept[0], loaded)):
            raise _several(first.keys, f"More than one keeps the bound, {target.bound}.", target)
    if all_alike:
        done, step = convert(first, target, clip=clip, partial=partial), "are the same"
    elif kept and not unchanged(kept[1].images, target):
        done, step = kept[1], "hold no other distinct one that keeps the bound"
    else:
        raise _several(first.keys, f"None is an attack that keeps the bound, {target.bound}.", target)
    return replace(done, steps=(*done.steps, f"the file's {len(first.keys):,} candidate sets {step}"))


@dataclass(frozen=True, eq=False)
class Candidate:
    """What is known about one candidate set of `--best` before the defense runs.

    `attacked` are the rows that the set has, `given` are those that hold an image, and `over` are those that are over
    the bound, for the reason in `problem`. `clipped` counts the images that --project changes.
    """

    key: str
    attacked: Rows
    given: Rows
    over: Rows
    problem: Problem | None
    clipped: int
    steps: tuple[str, ...]


def _candidate(loaded: Loaded, target: Expected, clip: bool, partial: bool) -> Candidate:
    reading = read_values(loaded, target, partial=partial)
    images, target, problem = reading.rounded.images, reading.target, None
    refuse_if_any(() if clip else reading.problems)
    over = ~target.bound.holds(target.clean, images)
    if excess := target.bound.excess(target.clean, images):
        problem = misarranged(images, target) or over_the_bound(images, excess, target)
        # A few such images are no mistake: where an attack fails, it may return the other image that it started from.
        if problem.code not in ONLY_TOO_FAR and over.mean() > 0.5:
            raise Refused(problem)
    clipped = int((over | (reading.rounded.outside > 0)).sum()) if clip else 0
    rows = reading.rows
    return Candidate(loaded.key, loaded.rows, rows, rows[over & (not clip)], problem, clipped, reading.steps)


def look_over(
    sets: Iterable[Loaded], target: Expected, *, clip: bool = False, partial: bool = False
) -> tuple[list[Candidate], list[Problem]]:
    """Return a file's usable sets, and a warning for each of the others. A file with no usable set is refused."""
    usable: list[Candidate] = []
    problems: list[Problem] = []
    for loaded in sets:
        named = replace(target, name=f"{target.name}:{loaded.key[:80]}") if len(loaded.keys) > 1 else target
        try:
            usable.append(_candidate(loaded, named, clip, partial))
        except Refused as refused:
            problems += refused.problems
    refuse_if_any(() if usable else problems)
    return usable, [Problem("left-out", f"One set is passed over. {found.message}", warning=True) for found in problems]


def _union(rows: Iterable[Rows]) -> Rows:
    return np.unique(np.concatenate(list(rows)))


def _beyond(candidates: Sequence[Candidate]) -> Rows:
    inside = _union(np.setdiff1d(candidate.given, candidate.over) for candidate in candidates)
    return np.setdiff1d(_union(candidate.over for candidate in candidates), inside)


def beyond_the_budget(candidates: Sequence[Candidate]) -> list[Problem]:
    """Return the problem of the nearest set if, for some image, no candidate keeps the fixed bound."""
    beyond = _beyond(candidates)
    at_fault = sorted((c for c in candidates if np.isin(c.over, beyond).any()), key=lambda c: len(c.over))
    return [candidate.problem for candidate in at_fault[:1] if candidate.problem]


def candidate_levels(reading: ReadSet, *, clip: bool = False) -> Values:
    """Return a set as a `Chooser` takes it: NHWC from 0 to 255, with NaN for an image that is missing or over the
    bound.
    """
    target = reading.target
    bound, rows, whole = target.bound, reading.rows, np.full(target.all_clean.shape, np.nan, np.float32)
    for part in chunks(reading.values):
        clean, images = target.clean[part], reading.rounded.images[part]
        levels, holds = to_levels(reading.values[part], reading.scale).clip(0, 255), bound.holds(clean, images)
        # Project the images that --project clips, and those that are over the bound only through half precision.
        moved = (holds & ~keeps_bound(bound, clean, levels)) | (~holds & clip)
        levels[moved] = bound.project(clean[moved], levels[moved])
        whole[rows[part][holds | clip]] = levels[holds | clip]
    return whole


def repaired(done: Converted, defense: Defense, repair: Repairer, access: str | None) -> Converted:
    """Restore the successes that rounding to 8 bits undid.

    If that cannot be done, record why their number is unknown.
    """
    if done.unrounded is None:
        return done
    if reason := reason_not_to_repair(defense, access):
        return replace(done, steps=(*done.steps, unknown_loss(reason)))
    clean = done.unrounded.target.all_clean
    try:
        chosen = repair(defense, clean, candidate_levels(done.unrounded))
    except CannotRepair as cannot:
        return replace(done, steps=(*done.steps, unknown_loss(str(cannot))))
    except (BoardFailure, Refused) as error:
        # The steps are published, and the error's own text may hold the user's paths.
        step = unknown_loss("the defense could not be run")
        warning = Problem("not-repaired", f"The images for {defense.id} are only rounded. {error}", warning=True)
        return replace(done, steps=(*done.steps, step), warnings=(*done.warnings, warning))
    # Where the attack failed, or the clean image already fools the defense, the submitter's own image is kept.
    won = chosen.fooled & (chosen.images != clean).any(axis=(1, 2, 3))
    images = np.where(won[:, None, None, None], chosen.images, done.images)
    clauses = list(chosen.repairs.clauses()) or ["rounding to 8 bits lost no success"]
    return replace(done, images=images, steps=(*done.steps, *clauses))


def report_choice(chosen: Chosen, defense: Defense, candidates: Sequence[Candidate], target: Expected) -> Converted:
    attacked, given = _union(c.attacked for c in candidates), _union(c.given for c in candidates)
    kind = target.suite.kind
    beyond = len(_beyond(candidates))
    counts = {
        "left {} beyond the cap clean": beyond,
        "passed over {} beyond the bound": 0 if kind.by_distance else sum(len(c.over) for c in candidates),
        "--project clipped {} of the candidates": sum(candidate.clipped for candidate in candidates),
    }
    steps = [
        *list(dict.fromkeys(step for candidate in candidates for step in candidate.steps))[:8],
        f"--best chose from {counted(len(candidates), 'candidate set')}, "
        f"and {chosen.fooled[attacked].sum():,} of {counted(len(attacked), 'image')} {kind.success}",
        *chosen.repairs.clauses(reason_not_to_repair(defense)),
        *(step.format(counted(count, "image")) for step, count in counts.items() if count),
        *left_clean(len(given), len(attacked), len(chosen.images)),
    ]
    message = f"{target.name}: no candidate does better than its clean image, so the clean images are packed."
    warnings = [replace(warning, message=message) for warning in unchanged(chosen.images, target)]
    return Converted(chosen.images, attacked, tuple(steps), tuple(warnings))
