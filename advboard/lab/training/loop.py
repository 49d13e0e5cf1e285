"""One training loop for every net, with a checkpoint after each epoch."""

from __future__ import annotations

import io
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from advboard.lab.training.muon import Muon
from validator.io.saved import Piece, SavedWork


@dataclass(frozen=True)
class Examples:
    """uint8 NCHW images with their labels."""

    images: Tensor
    labels: Tensor

    def floats(self, index: Tensor | slice = slice(None)) -> Tensor:
        return (self.images[index] / 255).contiguous(memory_format=torch.channels_last)


@dataclass(frozen=True)
class Batch:
    """Images in [0, 1], labels, their rows in the training set, and the fraction of training done."""

    x: Tensor
    y: Tensor
    index: Tensor
    done: float


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train. Rates rise for the first 5% of the steps, then fall linearly to zero.

    With a `muon_rate`, Muon trains the convolutions and Adam the rest.
    """

    epochs: int
    adam_rate: float
    muon_rate: float | None = None
    batch_size: int = 128
    flip_and_shift: bool = False


class Objective(nn.Module):
    """A net and its loss. Buffers are checkpointed with the net."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError


def fit(
    objective: Objective,
    examples: Examples,
    schedule: Schedule,
    saved: SavedWork,
    checkpoint: str,
    report: Callable[[str], None],
) -> float:
    """Train `objective.net`, resuming from `checkpoint` if it was saved. Return the CPU seconds of all epochs."""
    objective.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizers = _optimizers(objective.net, schedule)
    first, seconds = _resume(saved.recall(checkpoint), objective, optimizers)
    for epoch in range(first, schedule.epochs):
        start = time.process_time()
        loss = _epoch(objective, examples, schedule, optimizers, epoch)
        seconds += time.process_time() - start
        state = {
            "objective": objective.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in optimizers],
        }
        torch.save(state, data := io.BytesIO())
        saved.remember(checkpoint, {"epochs": epoch + 1, "seconds": seconds}, data.getvalue())
        report(f"epoch {epoch + 1} of {schedule.epochs}, loss {loss:.3f}, {seconds:.0f} s")
    objective.eval()
    return seconds


def _optimizers(net: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    if schedule.muon_rate is None:
        return [torch.optim.Adam(net.parameters(), schedule.adam_rate)]
    return [
        torch.optim.Adam([p for p in net.parameters() if p.ndim < 4], schedule.adam_rate),
        Muon([p for p in net.parameters() if p.ndim == 4], schedule.muon_rate),
    ]


def _resume(piece: Piece | None, objective: Objective, optimizers: list[torch.optim.Optimizer]) -> tuple[int, float]:
    if piece is None:
        return 0, 0.0
    state = torch.load(io.BytesIO(piece.data), weights_only=True)
    objective.load_state_dict(state["objective"])
    for optimizer, saved in zip(optimizers, state["optimizers"], strict=True):
        optimizer.load_state_dict(saved)
    return piece.facts["epochs"], piece.facts["seconds"]


def _epoch(
    objective: Objective,
    examples: Examples,
    schedule: Schedule,
    optimizers: list[torch.optim.Optimizer],
    epoch: int,
) -> float:
    # Each epoch has its own seed, so a resumed run ends with the weights of an unbroken one.
    torch.manual_seed(epoch)
    count = len(examples.labels)
    steps = math.ceil(count / schedule.batch_size)
    total = 0.0
    for step, index in enumerate(torch.randperm(count).tensor_split(steps)):
        done = (epoch + (step + 0.5) / steps) / schedule.epochs
        x = examples.floats(index)
        x = _flip_and_shift(x) if schedule.flip_and_shift else x
        loss = objective(Batch(x, examples.labels[index], index, done))
        objective.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * min(done / 0.05, (1 - done) / 0.95)
            optimizer.step()
        total += loss.item()
    return total / steps


def _flip_and_shift(x: Tensor, reach: int = 2) -> Tensor:
    """Mirror half of the images, and move each eighth of the batch by up to `reach` pixels."""
    height, width = x.shape[2:]
    x = torch.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3), x)
    parts = []
    for part in F.pad(x, [reach] * 4, mode="reflect").chunk(8):
        top, left = torch.randint(2 * reach + 1, (2,)).tolist()
        parts.append(part[:, :, top : top + height, left : left + width])
    return torch.cat(parts).contiguous(memory_format=torch.channels_last)
