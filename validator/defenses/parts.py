"""The two shapes that many defenses take: transform the input first, or reject what looks wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from validator.suites.parts import REJECTED

Transform = Callable[[Tensor], Tensor]


class Preprocessed(nn.Module):
    """A net that sees only `transform(x)`, which is again an image batch in [0, 1]."""

    def __init__(self, transform: Transform, net: nn.Module) -> None:
        super().__init__()
        self.transform = transform
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.net(self.transform(x))
        return logits


class Detector(nn.Module):
    """A classifier that rejects an image when any of K suspicion scores is above its threshold."""

    thresholds: Tensor

    def __init__(self, net: nn.Module, thresholds: Sequence[float]) -> None:
        super().__init__()
        self.net = net
        self.register_buffer("thresholds", torch.tensor(thresholds))

    def logits(self, x: Tensor) -> Tensor:
        """Return the logits of the classifier behind the detector."""
        logits: Tensor = self.net(x)
        return logits

    def inspect(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (N, classes) logits and the (N, K) suspicion scores."""
        raise NotImplementedError

    @property
    def threshold(self) -> float:
        return float(self.thresholds[0])

    def score(self, x: Tensor) -> Tensor:
        """Return one score (N,), which rejects an image if it is above `threshold`.

        All K are shifted to that threshold.
        """
        return (self.inspect(x)[1] - (self.thresholds - self.thresholds[0])).amax(1)

    def forward(self, x: Tensor) -> Tensor:
        logits, suspicion = self.inspect(x)
        return torch.where((suspicion > self.thresholds).any(1), REJECTED, logits.argmax(1))


def with_gradient_of(smooth: Tensor, exact: Tensor) -> Tensor:
    """The true value forward and a smooth function's gradient backward (BPDA; Athalye et al., 2018)."""
    return exact.detach() + (smooth - smooth.detach())
