"""Linear functions of one layer's values. A convolution is local, so each function is kept as a small window."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

Shape = tuple[int, int, int]
"""A layer's height, width and channels. A flat layer of n values is (1, 1, n)."""


@dataclass(frozen=True)
class Rows:
    """R linear functions of a layer of this `shape`. `weights` is (R, h, w, C), and is zero outside the layer.

    `corners` is (R, 2): where each window's top left lies in the layer. With None, each window is the whole layer.
    """

    shape: Shape
    weights: Tensor
    corners: Tensor | None = None

    @staticmethod
    def of_neurons(shape: Shape, neurons: Tensor, sign: int) -> "Rows":
        """Make functions that are each one neuron's value times `sign`. `neurons` (R,) index the flattened layer."""
        _, width, channels = shape
        places = neurons // channels
        weights = sign * one_hot(neurons % channels, channels).double()
        return Rows.windows(shape, weights[:, None, None], torch.stack([places // width, places % width], dim=1))

    @staticmethod
    def windows(shape: Shape, weights: Tensor, corners: Tensor) -> "Rows":
        """Make functions from windows.

        Any part past the layer's edge met a convolution's zero padding, and is dropped.
        """
        rows = Rows(shape, weights, corners)
        if weights.shape[1] * weights.shape[2] >= shape[0] * shape[1]:
            return rows.whole()
        if corners.min() >= 0 and (corners + torch.tensor(weights.shape[1:3]) <= torch.tensor(shape[:2])).all():
            return rows
        return rows.times(weights.new_ones(*shape[:2], 1))

    def with_weights(self, weights: Tensor) -> "Rows":
        return Rows(self.shape, weights, self.corners)

    def under(self, values: Tensor) -> Tensor:
        """Return the layer's `values` (H, W, C) that lie under each window, with zeros past its edge."""
        if self.corners is None:
            return values
        _, height, width, _ = self.weights.shape
        # A window that lies wholly outside may as well lie just outside.
        top = self.corners[:, 0].clamp(-height, self.shape[0]) + height
        left = self.corners[:, 1].clamp(-width, self.shape[1]) + width
        padded = pad(values, (0, 0, width, width, height, height))
        return padded.unfold(0, height, 1).unfold(1, width, 1).permute(0, 1, 3, 4, 2)[top, left]

    def times(self, values: Tensor) -> "Rows":
        return self.with_weights(self.weights * self.under(values))

    def at(self, values: Tensor) -> Tensor:
        """Return each function's value, with shape (R,)."""
        if self.corners is None:
            return self.weights.flatten(1) @ self.under(values).flatten()
        return (self.weights.flatten(1)[:, None] @ self.under(values).flatten(1)[:, :, None]).flatten()

    def lowest(self, center: Tensor, radius: Tensor) -> Tensor:
        """Return each function's least value in a box, with shape (R,)."""
        return self.at(center) - self.with_weights(self.weights.abs()).at(radius)

    def whole(self) -> "Rows":
        if self.corners is None:
            return self
        count, height, width, channels = self.weights.shape
        # Whatever lies outside is written to a border, which is then cut off.
        ys = (self.corners[:, :1] + torch.arange(height)).clamp(-1, self.shape[0]) + 1
        xs = (self.corners[:, 1:] + torch.arange(width)).clamp(-1, self.shape[1]) + 1
        canvas = self.weights.new_zeros(count, self.shape[0] + 2, self.shape[1] + 2, channels)
        canvas[torch.arange(count)[:, None, None], ys[:, :, None], xs[:, None, :]] = self.weights
        return Rows(self.shape, canvas[:, 1:-1, 1:-1].contiguous())

    def __add__(self, other: "Rows") -> "Rows":
        """Add two sets of functions. Where residual branches meet, one's windows mostly lie inside the other's."""
        large, small = (self, other) if self.weights.numel() >= other.weights.numel() else (other, self)
        if large.corners is not None and small.corners is not None:
            shifts = small.corners - large.corners
            top, left = shifts[0].tolist()
            bottom = large.weights.shape[1] - small.weights.shape[1] - top
            right = large.weights.shape[2] - small.weights.shape[2] - left
            if (shifts == shifts[0]).all() and min(top, left, bottom, right) >= 0:
                return large.with_weights(large.weights + pad(small.weights, (0, 0, left, right, top, bottom)))
        return Rows(self.shape, self.whole().weights + other.whole().weights)
