"""Several nets vote on the image and on its mirror image. Without a strict majority, it is rejected."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from validator.defenses.nets import Weights, load_classifier
from validator.suites.parts import REJECTED


class MajorityVote(nn.Module):
    def __init__(self, nets: Sequence[nn.Module]) -> None:
        super().__init__()
        self.nets = nn.ModuleList(nets)

    def logits(self, x: Tensor) -> Tensor:
        """Return the logits of the first voter, which is the classifier that the others check."""
        logits: Tensor = self.nets[0](x)
        return logits

    def ballots(self, x: Tensor) -> Tensor:
        """Return every voter's logits, with shape (voters, N, classes)."""
        return torch.stack([net(view) for net in self.nets for view in (x, x.flip(3))])

    @property
    def threshold(self) -> float:
        """The most votes that can go against a strict majority. Each net votes twice."""
        return len(self.nets) - 1.0

    def score(self, x: Tensor) -> Tensor:
        """Return the votes against the leading class, as (N,). An image is rejected if this is above `threshold`."""
        ballots = self.ballots(x)
        return (len(ballots) - F.one_hot(ballots.argmax(2), ballots.shape[2]).sum(0).amax(1)).float()

    def forward(self, x: Tensor) -> Tensor:
        ballots = self.ballots(x)
        votes, winner = F.one_hot(ballots.argmax(2), ballots.shape[2]).sum(0).max(1)
        return torch.where(2 * votes > len(ballots), winner, REJECTED)


def build(weights: Weights) -> nn.Module:
    return MajorityVote([load_classifier(weights[name]) for name in sorted(weights)])
