"""The losses that the shipped nets are trained with."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from advboard.lab.training.loop import Batch, Objective
from validator.defenses.random_noise import add_noise


class Supervised(Objective):
    """Cross-entropy, on images that first go through `prepare`."""

    def __init__(
        self,
        net: nn.Module,
        prepare: Callable[[Tensor], Tensor] = lambda x: x,
        smoothing: float = 0.0,
    ) -> None:
        super().__init__(net)
        self.prepare = prepare
        self.smoothing = smoothing

    def forward(self, batch: Batch) -> Tensor:
        logits = self.net(self.prepare(batch.x))
        return F.cross_entropy(logits, batch.y, label_smoothing=self.smoothing)


class Distillation(Objective):
    """Match a teacher's probabilities with logits that are divided by `temperature`."""

    def __init__(self, net: nn.Module, teacher: nn.Module, temperature: float) -> None:
        super().__init__(net)
        self.teacher = teacher.requires_grad_(False)
        self.temperature = temperature

    def forward(self, batch: Batch) -> Tensor:
        soft_labels = self.teacher(batch.x).softmax(1)
        return F.cross_entropy(self.net(batch.x) / self.temperature, soft_labels)


class Denoising(Objective):
    """Restore images from copies with Gaussian noise."""

    def __init__(self, net: nn.Module, sigma: float) -> None:
        super().__init__(net)
        self.sigma = sigma

    def forward(self, batch: Batch) -> Tensor:
        return F.mse_loss(self.net(add_noise(batch.x, self.sigma)), batch.x)


class WarmPgd(Objective):
    """PGD adversarial training in which each image's attack goes on from where its last epoch left it.

    A few steps an epoch then do the work of many (Zheng et al., 2020). The bound grows over the
    first fifth of training, since at the full bound an untrained net collapses to a constant.
    """

    perturbations: Tensor

    def __init__(self, net: nn.Module, shape: torch.Size, epsilon: float, steps: int) -> None:
        super().__init__(net)
        self.epsilon = epsilon
        self.steps = steps
        self.register_buffer("perturbations", torch.zeros(shape, dtype=torch.float16))

    def forward(self, batch: Batch) -> Tensor:
        epsilon = self.epsilon * min(1.0, batch.done / 0.2)
        low, high = (batch.x - epsilon).clamp(min=0), (batch.x + epsilon).clamp(max=1)
        start = self.perturbations[batch.index] + _uniform(batch.x, epsilon / 2)
        x = (batch.x + start).clamp(low, high)
        for _ in range(self.steps):
            x = (x + 0.4 * epsilon * _ascent(self.net, x, batch.y)).clamp(low, high)
        self.perturbations[batch.index] = (x - batch.x).half()
        return F.cross_entropy(self.net(x), batch.y)


class NoisyFgsm(Objective):
    """Single-step adversarial training from a random start, with no projection (de Jorge et al., 2022)."""

    def __init__(
        self, net: nn.Module, noise: float, step: float, loss: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy
    ) -> None:
        super().__init__(net)
        self.loss = loss
        self.noise = noise
        self.step = step

    def forward(self, batch: Batch) -> Tensor:
        x = (batch.x + _uniform(batch.x, self.noise)).clamp(0, 1)
        x = (x + self.step * _ascent(self.net, x, batch.y)).clamp(0, 1)
        return self.loss(self.net(x), batch.y)


def squared_error(logits: Tensor, labels: Tensor) -> Tensor:
    """A bounded loss, so that a small net spends nothing on images that it has no hope of defending."""
    return (logits.softmax(1) - F.one_hot(labels, logits.shape[1])).square().sum(1).mean()


def _uniform(like: Tensor, bound: float) -> Tensor:
    return torch.empty_like(like).uniform_(-bound, bound)


def _ascent(net: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(F.cross_entropy(net(x), y), x)[0].sign()
