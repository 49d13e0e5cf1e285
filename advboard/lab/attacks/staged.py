"""The adaptive attack with two more treatments in front, for defenses whose gradients lead it astray."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from advboard.lab.attacks import adaptive
from advboard.lab.attacks.search import Best, Gain, ascend
from advboard.lab.attacks.target import CannotRun, Target
from advboard.lab.attacks.treatments import through
from validator.defenses.bit_depth_median import median, reduce_depth
from validator.defenses.feature_squeezing import FeatureSqueezing


@dataclass(frozen=True)
class StagedSettings:
    """The classes and steps to flip a squeezed view, the steps to match it, and the steps and draws from a bright
    start.
    """

    flipping_classes: int = 9
    flipping_steps: int = 10
    matching_steps: int = 100
    bright_steps: int = 100
    bright_draws: int = 4


EFFORT = StagedSettings()


def staged(target: Target) -> Tensor:
    return adaptive.search(target, (_match_views, _from_bright, adaptive.optimize, *adaptive.FALLBACKS))


def _match_views(best: Best) -> None:
    """Feature squeezing rejects views that disagree, not views that are unsure.

    Few pixels can change the bit-reduced view, so it will be barely wrong at best. So flip it first. Then hold it
    still, and bring the other views to its very softmax: growing confident would set the detector off.
    """
    target, model = best.target, best.target.model
    if not isinstance(model, FeatureSqueezing) or target.bound.norm != "linf":
        raise CannotRun("only feature squeezing under L-infinity has views to match")
    index = best.remaining()
    views, leads = _most_wrong_views(target, model, index)
    if (flipped := leads > 0).any():
        _match(best, model, views[flipped], index[flipped])


def _most_wrong_views(target: Target, model: FeatureSqueezing, index: Tensor) -> tuple[Tensor, Tensor]:
    """Return the most wrong bit-reduced views that the budget can reach, and each one's lead."""

    def reduced(levels: Tensor) -> Tensor:
        return 255 * reduce_depth(levels / 255, model.bits)

    def lead(levels: Tensor, aims: Tensor | None) -> Tensor:
        logits = target.meter.call(model.net, levels)
        return adaptive.margin(logits, target.labels[index], None if aims is None else aims[index])

    low, high = (reduced(target.project(torch.full_like(target.clean[index], end), index)) for end in (0, 255))
    kept, most = low, torch.zeros(len(index), device=index.device)
    for aims in adaptive.rounds(target, through(model.net), EFFORT.flipping_classes):
        view = (low + high) / 2
        for _ in range(EFFORT.flipping_steps):
            (slope,) = torch.autograd.grad(lead(view.requires_grad_(), aims).sum(), view)
            view = (view.detach() + (high - low) / 4 * slope.sign()).clamp(low, high)
            leads = lead(reduced(view), target.goals)
            kept, most = reduced(view).where((leads > most).view(-1, 1, 1, 1), kept), most.maximum(leads)
    return kept, most


def _match(best: Best, model: FeatureSqueezing, centre: Tensor, index: Tensor) -> None:
    target, cell = best.target, 255 / (2**model.bits - 1)
    low, high = (centre - cell / 2).floor() + 1, (centre + cell / 2).ceil() - 1
    start = target.project(centre, index)
    with torch.no_grad():
        wanted = target.meter.call(model.net, centre).softmax(1)
    x, velocity = start, torch.zeros_like(start)
    for step in range(EFFORT.matching_steps):
        # Matching to within the threshold takes far finer steps than crossing a boundary does.
        size = target.stride * 0.25 * 0.01 ** (step / EFFORT.matching_steps)
        levels = x.round().requires_grad_()
        views = torch.stack([target.meter.call(net, levels) for net in (model.net, lambda x: model.net(median(x)))])
        (slope,) = torch.autograd.grad((wanted * F.log_softmax(views, 2)).sum(), levels)
        quiet = (views.detach().softmax(2) - wanted).abs().sum(2).amax(0) <= model.thresholds
        best.offer(levels.detach()[quiet], index[quiet])
        velocity = 0.5 * velocity + F.normalize(slope.flatten(1), p=1).view_as(slope)
        x = target.step(x, velocity, size, index).clamp(low, high)
        left = best.success[index] < 1
        x, velocity, index, low, high, wanted = (part[left] for part in (x, velocity, index, low, high, wanted))
        if not len(index):
            return


def _from_bright(best: Best) -> None:
    """A robust net learns to ignore what is below the budget, so a black background has no gradient.

    Where the defense adds noise, a background that starts at the top of the budget is carried over that threshold.
    """
    target = best.target
    if not target.randomized or target.bound.norm != "linf" or target.has_detector:
        raise CannotRun("only a defense's own noise carries pixels beyond the budget")
    start = torch.where(target.clean == 0, target.bound.budget, target.clean)
    steps = EFFORT.bright_steps  # They are short, since a long one would fall back to where there is no gradient.
    sizes = [target.stride * (0.01 + 0.02 * (1 + math.cos(math.pi * step / steps))) for step in range(steps)]
    ascend(best, _mean_margin(target), start, sizes, momentum=0.5)


def _mean_margin(target: Target) -> Gain:
    scores = target.differentiable_scores()

    def gain(levels: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        labels, goals = target.labels[index], None if target.goals is None else target.goals[index]
        draws = [adaptive.margin(target.meter.call(scores, levels), labels, goals) for _ in range(EFFORT.bright_draws)]
        mean = torch.stack(draws).mean(0)
        return mean, mean > 0

    return gain
