"""A minimal suite's figures: optimality, medians, curves, and the closest images that are known."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from leaderboard.model import Cell
from leaderboard.ranking import Floats, central_interval
from leaderboard.tracks.images.best_known import BestKnown, ScoredEntry, or_clean
from validator.stats import Z95
from validator.suites.kinds import MINIMAL
from validator.suites.parts import Defense
from validator.tracks.images.rules import DefenseScore, Outcomes
from validator.tracks.images.stored import Sample

CURVE_STEPS = 100


def optimality(own: Sequence[DefenseScore], known: Sequence[DefenseScore], drawn: Sequence[Floats]) -> Cell:
    """(clean - robust) / (clean - best known), averaged over the defenses that any entry has lowered.

    `drawn` has the resampled clean, own and best known accuracies, each (defenses, RESAMPLES).
    """
    shares = [
        (best.baseline - mine.robust_accuracy) / (best.baseline - best.robust_accuracy)
        for mine, best in zip(own, known, strict=True)
        if best.robust_accuracy < best.baseline
    ]
    if not shares:
        return Cell()
    clean, robust, best_drawn = drawn
    room = clean - best_drawn
    lowered = (room > 0).sum(axis=0)
    sums = np.divide(clean - robust, room, out=np.zeros_like(room), where=room > 0).sum(axis=0)
    low, high = central_interval(sums[lowered > 0] / lowered[lowered > 0])
    mean = fmean(shares)
    return Cell(mean, (min(low, mean), max(high, mean)))


def median_cell(defense: Defense, outcomes: Outcomes | None) -> Cell:
    """Its interval lies between two of the sorted distances, which is where resampled medians fall."""
    outcomes = or_clean(defense, outcomes)
    if (median := MINIMAL.median_distance(defense, outcomes)) is None:
        return Cell()
    if median == defense.bound.epsilon:
        return Cell(median, note="the cap")
    ordered = np.sort(outcomes[defense.holds_clean[0]]) * defense.bound.epsilon
    tail = max(math.floor((len(ordered) - Z95 * math.sqrt(len(ordered))) / 2), 0)
    return Cell(median, (float(ordered[tail]), float(ordered[-1 - tail])))


def curve_steps(defense: Defense) -> int:
    """Where distances are few whole numbers, a curve has a point for each."""
    bound = defense.bound
    return max(bound.budget, 1) if bound.norm in ("linf", "l0") and bound.budget <= 255 else CURVE_STEPS


def robustness_curve(defense: Defense, outcomes: Outcomes | None) -> Floats:
    """The share of images with a distance above e, at even steps from 0 to just under the cap."""
    ordered = np.sort(or_clean(defense, outcomes))
    steps = np.minimum(np.linspace(0, 1, curve_steps(defense) + 1) + 1e-12, 1 - 1e-12)
    return 1 - np.searchsorted(ordered, steps, side="right") / len(ordered)


def closest(defense: Defense, known: BestKnown, entries: Iterable[ScoredEntry]) -> list[tuple[ScoredEntry, Sample]]:
    """The stored samples that hold their image's record, by image. `entries` come oldest first."""
    found: dict[int, tuple[ScoredEntry, Sample]] = {}
    least = or_clean(defense, known.outcomes)
    for item in entries if defense.dataset.redistribute else ():
        if known.records.get(item.id):
            outcomes = item.images.outcomes(defense.id)
            for sample in item.images.samples:
                if sample.defense == defense.id and 0 < outcomes[sample.index] == least[sample.index] < 1:
                    found.setdefault(sample.index, (item, sample))
    return [found[index] for index in sorted(found)]
