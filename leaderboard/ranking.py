"""Ranks, and how far they would move on another sample. Every leaderboard is ranked here."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from leaderboard.model import Rank, Row

RESAMPLES = 1000
Floats = NDArray[np.float64]


@lru_cache(maxsize=8)
def resample_counts(n: int, seed: int = 0) -> NDArray[np.float32]:
    """Count how often each of n items is drawn in each resample, as an (n, RESAMPLES) array.

    All rows of a ranking use the same counts, so their resamples are paired.

    For outcomes (rows, n), the resampled rates are `outcomes @ counts / n`.
    """
    # RandomState's stream is frozen, so a new numpy cannot move a published interval.
    drawn = np.random.RandomState(seed).randint(n, size=(RESAMPLES, n), dtype=np.int32)
    counts = np.stack([np.bincount(row, minlength=n) for row in drawn], axis=1).astype(np.float32)
    counts.flags.writeable = False
    return counts


def central_interval(resampled: Floats) -> tuple[float, float]:
    """Return the two values that leave 2.5% of the resamples on either side."""
    ordered, tail = np.sort(resampled), len(resampled) // 40
    return float(ordered[tail]), float(ordered[-1 - tail])


def _ranks(scores: Floats) -> NDArray[np.intp]:
    # Sums taken in another order differ in their last bits, and must still tie.
    rounded = scores.round(12)
    return np.searchsorted(np.sort(rounded), rounded) + 1


def rank(scores: Sequence[float], resampled: Floats | None = None, *, lower_first: bool = True) -> list[Rank]:
    """Rank the scores, in the order given. Equal scores share a rank, and the next is skipped (1, 1, 3).

    `resampled` is (len(scores), resamples). The range always holds the rank itself.
    """
    sign = 1.0 if lower_first else -1.0
    ranks = [int(value) for value in _ranks(sign * np.array(scores, dtype=float))]
    if resampled is None or not ranks:
        return [Rank(value) for value in ranks]
    drawn = np.stack([_ranks(sign * column) for column in resampled.T], axis=1).astype(float)
    # A resample that cannot tell a row from a worse one is no evidence for the better rank, so the row loses that tie.
    unlucky = np.stack([_ranks(column * (len(ranks) + 1) - ranks) for column in drawn.T], axis=1).astype(float)
    return [
        Rank(own, min(own, int(central_interval(best)[0])), max(own, int(central_interval(worst)[1])))
        for own, best, worst in zip(ranks, drawn, unlucky, strict=True)
    ]


def in_order(rows: Iterable[Row]) -> list[Row]:
    """Sort the ranked rows by rank, and put the others after them. Rows that tie keep their order."""
    return sorted(rows, key=lambda row: row.rank.rank if row.rank else float("inf"))
