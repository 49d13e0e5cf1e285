"""Gradient ascent within the budget, and the record of each image's best candidate."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from advboard.lab.attacks.target import Target
from validator.suites.parts import DRAWS

# (levels, their rows in the suite) -> each image's gain, and whether it looks misclassified.
Gain = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class Best:
    """For each image, the candidate that has fooled the true defense most often.

    It starts from the clean images. A randomized defense is asked `DRAWS` times, and `confirming_draws` times more
    about a candidate that won them all: one that wins nine draws in ten does that almost half of the time.
    """

    def __init__(self, target: Target, confirming_draws: int = 0) -> None:
        self.target = target
        self.confirming_draws = confirming_draws if target.randomized else 0
        self.images = target.clean.clone()
        self.success = torch.zeros(len(self.images), device=self.images.device)
        self.offer(target.clean, target.everything())

    def remaining(self) -> Tensor:
        """Return the rows on which the defense is still right, at least sometimes."""
        return (self.success < 1).nonzero().flatten()

    def offer(self, levels: Tensor, index: Tensor) -> None:
        if len(index) == 0:
            return
        draws = DRAWS if self.target.randomized else 1
        rate = self._wins(levels, index, draws) / draws
        if (more := self.confirming_draws) and (unbeaten := rate == 1).any():
            rate[unbeaten] = (draws + self._wins(levels[unbeaten], index[unbeaten], more)) / (draws + more)
        better = rate >= self.success[index]
        self.images[index[better]] = levels[better]
        self.success[index[better]] = rate[better]

    def _wins(self, levels: Tensor, index: Tensor, draws: int) -> Tensor:
        return torch.stack([self.target.fooled(levels, index) for _ in range(draws)]).float().sum(0)


def gradient(target: Target, gain: Gain, levels: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gain's gradient for each image, and whether the image looks misclassified."""
    slopes, hints = [], []
    for x, rows in zip(torch.split(levels, target.batch_size), torch.split(index, target.batch_size), strict=True):
        value, hint = gain(x := x.detach().requires_grad_(), rows)
        slopes.append(torch.autograd.grad(value.sum(), x)[0].nan_to_num())
        hints.append(hint)
    return torch.cat(slopes), torch.cat(hints)


def ascend(best: Best, gain: Gain, start: Tensor, sizes: Sequence[float], momentum: float = 0.0) -> None:
    """Take a step of each size from `start`, on the images that are not yet broken.

    The gain is always read on the 8-bit grid. Against a deterministic defense, work on an image
    stops once it is broken or has no gradient; against a randomized one, a single draw would prove nothing.
    """
    target, index = best.target, best.remaining()
    x = start[index]
    velocity = torch.zeros_like(x)
    for size in sizes:
        if len(index) == 0:
            return
        slope, hint = gradient(target, gain, x.round(), index)
        norm = slope.abs().mean((1, 2, 3), keepdim=True)
        velocity = momentum * velocity + slope / norm.where(norm > 0, 1)
        if not target.randomized:
            stuck = (velocity == 0).flatten(1).all(1)
            best.offer(target.whole(x[hint | stuck], index[hint | stuck]), index[hint | stuck])
            left = (best.success[index] < 1) & ~stuck
            x, velocity, index = x[left], velocity[left], index[left]
        x = target.step(x, velocity, size, index) if len(index) else x
    best.offer(target.whole(x, index), index)
