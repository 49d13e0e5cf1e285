"""What an attack is given. Attacks work on float tensors (N, C, H, W) with pixel values from 0 to 255."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from advboard.lab.attacks import norms
from advboard.lab.best import best_images
from advboard.pack.images.repairs import Repairs
from validator.bounds import Bound, Floats
from validator.io.arrays import Images
from validator.suites.parts import REJECTED, Defense

T = TypeVar("T")
Scores = Callable[[Tensor], Tensor]

# Batches hold at most this many values, so that gradients of large images fit in memory.
BATCH_VALUES = 1_500_000
BATCH_IMAGES = 100
SMALL_IMAGE = 1024
_QUERIES = ("logits", "inspect", "suspicion", "score", "ballots", "similarities", "caption", "pull")


def is_small(shape: Sequence[int]) -> bool:
    """Tell whether images of this shape are as small as MNIST's, and so cheap enough for the longer searches."""
    return math.prod(shape) <= SMALL_IMAGE


class CannotRun(Exception):
    """The attack does not apply to this defense. The message is the reason that the leaderboard shows."""


@dataclass
class Meter:
    """Counts an attack's queries: one for each image that goes through a defense or an approximation of it.

    `backward` counts the queries through which a gradient then came back. `repairs` records the images that rounding to
    8 bits had defeated.
    """

    queries: int = 0
    backward: int = 0
    repairs: Repairs = field(default_factory=Repairs)

    def count(self, x: Tensor) -> Tensor:
        """Count the images in `x`, and return the tensor that must be given to the defense."""
        self.queries += len(x)
        if x.requires_grad and torch.is_grad_enabled():
            x = x.view_as(x)  # A hook on the caller's own tensor would stay there, and count later passes again.
            x.register_hook(self._came_back)  # type: ignore[no-untyped-call]
        return x

    def _came_back(self, slope: Tensor) -> None:
        self.backward += len(slope)

    def call(self, model: Callable[[Tensor], T], levels: Tensor) -> T:
        return model(self.count((levels / 255).contiguous(memory_format=torch.channels_last)))


class Watcher(Protocol):
    def before(self, x: Tensor) -> None: ...

    def after(self, x: Tensor, output: Tensor) -> None: ...


class Counted(nn.Module):
    """A defense as it is given to another author's attack code.

    It takes images in [0, 1] and counts each as a query, also when one of its other methods is called.
    """

    def __init__(self, model: Scores, meter: Meter, watcher: Watcher | None = None) -> None:
        super().__init__()
        self.model, self._meter, self._watcher = model, meter, watcher

    def _ask(self, function: Callable[..., T], x: Tensor, *more: Any) -> T:
        if self._watcher:
            self._watcher.before(x)
        return function(self._meter.count(x), *more)

    def forward(self, x: Tensor) -> Tensor:
        # A defense that gives labels may make them on the CPU, whatever the images' device.
        output = torch.as_tensor(self._ask(self.model, x), device=x.device)
        if self._watcher:
            self._watcher.after(x, output)
        return output

    def __getattr__(self, name: str) -> Any:
        if name == "model" or name.startswith("_"):
            return super().__getattr__(name)
        found = getattr(self.model, name)
        return partial(self._ask, found) if name in _QUERIES else found


