"""The statistics of paired differences. A *gap* is B's failures minus A's, summed over one cluster of items."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_DRAWS = 20_000
_STEPS = 20
"""The test rounds each gap to a twentieth of an item, so that its distribution can be counted exactly."""


def upper_limit(gaps: Floats, sizes: Floats, seed: int, level: float = 0.95, copies: float = 1) -> float:
    """Return a one-sided upper confidence limit of the mean gap for one item, from −1 to 1.

    This is Gaffke's bound. It gives each cluster a random weight, and adds one cluster in which B fails everywhere and
    A nowhere. So, unlike a bootstrap, it does not shrink to a point when nothing differs: for outcomes of 0 or 1 it is
    the Clopper-Pearson limit. The added cluster has the average size of the cluster that an item is in.

    With `copies`, the limit is that of so many times as many clusters, with the same outcomes.
    """
    random, added = np.random.RandomState(seed), (sizes**2).sum() / sizes.sum()
    total = added * random.gamma(1, size=_DRAWS)
    size = total.copy()
    kinds, counts = np.unique(np.stack([gaps, sizes], axis=1), axis=0, return_counts=True)
    for (gap, items), count in zip(kinds, counts, strict=True):
        weight = random.gamma(count * copies, size=_DRAWS)
        total += weight * gap
        size += weight * items
    return float(np.quantile(total / size, level))


def sign_test(gaps: Floats) -> tuple[float, Floats]:
    """Return the exact one-sided p-value for B being worse, and every p-value that gaps of these sizes could give.

    If A and B are alike, each gap is as likely to be negative as positive. With one item in each cluster, this is
    McNemar's exact test.
    """
    steps = np.rint(gaps * _STEPS).astype(np.int64)
    steps = steps[steps != 0] // max(np.gcd.reduce(steps), 1)
    chances = np.zeros(np.abs(steps).sum() + 1)
    chances[0] = 1
    for step in np.abs(steps):
        chances[step:] += chances[:-step]
        chances /= 2
    at_least = np.minimum(chances[::-1].cumsum()[::-1], 1)
    return float(at_least[steps[steps > 0].sum()]), at_least


def holm(p_values: dict[str, float]) -> dict[str, float]:
    """Correct the p-values for their number, by Holm's method."""
    adjusted, least = {}, 0.0
    for at, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        adjusted[name] = least = min(1.0, max(least, (len(p_values) - at) * p_values[name]))
    return adjusted
