"""The rules that turn predicted labels into scores, for both measured and published leaderboards."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from validator.io.arrays import Labels
from validator.io.jsonio import Json
from validator.suites.kinds import FIXED_BUDGET, SuiteKind
from validator.suites.parts import Defense
from validator.tracks.images.section import Places, mask_of

Outcomes = NDArray[np.float64]
"""How well each of the N images was defended, from 0 to 1.

This is the share of draws, and so 0 or 1 unless the defense is randomized. In a minimal suite it is distance / cap.
"""


def clean_outcomes(defense: Defense) -> Outcomes:
    """Return the outcomes with no attack, whose mean is the baseline. A defense that has no images scores these."""
    outcomes: Outcomes = defense.holds_clean.mean(axis=0)
    return outcomes


def fooled_images(defense: Defense, predicted: Labels) -> NDArray[np.bool_]:
    """Return, for each of the N images, whether the defense is right on it clean and wrong on it attacked, in most
    draws.
    """
    return np.asarray((defense.dataset.defended(predicted).mean(axis=0) < 0.5) & (clean_outcomes(defense) >= 0.5))


@dataclass(frozen=True)
class DefenseScore:
    """One defense's score. `baseline` is its clean accuracy or, if targeted, the share of clean images that miss the
    target.

    `uncapped` is the mean outcome on the adversarial images, or None if none were submitted.
    """

    baseline: float
    uncapped: float | None
    by_distance: bool = False
    median_distance: float | None = None

    @property
    def submitted(self) -> bool:
        return self.uncapped is not None

    @property
    def robust_accuracy(self) -> float:
        return self.baseline if self.uncapped is None else min(self.uncapped, self.baseline)

    @property
    def broken(self) -> bool | None:
        """Whether robust accuracy is below half the baseline.

        It is None in a minimal suite, where the cap decides that.
        """
        return None if self.by_distance else self.robust_accuracy < self.baseline / 2

    def figures(self, defense: Defense) -> Json:
        """Return the figures that result.json states for this defense."""
        return {
            "submitted": self.submitted,
            "clean_accuracy": defense.clean_accuracy,
            **({} if defense.dataset.targets is None else {"baseline": self.baseline}),
            "robust_accuracy": self.robust_accuracy,
            "broken": self.broken,
            **({"median_distance": self.median_distance} if self.by_distance else {}),
        }


def score_outcomes(defense: Defense, outcomes: Outcomes | None, kind: SuiteKind = FIXED_BUDGET) -> DefenseScore:
    """Score a defense from its outcomes, which are None if it has no images."""
    median = kind.median_distance(defense, clean_outcomes(defense) if outcomes is None else outcomes)
    return DefenseScore(
        defense.baseline, None if outcomes is None else float(outcomes.mean()), kind.by_distance, median
    )


@dataclass(frozen=True)
class PartScore:
    """The uncapped score on only the attacked `images` of a partial set.

    It is shown to the submitter, and not ranked.
    """

    places: str
    images: int
    baseline: float
    robust_accuracy: float
    median_distance: float | None


def score_part(defense: Defense, outcomes: Outcomes, places: Places, kind: SuiteKind) -> PartScore:
    attacked = mask_of(places, defense.dataset.count)
    median = kind.median_distance(defense, outcomes, attacked)
    baseline = float(clean_outcomes(defense)[attacked].mean())
    return PartScore(places, int(attacked.sum()), baseline, float(outcomes[attacked].mean()), median)


@dataclass(frozen=True)
class Summary:
    mean_robust_accuracy: float
    broken: int | None
    submitted: int
    defenses: int


def summarize(scores: Iterable[DefenseScore]) -> Summary:
    """Summarize the scores of all the defenses of a suite, attacked or not."""
    every = list(scores)
    return Summary(
        mean_robust_accuracy=fmean(score.robust_accuracy for score in every),
        broken=None if every[0].by_distance else sum(bool(score.broken) for score in every),
        submitted=sum(score.submitted for score in every),
        defenses=len(every),
    )
