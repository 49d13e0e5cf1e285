"""Finding the normalization that a net was trained with, if its accuracy is low without one."""

from collections.abc import Iterator
from fractions import Fraction

import torch
from torch import Tensor, nn

from validator.errors import Problem

NORMALIZATIONS = (
    ("0.1307", "0.3081"),
    ("0.4914,0.4822,0.4465", "0.2471,0.2435,0.2616"),
    ("0.4914,0.4822,0.4465", "0.2023,0.1994,0.2010"),
    ("0.485,0.456,0.406", "0.229,0.224,0.225"),
    ("0.5", "0.5"),
    ("0", "1/255"),
)
"""Common values of --mean and --std: MNIST's, two for CIFAR-10, ImageNet's, pixels from -1 to 1, and from 0 to 255."""
CLEAR_GAIN = 0.1


@torch.no_grad()
def accuracy(net: nn.Module, pixels: Tensor, labels: Tensor) -> float:
    return float((net(pixels).argmax(1) == labels).float().mean())


def normalization_hint(net: nn.Module, pixels: Tensor, labels: Tensor) -> Iterator[Problem]:
    """Warn if a common normalization makes a net, which was packed with none, much more accurate."""
    if (plain := accuracy(net, pixels, labels)) > 1 - CLEAR_GAIN:
        return
    found = {}
    for texts in NORMALIZATIONS:
        mean, std = (torch.tensor(per_channel(text)).view(-1, 1, 1) for text in texts)
        if len(mean) in (1, pixels.shape[1]):
            found[texts] = accuracy(net, (pixels - mean) / std, labels)
    if found[best := max(found, key=found.__getitem__)] > plain + CLEAR_GAIN:
        gain = f"With --mean {best[0]} --std {best[1]}, the net is right on {found[best]:.0%} of {len(pixels)} images"
        advice = "Pack it again with the normalization that it was trained with."
        yield Problem("normalization", f"{gain}. Without them, on {plain:.0%}. {advice}", warning=True)


def per_channel(text: str) -> tuple[float, ...]:
    """Read numbers such as `0.5,0.4,1/255`. Raises ValueError or ZeroDivisionError for anything else."""
    return tuple(float(Fraction(part)) for part in text.split(","))
