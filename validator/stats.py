"""Statistics that all tracks share."""

import math
from collections.abc import Sequence

Z95 = 1.959963984540054


def wilson(successes: float, n: int) -> tuple[float, float]:
    """Return the Wilson 95% interval of a rate. With no trials nothing is known, so it is (0, 1)."""
    if n == 0:
        return 0.0, 1.0
    centre = (successes + Z95**2 / 2) / (n + Z95**2)
    half = Z95 * math.sqrt(successes * (n - successes) / n + Z95**2 / 4) / (n + Z95**2)
    return (0.0 if successes == 0 else centre - half), (1.0 if successes == n else centre + half)


def number_in_order(labels: Sequence[object]) -> tuple[int, ...]:
    """Return the labels as numbers from 0, in order of first appearance."""
    numbers: dict[object, int] = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)
