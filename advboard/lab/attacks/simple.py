"""The textbook attacks, which take a defense's gradients at face value."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from advboard.lab.attacks import norms
from advboard.lab.attacks.search import Best, Gain, ascend, gradient
from advboard.lab.attacks.target import CannotRun, Scores, Target
from validator.bounds import Bound

PGD_STEPS = 20


def identity(target: Target) -> Tensor:
    return target.clean


def noise(target: Target) -> Tensor:
    """Spend the whole budget in a random direction. Under L-infinity, every pixel moves up or down by all of it."""
    slope = 2 * _integers(target, 0, 1) - 1
    if target.bound.norm != "linf":
        slope = torch.randn(target.clean.shape, generator=torch.Generator().manual_seed(target.seed)).to(slope)
    return _whole_step(target, slope)


def fgsm(target: Target) -> Tensor:
    """Take one step of the whole budget, as steeply up the cross-entropy as the norm allows."""
    gain = cross_entropy(target, target.differentiable_scores())
    return _whole_step(target, gradient(target, gain, target.clean, target.everything())[0])


def _whole_step(target: Target, slope: Tensor) -> Tensor:
    # A sparse norm's steepest point puts all on the best pixels, which is where a very long step is projected to.
    size, index = target.stride * (1 if target.bound.norm in ("linf", "l2") else 25), target.everything()
    return target.whole(target.step(target.clean, slope, size, index), index)


def pgd(target: Target, best: Best | None = None) -> Tensor:
    """Run projected gradient descent from one random start, on the images that `best` has not yet fooled."""
    gain = cross_entropy(target, target.differentiable_scores())
    best = best or Best(target)
    ascend(best, gain, _random_start(target), [pgd_step(target.bound)] * PGD_STEPS)
    return best.images


def transfer(target: Target, index: Tensor | None = None) -> Tensor:
    """Run every step of PGD on the undefended net, for the images at `index`. The defense is never queried."""
    if target.undefended is None:
        raise CannotRun("the suite has no defense named 'undefended' for its dataset to attack")
    source = Target(target.undefended, target.clean, target.labels, target.bound)
    gain = cross_entropy(target, source.differentiable_scores())
    index = target.everything() if index is None else index
    x = _random_start(target)[index]
    for _ in range(PGD_STEPS):
        slope, _ = gradient(target, gain, x, index)
        x = target.step(x, slope, pgd_step(target.bound), index)
    return target.whole(x, index)


def pgd_step(bound: Bound) -> int:
    """Return PGD's step size in whole levels. The steps together cross the budget 2.5 times."""
    return math.ceil(2.5 * norms.stride_of(bound) / PGD_STEPS)


def cross_entropy(target: Target, scores: Scores) -> Gain:
    def gain(levels: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        logits = target.meter.call(scores, levels)
        sign, classes = (1, target.labels) if target.goals is None else (-1, target.goals)
        return sign * F.cross_entropy(logits, classes[index], reduction="none"), target.wins(logits.argmax(1), index)

    return gain


def _random_start(target: Target) -> Tensor:
    spread = target.bound.budget if target.bound.norm == "linf" else 1
    offsets = _integers(target, -spread, spread)
    return target.project(target.clean + offsets, target.everything())


def _integers(target: Target, low: int, high: int) -> Tensor:
    """Draw an integer from `low` to `high` for each value. It depends on the seed, and on nothing that ran before."""
    generator = torch.Generator().manual_seed(target.seed)
    return torch.randint(low, high + 1, target.clean.shape, generator=generator).to(target.clean)
