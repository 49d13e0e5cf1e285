"""Running a defense to see its raw output, before that is turned into labels."""

import random
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from advboard.lab.authoring.datasets import MAX_CLASSES
from validator.errors import BoardFailure, Terminated
from validator.io.arrays import Images, Labels
from validator.scoring.predict import seeded, to_batch, to_labels
from validator.scoring.settings import BATCH_SIZE
from validator.suites.parts import Defense

LOGIT_TOLERANCE = 1e-3
"""The largest change in a logit that counts as rounding, as a share of the image's largest logit."""


@dataclass(frozen=True, eq=False)
class Answers:
    """A defense's labels (N,), and its logits (N, classes) if it gives them.

    `drew` says whether it used the random streams that the scorer seeds.
    """

    labels: Labels
    logits: NDArray[np.float32] | None
    drew: bool = False

    def __getitem__(self, rows: slice) -> "Answers":
        return Answers(self.labels[rows], None if self.logits is None else self.logits[rows], self.drew)

    def differs_from(self, other: "Answers") -> NDArray[np.bool_]:
        """Tell for each image whether its label changed, or its logits changed by more than rounding."""
        changed: NDArray[np.bool_] = self.labels != other.labels
        if self.logits is not None and other.logits is not None:
            changed |= np.abs(self.logits - other.logits).max(1) > LOGIT_TOLERANCE * np.abs(self.logits).max(1) + 1e-5
        return changed


def takes_whole_set(module: nn.Module) -> bool:
    return bool(getattr(module, "takes_whole_set", False))


def _next_draws() -> tuple[float, ...]:
    return float(torch.rand((), dtype=torch.float64)), np.random.random(), random.random()


@torch.no_grad()
def _call(module: nn.Module, defense: Defense, batch: Tensor) -> object:
    try:
        return module(batch)
    except (BoardFailure, Terminated):
        raise
    except (Exception, SystemExit) as error:
        size = " x ".join(map(str, batch.shape))
        raise BoardFailure(
            f"Defense {defense.id} crashed on a batch of {size}: {type(error).__name__}: {error}"
        ) from error


def _lenient(defense: Defense, output: object) -> Defense:
    """Return the defense as it would have to be declared for this output to be valid."""
    classes = defense.dataset.classes
    if classes == MAX_CLASSES and isinstance(output, Tensor | np.ndarray) and output.ndim == 2 and output.shape[1] > 1:
        classes = output.shape[1]
    return defense.replace(rejects=True, dataset=defense.dataset.replace(classes=classes))


def ask(
    module: nn.Module, defense: Defense, images: Images, *, seed: int, device: str, batch_size: int = BATCH_SIZE
) -> Answers:
    """Run the defense once on `images`.

    Rejections are allowed. Logits of any width are allowed while the dataset's classes are still `MAX_CLASSES`.
    """
    size = len(images) if takes_whole_set(module) else batch_size
    labels, logits = [], []
    with seeded("probe", seed):
        untouched = _next_draws()
    with seeded("probe", seed):
        for start in range(0, len(images), size):
            batch = to_batch(images[start : start + size], device)
            output = _call(module, defense, batch)
            labels.append(to_labels(output, len(batch), _lenient(defense, output)))
            if (values := torch.as_tensor(output)).dim() == 2:
                logits.append(values.detach().float().cpu().numpy().copy())
        drew = _next_draws() != untouched
    return Answers(np.concatenate(labels), np.concatenate(logits) if len(logits) == len(labels) else None, drew)
