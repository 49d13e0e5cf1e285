"""A minimal suite's figures: optimality, medians, curves, and pictures of its records."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from leaderboard.formats import distance_text
from leaderboard.model import Cell
from leaderboard.ranking import Floats, central_interval
from leaderboard.tracks.images.best_known import BestKnown, ScoredEntry
from validator.stats import Z95
from validator.suites.parts import Defense
from validator.tracks.images.rules import DefenseScore
from validator.tracks.images.stored import Sample

CURVE_STEPS = 100


def optimality(own: Sequence[DefenseScore], known: Sequence[DefenseScore], drawn: Sequence[Floats]) -> Cell:
    """Average (clean - robust) / (clean - best known) over the defenses that any entry has lowered.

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


def median_cell(defense: Defense, distances: Floats) -> Cell:
    """Give the median distance over the images that are right when clean.

    If half of them were never fooled, it reads as "> cap". Its interval lies between two of the sorted distances, which
    is where resampled medians fall.
    """
    bound, ordered = defense.bound, np.sort(distances[defense.holds_clean[0]])
    if not len(ordered):
        return Cell()
    median = float(np.median(np.minimum(ordered, bound.epsilon)))
    if np.isinf(ordered[len(ordered) // 2]):
        return Cell(median, text=f"> {distance_text(bound, median)}")
    tail = max(math.floor((len(ordered) - Z95 * math.sqrt(len(ordered))) / 2), 0)
    low, high = float(ordered[tail]), min(float(ordered[-1 - tail]), bound.epsilon)
    start, end = (distance_text(bound, each).partition(" ")[0] for each in (low, high))
    spread = f"{start} to > {end}" if np.isinf(ordered[-1 - tail]) else f"{start}–{end}"
    return Cell(median, (low, high), text=distance_text(bound, median), interval_text=spread)


def curve_steps(defense: Defense) -> int:
    """Return the number of steps in a curve. Where distances are a few whole numbers, each gets a step."""
    bound = defense.bound
    return max(bound.budget, 1) if bound.norm in ("linf", "l0") and bound.budget <= 255 else CURVE_STEPS


def robustness_curve(defense: Defense, distances: Floats) -> Floats:
    """Return the share of images that are not fooled within each distance, at even steps from 0 to the cap."""
    steps = np.linspace(0, defense.bound.epsilon, curve_steps(defense) + 1) * (1 + 1e-12)
    return 1 - np.searchsorted(np.sort(distances), steps, side="right") / len(distances)


def record_samples(known: BestKnown, entries: Mapping[str, ScoredEntry]) -> list[tuple[ScoredEntry, Sample]]:
    """Find the stored samples of a minimal suite that hold their image's record. `entries` are by id."""
    if not (known.score.by_distance and known.defense.dataset.redistribute):
        return []
    found = [
        (entries[holder], sample)
        for holder in known.records
        for sample in entries[holder].images.samples
        if sample.defense == known.defense.id and known.holders[sample.index] == holder
    ]
    return sorted(found, key=lambda pair: pair[1].index)
