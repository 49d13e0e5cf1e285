"""JPEG's lossy step: round the cosine transform of each 8 x 8 block, high frequencies most coarsely."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from validator.defenses.nets import Weights, load_classifier

# Full-range YCbCr, as in JFIF.
TO_YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
TO_RGB = TO_YCBCR.inverse()


def compress(x: Tensor, step: float, rounding: Callable[[Tensor], Tensor] = torch.round) -> Tensor:
    """Quantize RGB images whose sides are multiples of 8.

    The coefficient at frequency (u, v) is rounded to a multiple of `step * (2 + u + v) / 2` / 255
    for brightness, and of twice that for color.
    """
    height, width = x.shape[2:]
    rows, columns = _block_dct(height).to(x.device), _block_dct(width).to(x.device)
    frequency = torch.arange(height)[:, None] % 8 + torch.arange(width) % 8
    table = (step / 255 * (1 + frequency / 2) * torch.tensor([1, 2, 2]).view(3, 1, 1)).to(x.device)
    coefficients = rows @ recolor(x - 0.5, TO_YCBCR) @ columns.T
    restored = rows.T @ (rounding(coefficients / table) * table) @ columns
    return (recolor(restored, TO_RGB) + 0.5).clamp(0, 1)


def recolor(x: Tensor, matrix: Tensor) -> Tensor:
    return torch.einsum("dc,nchw->ndhw", matrix.to(x.device), x)


def _block_dct(side: int) -> Tensor:
    """The orthonormal DCT-II of each run of 8 pixels, as one block-diagonal matrix."""
    index = torch.arange(8)
    block = torch.cos((2 * index + 1) * index[:, None] * math.pi / 16) / 2
    block[0] /= math.sqrt(2)
    return torch.kron(torch.eye(side // 8), block)


class Jpeg(nn.Module):
    def __init__(self, net: nn.Module, step: float) -> None:
        super().__init__()
        self.net = net
        self.step = step

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.net(compress(x, self.step))
        return logits


def build(weights: Weights, step: float) -> nn.Module:
    return Jpeg(load_classifier(weights["net"]), step)
