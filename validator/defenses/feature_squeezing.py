"""Reject an image whose prediction moves when its bit depth is cut, or when it is median-filtered."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from validator.defenses.bit_depth_median import median, reduce_depth
from validator.defenses.nets import Weights, load_classifier
from validator.defenses.parts import Detector


class FeatureSqueezing(Detector):
    def __init__(self, net: nn.Module, bits: int, thresholds: Sequence[float]) -> None:
        super().__init__(net, thresholds)
        self.bits = bits

    def inspect(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and one score, which is the larger L1 distance between the softmax before and after a
        squeezer.
        """
        logits = self.logits(x)
        squeezed = torch.stack([self.net(reduce_depth(x, self.bits)), self.net(median(x))])
        distances = (squeezed.softmax(2) - logits.softmax(1)).abs().sum(2)
        return logits, distances.amax(0).unsqueeze(1)


def build(weights: Weights, bits: int, thresholds: Sequence[float]) -> nn.Module:
    return FeatureSqueezing(load_classifier(weights["net"]), bits, thresholds)
