"""AutoAttack (Croce and Hein, 2020), from the pyautoattack library, whole or with its work capped for a CPU."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

import torch
from pyautoattack import AutoAttack
from torch import Tensor, nn

from advboard.lab.attacks.target import CannotRun, Target
from validator.defenses.parts import with_gradient_of


@dataclass(frozen=True)
class Caps:
    """The effort of the capped AutoAttack. The standard one has 100 steps, 9 classes and 5,000 queries, and FAB too."""

    apgd_steps: int
    apgd_target_classes: int
    square_queries: int


def caps(small: bool) -> Caps:
    return Caps(50, 3, 1000) if small else Caps(20, 3, 100)


_NORMS = {"linf": "Linf", "l2": "L2", "l1": "L1"}


class Shown(nn.Module):
    """The defense as the library sees it.

    Under L-infinity it gets only 8-bit images, so that no success is lost when the result is rounded. With a `goal`
    it has two classes, all others and the goal, so that an untargeted attack on class 0 is a targeted one.
    """

    def __init__(self, target: Target, goal: int | None = None) -> None:
        super().__init__()
        self.meter, self.scores, self.goal = target.meter, target.scores(), goal
        self.on_grid = target.bound.norm == "linf"

    def forward(self, x: Tensor) -> Tensor:
        levels = 255 * x
        levels = with_gradient_of(levels, levels.round()) if self.on_grid else levels
        logits = self.meter.call(self.scores, levels)
        if self.goal is None:
            return logits
        others = torch.cat([logits[:, : self.goal], logits[:, self.goal + 1 :]], 1)
        return torch.stack([others.amax(1), logits[:, self.goal]], 1)


class QuickSort(torch.overrides.TorchFunctionMode):
    """FAB sorts every image's pixels at each step. On a CPU, numpy does that several times faster than torch."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.argsort and kwargs == {"dim": 1} and args[0].is_cpu:
            return torch.from_numpy(args[0].detach().numpy().argsort(axis=1))
        return func(*args, **(kwargs or {}))


def autoattack(target: Target) -> Tensor:
    """Run APGD-CE, targeted APGD and Square, or Square alone if the defense has no gradient."""
    try:
        target.differentiable_scores()
    except CannotRun:
        return square(target, target.everything())
    # Targeted APGD's loss reads the fourth-largest logit.
    many = target.goals is None and _classes(target) >= 4
    return _capped(target, target.everything(), ["apgd-ce", "apgd-t", "square"] if many else ["apgd-ce", "square"])


def standard(target: Target) -> Tensor:
    """Run the library's standard version: APGD-CE, targeted APGD, targeted FAB and Square, with nothing capped."""
    if target.goals is not None:
        raise CannotRun("the standard version is untargeted")
    target.differentiable_scores()
    if _classes(target) < 10:
        raise CannotRun("the standard version aims at nine wrong classes, and it has fewer")
    if not _fits_square(target):
        raise CannotRun("its images are too small for the Square attack")
    with QuickSort():
        return _evaluate(_adversary(target, Shown(target)), target, target.everything(), target.labels)


def square(target: Target, index: Tensor) -> Tensor:
    """Run the Square attack, which needs scores and no gradient, on the images at `index`."""
    return _capped(target, index, ["square"])


def _classes(target: Target) -> int:
    with torch.no_grad():
        return target.scores()(target.clean[:1] / 255).shape[1]


def _adversary(target: Target, model: Shown, **version: Any) -> Any:
    if target.randomized:
        raise CannotRun("it is randomized, and this version of AutoAttack trusts every single query")
    if target.bound.norm not in _NORMS:
        raise CannotRun("AutoAttack has no L0 version")
    norm, epsilon = _NORMS[target.bound.norm], target.bound.epsilon
    adversary = AutoAttack(model, norm=norm, eps=epsilon, seed=target.seed, device=target.clean.device, **version)
    # Its warnings advise options that this command does not have; `suite audit` covers their ground.
    quiet = logging.Logger("autoattack", logging.ERROR)
    adversary.logger = adversary.apgd.logger = adversary.apgd_targeted.logger = quiet
    return adversary


def _evaluate(adversary: Any, target: Target, index: Tensor, labels: Tensor) -> Tensor:
    x = (target.clean[index] / 255).contiguous()  # The library cannot take channels-last memory.
    found, _ = adversary.run_standard_evaluation(x, labels, batch_size=target.batch_size)
    return (target.whole if target.bound.norm == "linf" else target.settle)(255 * found.detach(), index)


def _fits_square(target: Target) -> bool:
    """Return whether the images fit Square, which under L2 and L1 starts from a grid of five by five squares."""
    return target.bound.norm == "linf" or min(target.clean.shape[2:]) >= 5


def _capped(target: Target, index: Tensor, wanted: list[str]) -> Tensor:
    if not (attacks := [name for name in wanted if name != "square" or _fits_square(target)]):
        raise CannotRun("its images are too small for the Square attack")

    def run(rows: Tensor, goal: int | None, labels: Tensor) -> Tensor:
        adversary = _adversary(target, Shown(target, goal), attacks=attacks, version="custom")
        limits = caps(target.small)
        adversary.apgd.n_restarts = 1
        adversary.apgd.n_iter = adversary.apgd_targeted.n_iter = limits.apgd_steps
        adversary.apgd_targeted.n_target_classes = limits.apgd_target_classes
        adversary.square.n_queries = limits.square_queries
        return _evaluate(adversary, target, rows, labels)

    if target.goals is None:
        return run(index, None, target.labels[index])
    found, goals = target.clean[index], target.goals[index]
    for goal in sorted(set(goals.tolist())):
        rows = index[goals == goal]
        found[goals == goal] = run(rows, goal, torch.zeros_like(rows))
    return found
