"""Find the order of an array's axes and the range of its values. If several fit, the clean images decide."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.io.arrays import Images

Values = NDArray[Any]
Rows = NDArray[np.intp]
"""The indices of images in their dataset."""
Mask = NDArray[np.bool_]

_LARGEST = 1e9
_SMALL = 10


@dataclass(frozen=True)
class Layout:
    """One order of axes. `to_nhwc` converts an array in that order, and returns a view where it can."""

    name: str
    to_nhwc: Callable[[Values], Values]


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _channel_orders(shape: Sequence[int], height: int, width: int, channels: int) -> list[Layout]:
    last = Layout("NHWC", lambda values: values.reshape(-1, height, width, channels))
    first = Layout("NCHW", lambda values: values.reshape(-1, channels, height, width).transpose(0, 2, 3, 1))
    if tuple(shape) == (height, width, channels):
        return [last, first] if height == width == channels else [last]
    if _squeezed(shape) == _squeezed((channels, height, width)):
        return [Layout("NHW", last.to_nhwc) if len(shape) == 2 else first]
    if _squeezed(shape) == _squeezed((height, width, channels)):
        return [last]
    if _squeezed(shape) == (height * width * channels,):
        return [Layout(f"flat {layout.name}", layout.to_nhwc) for layout in (last, first)]
    return []


def layouts_for(shape: Sequence[int], wanted: Sequence[int]) -> list[Layout]:
    """Return the ways to read rows of `shape` as images of shape `wanted`, (H, W, C). Grey images may come as RGB."""
    height, width, channels = wanted
    exact = _channel_orders(shape, height, width, channels)
    return exact or (_channel_orders(shape, height, width, 3) if channels == 1 else [])


def spread(count: int, most: int) -> Rows:
    """Return up to `most` indices, evenly spaced in range(count)."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(np.intp))


def sample_size(clean: Images) -> int:
    """Return a number of images that is enough to tell layouts apart, and still quick to compare."""
    return max(8, min(128, 2**19 // math.prod(clean.shape[1:])))


def to_levels(values: Values, scale: int) -> NDArray[np.float64]:
    """Scale finite values to the range 0 to 255, without rounding.

    Huge values are capped, so that nothing overflows.
    """
    levels: NDArray[np.float64] = values.astype(np.float64, order="C").clip(-_LARGEST, _LARGEST) * scale
    return levels


def _scales(sample: Values, clean: Images, budget: int) -> tuple[int, ...]:
    """Return the factors to try: 255 for floats in [0, 1] or too dark to be in [0, 255], 1 for integers, or both."""
    if sample.dtype.kind != "f":
        return (1,)
    sizes = np.abs(to_levels(sample, 1))
    too_dark = np.quantile(sizes, 0.99) <= _SMALL < np.quantile(clean, 0.99) - budget - 1
    return (255,) if too_dark or sizes.max() <= 2 else (255, 1)


def _errors(values: Values, clean: Images, budget: int) -> dict[tuple[Layout, int], float]:
    chosen = spread(len(clean), sample_size(clean))
    sample, clean = values[chosen], clean[chosen]
    return {
        (layout, scale): float(np.abs(to_levels(layout.to_nhwc(sample), scale).clip(-255, 510) - clean).mean())
        for layout in layouts_for(values.shape[1:], clean.shape[1:])
        for scale in _scales(sample, clean, budget)
    }


def choose_reading(values: Values, clean: Images, budget: int) -> tuple[Layout, int]:
    """Return the layout and the factor (255 or 1) that bring finite `values` nearest to the clean uint8 images."""
    errors = _errors(values, clean, budget)
    return min(errors, key=errors.__getitem__)


def nearest_rows(values: Values, choices: Sequence[Rows], clean: Images) -> Rows:
    """Return the choice of rows for which `values` are nearest to the clean images."""
    return min(choices, key=lambda rows: min(_errors(np.nan_to_num(values), clean[rows], 0).values()))
