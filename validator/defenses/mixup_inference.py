"""Mixup inference: blend the image with others chosen at random, and average the predictions."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from validator.defenses.nets import Weights, load_classifier


def blend(x: Tensor, pool: Tensor, keep: float) -> Tensor:
    """Mix `keep` parts of each image with a random image of `pool`."""
    return keep * x + (1 - keep) * pool[torch.randint(len(pool), (len(x),)).to(x.device)]


class MixupInference(nn.Module):
    pool: Tensor

    def __init__(self, net: nn.Module, pool: Tensor, keep: float, blends: int) -> None:
        super().__init__()
        self.net = net
        self.keep = keep
        self.blends = blends
        self.register_buffer("pool", pool)

    def forward(self, x: Tensor) -> Tensor:
        logits = [self.net(blend(x, self.pool, self.keep)) for _ in range(self.blends)]
        return torch.stack(logits).log_softmax(2).logsumexp(0)


def build(weights: Weights, keep: float, blends: int) -> nn.Module:
    return MixupInference(load_classifier(weights["net"]), weights["pool"]["images"], keep, blends)
