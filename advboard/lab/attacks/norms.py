"""Steps and projections for each norm. Images are NCHW tensors of "levels", which run from 0 to 255."""

from __future__ import annotations

import math
from typing import assert_never

import torch
from torch import Tensor

from validator.bounds import Bound, Norm
from validator.io.arrays import Images

_PIXELS = (1, 2, 3)
SPARSE_STRIDE = 4
"""Under L1 and L0 a step must overshoot, or the projection would never trade one pixel for a better one."""


def to_levels(images: Images, device: str | torch.device = "cpu") -> Tensor:
    return torch.tensor(images, device=device).permute(0, 3, 1, 2).float()


def to_images(levels: Tensor) -> Images:
    """Convert NCHW levels that are whole numbers to uint8 NHWC images."""
    return levels.permute(0, 2, 3, 1).to("cpu", torch.uint8).contiguous().numpy()


def radius_of(bound: Bound) -> float:
    """Return the bound's radius in levels or, under L0, in pixels."""
    return math.sqrt(bound.budget) if bound.norm == "l2" else bound.budget


def size_of(norm: Norm, change: Tensor) -> Tensor:
    """Return the norm of each change, in the unit of `radius_of`, with shape (N, 1, 1, 1)."""
    match norm:
        case "linf":
            return change.abs().amax(_PIXELS, keepdim=True)
        case "l2":
            return change.square().sum(_PIXELS, keepdim=True).sqrt()
        case "l1":
            return change.abs().sum(_PIXELS, keepdim=True)
        case "l0":
            return (change != 0).any(1, keepdim=True).sum(_PIXELS, keepdim=True).float()
        case _:
            assert_never(norm)


def stride_of(bound: Bound) -> float:
    """Return the length of a step along `direction` that crosses the whole budget."""
    if bound.norm in ("linf", "l2"):
        return radius_of(bound)
    return SPARSE_STRIDE * (min(bound.budget, 255) if bound.norm == "l1" else 255)


def direction(norm: Norm, slope: Tensor, x: Tensor) -> Tensor:
    """Return a unit step from `x` up the slope. None of it is spent on values that are at the end of their range."""
    if norm == "linf":
        return slope.sign()
    free = slope * torch.where(slope > 0, x < 255, x > 0)
    length = size_of("l2" if norm == "l2" else "linf", free)
    return (free if norm == "l2" else slope) / length.where(length > 0, math.inf)


def project(norm: Norm, x: Tensor, clean: Tensor, radius: float | Tensor) -> Tensor:
    """Return a nearest valid image within `radius` of `clean`. The radius is one number, or (N, 1, 1, 1)."""
    match norm:
        case "linf":
            return x.clamp(clean - radius, clean + radius).clamp(0, 255)
        case "l2":
            change = x.clamp(0, 255) - clean
            return clean + change * (radius / size_of(norm, change).clamp(min=1e-12)).clamp(max=1)
        case "l1":
            return _within_l1(x - clean, clean, radius)
        case "l0":
            inside = x.clamp(0, 255)
            gains = ((x - clean).square() - (x - inside).square()).sum(1).flatten(1)
            counts = torch.as_tensor(radius, device=x.device).flatten()[:, None].floor()
            order = gains.topk(min(int(counts.max()), gains.shape[1]), dim=1).indices
            wanted = (torch.arange(order.shape[1], device=x.device) < counts).expand_as(order)
            kept = torch.zeros_like(gains, dtype=torch.bool).scatter(1, order, wanted)
            return torch.where(kept.view(len(x), 1, *x.shape[2:]), inside, clean)
        case _:
            assert_never(norm)


def _within_l1(change: Tensor, clean: Tensor, radius: float | Tensor) -> Tensor:
    """Project onto an L1 ball: shrink every change by the least amount that is enough after clipping to the range."""
    sizes, room = change.abs(), torch.where(change > 0, 255 - clean, clean)
    enough = size_of("linf", sizes)
    step = enough.clone()
    for _ in range(16):
        fits = (sizes - (enough - step)).clamp_(min=0).clamp_(max=room).sum(_PIXELS, keepdim=True) <= radius
        enough, step = (enough - step * fits).clamp_(min=0), step / 2
        step = step.minimum(enough)
    return clean + change.sign() * (sizes - enough).clamp_(min=0).clamp_(max=room)
