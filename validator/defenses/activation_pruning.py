"""Stochastic activation pruning: drop activations at random, the small ones most often."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from validator.defenses.nets import Weights, load_classifier


class Prune(nn.Module):
    """Keeps the activations that `draws` x (layer size) draws in proportion to magnitude would hit, and rescales them.

    Each activation is kept independently, with the probability that such draws would give it. The mean is unchanged.
    """

    def __init__(self, draws: float) -> None:
        super().__init__()
        self.draws = draws

    def forward(self, x: Tensor) -> Tensor:
        size = x.detach().abs()
        mean = size.mean(tuple(range(1, x.ndim)), keepdim=True).clamp(min=1e-12)
        chance = 1 - torch.exp(size * (-self.draws / mean))
        kept = torch.rand(x.shape).to(x.device) < chance
        return x * (kept / chance.clamp(min=1e-12))


def build(weights: Weights, draws: float) -> nn.Module:
    net = load_classifier(weights["net"])
    for position, layer in enumerate(list(net.body)):
        if isinstance(layer, nn.ReLU | nn.SiLU):
            net.body[position] = nn.Sequential(layer, Prune(draws))
    return net
