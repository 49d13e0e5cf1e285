"""Round each pixel to a few bits, then smooth with a median filter."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from validator.defenses.nets import Classifier, Weights, load_classifier


def reduce_depth(x: Tensor, bits: int) -> Tensor:
    """Round to the nearest of 2 ** bits evenly spaced values in [0, 1]."""
    top: int = 2**bits - 1
    return (x * top).round() / top


def median(x: Tensor) -> Tensor:
    """Return the upper median of each pixel and its three neighbors above and to the left."""
    x = F.pad(x, [1, 0, 1, 0], mode="replicate")
    # Elementwise comparisons are several times faster than torch.median on windows this small.
    high = torch.maximum(x[:, :, 1:], x[:, :, :-1])
    low = torch.minimum(x[:, :, 1:], x[:, :, :-1])
    return torch.maximum(torch.minimum(high[..., 1:], high[..., :-1]), torch.maximum(low[..., 1:], low[..., :-1]))


class BitDepthMedian(nn.Module):
    def __init__(self, net: Classifier, bits: int) -> None:
        super().__init__()
        self.net = net
        self.bits = bits

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.net(median(reduce_depth(x, self.bits)))
        return logits


def build(weights: Weights, bits: int) -> nn.Module:
    return BitDepthMedian(load_classifier(weights["net"]), bits)
