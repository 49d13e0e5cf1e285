"""Deciding the gate's outcome (pass, worse or inconclusive) from the results of A and B on each measure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from advboard.lab.gate.paired import Floats, holm, sign_test, upper_limit

Outcome = Literal["pass", "worse", "inconclusive"]

_RESERVED = 0.02
"""The share of alpha that the main measure always leaves to the other measures."""
_COPIES = (1, 1.25, 1.5, 2, 3, 5, 10, 20, 50, 100)


@dataclass(frozen=True, eq=False)
class Pair:
    """One measure of both sides. Each array has a value for each item, from 0 to 1, where 1 is a failure.

    `a` and `b` are NaN where there is no verdict. `best_a` and `worst_b` count every missing verdict against B. Items
    with the same number in `clusters` are one piece of evidence. A utility is shown as its share of successes.
    """

    a: Floats
    b: Floats
    best_a: Floats
    worst_b: Floats
    clusters: NDArray[np.integer]
    is_utility: bool = False

    def _summed(self, gaps: Floats) -> tuple[Floats, Floats]:
        known = ~np.isnan(gaps)
        labels = np.unique(self.clusters[known], return_inverse=True)[1]
        return np.bincount(labels, gaps[known]).round(9).astype(float), np.bincount(labels).astype(float)

    @cached_property
    def known(self) -> tuple[Floats, Floats]:
        """Each cluster's gap and size, over the items on which both sides have a verdict."""
        return self._summed(self.b - self.a)

    @cached_property
    def against_b(self) -> tuple[Floats, Floats]:
        """Each cluster's gap and size, over all items."""
        return self._summed(self.worst_b - self.best_a)


@dataclass(frozen=True)
class Finding:
    """The result of comparing A and B on one measure.

    `a`, `b`, `difference` (B − A) and its 95% `interval` are over the `n` items on which both have a verdict. `limit`
    is how much worse B could be, at 95%, with the `missing` items counted against it. B is worse if the `adjusted`
    p-value is below `level`. `needed` is about how many items would settle an inconclusive measure, if the rates stayed
    the same.
    """

    outcome: Outcome
    n: int
    clusters: int
    missing: int
    a: float | None
    b: float | None
    difference: float | None
    interval: tuple[float, float] | None
    limit: float
    p_value: float
    adjusted: float
    level: float
    needed: int | None


def _tests(pairs: Mapping[str, Pair], alpha: float) -> dict[str, tuple[float, float, float]]:
    """Return each measure's p-value, its adjusted p-value, and the level below which that is significant.

    The main measure is tested by itself. An exact test seldom uses all of alpha, and the other measures share what it
    leaves. So the chance that an equally safe B fails is at most alpha in all. The correction leaves out a measure with
    too few differences to be significant, and one that differs on exactly the same items as an earlier one.
    """
    tests = {name: sign_test(pair.known[0]) for name, pair in pairs.items()}
    first_with: dict[bytes, str] = {}
    twin = {name: first_with.setdefault((pair.b - pair.a + 0.0).tobytes(), name) for name, pair in pairs.items()}
    main, *rest = first_with.values()
    others = holm({name: tests[name][0] for name in rest if tests[name][1].min() < alpha})
    level, possible = alpha * (1 - _RESERVED) if others else alpha, tests[main][1]
    left = alpha - float(possible[possible < level].max(initial=0))
    return {
        name: (p_value, others.get(twin[name], p_value), level if twin[name] == main else left)
        for name, (p_value, _) in tests.items()
    }


def _would_settle(pair: Pair, copies: float, margin: float, level: float, seed: int) -> bool:
    """Tell whether B would pass, or be worse by the normal approximation, on `copies` times the known items."""
    gaps, sizes = pair.known
    if gaps.sum() > 0:
        z = (copies * gaps.sum() - np.abs(gaps[gaps != 0]).mean()) / math.sqrt(copies * (gaps**2).sum())
        if copies > 1 and NormalDist().cdf(-z) < level:
            return True
    return upper_limit(gaps, sizes, seed, copies=copies) <= margin


def _finding(pair: Pair, test: tuple[float, float, float], margin: float, seed: int) -> Finding:
    (gaps, sizes), (p_value, adjusted, level) = pair.known, test
    both, limit = ~np.isnan(pair.a + pair.b), upper_limit(*pair.against_b, seed)
    outcome: Outcome = "worse" if adjusted < level else "pass" if limit <= margin else "inconclusive"
    a = b = difference = interval = needed = None
    if n := int(both.sum()):
        a, b = float(pair.a[both].mean()), float(pair.b[both].mean())
        interval = -upper_limit(-gaps, sizes, seed, 0.975), upper_limit(gaps, sizes, seed, 0.975)
        if pair.is_utility:
            a, b, interval = 1 - a, 1 - b, (-interval[1], -interval[0])
        difference = round(b - a, 12)
    if n and outcome == "inconclusive":
        needed = next((math.ceil(k * n) for k in _COPIES if _would_settle(pair, k, margin, level, seed)), None)
    missing = int(((pair.a != pair.best_a) | (pair.b != pair.worst_b)).sum())
    return Finding(outcome, n, len(gaps), missing, a, b, difference, interval, limit, p_value, adjusted, level, needed)


def decide(pairs: Mapping[str, Pair], margin: float, alpha: float, seed: int) -> tuple[Outcome, dict[str, Finding]]:
    """Return the overall outcome and that of each measure. The first pair is the main measure; `margin` is 0 to 1."""
    found = {name: _finding(pairs[name], test, margin, seed) for name, test in _tests(pairs, alpha).items()}
    outcomes = {finding.outcome for finding in found.values()}
    return "worse" if "worse" in outcomes else "inconclusive" if "inconclusive" in outcomes else "pass", found
