"""Search for one image's proof. Cheap bounds come first, and costlier ones only while they are likely to be enough.

The search chooses which bounds to compute, and with which slopes. A poor choice can lose a proof, but cannot make a
false one.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from validator.proofs.crown import Bounds, Region, Slopes, Unbounded
from validator.proofs.graph import Graph, Layer, Relu
from validator.proofs.rows import Rows

MARGIN = 1e-4
"""The right class's logit must still lead by more than this after the worst rounding has been taken off.

It also keeps a softmax at the net's end from rounding two different logits to the same value.
"""

_ROUNDS = (3, 8)
"""For each round after plain CROWN, the steps of gradient ascent on the slopes behind each hidden neuron's bounds."""
_THOROUGH_ROUNDS = (*_ROUNDS, 20, 50)
_LAST_STEPS = 10
"""The steps for the bounds on the logits. Each round adds its own to them."""
_RATE = 0.4
_CHUNK_VALUES = 2**23
"""The most weights, over all layers, in one group of functions that are bounded together. This limits the memory."""


def optimized(bounds: Bounds, layer: Layer, rows: Rows, steps: int, enough: float = math.inf) -> Tensor:
    """Return the best lower bound (R,) that each function reaches in `steps` steps.

    With 0 steps, this is plain CROWN.
    """
    if not steps:
        return bounds.lowest(layer, rows)
    slopes = Slopes()
    with torch.enable_grad():
        best = lowest = bounds.lowest(layer, rows, slopes)
        if not slopes.free:
            return best
        optimizer = torch.optim.Adam(slopes.free.values(), betas=(0.5, 0.9), maximize=True, fused=True)
        for step in range(steps):
            if best.min() > enough:
                break
            optimizer.param_groups[0]["lr"] = _RATE * (1 - step / steps)
            optimizer.zero_grad()
            lowest.sum().backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            for free in slopes.free.values():
                free.data.clamp_(0, 1)
            lowest = bounds.lowest(layer, rows, slopes)
            best = torch.maximum(best, lowest).detach()
    return best.detach()


class Search:
    """Tries to show that the class `winner` leads each of its `rivals` on every image of the region.

    A `thorough` search takes the same steps, but never gives up early, and has more rounds.
    """

    def __init__(
        self, graph: Graph, region: Region, winner: int, rivals: Sequence[int], thorough: bool = False
    ) -> None:
        self._graph, self._thorough = graph, thorough
        self.bounds = Bounds(graph.layers[0], region)
        self._is_box = region.ball is None
        self._at_center = graph.values(region.center)
        self._relus = [layer for layer in graph.layers if isinstance(layer, Relu)]
        self._chunk = max(1, _CHUNK_VALUES // sum(math.prod(layer.shape) for layer in graph.layers))
        self._last = graph.layers[-1]
        winners = Rows.of_neurons(self._last.shape, graph.logits[[winner] * len(rivals)], 1)
        self._leads = (winners + Rows.of_neurons(self._last.shape, graph.logits[list(rivals)], -1)).whole()

    def _tighten(self, layer: Layer, steps: int) -> None:
        """Tighten a layer's bounds.

        The upper ones come first, since a neuron that is never positive needs no lower one.
        """
        for sign in (-1, 1):
            unstable = self.bounds.unstable(layer)
            for start in range(0, len(unstable), self._chunk):
                neurons = unstable[start : start + self._chunk]
                rows = Rows.of_neurons(layer.shape, neurons, sign)
                self.bounds.narrow(layer, neurons, sign, optimized(self.bounds, layer, rows, steps))

    def _bound_layers(self, steps: int, may_give_up: bool = False) -> bool:
        """Bound every layer.

        Return False after giving up on a deep net whose first layers use up too much of the lead.
        """
        before, to_come = -math.inf, len(self._relus)
        for layer in self._graph.layers[1:]:
            # Over a box, interval arithmetic is exact for the first layer.
            if isinstance(layer, Relu) and not (self._is_box and layer is self._relus[0]):
                self._tighten(layer.source, steps)
            self.bounds.add(layer)
            if may_give_up and len(self._relus) > 4 and layer in self._relus[:-3]:
                to_come -= 1
                left = float(self.bounds.guess(self._at_center).lowest(self._last, self._leads).min())
                if left < (before - left) * (to_come - 2):  # Later layers mostly lose more than earlier ones.
                    return False
                before = left
        return True

    def _lead(self, steps: int) -> float:
        """Return a lower bound on the least lead over the rivals that are not yet beaten."""
        lowest = optimized(self.bounds, self._last, self._leads, steps, enough=MARGIN)
        self._leads = self._leads.with_weights(self._leads.weights[~(lowest > MARGIN)])
        return float(lowest.min())

    def attempts(self) -> Iterator[float]:
        """Yield the lead that each attempt shows, up to the first that clears the margin."""
        clean = float(self._leads.at(self._at_center[self._last]).min())
        if not self._bound_layers(0, may_give_up=not self._thorough):
            return
        yield (plain := self._lead(0))
        if plain > MARGIN:
            return
        yield (lead := self._lead(_LAST_STEPS))
        # The gain that a round can be hoped for. These factors were chosen by looking at the zoo's nets.
        hope = 4 * max(lead - plain, 0) + 0.1 * clean
        for steps in _THOROUGH_ROUNDS if self._thorough else _ROUNDS:
            if lead > MARGIN or not (self._thorough or lead + hope > 0):
                return
            self._bound_layers(steps)
            before, lead = lead, self._lead(_LAST_STEPS + steps)
            yield lead
            hope = 0.3 * (lead - before)

    def succeeds(self) -> bool:
        with suppress(Unbounded):
            return any(lead > MARGIN for lead in self.attempts())
        return False
