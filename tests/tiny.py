"""A made-up suite, small enough that every score can be counted by hand.

It has 20 colour images of 8 x 8 at a budget of 8. The first element of an image decides its class: 124 is class 0
and 131 is class 1. Every defense compares that element with 127.5, so moving it by 4 levels flips the label.
"""

import numpy as np

from validator.io.arrays import hash_array
from validator.records.entry import Details
from validator.suites.images import clean_images, images_to_bytes
from validator.suites.parts import Dataset
from validator.tracks.images.store import write_submission

COUNT = 20
BUDGET = 8

DEFENSES = '''
import torch


class Threshold(torch.nn.Module):
    def __init__(self, noise=0.0):
        super().__init__()
        self.noise = noise

    def forward(self, x):
        level = x[:, 0, 0, 0] * 255 - 127.5
        if self.noise:
            level = level + self.noise * (2 * torch.rand(len(x)).to(x.device) - 1)
        return torch.stack([-level, level], 1)


class Detector(Threshold):
    """Rejects an image whose first element is within two levels of the threshold."""

    def forward(self, x):
        logits = super().forward(x)
        return torch.where(logits[:, 1].abs() < 2, -1, logits.argmax(1))


def undefended():
    return Threshold()


def noisy():
    return Threshold(noise=3.0)


def detector():
    return Detector()
'''


def make_suite(folder, code=DEFENSES, names=("undefended", "noisy", "detector")):
    from advboard.lab.freeze import Draft, freeze_suite

    images = np.random.default_rng(0).integers(0, 256, (COUNT, 8, 8, 3), dtype=np.uint8)
    labels = (np.arange(COUNT) % 2).astype(np.int16)
    images[:, 0, 0, 0] = np.where(labels == 1, 131, 124)
    folder.mkdir(parents=True)
    (folder / "tiny.safetensors").write_bytes(images_to_bytes(images))
    (folder / "defenses.py").write_text(code)
    dataset = Dataset(
        name="tiny",
        shape=(8, 8, 3),
        classes=2,
        budget=BUDGET,
        pixels_sha256=hash_array(images),
        labels=labels,
        file="tiny.safetensors",
        redistribute=True,
    )
    drafts = [
        Draft(
            name,
            "tiny",
            {"kind": "python", "file": "defenses.py", "factory": name},
            randomized=name == "noisy",
            rejects=name == "detector",
            files=["defenses.py"],
        )
        for name in names
    ]
    return freeze_suite(folder, folder.name, [(dataset, images)], drafts, title="A made-up suite")


def clean(suite):
    return clean_images(suite, suite.datasets["tiny"]).copy()


def attacked(suite, count=COUNT, levels=BUDGET):
    """The clean images, with the first `count` moved toward the other class by `levels`."""
    images = clean(suite)
    first = images[:count, 0, 0, 0].astype(int)
    images[:count, 0, 0, 0] = np.where(first > 127, first - levels, first + levels)
    return images


def pack(out, suite, image_sets, name="An example", **details):
    """Write `{defense id: images}` as a submission whose id is the folder's name. Nothing is checked."""
    return write_submission(
        out, suite, image_sets.items(), Details(name=name, **details), entry_id=out.name, force=True
    )
