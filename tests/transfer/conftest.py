"""A made-up transfer suite of 60 images. Each defense reads one value of an image, so scores can be counted by hand.

The first two pixels hold the class in their first channel: 124 for class 0, and 131 for class 1. The surrogate and
the target `twin` read the first pixel, and the target `other` reads the second.
"""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from validator.suites.model import read_suite

COUNT = 60
BUDGET = 8
IDS = [f"{number:016x}" for number in np.random.default_rng(1).integers(2**62, size=COUNT)]
LABELS = np.arange(COUNT) % 2

NETS = """
import torch


class Threshold(torch.nn.Module):
    def __init__(self, column):
        super().__init__()
        self.column = column

    def forward(self, x):
        level = x[:, 0, 0, self.column] * 255 - 127.5
        return torch.stack([-level, level], 1)


def first():
    return Threshold(0)


def twin():
    return Threshold(0)


def second():
    return Threshold(1)
"""


def clean():
    images = np.random.default_rng(0).integers(0, 256, (COUNT, 8, 8, 3), dtype=np.uint8)
    images[:, 0, :2, 0] = np.where(LABELS == 1, 131, 124)[:, None]
    return images


def attacked(first=COUNT, second=0):
    """The clean images, with the first pixel flipped in `first` of them, and the second pixel in `second`."""
    images = clean()
    for column, count in enumerate((first, second)):
        images[:count, 0, column, 0] = np.where(LABELS[:count] == 1, 131 - BUDGET, 124 + BUDGET)
    return images


def write_pictures(folder, images, ids=IDS):
    folder.mkdir(parents=True)
    for name, image in zip(ids, images, strict=True):
        Image.fromarray(image).save(folder / f"{name}.png")
    return folder


@pytest.fixture(scope="session")
def ingredients(tmp_path_factory):
    """The arguments of `suite create`, but for the folder and --surrogate."""
    folder = tmp_path_factory.mktemp("ingredients")
    write_pictures(folder / "photos/images", clean())
    with (folder / "photos/labels.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(
            [("filename", "label"), *zip((f"{name}.png" for name in IDS), LABELS, strict=True)]
        )
    (folder / "nets.py").write_text(NETS)
    (folder / "about.json").write_text('{"twin": {"other_names": ["someone/Twin-Net"]}}')
    factories = {"source": "first", "twin": "twin", "other": "second"}
    defenses = [f"--defense={name}=python:{folder / 'nets.py'}:{factory}" for name, factory in factories.items()]
    return ["--images", folder / "photos", "--epsilon", f"{BUDGET}/255", "--about", folder / "about.json", *defenses]


@pytest.fixture(scope="session")
def suite(tmp_path_factory, run, ingredients):
    folder = tmp_path_factory.mktemp("made") / "small-transfer"
    run("suite", "create", folder, *ingredients, "--surrogate", "source")
    return read_suite(folder)


@pytest.fixture
def board(tmp_path, suite, monkeypatch):
    """A board with the suite, as the current folder."""
    shutil.copytree(suite.folder, tmp_path / "suites" / suite.id)
    (tmp_path / "submissions/images").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def pack(board, run, suite):
    """`pack(images or a path, *options)` packs the entry `name` on the board."""

    def packed(source, *options, name="mine", code=0):
        if isinstance(source, np.ndarray):
            source = write_pictures(board / "pictures" / name, source)
        out = board / "submissions/images" / name
        return run("pack", "images", suite.id, source, "--name", name, "--team", "T", "--out", out, *options, code=code)

    return packed
