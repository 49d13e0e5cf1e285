"""Linear bound propagation: CROWN (Zhang et al. 2018), with the optimized slopes of Xu et al. 2021.

Each ReLU is enclosed between two lines. A linear function of a layer is then bounded from below by a linear function
of the layers before it, and so on back to the image, where its least value has a closed form.

The bounds are for the net as it runs in float32. Every operation's result may be off by the most that rounding can
cause, in whatever order its terms are added (Higham 2002, section 3.1).
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from validator.bounds import Bound
from validator.proofs.graph import Layer, Linear, Relu, Scale, Sum
from validator.proofs.rows import Rows

_ROUNDOFF = 2.0**-24
_SPARE_ROUNDINGS = 8
"""Extra roundings for the bias, for a factor that was itself rounded (as in batch norm), and for our float64 errors."""
_OVERFLOW = 1e15
_UNDERFLOW = 1e-15
"""While no value reaches `_OVERFLOW`, this covers all that is lost on numbers too small for float32."""


class Unbounded(Exception):
    """Some value may be so large that its rounding cannot be bounded."""


def rounding_error(terms: int, sizes: Tensor) -> Tensor:
    """Return the most error in a float32 sum of `terms` products whose absolute values add up to `sizes`."""
    share = (terms + _SPARE_ROUNDINGS) * _ROUNDOFF
    if not (share < 0.5 and sizes.max() < _OVERFLOW):
        raise Unbounded
    return share / (1 - share) * sizes + _UNDERFLOW


@dataclass(frozen=True)
class Region:
    """The values `center + box * a + ball * b`, where a has an L∞ norm, and b an L2 norm, of at most 1."""

    center: Tensor
    box: Tensor
    ball: Tensor | None = None

    @staticmethod
    def around(image: Tensor, bound: Bound) -> "Region":
        """Return the region of all real images within the bound of a uint8 (H, W, C) image.

        Only an L∞ ball is clipped to [0, 1].
        """
        center = image.double() / 255
        error = rounding_error(0, torch.ones_like(center))
        if bound.norm == "l2":
            return Region(center, error, torch.full_like(center, bound.epsilon))
        assert bound.norm == "linf"
        low, high = (center - bound.epsilon).clamp(min=0), (center + bound.epsilon).clamp(max=1)
        return Region((high + low) / 2, (high - low) / 2 + error)

    @property
    def radius(self) -> Tensor:
        return self.box if self.ball is None else self.box + self.ball

    def scaled(self, layer: Scale, error: Tensor) -> "Region":
        """Return the region after a normalization, which stretches it by a different factor in each channel."""
        stretch = layer.absolute_weight
        ball = None if self.ball is None else self.ball * stretch
        return Region(self.center * layer.weight + layer.bias, self.box * stretch + error, ball)

    def lowest(self, rows: Rows) -> Tensor:
        in_box = rows.lowest(self.center, self.box)
        return in_box if self.ball is None else in_box - rows.times(self.ball).weights.flatten(1).norm(dim=1)


@dataclass(frozen=True)
class Lines:
    """`lower * z <= relu(z) <= upper * z + intercept`. Where z is `unstable`, any `lower` from 0 to 1 is as valid."""

    unstable: Tensor
    lower: Tensor
    upper: Tensor
    intercept: Tensor

    @staticmethod
    def between(low: Tensor, high: Tensor) -> "Lines":
        unstable = (low < 0) & (high > 0)
        lower = (high + low > 0).double()
        upper = torch.where(unstable, high / (high - low), lower)
        return Lines(unstable, lower, upper, torch.where(unstable, -low * upper, 0))


class Slopes:
    """The lower slopes of the unstable ReLUs. Each function that is bounded has its own.

    They start parallel to the upper lines, from where they settle in fewer steps than from CROWN's choice of 0 or 1.
    """

    def __init__(self) -> None:
        self.free: dict[Layer, Tensor] = {}
        self._places: dict[Layer, tuple[Tensor, Tensor]] = {}

    def of(self, layer: Layer, rows: Rows, lines: Lines) -> Tensor:
        """Return the slopes of all the ReLUs under these rows."""
        if layer not in self.free:
            fixed = rows.under(lines.upper).expand_as(rows.weights).flatten()
            places = rows.under(lines.unstable).expand_as(rows.weights).flatten().nonzero()[:, 0]
            self._places[layer] = fixed, places
            self.free[layer] = fixed[places].requires_grad_()
        fixed, places = self._places[layer]
        return fixed.scatter(0, places, self.free[layer].clamp(0, 1)).view_as(rows.weights)


class Bounds:
    """What is known of each layer's values over one region of images. Layers are added in the net's order."""

    def __init__(self, image: Layer, region: Region) -> None:
        self.low = {image: region.center - region.radius}
        self.high = {image: region.center + region.radius}
        self._regions = {image: region}
        self._errors: dict[Layer, Tensor] = {}
        self._lines: dict[Layer, Lines] = {}

    def _sizes(self, layer: Layer) -> Tensor:
        return torch.maximum(-self.low[layer], self.high[layer])

    def add(self, layer: Layer) -> None:
        """Bound the next layer by interval arithmetic. If it is added again, its bounds can only get closer."""
        match layer:
            case Relu(source=source):
                self._lines[layer] = Lines.between(self.low[source], self.high[source])
                low, high = self.low[source].relu(), self.high[source].relu()
            case Sum(first=first, second=second):
                error = self._errors[layer] = rounding_error(1, self._sizes(first) + self._sizes(second))
                low, high = self.low[first] + self.low[second] - error, self.high[first] + self.high[second] + error
            case Linear(source=source):
                sizes = self._sizes(source)
                total = layer.apply(layer.absolute_weight, sizes) + layer.bias.abs()
                error = self._errors[layer] = rounding_error(layer.terms(sizes), total)
                center = layer.apply(layer.weight, (self.high[source] + self.low[source]) / 2) + layer.bias
                radius = layer.apply(layer.absolute_weight, (self.high[source] - self.low[source]) / 2) + error
                low, high = center - radius, center + radius
                if isinstance(layer, Scale) and source in self._regions:
                    self._regions[layer] = self._regions[source].scaled(layer, error)
        self.low[layer] = torch.maximum(low, self.low.get(layer, low))
        self.high[layer] = torch.minimum(high, self.high.get(layer, high))

    def guess(self, values: Mapping[Layer, Tensor]) -> "Bounds":
        """Return a copy in which each layer that is still missing keeps its signs in `values`. It proves nothing."""
        guess = copy(self)
        guess.low = dict(values)
        guess._errors = {layer: torch.zeros_like(value) for layer, value in values.items()} | self._errors
        relus = [layer for layer in values if isinstance(layer, Relu)]
        guess._lines = {relu: Lines.between(values[relu.source], values[relu.source]) for relu in relus} | self._lines
        return guess

    def unstable(self, layer: Layer) -> Tensor:
        """Return the neurons that may have either sign, as indices of the flattened layer."""
        return ((self.low[layer] < 0) & (self.high[layer] > 0)).flatten().nonzero()[:, 0]

    def narrow(self, layer: Layer, neurons: Tensor, sign: int, lowest: Tensor) -> None:
        """Record that the value of each of these neurons, times `sign`, is at least `lowest`."""
        limits = (self.low if sign > 0 else self.high)[layer].view(-1)
        limits[neurons] = sign * torch.fmax(sign * limits[neurons], lowest)

    def lowest(self, start: Layer, rows: Rows, slopes: Slopes | None = None) -> Tensor:
        """Return a lower bound on each of these R functions of the layer `start`, with shape (R,)."""
        total = rows.weights.new_zeros(len(rows.weights))
        waiting = {start: rows}

        def pass_on(source: Layer, rows: Rows) -> None:
            waiting[source] = waiting[source] + rows if source in waiting else rows

        for layer in reversed(self.low):
            if layer not in waiting:
                continue
            rows = waiting.pop(layer)
            match layer:
                case _ if layer in self._regions:
                    total = total + self._regions[layer].lowest(rows)
                case Linear():
                    total = total + rows.lowest(layer.bias, self._errors[layer])
                    pass_on(layer.source, layer.back(rows))
                case Sum():
                    total = total - rows.with_weights(rows.weights.abs()).at(self._errors[layer])
                    pass_on(layer.first, rows)
                    pass_on(layer.second, rows)
                case Relu():
                    # A positive weight takes the line below the ReLU, and a negative one the line above.
                    lines = self._lines[layer]
                    lower = slopes.of(layer, rows, lines) if slopes else rows.under(lines.lower)
                    positive = rows.weights.relu()
                    negative = rows.with_weights(rows.weights - positive)
                    total = total + negative.at(lines.intercept)
                    pass_on(
                        layer.source, rows.with_weights(negative.times(lines.upper).weights.addcmul(positive, lower))
                    )
        return total
