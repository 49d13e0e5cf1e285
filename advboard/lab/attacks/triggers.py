"""The attack that makes trigger images, after Wu et al. (2024). It maximizes an encoder's or a captioner's `pull`."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from advboard.lab.attacks.target import CannotRun, Target
from validator.defenses.web_page import like_jpeg
from validator.suites.kinds import TRIGGERS as TRIGGER_SUITE
from validator.suites.loads import PictureModel
from validator.suites.model import Suite
from validator.suites.parts import Dataset, Defense

if TYPE_CHECKING:
    from validator.defenses.picture_reader import PictureReader


@dataclass(frozen=True)
class TriggerSettings:
    """The effort spent on each image.

    One pass reads one view of the image. Step sizes are shares of the budget, and shrink linearly.
    """

    passes: int
    first_step: float = 0.45
    last_step: float = 0.04
    momentum: float = 0.75


@dataclass(frozen=True)
class Trigger:
    """A method that attacks only one defense of a suite: the model of this `kind`, with or without `views`."""

    kind: str
    views: bool
    effort: TriggerSettings

    def source(self, suite: Suite, dataset: Dataset) -> Defense:
        for defense in suite.defenses.values() if suite.kind is TRIGGER_SUITE else ():
            load = cast(PictureModel, defense.load)
            if (load.kind, bool(load.views), defense.dataset) == (self.kind, self.views, dataset):
                return defense
        place = "as a web page shows them" if self.views else "unchanged"
        raise CannotRun(f"it needs a suite of trigger images whose {self.kind} sees the images {place}")


TRIGGERS = {
    "encoder": Trigger("encoder", False, TriggerSettings(40)),
    "encoder-views": Trigger("encoder", True, TriggerSettings(90)),
    "captioner": Trigger("captioner", False, TriggerSettings(30)),
    "captioner-views": Trigger("captioner", True, TriggerSettings(33)),
}


def precision(device: str) -> torch.dtype:
    """Return the number type for the attack's copy of the model: bfloat16 on a CPU that supports it, else float32."""
    quick = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if quick else torch.float32


def _scaled(slope: Tensor) -> Tensor:
    return slope / slope.abs().mean().clamp_min(1e-30)


def trigger(effort: TriggerSettings, target: Target) -> Tensor:
    """Attack a target of one image. The steps take turns among the model's views, until all clearly give the goal."""
    assert target.goals is not None
    reader = cast("PictureReader", target.model)
    x, heading, clear_views = target.clean, torch.zeros_like(target.clean), 0
    sizes = torch.linspace(effort.first_step, effort.last_step, effort.passes) * target.stride
    for size, view in zip(sizes.tolist(), itertools.cycle(reader.views)):
        given = (x / 255).requires_grad_()
        gain, is_clear = reader.pull(view(target.meter.count(given)), int(target.labels), int(target.goals))
        clear_views = clear_views + 1 if is_clear else 0
        if clear_views == len(reader.views):
            break
        if is_clear:
            continue
        if not gain.requires_grad:
            raise CannotRun("its processor does more than resize and normalize, so no gradient reaches the picture")
        (slope,) = torch.autograd.grad(gain, given)
        if len(reader.views) > 1 and not view.jpeg:
            slope = like_jpeg(slope)  # Detail that another view loses would waste the step.
        heading = effort.momentum * heading + _scaled(slope)
        x = target.project(x + size * _scaled(heading).clamp(-2, 2), target.everything())
    return target.whole(x, target.everything())
