"""A recipe says how one weights file is made; a workshop holds the data and the files made so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from advboard.lab.training.loop import Examples, Objective, Schedule, fit
from validator.defenses.nets import State, load_classifier
from validator.io.arrays import hash_array
from validator.io.files import write_atomic
from validator.io.saved import SavedWork
from validator.suites.parquet import read_split

HELD_OUT = 2000
BANK_SIZE = 5000


@dataclass(frozen=True)
class Workshop:
    """The data and the output folder of a training run. `held_out` is never trained on: thresholds are fitted on it."""

    train: Examples
    held_out: Examples
    folder: Path
    saved: SavedWork
    report: Callable[[str], None]

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def state(self, name: str) -> State:
        return load_file(self.path(name))

    def fit(self, name: str, objective: Objective, schedule: Schedule) -> State:
        fit(objective, self.train, schedule, self.saved, f"{name}.epoch", lambda line: self.report(f"{name}: {line}"))
        return objective.net.state_dict()

    def make(self, name: str, recipe: Recipe) -> None:
        """Write `<name>.safetensors`, unless an earlier run did."""
        if self.path(name).exists():
            return
        torch.manual_seed(0)
        state = {key: value.contiguous() for key, value in recipe(self).items()}
        write_atomic(self.path(name), save(state))


Recipe = Callable[[Workshop], State]


def open_workshop(data: Path, folder: Path, saved: SavedWork, report: Callable[[str], None]) -> Workshop:
    """Read the training split under `data`, and hold out its last images."""
    pixels, classes = read_split(data, "train")
    images, labels = torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(classes)
    cut = len(labels) - min(HELD_OUT, len(labels) // 5)
    train, held_out = Examples(images[:cut], labels[:cut]), Examples(images[cut:], labels[cut:])
    settings = {**saved.settings, "the training data": [hash_array(pixels), hash_array(classes)]}
    return Workshop(train, held_out, folder, replace(saved, settings=settings), report)


def feature_bank(shop: Workshop) -> State:
    """Return the plain network's features of the first training images, in half precision, and their labels."""
    net = load_classifier(shop.state("plain"))
    with torch.no_grad():
        features = [net.features(x) for x in torch.split(shop.train.floats(slice(BANK_SIZE)), 100)]
    return {"features": torch.cat(features).half(), "labels": shop.train.labels[:BANK_SIZE].byte()}
