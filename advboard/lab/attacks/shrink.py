"""Our own minimum-norm attack. It shows the defense only 8-bit images, so what it finds is what is scored."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from advboard.lab.attacks import norms
from advboard.lab.attacks.adaptive import margin, rounds
from advboard.lab.attacks.target import CannotRun, Target
from advboard.lab.attacks.treatments import through

SAFE_LEAD = 1e-4
"""The least lead, as a share of the logits' spread, that counts as a success. Rounding varies between machines."""

MOMENTUM = 0.5
L0_DECAY, L0_STRIDE = 0.04, 200
"""Under L0, the share of its change that a pixel loses in a full step, and the most levels that it can gain."""


@dataclass(frozen=True)
class ShrinkSettings:
    """The steps in each round, the rounds that aim at one class, the steps from the best image, and the
    trimming steps.
    """

    steps: int = 50
    target_classes: int = 3
    refining_steps: int = 100
    trimming_steps: int = 20


EFFORT = ShrinkSettings()


class Closest:
    """For a batch of images, the closest that has fooled the defense. `sizes` is infinite where none has."""

    def __init__(self, target: Target, index: Tensor) -> None:
        self.target, self.index, self.scores = target, index, target.differentiable_scores()
        self.clean = target.clean[index]
        self.images = self.clean.clone()
        self.sizes = torch.full((len(index), 1, 1, 1), math.inf, device=index.device)

    def probe(self, levels: Tensor, aims: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Try 8-bit `levels`.

        Return whether each fooled the defense, and the lead and slope toward `aims` or any class.
        """
        target, labels = self.target, self.target.labels[self.index]
        logits = target.meter.call(self.scores, x := levels.detach().requires_grad_())
        lead = margin(logits, labels, None if target.goals is None else target.goals[self.index])
        fooled = (lead > SAFE_LEAD * logits.std(1)).view_as(self.sizes)
        if aims is not None and target.goals is None:
            lead = (logits.gather(1, aims[:, None]) - logits.gather(1, labels[:, None]))[:, 0]
        (slope,) = torch.autograd.grad(lead.sum(), x)
        sizes = norms.size_of(target.bound.norm, levels - self.clean)
        closer = fooled & (sizes < self.sizes)
        self.images, self.sizes = levels.where(closer, self.images), sizes.where(closer, self.sizes)
        return fooled, lead.detach().view_as(self.sizes), slope.nan_to_num()


def shrink(target: Target) -> Tensor:
    if target.randomized or target.has_detector:
        raise CannotRun("against a defense that is randomized or rejects, an image has no one distance")
    plan = rounds(target, through(target.differentiable_scores()), EFFORT.target_classes)
    found = target.clean.clone()
    for index in target.batches(target.standing()):
        closest = Closest(target, index)
        for aims in plan:
            _search(closest, closest.clean, None if aims is None else aims[index], EFFORT.steps, 1.0)
        _search(closest, _nearest_win(closest), None, EFFORT.steps, 1.0)
        _search(closest, closest.images, None, EFFORT.refining_steps, 0.3)
        _trim(closest)
        found[index] = closest.images
    return target.within_cap(found, target.everything())


def _nearest_win(closest: Closest) -> Tensor:
    """Return the nearest other image of the suite that would be a success. This start needs no gradient."""
    target = closest.target
    pool = target.clean[: target.batch_size]
    with torch.no_grad():
        predicted = target.meter.call(closest.scores, pool).argmax(1)
    wins = target.wins(predicted[None], closest.index[:, None])
    distances = torch.cdist(closest.clean.flatten(1), pool.flatten(1), p=1).where(wins, math.inf)
    start = pool[distances.argmin(1)]
    closest.probe(start)
    return start


def _search(closest: Closest, start: Tensor, aims: Tensor | None, steps: int, pace: float) -> None:
    """Climb within a radius that grows until the first win, and after that stays just short of the record."""
    norm, clean = closest.target.bound.norm, closest.clean
    x, velocity = start, torch.zeros_like(start)
    largest = norms.size_of(norm, torch.maximum(clean, 255 - clean))
    radius = torch.zeros_like(largest)
    for step in range(steps):
        ease = pace * (0.01 + (1 + math.cos(math.pi * step / steps)) / 2)
        shown = norms.project(norm, x, clean, radius) if norm == "l0" and step else x
        _, lead, slope = closest.probe(shown.round(), aims)
        if norm in ("linf", "l0"):  # Their distances are whole numbers.
            shorter = (closest.sizes * (1 - 0.05 * ease)).floor().minimum(closest.sizes - 1)
        else:
            shorter = closest.sizes * (1 - 0.05 * ease)
        longer = 1.15 * radius + 1 if step else _first_radius(norm, lead, slope)
        radius = shorter.where(closest.sizes.isfinite(), longer.ceil()).clamp(min=1).minimum(largest)
        length = norms.size_of("l2", slope)
        velocity = MOMENTUM * velocity + slope / length.where(length > 0, 1)
        # Where the defense is flat, only a jump can find a slope.
        velocity = velocity.where(length > 0, torch.randn(x.shape).to(x))
        move = norms.direction(norm, velocity, x)
        if norm == "l0":  # Pixels that are not among the chosen keep what they have gathered, and so can come in later.
            x = clean + (1 - L0_DECAY * ease) * (x - clean) + L0_STRIDE * ease * move
        else:
            stride = 2 * radius.clamp(max=255) if norm == "l1" else radius / 2
            x = norms.project(norm, x + ease * stride * move, clean, radius)


def _first_radius(norm: str, lead: Tensor, slope: Tensor) -> Tensor:
    """Return the radius at which a linear defense would be fooled. It is capped, since the slope can be faint."""
    if norm == "l0":
        return torch.ones_like(lead)
    dual = norms.size_of("l1" if norm == "linf" else "l2" if norm == "l2" else "linf", slope)
    return (-lead / dual.clamp(min=1e-12)).clamp(max={"linf": 16, "l2": 255, "l1": 510}[norm])


def _trim(closest: Closest) -> None:
    """Use up the remaining lead: undo the changes that save the most distance for the least of it."""
    norm, clean = closest.target.bound.norm, closest.clean
    if norm == "linf":
        return
    _, lead, slope = closest.probe(closest.images)
    share = torch.ones_like(lead)
    for step in range(EFFORT.trimming_steps):
        change, before = closest.images - clean, closest.sizes
        unit = {"l2": 1, "l1": 2 ** (step % 5), "l0": 255}[norm]
        back = change.clamp(-unit, unit)
        loss, saving = slope * back, 2 * change.abs() - 1 if norm == "l2" else back.abs()
        if norm == "l0":
            loss, saving = loss.sum(1, keepdim=True), saving.amax(1, keepdim=True).sign()
        price = (loss / saving).where(saving > 0, math.inf).flatten(1)
        prices, order = price.topk(min(price.shape[1], 256), largest=False)
        taken = loss.flatten(1).gather(1, order).cumsum(1) < (share * lead).flatten(1)
        chosen = torch.zeros_like(price, dtype=torch.bool).scatter(1, order, taken & prices.isfinite())
        _, new_lead, new_slope = closest.probe(closest.images - back * chosen.view(loss.shape))
        closer = closest.sizes < before
        lead, slope, share = (
            new_lead.where(closer, lead),
            new_slope.where(closer, slope),
            share.where(closer, share * 0.7),
        )
