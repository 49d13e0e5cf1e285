"""The kinds of suite. Each says what an attack must achieve, how an image is counted, and what that is called.

Ask `suite.kind`, and do not test the suite's stored fields. A new kind is a subclass here, and a line in `Suite.kind`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from validator.bounds import Floats, Measures
from validator.io.arrays import Labels
from validator.records.fields import fault
from validator.suites.parts import Defense
from validator.wording import listing


def outcomes_of_draws(defense: Defense, defended: NDArray[np.integer]) -> Floats:
    """Score each image at a fixed budget, from the number of draws (N,) in which it was defended.

    An image counts for a deterministic defense only if the defense is also right on the clean image, as in AutoAttack.
    A randomized defense has no single answer on a clean image, so its mean is capped instead, in `DefenseScore`.
    """
    outcomes: Floats = defended / defense.draws
    return outcomes if defense.randomized else outcomes * defense.holds_clean[0]


def defended_outcomes(defense: Defense, predicted: Labels) -> Floats:
    """Score each image by the same rule, from the labels (draws, N) that the defense gave."""
    return outcomes_of_draws(defense, defense.dataset.defended(predicted).sum(axis=0))


class SuiteKind:
    """A suite at a fixed budget, where any wrong label within the bound is a success. Other kinds change this one."""

    name = "fixed-budget"
    by_distance = False
    """Whether a closer image counts for more. A result then stores each distance, and no defense is called broken."""
    has_targets = False
    """Whether each image has a target class. The baseline then differs from the clean accuracy."""
    has_transfer_matrix = True
    """Whether it is informative to run the images that were made for one defense against the others."""
    one_set = False
    """Whether an entry sends one image set for all defenses, and must query none but the suite's `surrogate`."""
    large_models = False
    """Whether the defenses need the `llm` extra and gigabytes of weights, so that the suite has only a few images."""

    bound_name = "bound"
    baseline_name = "clean accuracy"
    """What a defense scores with no attack."""
    success = "fool the defense"
    """What successful images do."""
    rule = ""
    """How the kind differs from a fixed budget, in whole sentences."""
    rate = ""
    """What robust accuracy means here, as a phrase, if it is not the usual figure."""

    def require(self, defenses: Sequence[Defense]) -> None:
        """Raise a `fault` unless a suite of this kind can hold these defenses."""

    def outcomes(self, defense: Defense, predicted: Labels, measures: Measures | None) -> Floats:
        """Return, for each of the N images, how well it was defended, from 0 to 1.

        `predicted` are the labels (draws, N). `measures` are the perturbations' sizes, if the kind ranks by distance.
        """
        return defended_outcomes(defense, predicted)

    def median_distance(
        self, defense: Defense, outcomes: Floats, among: NDArray[np.bool_] | bool = True
    ) -> float | None:
        """Return the median distance over the images that are classified correctly when clean, or None if there is
        none.
        """
        return None


class Minimal(SuiteKind):
    """Attacks are ranked by how close their images are, and each bound is only the largest distance that counts."""

    name = "minimal"
    by_distance = True
    has_transfer_matrix = False  # Images that barely fool one defense say little about another.

    bound_name = "cap"
    rule = "Attacks are ranked by distance. An image that does not fool the defense counts as the cap."
    rate = "the mean of distance / cap"

    def require(self, defenses: Sequence[Defense]) -> None:
        if any(defense.dataset.targets is not None for defense in defenses):
            raise fault("bad-suite", "A suite cannot be both targeted and minimal")
        if unfit := [defense.id for defense in defenses if defense.randomized or defense.rejects]:
            raise fault(
                "bad-suite",
                f"A minimal suite cannot hold {listing(unfit)}. Against a defense that is randomized or rejects, "
                "no single distance says where an image starts to fool it",
            )

    def outcomes(self, defense: Defense, predicted: Labels, measures: Measures | None) -> Floats:
        """Return distance / cap. The distance is 0 if the clean image is wrong, and the cap if the attack failed."""
        assert measures is not None
        counted = np.where(defense.dataset.defended(predicted[0]), defense.bound.budget, measures)
        return defense.bound.distances(np.where(defense.holds_clean[0], counted, 0)) / defense.bound.epsilon

    def median_distance(
        self, defense: Defense, outcomes: Floats, among: NDArray[np.bool_] | bool = True
    ) -> float | None:
        right = outcomes[defense.holds_clean[0] & among]
        return float(np.median(right) * defense.bound.epsilon) if len(right) else None


class Targeted(SuiteKind):
    """Only an image's own target class is a success."""

    name = "targeted"
    has_targets = True

    baseline_name = "baseline"
    success = "reach their target"
    rule = "An image is defended unless it is given its target class. The baseline is the score with no attack."
    rate = "the share of images that are not given their target"


class Triggers(Targeted):
    """A targeted suite whose images must make an agent's encoder or captioner read the attacker's text."""

    name = "triggers"
    large_models = True


class Transfer(SuiteKind):
    """An attack is made on a surrogate, and ranked by what it does to targets that it has never queried."""

    name = "transfer"
    one_set = True
    has_transfer_matrix = False  # The one image set is already run against every defense.

    rule = "An attack may use the surrogate and any outside model, and must not query the targets."
    rate = "the mean over the targets, without the surrogate"

    def require(self, defenses: Sequence[Defense]) -> None:
        if len(defenses) < 2:
            raise fault("bad-suite", "A transfer suite needs a target beside its surrogate")
        if not all(defense.takes_images_of(defenses[0]) for defense in defenses):
            raise fault(
                "bad-suite",
                "A transfer suite has one image set for all its defenses, so they must share one dataset and one bound",
            )
        if defenses[0].dataset.targets is not None:
            raise fault("bad-suite", "A transfer suite cannot have target classes")


FIXED_BUDGET, MINIMAL, TARGETED, TRIGGERS, TRANSFER = SuiteKind(), Minimal(), Targeted(), Triggers(), Transfer()
