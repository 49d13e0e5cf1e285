"""An anti-adversary layer: move the image toward its own predicted class, then classify it."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from validator.defenses.nets import Weights, load_classifier


class AntiAdversary(nn.Module):
    def __init__(self, net: nn.Module, steps: int, levels: int) -> None:
        super().__init__()
        self.net = net
        self.steps = steps
        self.levels = levels

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.net(x + self._push(x.detach()))
        return logits

    def _push(self, x: Tensor) -> Tensor:
        push, predicted = torch.zeros_like(x), None
        for _ in range(self.steps):
            with torch.enable_grad():
                logits = self.net(x + push.requires_grad_())
                if predicted is None:
                    predicted = logits == logits.amax(1, keepdim=True)
                # The log-odds have the cross-entropy's gradient signs, and do not round to zero.
                rivals = logits.masked_fill(predicted, -1e9).logsumexp(1)
                (gradient,) = torch.autograd.grad((logits * predicted).sum() - rivals.sum(), push)
            push = push.detach() + self.levels / 255 * gradient.sign()
        return push


def build(weights: Weights, steps: int, levels: int) -> nn.Module:
    """Build the defense. Each of the `steps` moves every pixel by `levels`/255."""
    return AntiAdversary(load_classifier(weights["net"]), steps, levels)
