"""The speed and the memory of a transfer suite of ImageNet's size, on its two ResNets."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import ADVBOARD, Row, alternate, output, peak_megabytes
from benchmarks.scoring import forward_passes, scoring_time
from validator.suites.catalog import shipped_suite
from validator.suites.images import clean_images
from validator.suites.model import SUITE_FILE, Suite, read_suite

RESNETS = ("resnet18", "resnet50")


def _two_resnets(scratch: Path) -> Suite:
    whole, folder = shipped_suite("imagenet-transfer-v1"), scratch / "suites" / "resnets"
    whole.replace(id=folder.name, listed=[whole.defenses[name] for name in RESNETS]).write(folder / SUITE_FILE)
    return read_suite(folder)


def _noisy_pictures(suite: Suite, folder: Path, seed: int) -> Path:
    (dataset,), random = suite.datasets.values(), np.random.default_rng(seed)
    folder.mkdir()
    for name, image in zip(dataset.ids, clean_images(suite, dataset), strict=True):
        noisy = (image + random.integers(-dataset.budget, dataset.budget + 1, image.shape)).clip(0, 255)
        Image.fromarray(noisy.astype(np.uint8)).save(folder / f"{name}.png", compress_level=1)
    return folder


def transfer(scratch: Path) -> Iterator[Row]:
    suite, root = _two_resnets(scratch), ("--root", scratch)

    def pack(seed: int) -> tuple[object, ...]:
        pictures, entry = _noisy_pictures(suite, scratch / str(seed), seed), scratch / f"submissions/images/e{seed}"
        named = ("--surrogate", RESNETS[0], "--name", entry.name)
        return *ADVBOARD, "pack", "images", suite.id, pictures, *named, "--out", entry, *root

    entry = scratch / "submissions/images/e0"
    yield Row("peak memory, pack 1,000 ImageNet PNGs", "1 GB", peak_megabytes(*pack(0)), 1000, "MB", 1)
    yield Row("peak memory, check them", "1 GB", peak_megabytes(*ADVBOARD, "check", entry, *root), 1000, "MB", 1)
    output(*pack(1))
    peak = peak_megabytes(*ADVBOARD, "score", "--pending", "--no-cache", "--device", "cpu", *root)
    yield Row("peak memory, score two entries on two ResNets", "2.5 GB", peak, 2500, "MB", 1)
    ours, passes = alternate(2, partial(scoring_time, entry, scratch), partial(forward_passes, "tuned", suite, entry))
    yield Row("check, score and store on two ResNets", "their forward passes alone", ours[0], passes[0], "s", 1.05)
