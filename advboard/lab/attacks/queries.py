"""A limit on the queries for each image, and the best image that each has been asked about."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from advboard.lab.attacks import norms
from advboard.lab.attacks.target import Target
from validator.bounds import Floats


class OutOfQueries(BaseException):
    """Not an Exception, so that an attack's own `except Exception` cannot go on past the limit."""


class Allowance:
    """Watches the queries for a batch of images. A query counts against the clean image that it is nearest to."""

    def __init__(self, target: Target, index: Tensor, limit: int) -> None:
        self.target, self.index, self.limit = target, index, limit
        self.clean = target.clean[index]
        self.best = self.clean.clone()
        self.sizes = torch.full((len(index),), math.inf, device=index.device)
        self.used = torch.zeros_like(index)
        self.stopped = torch.zeros_like(index, dtype=torch.bool)
        self.active = self.owners = torch.arange(len(index), device=index.device)

    def start(self) -> Tensor:
        """Return the rows for the next call of the attack: those on which it has neither succeeded nor been stopped."""
        self.active = (~self.stopped & (self.used < self.limit) & self.sizes.isinf()).nonzero().flatten()
        return self.index[self.active]

    def spare(self) -> Floats:
        """Return the number of queries that each image of the batch has left."""
        return (self.limit - self.used).cpu().double().numpy()

    def before(self, x: Tensor) -> None:
        distances = torch.cdist(255 * x.detach().flatten(1).float(), self.clean[self.active].flatten(1))
        # Equal images are told apart by their place in the batch.
        self.owners = self.active[(distances - 0.5 * torch.eye(*distances.shape, device=x.device)).argmin(1)]
        used = self.used + torch.bincount(self.owners, minlength=len(self.used))
        if (used > self.limit).any():
            self.stopped |= used > self.limit
            raise OutOfQueries
        self.used = used

    def after(self, x: Tensor, output: Tensor) -> None:
        levels, norm = 255 * x.detach(), self.target.bound.norm
        change = levels - self.clean[self.owners]
        sizes = norms.size_of(norm, change.where(change.abs() > 1e-3, 0)).flatten()
        won = self.target.wins(output.argmax(1) if output.ndim == 2 else output, self.index[self.owners])
        won &= sizes <= norms.radius_of(self.target.bound) + 0.01
        for at in won.nonzero().flatten().tolist():
            # At a fixed budget, an attack's later wins are the surer ones, and likelier to survive rounding.
            if sizes[at] < self.sizes[owner := self.owners[at]] or not self.target.minimal:
                self.best[owner], self.sizes[owner] = levels[at], sizes[at]

    def finish(self, levels: Tensor) -> Tensor:
        """Return all the batch's images, given the result of a call that ran to its end."""
        self.best[self.active] = levels
        return self.best
