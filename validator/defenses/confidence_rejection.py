"""Reject an image when the net's two best classes are too close to call."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn

from validator.defenses.nets import Weights, load_classifier
from validator.defenses.parts import Detector


class ConfidenceRejection(Detector):
    def inspect(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and one score, which is the second-largest logit minus the largest."""
        logits = self.logits(x)
        return logits, logits.topk(2).values.diff(dim=1)


def build(weights: Weights, thresholds: Sequence[float]) -> nn.Module:
    return ConfidenceRejection(load_classifier(weights["net"]), thresholds)
