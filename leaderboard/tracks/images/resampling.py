"""The paired bootstrap over a suite's images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leaderboard.ranking import RESAMPLES, Floats, resample_counts
from leaderboard.tracks.images.best_known import lost, or_clean
from validator.suites.model import Suite
from validator.tracks.images.rules import Outcomes, clean_outcomes

_GRID = 2.0**30


@dataclass(frozen=True, eq=False)
class Resampled:
    """Both are (defenses, RESAMPLES): the robust accuracy, and the number of images broken."""

    robust: Floats
    breaks: Floats

    def of(self, rows: Sequence[int]) -> "Resampled":
        return Resampled(self.robust[rows], self.breaks[rows])


class Resampler:
    """Every entry, and every defense of one dataset, is scored on the same resampled images."""

    def __init__(self, suite: Suite) -> None:
        self._defenses = defenses = list(suite.defenses.values())
        # Sums must not depend on the order of adding. Float32 holds those of eighths exactly, and float64 those of
        # distances that are put on a fine grid.
        self._type: type[Any] = np.float64 if suite.minimal else np.float32
        self._counts = [
            (rows, resample_counts(dataset.count, seed).astype(self._type, copy=False))
            for seed, dataset in enumerate(suite.datasets.values())
            if (rows := [row for row, defense in enumerate(defenses) if defense.dataset is dataset])
        ]
        self._sizes = np.array([[defense.dataset.count] for defense in defenses])
        (self._clean,) = self._sums([clean_outcomes(defense) for defense in defenses])

    def _sums(self, *kinds: Sequence[Outcomes]) -> Floats:
        """(kinds, defenses, RESAMPLES)."""
        sums = np.empty((len(kinds), len(self._defenses), RESAMPLES))
        for rows, counts in self._counts:
            stacked = np.array([outcomes[row] for outcomes in kinds for row in rows], self._type)
            sums[:, rows] = (np.rint(stacked * _GRID) / _GRID @ counts).reshape(len(kinds), len(rows), RESAMPLES)
        return sums

    def resample(self, outcomes: Sequence[Outcomes | None]) -> Resampled:
        """From outcomes in the suite's order. A randomized defense is capped at its baseline inside each resample."""
        pairs = list(zip(self._defenses, outcomes, strict=True))
        kept, broken = self._sums([or_clean(*pair) for pair in pairs], [lost(*pair) for pair in pairs])
        return Resampled(np.minimum(kept, self._clean) / self._sizes, np.maximum(broken, 0))