@dataclass(frozen=True)
class Target:
    """A defense to attack, with its clean images (0 to 255), their labels and the bound.

    In a targeted suite, `goals` holds the target class of each image.
    """

    model: nn.Module
    clean: Tensor
    labels: Tensor
    bound: Bound
    seed: int = 0
    randomized: bool = False
    undefended: nn.Module | None = None
    goals: Tensor | None = None
    minimal: bool = False
    meter: Meter = field(default_factory=Meter)
    defense: Defense | None = None
    places: NDArray[np.intp] | None = None
    """The index of each image in the defense's dataset, if these are not its first images."""

    @staticmethod
    def of(model: nn.Module, defense: Defense, clean: Images, device: str) -> Target:
        """Build the target for a defense. `clean` may be only the first of the defense's images."""
        labels, goals = (
            None if classes is None else torch.tensor(classes[: len(clean)], device=device).long()
            for classes in (defense.dataset.labels, defense.dataset.targets)
        )
        assert labels is not None
        levels = norms.to_levels(clean, device)
        return Target(model, levels, labels, defense.bound, randomized=defense.randomized, goals=goals, defense=defense)

    def only(self, rows: int | slice | list[int]) -> Target:
        """Return a target of one image or several, with a query count of its own."""
        rows = slice(rows, rows + 1) if isinstance(rows, int) else rows
        goals = None if self.goals is None else self.goals[rows]
        places = self._places[rows]
        return replace(
            self, clean=self.clean[rows], labels=self.labels[rows], goals=goals, meter=Meter(), places=places
        )

    @property
    def _places(self) -> NDArray[np.intp]:
        return np.arange(len(self.clean)) if self.places is None else self.places

    @property
    def stride(self) -> float:
        """The length of a step that crosses the whole budget."""
        return norms.stride_of(self.bound)

    @property
    def small(self) -> bool:
        return is_small(self.clean.shape[1:])

    @property
    def batch_size(self) -> int:
        return max(
            1,
            min(getattr(self.model, "batch_limit", BATCH_IMAGES), BATCH_IMAGES, BATCH_VALUES // self.clean[0].numel()),
        )

    def everything(self) -> Tensor:
        return torch.arange(len(self.clean), device=self.clean.device)

    def standing(self) -> Tensor:
        """Return the rows whose clean image does not already fool the defense."""
        return self.everything()[~self.fooled(self.clean, self.everything())]

    def batches(self, index: Tensor) -> Sequence[Tensor]:
        return torch.split(index, self.batch_size) if len(index) else ()

    def within_cap(self, levels: Tensor, index: Tensor) -> Tensor:
        """Keep each 8-bit image that is within the bound, and replace the others with their clean images."""
        holds = self.bound.holds(norms.to_images(self.clean[index]), norms.to_images(levels))
        return levels.where(torch.from_numpy(holds).to(levels.device).view(-1, 1, 1, 1), self.clean[index])

    def project(self, levels: Tensor, index: Tensor) -> Tensor:
        """Return the nearest points within the budget of the images at `index`."""
        return norms.project(self.bound.norm, levels, self.clean[index], norms.radius_of(self.bound))

    def step(self, x: Tensor, slope: Tensor, size: float, index: Tensor) -> Tensor:
        return self.project(x + size * norms.direction(self.bound.norm, slope, x), index)

    def whole(self, levels: Tensor, index: Tensor) -> Tensor:
        """Return the nearest 8-bit images within the budget. Under L2 and L1, plain rounding can leave the budget."""
        if self.bound.norm == "linf" or not len(index):
            return self.project(levels.round(), index)
        wanted = levels.detach().permute(0, 2, 3, 1).cpu().numpy()
        return norms.to_levels(self.bound.project(norms.to_images(self.clean[index]), wanted), levels.device)

    def settle(self, levels: Tensor, index: Tensor, spare: Floats | float = math.inf) -> Tensor:
        """Turn the output of another author's attack into 8-bit images.

        If rounding defeats the attack, the perturbation is enlarged until it works. This takes at most `spare` queries
        for each image.
        """
        levels = levels.detach()
        if not self.minimal:
            levels = self.project(levels, index)
        if self.defense is None:
            return self.whole(levels, index)
        clean, wanted = norms.to_images(self.clean[index]), levels.permute(0, 2, 3, 1).cpu().numpy()
        rows, device = self._places[index.cpu().numpy()], str(self.clean.device)
        chosen = best_images(
            self.model, self.defense, clean, [wanted], minimal=self.minimal, rows=rows, spare=spare, device=device
        )
        self.meter.repairs |= chosen.repairs
        self.meter.queries += chosen.passes
        return norms.to_levels(chosen.images, device)

    def wins(self, predicted: Tensor, index: Tensor) -> Tensor:
        """Tell whether each predicted label is a success: the target class, or any wrong class if there is no target.

        A rejection is never a success.
        """
        if self.goals is not None:
            return predicted == self.goals[index]
        return (predicted != self.labels[index]) & (predicted != REJECTED)

    def fooled(self, levels: Tensor, index: Tensor) -> Tensor:
        """Tell whether each image fools the real defense. A randomized defense is run once."""
        size = len(levels) if getattr(self.model, "takes_whole_set", False) else self.batch_size
        with torch.no_grad():
            outputs = [self.meter.call(self.model, x) for x in torch.split(levels, size)]
        output = torch.cat([torch.as_tensor(part) for part in outputs]).to(levels.device)
        return self.wins(output.argmax(1) if output.ndim == 2 else output, index)

    @property
    def has_detector(self) -> bool:
        """Whether the defense returns labels and has a classifier behind them in `.logits`.

        The name alone does not show this, since a plain network may call a layer `logits`.
        """
        with torch.no_grad():
            return hasattr(self.model, "logits") and self.model(self.clean[:1] / 255).ndim == 1

    def scores(self) -> Scores:
        """Return the function that gives the defense's logits, or its classifier's if the defense rejects inputs."""
        scores: Scores = cast(Scores, self.model.logits) if self.has_detector else self.model
        with torch.no_grad():
            output = scores(self.clean[:1] / 255)
        if not isinstance(output, Tensor) or output.ndim != 2:
            raise CannotRun("it gives labels and no scores, so there is no loss to follow")
        return scores

    def differentiable_scores(self) -> Scores:
        scores = self.scores()
        x = (self.clean[:1] / 255).requires_grad_()
        try:
            torch.autograd.grad(scores(x).sum(), x)
        except RuntimeError as error:
            raise CannotRun("its scores have no gradient with respect to the image") from error
        return scores
