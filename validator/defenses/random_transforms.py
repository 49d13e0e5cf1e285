"""Rotate, zoom, move and add noise to each image at random before classifying it."""

from __future__ import annotations

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from validator.defenses.nets import Weights, load_classifier
from validator.defenses.parts import Preprocessed
from validator.defenses.random_noise import add_noise


def distort(x: Tensor, degrees: float, zoom: float, shift: float, sigma: float) -> Tensor:
    """Distort NCHW images within these limits, in both directions. `zoom` and `shift` are fractions of the side."""
    turn, grow, across, down = (2 * torch.rand(len(x), 4) - 1).to(x.device).unbind(1)
    angle, scale = turn * math.radians(degrees), 1 + grow * zoom
    cos, sin = scale * angle.cos(), scale * angle.sin()
    affine = torch.stack([cos, -sin, 2 * shift * across, sin, cos, 2 * shift * down], 1)
    grid = F.affine_grid(affine.view(-1, 2, 3), list(x.shape), align_corners=False)
    return add_noise(F.grid_sample(x, grid, padding_mode="border", align_corners=False), sigma)


def build(weights: Weights, degrees: float, zoom: float, shift: float, sigma: float) -> nn.Module:
    transform = partial(distort, degrees=degrees, zoom=zoom, shift=shift, sigma=sigma)
    return Preprocessed(transform, load_classifier(weights["net"]))
