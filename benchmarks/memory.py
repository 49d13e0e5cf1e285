"""Peak memory on a made-up suite of ImageNet's size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from advboard.lab.freeze import Draft, freeze_suite
from benchmarks.measure import ADVBOARD, Row, peak_megabytes
from benchmarks.scoring import noisy_sets
from validator.io.arrays import hash_array
from validator.records.entry import Details
from validator.suites.images import images_to_bytes
from validator.suites.parts import Dataset
from validator.tracks.images.store import write_submission

SHAPE = (224, 224, 3)
NAMES = [f"net{index}" for index in range(10)]

# 100 MB of weights, as in a ResNet-50, for little arithmetic.
CODE = f"""
from torch import nn

def net():
    return nn.Sequential(nn.Conv2d(3, 32, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(32 * 28 * 28, 1000))

{" = ".join(NAMES)} = net
"""


def memory(scratch: Path) -> Iterator[Row]:
    folder = scratch / "suites" / "large-v1"
    folder.mkdir(parents=True)
    images = np.random.default_rng(0).integers(0, 256, (1000, *SHAPE), dtype=np.uint8)
    (folder / "images.safetensors").write_bytes(images_to_bytes(images))
    (folder / "nets.py").write_text(CODE)
    dataset = Dataset(
        name="large",
        shape=SHAPE,
        classes=1000,
        budget=4,
        pixels_sha256=hash_array(images),
        labels=np.zeros(1000, np.int16),
        file="images.safetensors",
    )
    drafts = [Draft(name, "large", {"kind": "python", "file": "nets.py", "factory": name}) for name in NAMES]
    suite = freeze_suite(folder, folder.name, [(dataset, images)], drafts, title="Made up")
    peaks = []
    for names in (NAMES, NAMES[:1]):
        write_submission(scratch / "entry", suite, noisy_sets(suite, names), Details(name="benchmark"), force=True)
        command = ("score", scratch / "entry", "--root", scratch, "--no-cache", "--device", "cpu")
        peaks.append(peak_megabytes(*ADVBOARD, *command))
    yield Row("peak memory, 10 defenses at 1,000 x 224 x 224", "1 defense", peaks[0], peaks[1], "MB", 1.5)
