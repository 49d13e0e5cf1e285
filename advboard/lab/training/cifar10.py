"""How each weights file of cifar10-v1 is made. Every net but the first is fine-tuned from it."""

from __future__ import annotations

import torch
from torch import Tensor

from advboard.lab.training.loop import Schedule
from advboard.lab.training.objectives import NoisyFgsm, Supervised, squared_error
from advboard.lab.training.recipe import Recipe, Workshop, feature_bank
from validator.defenses.blur import blur
from validator.defenses.jpeg import compress
from validator.defenses.k_winners import KWinners
from validator.defenses.mixup_inference import blend
from validator.defenses.nets import State, cifar_net, load_classifier
from validator.defenses.random_transforms import distort
from validator.defenses.thermometer import encode

THERMOMETER_LEVELS = 10
POOL_SIZE = 32


def _schedule(epochs: int, muon_rate: float) -> Schedule:
    return Schedule(epochs, 1e-2, muon_rate, batch_size=128, flip_and_shift=True)


def plain(shop: Workshop) -> State:
    return shop.fit("plain", Supervised(cifar_net()), _schedule(7, 0.05))


def smoothed(shop: Workshop) -> State:
    objective = Supervised(load_classifier(shop.state("plain")), smoothing=0.5)
    return shop.fit("smoothed", objective, _schedule(1, 0.02))


def thermometer(shop: Workshop) -> State:
    # A pixel's bits average to about the pixel, so shared-out weights start near the plain net.
    state, bits = shop.state("plain"), THERMOMETER_LEVELS - 1
    state["body.0.weight"] = state["body.0.weight"].repeat_interleave(bits, 1) / bits
    objective = Supervised(load_classifier(state), lambda x: encode(x, THERMOMETER_LEVELS))
    return shop.fit("thermometer", objective, _schedule(1, 0.02))


def k_winners(shop: Workshop) -> State:
    net = load_classifier(shop.state("plain"), lambda: KWinners(0.2))
    return shop.fit("k-winners", Supervised(net), _schedule(1, 0.02))


def pool(shop: Workshop) -> State:
    """Make the images that mixup inference blends in: k-means centres of the training images, none a real image."""
    images = shop.train.floats(slice(10_000))
    points = images.flatten(1)
    centres = torch.stack([few.mean(0) for few in points[: 4 * POOL_SIZE].tensor_split(POOL_SIZE)])
    for _ in range(10):
        members = torch.cdist(centres, points).argmin(0) == torch.arange(POOL_SIZE)[:, None]
        centres = members.float() @ points / members.sum(1, keepdim=True).clamp(min=1)
    return {"images": centres.view(-1, *images.shape[1:])}


def augmented(shop: Workshop) -> State:
    """Train one network for all four input transforms. Each gets a quarter of every batch."""
    centres = shop.state("pool")["images"]

    def prepare(x: Tensor) -> Tensor:
        a, b, c, d = x.tensor_split(4)
        distorted = distort(c, degrees=15, zoom=0.1, shift=0.1, sigma=0.02)
        mixed = torch.cat([blur(a, 1.0), compress(b, 16), distorted, blend(d, centres, 0.6)])
        return mixed.contiguous(memory_format=torch.channels_last)

    objective = Supervised(load_classifier(shop.state("plain")), prepare)
    return shop.fit("augmented", objective, _schedule(1, 0.02))


def adversarial(shop: Workshop) -> State:
    net = load_classifier(shop.state("plain"))
    shop.fit("adversarial", NoisyFgsm(net, noise=8 / 255, step=9 / 255), _schedule(8, 0.04))
    objective = NoisyFgsm(net, noise=8 / 255, step=10 / 255, loss=squared_error)
    return shop.fit("adversarial-finish", objective, _schedule(2, 0.008))


RECIPES: dict[str, Recipe] = {
    "plain": plain,
    "smoothed": smoothed,
    "thermometer": thermometer,
    "k-winners": k_winners,
    "pool": pool,
    "augmented": augmented,
    "bank": feature_bank,
    "adversarial": adversarial,
}
