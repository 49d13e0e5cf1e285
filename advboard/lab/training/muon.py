"""Muon (Jordan et al., 2024) for convolutions that are followed by batch norm.

torch.optim.Muon takes only matrices, and works in bfloat16, which most CPUs emulate slowly.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# The quintic Newton-Schulz iteration's published coefficients.
A, B, C = 3.4445, -4.7750, 2.0315


def orthogonalize(matrix: Tensor, steps: int = 4) -> Tensor:
    """Return a matrix with the same singular vectors, and singular values near 1."""
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(steps):
        gram = x @ x.T
        x = A * x + (B * gram + C * gram @ gram) @ x
    return x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalized updates. Weights keep a fixed norm, in place of decay."""

    def __init__(self, params: Iterable[Tensor], lr: float, momentum: float = 0.8) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum})

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.mul_(group["momentum"]).add_(weight.grad)
                ahead = weight.grad + group["momentum"] * velocity
                update = orthogonalize(ahead.reshape(len(weight), -1)).view(weight.shape)
                weight.data.mul_(len(weight) ** 0.5 / weight.data.norm())
                weight.data.sub_(update, alpha=group["lr"])
