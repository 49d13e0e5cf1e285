"""The user's own attack: a function in a file, called on their machine for each batch of each defense."""

from __future__ import annotations

import math
import runpy
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from advboard.lab.attacks import OWN_PREFIX, norms
from advboard.lab.attacks.queries import Allowance, OutOfQueries
from advboard.lab.attacks.target import Counted, Target
from validator.bounds import Floats, Norm
from validator.errors import BoardFailure, Refused, Terminated, refusal
from validator.io.inputs import Inputs
from validator.progress import Progress
from validator.wording import did_you_mean


@dataclass(frozen=True)
class AttackBound:
    """The bound that the user's function receives. `epsilon` is for images in [0, 1], and is the cap if `minimal`.

    `targets` are the batch's target classes in a targeted suite, and otherwise None.
    """

    norm: Norm
    epsilon: float
    budget: int
    minimal: bool
    targets: Tensor | None


def _failure(label: str, path: Path, what: str, error: BaseException) -> Refused:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    where = f" at line {lines[-1]}" if lines else ""
    return refusal("attack-failed", f"{label} {what}{where}: {type(error).__name__}: {error}")


@dataclass(frozen=True)
class OwnAttack:
    """The user's function.

    `max_queries` limits the forward passes per image. `inputs` has each file that it has read.
    """

    path: Path
    name: str
    function: Callable[..., Any]
    inputs: Inputs
    max_queries: int | None = None

    @staticmethod
    def load(method: str, max_queries: int | None = None) -> OwnAttack:
        file, _, name = method.removeprefix(OWN_PREFIX).rpartition(":")
        if not (path := Path(file).absolute()).is_file():
            raise refusal("missing-file", f"{method} names no file. Give python:FILE.py:FUNCTION.")
        sys.path.insert(0, str(path.parent))  # As when the file is run, it can import its neighbours.
        inputs = Inputs()
        inputs.add_data_beside(path)
        try:
            with inputs.watching():
                names = runpy.run_path(str(path), run_name="advboard_attack")
        except Terminated:
            raise
        except (Exception, SystemExit) as error:
            raise _failure(path.name, path, "could not be imported", error) from error
        if not callable(function := names.get(name)):
            raise refusal("attack-failed", f"{path.name} has no function {name!r}.{did_you_mean(name, names)}")
        return OwnAttack(path, name, function, inputs, max_queries)

    @property
    def label(self) -> str:
        return f"{self.path.name}:{self.name}"

    def run(self, target: Target, what: str, progress: Progress, *, repair: bool) -> tuple[Tensor, int]:
        """Return the 8-bit images, and how many were over the bound. Without `repair`, they are only rounded."""
        found, over = target.clean.clone(), 0
        for index in target.batches(target.everything()):
            levels, spare = self._attack(target, index)
            # Half a level of slack leaves out the images that only floating-point error puts over.
            sizes = norms.size_of(target.bound.norm, levels.clamp(0, 255) - target.clean[index])
            over += int((sizes > norms.radius_of(target.bound) + 0.5).sum())
            found[index] = target.settle(levels, index, spare if repair else 0)
            progress(what, int(index[-1]) + 1, len(found))
        return found, over

    def _attack(self, target: Target, index: Tensor) -> tuple[Tensor, Floats | float]:
        """Return the function's images before rounding, and the queries that each has left.

        If the function is stopped, its best queries are used. It is called again for the images that it had not
        reached.
        """
        if self.max_queries is None:
            return self._call(target, index), math.inf
        allowance = Allowance(target, index, self.max_queries)
        while len(left := allowance.start()):
            try:
                return allowance.finish(self._call(target, left, allowance)), allowance.spare()
            except OutOfQueries:
                continue
        return allowance.best, allowance.spare()

    def _call(self, target: Target, index: Tensor, allowance: Allowance | None = None) -> Tensor:
        bound, x = target.bound, (target.clean[index] / 255).clone(memory_format=torch.contiguous_format)
        goals = None if target.goals is None else target.goals[index]
        told = AttackBound(bound.norm, bound.epsilon, bound.budget, target.minimal, goals)
        model = Counted(target.model, target.meter, allowance).eval()
        try:
            with self.inputs.watching():
                result = self.function(model, x, target.labels[index], told)
        except (BoardFailure, Terminated):
            raise
        except (Exception, SystemExit) as error:
            raise _failure(self.label, self.path, "crashed", error) from error
        return self._levels(result, target.clean[index])

    def _levels(self, result: object, clean: Tensor) -> Tensor:
        if not isinstance(result, Tensor | np.ndarray):
            fault = f"a {type(result).__name__}, not a tensor of images"
        elif (
            images := torch.as_tensor(result.copy() if isinstance(result, np.ndarray) else result.detach())
        ).shape != clean.shape:
            fault = f"the shape {tuple(images.shape)}, not the batch's {tuple(clean.shape)}"
        elif not images.isfinite().all():
            fault = "NaN or infinity. Return the clean image where the attack failed"
        elif not images.is_floating_point() or images.min() < -1 or images.max() > 2:
            fault = f"{images.dtype} values from {images.min():.3g} to {images.max():.3g}, not floats in [0, 1]"
        else:
            levels = 255 * images.to(clean)
            # Dividing by 255 and multiplying again must not count as a change under L0.
            return levels.where((levels - clean).abs() > 1e-3, clean)
        raise refusal("attack-failed", f"{self.label} returned {fault}.")
