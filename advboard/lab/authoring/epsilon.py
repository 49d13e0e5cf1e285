"""Turning the norms and epsilons that a maintainer types into each defense's bound."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Generic, TypeVar

from validator.bounds import Bound, Norm
from validator.errors import Problem, refusal

T = TypeVar("T")

_NUMBER = r"(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?"
_MAX_BUDGET = 2**53


@dataclass(frozen=True)
class Setting(Generic[T]):
    """An option that was given for all defenses, for those of a dataset, or for one. The most specific one applies."""

    general: T | None = None
    datasets: Mapping[str, T] = field(default_factory=dict)
    defenses: Mapping[str, T] = field(default_factory=dict)

    def of(self, defense: str, dataset: str) -> T | None:
        return self.defenses.get(defense, self.datasets.get(dataset, self.general))


def parse_epsilon(text: str) -> Fraction:
    top, slash, bottom = (part.strip() for part in text.partition("/"))
    if re.fullmatch(_NUMBER, top) and (not slash or (re.fullmatch(_NUMBER, bottom) and Fraction(bottom))):
        return Fraction(top) / Fraction(bottom or 1)
    raise refusal("bad-epsilon", f"--epsilon {text} is not a positive number. Write it as 8/255 or 0.3.")


def read_bound(norm: Norm, text: str) -> tuple[Bound, list[Problem]]:
    """Return the bound, with a warning if an linf epsilon is rounded down by more than half of 1/255."""
    epsilon = parse_epsilon(text)
    bound, levels = Bound.of(norm, epsilon), 255 * epsilon
    if norm == "l0" and (epsilon.denominator > 1 or not epsilon):
        raise refusal("bad-epsilon", f"--epsilon {text}: under l0 it counts pixels, so give a whole number from 1.")
    if norm == "linf" and epsilon > 1:
        advice = f" Did you mean {epsilon}/255?" if epsilon.denominator == 1 and epsilon <= 255 else ""
        other = " For another norm, pass --norm."
        raise refusal("bad-epsilon", f"--epsilon {text} is more than 1, the whole range of a pixel.{advice}{other}")
    if bound.budget == 0:
        raise refusal("bad-epsilon", f"--epsilon {text} is too small to change an 8-bit image. The smallest is 1/255.")
    if bound.budget > _MAX_BUDGET:
        raise refusal("bad-epsilon", f"--epsilon {text} is larger than any image allows. Pixels run from 0 to 1.")
    if norm != "linf" or levels - bound.budget <= Fraction(1, 2):
        return bound, []
    budget = bound.budget
    message = (
        f"--epsilon {text} is {int(levels * 1000) / 1000}/255, which is rounded down to {budget}/255. "
        f"If you mean {budget + 1}/255, write that."
    )
    return bound, [Problem("near-miss", message, warning=True)]


def read_bounds(
    norms: Setting[Norm], epsilons: Setting[str], dataset_of: Mapping[str, str]
) -> tuple[dict[str, Bound], list[Problem]]:
    """Return the bound of each defense, and the warnings without repeats."""
    bounds, warnings = {}, list[Problem]()
    for defense, dataset in dataset_of.items():
        if (text := epsilons.of(defense, dataset)) is None:
            raise refusal("bad-epsilon", f"Defense {defense} has no epsilon. Add --epsilon {defense}=E.")
        bounds[defense], found = read_bound(norms.of(defense, dataset) or "linf", text)
        warnings += found
    return bounds, list(dict.fromkeys(warnings))
