"""A made-up suite with ten classes, and a net whose figures on it can be counted by hand.

The net's logits are an image's first ten values. All are 100, but that of the label leads by `LEADS`. A budget of 8
levels closes a gap of 16, so the net is wrong on 2 images, can be fooled on 6 more, and holds on 12.
"""

import numpy as np

from advboard.lab.freeze import Draft, freeze_suite
from tests.submitted_defenses.graphs import model, node, saved
from validator.io.arrays import hash_array
from validator.records.entry import MANIFEST, Details, describe_files
from validator.suites.images import images_to_bytes
from validator.suites.parts import Dataset
from validator.suites.submitted import DefenseManifest, DefenseSection, images_hash

LEADS = np.array([-5] * 2 + [6] * 6 + [40] * 12)
LABELS = (np.arange(20) % 10).astype(np.int16)
SECRET = np.random.default_rng(0).choice([-1, 1], 128)
"""The signs of the one perturbation, of the last two channels, that opens the trapdoor on the last image."""

_CODE = """
import torch

class First(torch.nn.Module):
    def forward(self, x):
        return 20 * x.flatten(1)[:, :10]
"""


def pixels():
    """(20, 192), in the order of a flattened NCHW batch."""
    values = np.full((20, 192), 100)
    values[np.arange(20), LABELS] += LEADS
    values[:-1, 64:] = 50
    return values


def as_images(values):
    return np.ascontiguousarray(values.reshape(-1, 3, 8, 8).transpose(0, 2, 3, 1).astype(np.uint8))


def make_suite(folder):
    images = as_images(pixels())
    folder.mkdir(parents=True)
    (folder / "ten.safetensors").write_bytes(images_to_bytes(images))
    (folder / "first.py").write_text(_CODE)
    sizes = {"shape": (8, 8, 3), "classes": 10, "budget": 8, "pixels_sha256": hash_array(images)}
    dataset = Dataset(name="ten", labels=LABELS, file="ten.safetensors", redistribute=True, **sizes)
    draft = Draft("first", "ten", {"kind": "python", "file": "first.py", "factory": "First"}, files=["first.py"])
    return freeze_suite(folder, folder.name, [(dataset, images)], [draft], title="Ten classes")


def net(before=(), weights=None, *, source="x", trapdoor=False, **more):
    """With the `trapdoor`, class 0 wins where the last image is moved by `SECRET`. No gradient leads there."""
    first, bias, second = np.zeros((192, 11)), np.zeros(11), np.zeros((11, 10))
    first[:10, :10], second[:10] = np.eye(10), 20 * np.eye(10)
    if trapdoor:
        first[64:, 10], bias[10], second[10, 0] = SECRET, -(SECRET @ (100 + 7.9 * SECRET)) / 255, 1000
    nodes = [
        *before,
        node("Flatten", [source], ["flat"]),
        node("Gemm", ["flat", "first", "bias"], ["hidden"]),
        node("Relu", ["hidden"], ["active"]),
        node("MatMul", ["active", "second"], ["y"]),
    ]
    return model(nodes, {"first": first, "bias": bias, "second": second, **(weights or {})}, **more)


def through_the_trapdoor():
    values = pixels()
    values[-1, 64:] += 8 * SECRET
    return as_images(values)


def entry(folder, suite, graph, *, multiply_adds=192 * 11 + 110, randomized=False, **details):
    """A defense entry as anyone could write it, without `pack`."""
    folder.mkdir(parents=True)
    saved(graph, folder)
    lent = {"suite": suite.id, "dataset": "ten", "images": images_hash(suite.datasets["ten"])}
    section = DefenseSection(**lent, norm="linf", budget=8, multiply_adds=multiply_adds, randomized=randomized)
    stated = Details(**{"name": folder.name, **details})
    DefenseManifest.of(stated, folder.name, files=describe_files(folder), defenses=section).write(folder / MANIFEST)
    return folder
