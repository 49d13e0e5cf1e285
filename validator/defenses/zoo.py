"""Published feed-forward nets, built from a description of their layers and their authors' own checkpoints."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from validator.defenses.nets import Weights

_CONVOLUTION = re.compile(r"(\d+)k(\d+)(?:s(\d+))?(?:p(\d+))?")
_BLOCK = re.compile(r"B(\d+)(?:s(\d+))?")


class Block(nn.Module):
    """Two 3 x 3 convolutions and a shortcut, which is a 1 x 1 convolution where the block strides."""

    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, width, 3, stride, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.shortcut = nn.Conv2d(channels, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(torch.relu(self.first(x))) + self.shortcut(x))


class Normalize(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, -1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


def _body(layers: Sequence[str], channels: int) -> Iterator[nn.Module]:
    for layer in layers:
        if layer == "M":
            yield nn.MaxPool2d(2)
        elif block := _BLOCK.fullmatch(layer):
            yield Block(channels, channels := int(block[1]), int(block[2] or 1))
        elif conv := _CONVOLUTION.fullmatch(layer):
            yield nn.Conv2d(channels, channels := int(conv[1]), int(conv[2]), int(conv[3] or 1), int(conv[4] or 0))
            yield nn.ReLU(inplace=True)
        else:
            raise ValueError(f"{layer!r} is no layer")


def _head(widths: Sequence[int], features: int) -> Iterator[nn.Module]:
    for at, width in enumerate(widths):
        yield nn.ReLU() if at else nn.Flatten()
        yield nn.Linear(features, features := width)


def build(weights: Weights, layers: str, mean: Sequence[float], std: Sequence[float]) -> nn.Module:
    """Build a net from a description of its layers, such as `16k4s2p1 M B32s2 | 100 10`.

    That reads as a convolution's channels, kernel, stride and padding; 2 x 2 max pooling; a residual block; and, after
    the bar, linear layers. `mean` and `std` have a value for each channel. Each repository names its tensors in its own
    way, so they are taken in order.
    """
    tensors = [value for name, value in weights["net"].items() if name.endswith(("weight", "bias"))]
    body, _, head = layers.partition("|")
    features = next(tensor.shape[1] for tensor in tensors if tensor.dim() == 2)
    net = nn.Sequential(*_body(body.split(), len(mean)), *_head([int(width) for width in head.split()], features))
    net.load_state_dict(dict(zip(net.state_dict(), tensors, strict=True)))
    # `contiguous` leaves a one-channel kernel as it is, and every later layer then pays for a copy.
    for kernel in (parameter for parameter in net.parameters() if parameter.dim() == 4):
        kernel.data = kernel.data.clone(memory_format=torch.channels_last)
    return nn.Sequential(Normalize(mean, std), *net)
