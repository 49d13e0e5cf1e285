"""A Gaussian blur, meant to wipe out perturbations of high frequency."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor, nn

from validator.defenses.nets import Weights, load_classifier
from validator.defenses.parts import Preprocessed


def blur(x: Tensor, sigma: float) -> Tensor:
    """Blur NCHW images by `sigma` pixels. Near an edge, the weights of the pixels inside the image sum to 1."""
    rows, columns = (_weights(side, sigma).to(x.device) for side in x.shape[2:])
    return rows @ x @ columns.T


def _weights(side: int, sigma: float) -> Tensor:
    distance = (torch.arange(side)[:, None] - torch.arange(side)).abs()
    weights = torch.exp(-0.5 * (distance / sigma) ** 2) * (distance <= 4 * sigma)
    return weights / weights.sum(1, keepdim=True)


def build(weights: Weights, sigma: float) -> nn.Module:
    return Preprocessed(partial(blur, sigma=sigma), load_classifier(weights["net"]))
