"""In MagNet's manner: reject what an autoencoder reconstructs badly, and classify the reconstruction."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn

from validator.defenses.nets import Weights, load_classifier
from validator.defenses.parts import Detector, Preprocessed


def reformer_net() -> nn.Module:
    """A convolutional autoencoder for grey images, with a code of half their size."""
    return nn.Sequential(
        nn.Conv2d(1, 16, 4, stride=2, padding=1),
        nn.SiLU(),
        nn.Conv2d(16, 2, 3, padding=1),
        nn.Conv2d(2, 16, 3, padding=1),
        nn.SiLU(),
        nn.Conv2d(16, 4, 3, padding=1),
        nn.PixelShuffle(2),
        nn.Sigmoid(),
    )


class Autoencoder(Detector):
    net: Preprocessed

    def inspect(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and one score, which is the mean squared error of the reconstruction."""
        reformed = self.net.transform(x)
        return self.net.net(reformed), (reformed - x).square().mean((1, 2, 3)).unsqueeze(1)


def build(weights: Weights, thresholds: Sequence[float]) -> nn.Module:
    reformer = reformer_net()
    reformer.load_state_dict(weights["reformer"])
    return Autoencoder(Preprocessed(reformer, load_classifier(weights["net"])), thresholds)
