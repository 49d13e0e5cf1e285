"""How each weights file of mnist-v1 is made."""

from __future__ import annotations

from functools import partial

from advboard.lab.training.loop import Schedule
from advboard.lab.training.objectives import Denoising, Distillation, Supervised, WarmPgd
from advboard.lab.training.recipe import Recipe, Workshop, feature_bank
from validator.defenses.autoencoder import reformer_net
from validator.defenses.k_winners import KWinners
from validator.defenses.nets import State, load_classifier, mnist_net
from validator.defenses.random_transforms import distort
from validator.defenses.thermometer import encode


def plain(shop: Workshop) -> State:
    return shop.fit("plain", Supervised(mnist_net()), Schedule(5, 4e-3))


def distilled(shop: Workshop) -> State:
    objective = Distillation(mnist_net(), load_classifier(shop.state("plain")), temperature=100)
    return shop.fit("distilled", objective, Schedule(3, 8e-3))


def thermometer(shop: Workshop) -> State:
    objective = Supervised(mnist_net(channels=7), partial(encode, levels=8))
    return shop.fit("thermometer", objective, Schedule(2, 3e-3))


def k_winners(shop: Workshop) -> State:
    net = load_classifier(shop.state("plain"), lambda: KWinners(0.2))
    return shop.fit("k-winners", Supervised(net), Schedule(1, 2e-3))


def augmented(shop: Workshop) -> State:
    prepare = partial(distort, degrees=15, zoom=0.1, shift=0.1, sigma=0.1)
    objective = Supervised(load_classifier(shop.state("plain")), prepare)
    return shop.fit("augmented", objective, Schedule(2, 3e-3))


def reformer(shop: Workshop) -> State:
    return shop.fit("reformer", Denoising(reformer_net(), sigma=0.1), Schedule(2, 1e-2))


def adversarial(shop: Workshop) -> State:
    objective = WarmPgd(mnist_net(width=24), shop.train.images.shape, epsilon=0.31, steps=3)
    return shop.fit("adversarial", objective, Schedule(10, 2e-3, batch_size=100))


RECIPES: dict[str, Recipe] = {
    "plain": plain,
    "distilled": distilled,
    "thermometer": thermometer,
    "k-winners": k_winners,
    "augmented": augmented,
    "reformer": reformer,
    "bank": feature_bank,
    "adversarial": adversarial,
}
