"""The classic transfer attacks. Each takes ten sign steps on a surrogate, and never looks at a target."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from advboard.lab.attacks.target import Target
from validator.defenses.input_defenses import resize_and_pad

SMALLEST_INPUT = 299 / 330
"""The share of the canvas that the smallest diverse input fills, as in Xie et al. (2019)."""


@dataclass(frozen=True)
class Recipe:
    """The settings of one transfer attack.

    `decay` is the decay of the momentum. `diversity` is the chance that an image is resized and padded at a step.
    `kernel` is the side, in pixels, of the Gaussian that smooths the gradient.
    """

    decay: float = 0.0
    diversity: float = 0.0
    kernel: int = 1
    steps: int = 10


RECIPES = {
    "i-fgsm": Recipe(),
    "mi-fgsm": Recipe(decay=1.0),
    "di-mi-fgsm": Recipe(decay=1.0, diversity=0.5),
    "ti-mi-fgsm": Recipe(decay=1.0, kernel=15),
}


def smoothed(slope: Tensor, side: int) -> Tensor:
    """Blur each channel with a Gaussian that reaches three standard deviations, as the code of Dong et al. does."""
    bell = torch.exp(-(torch.linspace(-3, 3, side) ** 2) / 2).to(slope)
    channels = slope.shape[1]
    kernel = (bell / bell.sum()).expand(channels, 1, 1, side)
    across = F.conv2d(slope, kernel, padding="same", groups=channels)
    return F.conv2d(across, kernel.transpose(2, 3), padding="same", groups=channels)


def _diverse(scores: Callable[[Tensor], Tensor], chance: float, x: Tensor) -> Tensor:
    if chance:
        chosen = (torch.rand(len(x), 1, 1, 1) < chance).to(x.device)
        x = torch.where(chosen, resize_and_pad(x, SMALLEST_INPUT), x)
    return scores(x)


def _climb(recipe: Recipe, target: Target, scores: Callable[[Tensor], Tensor], index: Tensor) -> Tensor:
    x = target.clean[index]
    sign, classes = (1, target.labels) if target.goals is None else (-1, target.goals)
    momentum = torch.zeros_like(x)
    for _ in range(recipe.steps):
        logits = target.meter.call(lambda batch: _diverse(scores, recipe.diversity, batch), x.requires_grad_())
        (slope,) = torch.autograd.grad(sign * F.cross_entropy(logits, classes[index], reduction="sum"), x)
        if recipe.kernel > 1:
            slope = smoothed(slope, recipe.kernel)
        length = slope.abs().sum((1, 2, 3), keepdim=True).clamp_min(torch.finfo(x.dtype).tiny)
        momentum = recipe.decay * momentum + slope / length
        x = target.step(x.detach(), momentum, target.stride / recipe.steps, index)
    return target.whole(x, index)


def transfer_attack(recipe: Recipe, target: Target) -> Tensor:
    """Attack the surrogate. Every image takes all steps even after it fools it, since later steps help it transfer."""
    scores = target.differentiable_scores()
    return torch.cat([_climb(recipe, target, scores, index) for index in target.batches(target.everything())])
