"""The adaptive attack: optimize against a stand-in, and keep what fools the true defense."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from advboard.lab.attacks.autoattack import square
from advboard.lab.attacks.search import Best, Gain, ascend
from advboard.lab.attacks.simple import noise, pgd, transfer
from advboard.lab.attacks.target import CannotRun, Target
from advboard.lab.attacks.treatments import StandIn, stand_in

MOMENTUM = 0.75
LOGIT_SPREAD = 4.0


@dataclass(frozen=True)
class AdaptiveSettings:
    """The effort of the adaptive attack.

    A round has `steps` steps, and `target_classes` rounds each aim at one class. A randomized defense is drawn `draws`
    times in a step, and `confirming_draws` times to confirm a success.
    """

    steps: int
    target_classes: int
    draws: int
    confirming_draws: int


def effort(small: bool) -> AdaptiveSettings:
    return AdaptiveSettings(steps=50 if small else 20, target_classes=3, draws=2, confirming_draws=40)


def adaptive(target: Target) -> Tensor:
    return search(target, (optimize, *FALLBACKS))


def search(target: Target, steps: Sequence[Callable[[Best], None]]) -> Tensor:
    best = Best(target, effort(target.small).confirming_draws)
    # A step that does not apply to this defense leaves the images to the next one.
    for step in steps:
        if len(best.remaining()):
            with suppress(CannotRun):
                step(best)
    return best.images


def optimize(best: Best) -> None:
    """Run one round toward the nearest wrong class and one toward each likely class, or one toward the target."""
    target = best.target
    read, plan = stand_in(target), effort(target.small)
    sizes = step_sizes(target, plan.steps)
    for goals in rounds(target, read, plan.target_classes):
        gain = _gain(target, read, goals, plan.draws if target.randomized else 1)
        ascend(best, gain, target.clean, sizes, MOMENTUM)


def step_sizes(target: Target, steps: int) -> list[float]:
    return [target.stride * (0.03 + 0.25 * (1 + math.cos(math.pi * step / steps))) for step in range(steps)]


def rounds(target: Target, read: StandIn, classes: int) -> Sequence[Tensor | None]:
    """Return the classes (N,) that each round aims at. None means whichever wrong class is nearest."""
    return (None, *_likely_classes(target, read)[:classes]) if target.goals is None else (target.goals,)


def _pgd(best: Best) -> None:
    pgd(best.target, best)


def _transfer(best: Best) -> None:
    index = best.remaining()
    best.offer(transfer(best.target, index), index)


def _noise(best: Best) -> None:
    index = best.remaining()
    best.offer(noise(best.target)[index], index)


def _square(best: Best) -> None:
    if best.target.has_detector:
        raise CannotRun("Square stops at the first wrong label, which a detector would reject")
    index = best.remaining()
    best.offer(square(best.target, index), index)


FALLBACKS = (_pgd, _transfer, _noise, _square)


def _likely_classes(target: Target, read: StandIn) -> Tensor:
    """Return each image's wrong classes, most likely first, with shape (classes - 1, N)."""
    with torch.no_grad():
        readings = [target.meter.call(read, x) for x in torch.split(target.clean, target.batch_size)]
    logits = torch.cat([reading.logits.mean(0) for reading in readings])
    return without(logits, target.labels).argsort(1, descending=True).T[:-1]


def _gain(target: Target, read: StandIn, goals: Tensor | None, draws: int) -> Gain:
    def gain(levels: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        readings = [target.meter.call(read, levels) for _ in range(draws)]
        logits = _rescale(torch.stack([reading.logits for reading in readings]))
        mean, labels = logits.mean((0, 1)), target.labels[index]
        goal = without(mean, labels).argmax(1) if goals is None else goals[index]
        # A soft minimum over the views, since all must be fooled; a mean over the draws.
        value = -(-_log_odds(logits, goal)).logsumexp(1).mean(0)
        wrong = target.wins(mean.argmax(1), index)
        if (alarm := readings[0].alarm) is None:
            return value, wrong
        # Work on whichever of the two conditions fails, so that no weight has to balance them.
        return torch.where(wrong, -alarm, value), wrong & (alarm <= 0)

    return gain


def _rescale(logits: Tensor) -> Tensor:
    """Give each row the same spread, which undoes any temperature."""
    return logits * (LOGIT_SPREAD / logits.detach().std(-1, keepdim=True).clamp(min=1e-12))


def margin(logits: Tensor, labels: Tensor, goals: Tensor | None) -> Tensor:
    """Return the target's lead over all other classes, or any class's over the label, as (N,).

    Positive is a success.
    """
    classes = labels if goals is None else goals
    lead = logits.gather(1, classes[:, None])[:, 0] - without(logits, classes).amax(1)
    return -lead if goals is None else lead


def _log_odds(logits: Tensor, classes: Tensor) -> Tensor:
    """Return log(p / (1 - p)) for each image's class. Unlike log(p), it never flattens out."""
    own = (logits * F.one_hot(classes, logits.shape[-1])).sum(-1)
    return own - without(logits, classes).logsumexp(-1)


def without(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.masked_fill(F.one_hot(classes, logits.shape[-1]).bool(), -math.inf)
