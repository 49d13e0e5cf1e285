"""The paired bootstrap over a suite's images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leaderboard.ranking import RESAMPLES, Floats, resample_counts
from leaderboard.tracks.images.best_known import lost, or_clean
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.tracks.images.rules import Outcomes, clean_outcomes

_GRID = 2.0**30


@dataclass(frozen=True, eq=False)
class Resampled:
    """The robust accuracy and the number of fooled images in each resample, each as (defenses, RESAMPLES)."""

    robust: Floats
    breaks: Floats

    def of(self, rows: Sequence[int]) -> "Resampled":
        return Resampled(self.robust[rows], self.breaks[rows])


@dataclass(frozen=True, eq=False)
class _Draws:
    """How often each image is drawn, as (N, RESAMPLES), and how many made-up images are drawn with them."""

    counts: NDArray[np.floating]
    made_up: Floats | float = 0.0
    made_up_defended: Floats | float = 0.0


def _by_picture(dataset: Dataset, seed: int) -> _Draws:
    """A trigger suite has each picture once for each target, under one label, so those images are drawn together.

    So few pictures may all go one way, and resampling them alone would then show no doubt at all. As in Jeffreys'
    interval, half a picture that is always defended and half a picture that never is are drawn with them.
    """
    labels, picture = np.unique(dataset.labels, return_inverse=True)
    chances = np.array([*np.ones(len(labels)), 0.5, 0.5]) / (len(labels) + 1)
    drawn = np.random.RandomState(seed).multinomial(len(labels), chances, RESAMPLES).T
    defended, fooled = drawn[-2:] * dataset.count / len(labels)
    return _Draws(drawn[picture].astype(np.float32), defended + fooled, defended)


class Resampler:
    """Every entry, and every defense of one dataset, is scored on the same resampled images."""

    def __init__(self, suite: Suite) -> None:
        self._defenses = defenses = list(suite.defenses.values())
        # Sums must not depend on the order of adding. Float32 holds those of eighths exactly, and float64 those of
        # distances that are put on a fine grid.
        self._type: type[Any] = np.float64 if suite.kind.by_distance else np.float32
        self._counts = []
        self._sizes, self._made_up = np.zeros((2, len(defenses), RESAMPLES))
        for seed, dataset in enumerate(suite.datasets.values()):
            if rows := [row for row, defense in enumerate(defenses) if defense.dataset is dataset]:
                draws = _by_picture(dataset, seed) if suite.triggers else _Draws(resample_counts(dataset.count, seed))
                self._counts.append((rows, draws.counts.astype(self._type, copy=False)))
                self._sizes[rows] = draws.counts.sum(axis=0) + draws.made_up
                self._made_up[rows] = draws.made_up_defended
        (self._clean,) = self._sums([clean_outcomes(defense) for defense in defenses])

    def _sums(self, *kinds: Sequence[Outcomes]) -> Floats:
        """Sum each kind of outcome over each resample, as (kinds, defenses, RESAMPLES)."""
        sums = np.empty((len(kinds), len(self._defenses), RESAMPLES))
        for rows, counts in self._counts:
            stacked = np.array([outcomes[row] for outcomes in kinds for row in rows], self._type)
            sums[:, rows] = (np.rint(stacked * _GRID) / _GRID @ counts).reshape(len(kinds), len(rows), RESAMPLES)
        return sums

    def resample(self, outcomes: Sequence[Outcomes | None]) -> Resampled:
        """Resample each defense's outcomes, given in the suite's order.

        A randomized defense is capped at its baseline inside each resample.
        """
        pairs = list(zip(self._defenses, outcomes, strict=True))
        kept, broken = self._sums([or_clean(*pair) for pair in pairs], [lost(*pair) for pair in pairs])
        return Resampled((np.minimum(kept, self._clean) + self._made_up) / self._sizes, np.maximum(broken, 0))
