"""Round images to 8 bits, and count what that changed. A "level" here is one step of 1/255, from 0 to 255."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from advboard.pack.images.layouts import Values, to_levels
from validator.bounds import Bound
from validator.io.arrays import Images

SLACK = 1e-3
"""The tolerance in levels. It is far above float32's error, which puts x + 0.3 on either side of 76.5."""

_SUM_ERROR = 1e-4
"""The relative tolerance on a sum, since an attack measures its own norm in float32."""

_SIGNIFICANT_BITS = {"float16": 11, "bfloat16": 8}


@dataclass(frozen=True, eq=False)
class Rounded:
    """Rounded uint8 NHWC `images`, which may still be over the bound, and counts of the values that were changed.

    `rounded` values were between levels. `snapped` values kept the bound (under L∞, to half a level) and were rounded
    past it, so they were moved back. `outside` counts, for each image, the values that were outside the pixel range and
    are now clipped to it.
    """

    images: Images
    rounded: int
    snapped: int
    outside: NDArray[np.int64]


def chunks(values: Values) -> Iterator[slice]:
    """Yield slices of the images that are small enough to work on in float64."""
    step = max(1, 2**18 // max(1, values[:1].size))
    return (slice(start, start + step) for start in range(0, len(values), step))


def is_outside(levels: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (levels < -0.5 - SLACK) | (levels > 255.5 + SLACK)


def _storage_error(levels: NDArray[np.float64], scale: int, dtype: str) -> NDArray[np.float64] | float:
    """Return the most that storing a value as `dtype` can have moved it, in levels."""
    if dtype not in _SIGNIFICANT_BITS:
        return SLACK
    _, exponent = np.frexp(levels / scale)
    error: NDArray[np.float64] = np.ldexp(float(scale), exponent - _SIGNIFICANT_BITS[dtype] - 1)
    return np.where(levels == 0, 0, error) + SLACK


def keeps_bound(bound: Bound, clean: Images, levels: Values, error: Values | float = SLACK) -> NDArray[np.bool_]:
    """Return, for each image, whether finite `levels` keep the bound before rounding, if each may be off by `error`.

    The budget is the attack's epsilon rounded down to a whole number, so the L1 and L2 sums may exceed it by one.
    """
    sizes = (np.abs(levels.clip(0, 255) - clean) - error).clip(0).reshape(len(clean), -1, clean.shape[3])
    match bound.norm:
        case "linf":
            return np.asarray(sizes.max(axis=(1, 2)) <= bound.budget + 0.5)
        case "l2":
            return np.asarray(np.square(sizes).sum(axis=(1, 2)) <= (bound.budget + 1) * (1 + _SUM_ERROR))
        case "l1":
            return np.asarray(sizes.sum(axis=(1, 2)) <= (bound.budget + 1) * (1 + _SUM_ERROR))
        case "l0":
            return np.asarray((sizes.max(axis=2) >= 0.5).sum(axis=1) <= bound.budget)
        case _:
            assert_never(bound.norm)


def _between_levels(values: Values, scale: int, dtype: str) -> int:
    levels = to_levels(values, scale)
    return int(np.count_nonzero(np.abs(levels - np.rint(levels)) > _storage_error(levels, scale, dtype)))


def _brought_back(images: Images, levels: Values, error: Values | float, clean: Images, bound: Bound) -> Images:
    """Move back inside the bound whatever rounding took outside it. Under L∞, each value is treated separately."""
    if bound.norm == "linf":
        return np.where(np.abs(levels - clean) <= bound.budget + 0.5 + error, bound.project(clean, images), images)
    inside, lost = images.copy(), keeps_bound(bound, clean, levels, error) & ~bound.holds(clean, images)
    inside[lost] = bound.project(clean[lost], levels[lost])
    return inside


def round_to_levels(values: Values, scale: int, dtype: str, clean: Images, bound: Bound) -> Rounded:
    """Round finite NHWC `values` to uint8. They were stored as `dtype`, and are levels when multiplied by `scale`.

    If all values are whole levels already, the set is 8-bit data, whatever its type, and gets no tolerance.
    """
    if values.dtype == np.uint8:
        return Rounded(values.copy(order="C"), 0, 0, np.zeros(len(values), np.int64))
    between = sum(_between_levels(values[part], scale, dtype) for part in chunks(values))
    images, outside, snapped = np.empty(clean.shape, np.uint8), np.empty(len(clean), np.int64), 0
    for part in chunks(values):
        levels = to_levels(values[part], scale)
        outside[part] = is_outside(levels).sum(axis=(1, 2, 3))
        images[part] = np.rint(levels).clip(0, 255)
        if between:
            inside = _brought_back(images[part], levels, _storage_error(levels, scale, dtype), clean[part], bound)
            snapped += int(np.count_nonzero(inside != images[part]))
            images[part] = inside
    return Rounded(images, between, snapped, outside)
