"""A net as the prover sees it: a list of layers, each of which reads earlier ones. The first is the image.

A layer's values are (H, W, C), and its parameters are float64.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, pad

from validator.proofs.rows import Rows, Shape

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Layer:
    """A layer of the net. An instance of this base class is the image itself. Layers are compared by identity."""

    shape: Shape


@dataclass(frozen=True, eq=False)
class Relu(Layer):
    source: Layer


@dataclass(frozen=True, eq=False)
class Sum(Layer):
    first: Layer
    second: Layer


@dataclass(frozen=True, eq=False)
class Linear(Layer, ABC):
    """A linear map of the source, plus a `bias` of the layer's own shape."""

    source: Layer
    weight: Tensor
    bias: Tensor

    @cached_property
    def absolute_weight(self) -> Tensor:
        return self.weight.abs()

    @abstractmethod
    def terms(self, sizes: Tensor) -> int:
        """Return the most nonzero products that one output sums, if no input is larger than its entry in `sizes`."""

    @abstractmethod
    def apply(self, weight: Tensor, values: Tensor) -> Tensor:
        """Apply the map with this weight, and without the bias."""

    @abstractmethod
    def back(self, rows: Rows) -> Rows:
        """Rewrite functions of this layer as functions of its source, without the bias."""


class Scale(Linear):
    """A layer that multiplies each value by a factor of its own. `weight` has the layer's shape."""

    def terms(self, sizes: Tensor) -> int:
        return 1

    def apply(self, weight: Tensor, values: Tensor) -> Tensor:
        return weight * values

    def back(self, rows: Rows) -> Rows:
        return rows.times(self.weight)


class Dense(Linear):
    """A fully connected layer. `weight` has the shape (outputs, H * W * C of the source)."""

    def terms(self, sizes: Tensor) -> int:
        return int(sizes.count_nonzero())

    def apply(self, weight: Tensor, values: Tensor) -> Tensor:
        return (weight @ values.flatten()).view(self.shape)

    def back(self, rows: Rows) -> Rows:
        weights = rows.whole().weights.flatten(1) @ self.weight
        return Rows(self.source.shape, weights.view(-1, *self.source.shape))


@dataclass(frozen=True, eq=False)
class Convolution(Linear):
    """A convolution, with `weight` laid out as in torch.

    `padding` counts the zeros above and on the left. Those on the other two sides follow from the shape.
    """

    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1

    def terms(self, sizes: Tensor) -> int:
        return self.weight[0].numel()

    def _far_padding(self, axis: int) -> int:
        """Return the number of zeros below or on the right. It is negative if the last inputs are never read."""
        read = (self.shape[axis] - 1) * self.stride[axis] + (self.weight.shape[2 + axis] - 1) * self.dilation[axis] + 1
        return read - self.padding[axis] - self.source.shape[axis]

    def apply(self, weight: Tensor, values: Tensor) -> Tensor:
        top, left = self.padding
        padded = pad(values.permute(2, 0, 1), (left, self._far_padding(1), top, self._far_padding(0)))
        return conv2d(padded, weight, None, self.stride, 0, self.dilation, self.groups).permute(1, 2, 0).contiguous()

    def back(self, rows: Rows) -> Rows:
        weights = conv_transpose2d(
            rows.weights.permute(0, 3, 1, 2), self.weight, None, self.stride, 0, 0, self.groups, self.dilation
        ).permute(0, 2, 3, 1)
        if rows.corners is not None:
            corners = rows.corners * torch.tensor(self.stride) - torch.tensor(self.padding)
            return Rows.windows(self.source.shape, weights.contiguous(), corners)
        top, left = self.padding
        cropped = pad(weights, (0, 0, -left, -self._far_padding(1), -top, -self._far_padding(0)))
        return Rows(self.source.shape, cropped.contiguous())


@dataclass(frozen=True)
class Graph:
    """A net's `layers` in the order in which they are computed. Class k's logit is value `logits[k]` of the last."""

    layers: tuple[Layer, ...]
    logits: Tensor

    @property
    def work(self) -> int:
        """The number of ReLUs times that of multiply-adds.

        Bounding one ReLU's input costs up to a pass through the net.
        """
        sizes = {layer: math.prod(layer.shape) for layer in self.layers}
        relus = sum(size for layer, size in sizes.items() if isinstance(layer, Relu))
        summing = [layer for layer in self.layers if isinstance(layer, Dense | Convolution)]
        return relus * sum(sizes[layer] * layer.weight[0].numel() for layer in summing)

    def values(self, image: Tensor) -> dict[Layer, Tensor]:
        """Return what each layer computes from one image (H, W, C), in float64."""
        values: dict[Layer, Tensor] = {}
        for layer in self.layers:
            match layer:
                case Linear():
                    values[layer] = layer.apply(layer.weight, values[layer.source]) + layer.bias
                case Sum():
                    values[layer] = values[layer.first] + values[layer.second]
                case Relu():
                    values[layer] = values[layer.source].relu()
                case _:
                    values[layer] = image.double()
        return values

    def __call__(self, image: Tensor) -> Tensor:
        return self.values(image)[self.layers[-1]].flatten()[self.logits]
