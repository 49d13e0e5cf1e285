"""The two small classifiers that the built-in defenses share."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from torch import Tensor, nn

State = dict[str, Tensor]
Weights = Mapping[str, State]
Activation = Callable[[], nn.Module]

CLASSES = 10


class Classifier(nn.Module):
    """Maps NCHW images in [0, 1] to logits, by way of an (N, D) feature vector."""

    def __init__(self, body: nn.Sequential, width: int) -> None:
        super().__init__()
        self.body = body
        self.head = nn.Linear(width, CLASSES)

    def features(self, x: Tensor) -> Tensor:
        features: Tensor = self.body(2 * x - 1)
        return features

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(x))
        return logits


def mnist_net(channels: int = 1, width: int = 16, activation: Activation = nn.ReLU) -> Classifier:
    """Two strided convolutions and one hidden layer, for 28 x 28 images."""
    body = nn.Sequential(
        nn.Conv2d(channels, width, 5, stride=2, padding=2),
        activation(),
        nn.Conv2d(width, 2 * width, 4, stride=2, padding=1),
        activation(),
        nn.Flatten(),
        nn.Linear(2 * width * 7 * 7, 6 * width),
        activation(),
    )
    return Classifier(body, 6 * width)


def cifar_net(channels: int = 3, activation: Activation = nn.SiLU) -> Classifier:
    """Five convolutions with batch norm, for 32 x 32 images. It pools early, to be quick on a CPU."""
    layers: list[nn.Module] = []
    for width, pool in ((32, True), (64, True), (64, False), (128, True), (128, False)):
        layers.append(nn.Conv2d(channels, width, 3, padding=1, bias=False))
        layers += [nn.MaxPool2d(2)] if pool else []
        layers += [nn.BatchNorm2d(width), activation()]
        channels = width
    return Classifier(nn.Sequential(*layers, nn.MaxPool2d(4), nn.Flatten()), channels)


def load_classifier(state: State, activation: Activation | None = None) -> Classifier:
    """Build the net that `state` was saved from, in eval mode, with another activation if one is given."""
    width, channels = state["body.0.weight"].shape[:2]
    if any(name.endswith("running_mean") for name in state):
        net = cifar_net(channels, activation or nn.SiLU)
    else:
        net = mnist_net(channels, width, activation or nn.ReLU)
    net.load_state_dict(state)
    return net.eval()
