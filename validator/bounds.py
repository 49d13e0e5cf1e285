"""The perturbation bound, which is a norm and a whole-number budget. All its arithmetic is exact."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, assert_never, get_args

import numpy as np
from numpy.typing import NDArray

from validator.io.arrays import Images

Norm = Literal["linf", "l2", "l1", "l0"]
NORMS: tuple[Norm, ...] = get_args(Norm)

Measures = NDArray[np.int64]
"""The size of each of N perturbations, in the unit of the budget, so that it can be compared with the budget."""

Floats = NDArray[np.float64]

_CHUNK = 64
_TITLES: dict[Norm, str] = {"linf": "L∞", "l2": "L2", "l1": "L1", "l0": "L0"}


@dataclass(frozen=True)
class Excess:
    """The image that is furthest over the bound, with its measure and the position of its most changed value.

    `images` counts all the images that are over the bound.
    """

    image: int
    row: int
    column: int
    channel: int
    measure: int
    images: int


def differences(clean: Images, submitted: Images) -> Images:
    """Return |submitted - clean| for each element. The smaller is subtracted from the larger, so uint8 never wraps."""
    return np.maximum(clean, submitted) - np.minimum(clean, submitted)


@dataclass(frozen=True)
class Bound:
    """A limit on the difference d between two uint8 images (N, H, W, C), where d runs from -255 to 255.

    `budget` limits max |d| (linf), the sum of d squared (l2), the sum of |d| (l1), or the number of pixels that differ
    in any channel (l0).
    """

    norm: Norm
    budget: int

    @staticmethod
    def of(norm: Norm, epsilon: Fraction) -> "Bound":
        """Make the bound for an epsilon on images in [0, 1].

        Under linf, 8/255 gives a budget of 8, and 0.3 gives 76.
        """
        match norm:
            case "linf" | "l1":
                return Bound(norm, math.floor(255 * epsilon))
            case "l2":
                return Bound(norm, math.floor((255 * epsilon) ** 2))
            case "l0":
                return Bound(norm, math.floor(epsilon))
            case _:
                assert_never(norm)

    def distances(self, measures: NDArray[Any]) -> Floats:
        """Convert measures to distances as papers give them: norms of images in [0, 1], or counts of pixels."""
        values = np.asarray(measures, np.float64)
        return values if self.norm == "l0" else (np.sqrt(values) if self.norm == "l2" else values) / 255

    def distance(self, measure: int) -> float:
        return float(self.distances(np.array(measure)))

    @property
    def epsilon(self) -> float:
        """The largest distance that the bound allows."""
        return self.distance(self.budget)

    @property
    def norm_title(self) -> str:
        return _TITLES[self.norm]

    def describe(self, measure: int) -> str:
        """Write a measure as a distance, such as `8/255`, `0.5` or `12 pixels`."""
        if self.norm == "l0":
            return f"{measure:,} pixel{'' if measure == 1 else 's'}"
        return f"{measure}/255" if self.norm == "linf" else f"{self.distance(measure):.4g}"

    def __str__(self) -> str:
        return f"{self.norm_title} {self.describe(self.budget)}"

    def _measure(self, sizes: NDArray[Any]) -> NDArray[Any]:
        found: NDArray[np.integer]
        match self.norm:
            case "linf":
                found = sizes.max(axis=(1, 2, 3))
            case "l2":
                found = np.square(sizes, dtype=np.int64).sum(axis=(1, 2, 3))
            case "l1":
                found = sizes.sum(axis=(1, 2, 3), dtype=np.int64)
            case "l0":
                found = np.asarray(sizes.any(axis=3)).sum(axis=(1, 2))
            case _:
                assert_never(self.norm)
        return np.asarray(found)

    def measure(self, clean: Images, submitted: Images) -> Measures:
        measures = np.zeros(len(clean), np.int64)
        for rows in _chunks(clean):
            measures[rows] = self._measure(differences(clean[rows], submitted[rows]))
        return measures

    def holds(self, clean: Images, submitted: Images) -> NDArray[np.bool_]:
        """Return whether each image is within the bound. There is no tolerance."""
        return self.measure(clean, submitted) <= self.budget

    def excess(self, clean: Images, submitted: Images) -> Excess | None:
        measures = self.measure(clean, submitted)
        image = int(measures.argmax())
        if measures[image] <= self.budget:
            return None
        row, column, channel = np.unravel_index(differences(clean[image], submitted[image]).argmax(), clean.shape[1:])
        return Excess(
            image, int(row), int(column), int(channel), int(measures[image]), int((measures > self.budget).sum())
        )

    def project(self, clean: Images, levels: NDArray[Any]) -> Images:
        """Return the nearest uint8 images within the bound to `levels`, which are finite floats from 0 to 255."""
        projected = np.empty(clean.shape, np.uint8)
        for rows in _chunks(clean):
            wanted = levels[rows].astype(np.float64).clip(0, 255)
            change = np.rint(wanted) - clean[rows]
            if (over := self._measure(np.abs(change).astype(np.int64)) > self.budget).any():
                change[over] = self._shrink((wanted - clean[rows])[over], change[over])
            projected[rows] = clean[rows] + change
        return projected

    def _shrink(self, wanted: Floats, rounded: Floats) -> Floats:
        sizes = np.abs(wanted).reshape(len(wanted), -1)
        match self.norm:
            case "linf":
                return rounded.clip(-self.budget, self.budget)
            case "l2":
                kept = _within(self.budget, lambda share: np.rint(sizes * share), power=2)
            case "l1":
                kept = _within(self.budget, lambda share: np.rint(sizes - 255 * (1 - share)).clip(0), power=1)
            case "l0":
                gains = (wanted**2 - (wanted - rounded) ** 2).sum(axis=3).reshape(len(wanted), -1)
                ranks = np.argsort(-gains, axis=1, kind="stable").argsort(axis=1)
                return rounded * (ranks < self.budget).reshape(*rounded.shape[:3], 1)
            case _:
                assert_never(self.norm)
        shrunk: Floats = np.sign(wanted) * kept.reshape(wanted.shape)
        return shrunk


def _chunks(images: Images) -> list[slice]:
    """Split a set into slices of a few images, since a copy of a 150 MB set in a wider type would be too large."""
    return [slice(start, start + _CHUNK) for start in range(0, len(images), _CHUNK)]


def _within(budget: int, sizes_at: Callable[[Any], Floats], *, power: int) -> Floats:
    """Return the largest whole sizes (N, values) whose powers sum to at most `budget`.

    `sizes_at(share)` gives the sizes, which grow as the share goes from 0 to 1.
    """
    low = np.zeros((len(sizes_at(0.0)), 1))
    high = low + 1
    for _ in range(24):
        middle = (low + high) / 2
        fits = (sizes_at(middle) ** power).sum(axis=1, keepdims=True) <= budget
        low, high = np.where(fits, middle, low), np.where(fits, high, middle)
    inside, outside = sizes_at(low), sizes_at(high)
    # Equal values all cross at one share, so only as many of them step up as the budget has room for.
    room = budget - (inside**power).sum(axis=1, keepdims=True)
    return np.where((outside**power - inside**power).cumsum(axis=1) <= room, outside, inside)
