"""A linear model, for which the worst image within a budget is known in closed form."""

import torch

from advboard.lab.attacks.target import Target
from validator.bounds import Bound

BUDGET = 8
BOUND = Bound("linf", BUDGET)


class Linear(torch.nn.Module):
    def __init__(self, classes=2, scale=1.0):
        super().__init__()
        self.weight = torch.randn(classes, 48, generator=torch.Generator().manual_seed(1))
        self.scale = scale

    def forward(self, x):
        return self.scale * (x.flatten(1) - 0.5) @ self.weight.T


def make_target(model, truth=None, **options):
    """200 random images, black and white pixels included, labelled by `truth` (by default, the model)."""
    generator = torch.Generator().manual_seed(2)
    clean = torch.randint(-20, 276, (200, 3, 4, 4), generator=generator).clamp(0, 255).float()
    clean = clean.contiguous(memory_format=torch.channels_last)
    return Target(model, clean, (truth or model)(clean / 255).argmax(1), BOUND, **options)


def worst_margin(model, target):
    """The least that the true logit can lead by: against each rival, every pixel goes to one end of its range."""
    low = ((target.clean - BUDGET).clamp(min=0) / 255 - 0.5).flatten(1)[:, None]
    high = ((target.clean + BUDGET).clamp(max=255) / 255 - 0.5).flatten(1)[:, None]
    lead = model.weight[target.labels][:, None] - model.weight
    margins = torch.minimum(lead * low, lead * high).sum(2)
    return margins.scatter(1, target.labels[:, None], torch.inf).amin(1)


def breakable(model, target):
    found = worst_margin(model, target) < 0
    assert 0.05 < found.float().mean() < 0.95, "the example must have images of both kinds"
    return found


def misclassified(model, target, levels):
    assert torch.equal(levels, levels.round())
    assert (levels - target.clean).abs().max() <= BUDGET
    assert levels.min() >= 0 and levels.max() <= 255
    return model(levels / 255).argmax(1) != target.labels
