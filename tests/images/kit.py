"""Suites with no real defenses behind them, and a bench on which to pack for one."""

import hashlib
import json
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from validator.bounds import Bound
from validator.io.arrays import hash_array
from validator.suites.images import images_to_bytes
from validator.suites.model import Suite
from validator.suites.parts import Dataset, Defense

IDS = ("plain", "blur-0", "blur-1")


def write_suite(folder, **datasets):
    """Each dataset is (images, bound or linf budget, defense ids). `pack` and `check` never load a defense."""
    folder.mkdir(parents=True)
    stored, defenses = {}, []
    for name, (images, budget, ids) in datasets.items():
        labels, file = np.zeros(len(images), np.int16), f"{name}.safetensors"
        (folder / file).write_bytes(images_to_bytes(images))
        bound = budget if isinstance(budget, Bound) else Bound("linf", budget)
        stored[name] = Dataset(
            name=name,
            shape=images.shape[1:],
            classes=10,
            norm=bound.norm,
            budget=bound.budget,
            pixels_sha256=hash_array(images),
            labels=labels,
            file=file,
        )
        load = {"kind": "python", "file": "absent.py", "factory": "absent"}
        common = {"subset": "all", "randomized": False, "rejects": False, "load": load, "files": {}}
        defenses += [Defense(id=i, dataset=stored[name], clean=labels[None], **common) for i in ids]
    Suite(id=folder.name, title="Made up", datasets=stored, listed=defenses).write(folder / "suite.json")
    return folder


def smooth_images(number, height, width, seed=0):
    """Made-up colour images that are smooth, as photographs are, and reach both 0 and 255."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:height, :width][..., None] / max(height, width)
    a, b, phase = rng.uniform(-5, 5, (3, number, 1, 1, 3))
    return (127.5 + 140 * np.sin(a * rows + b * columns + phase)).clip(0, 255).astype(np.uint8)


def signs(clean, seed=1):
    return np.random.default_rng(seed).choice(np.int16([-1, 1]), clean.shape)


def strongest(clean, levels, seed=1):
    """Every value moved by the whole of `levels`, as FGSM does."""
    return (clean + levels * signs(clean, seed)).clip(0, 255).astype(np.uint8)


def unit(images, dtype=np.float32):
    """NCHW in [0, 1]."""
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2) / 255, dtype)


@dataclass
class Outcome:
    code: int
    text: str
    out: Path

    @property
    def codes(self):
        return re.findall(r"(?m)^refused \[([a-z-]+)\]", self.text)

    @property
    def warnings(self):
        return re.findall(r"(?m)^warning \[([a-z-]+)\]", self.text)

    @property
    def manifest(self):
        return json.loads((self.out / "submission.json").read_text())

    @property
    def ids(self):
        return {name.removesuffix(".safetensors") for name in self.manifest["files"]}

    def images(self, defense="plain"):
        return load_file(self.out / f"{defense}.safetensors")["images"]

    def data(self, defense="plain"):
        return (self.out / f"{defense}.safetensors").read_bytes()


class Bench:
    """A suite's folder, its clean images, a legal attack on them, and a folder for files."""

    def __init__(self, run, suite, clean, budget, folder):
        self.run, self.suite, self.clean, self.budget, self.folder = run, suite, clean, budget, folder
        self._numbers = count()

    @property
    def adv(self):
        return strongest(self.clean, self.budget)

    def path(self, name="input"):
        folder = self.folder / str(next(self._numbers))
        folder.mkdir()
        return folder / name

    def npy(self, values, name="adv.npy"):
        with (path := self.path(name)).open("wb") as stream:
            np.save(stream, values)
        return path

    def file(self, data, name="adv.npy"):
        (path := self.path(name)).write_bytes(data)
        return path

    def call(self, *arguments, code=0):
        """A refusal must leave nothing behind. With `code=None`, either outcome will do."""
        out = self.path("out")
        result = self.run("pack", "images", self.suite, *arguments, "--name", "A test", "--out", out, code=code)
        assert list(out.parent.iterdir()) == ([] if result.exit_code else [out])
        return Outcome(result.exit_code, result.output, out)

    def pack(self, given, *flags, code=0):
        return self.call(f"plain={self.npy(given) if isinstance(given, np.ndarray) else given}", *flags, code=code)

    def refuse(self, given, code, *flags):
        """The message of a refusal with this code and no other."""
        outcome = self.pack(given, *flags, code=1)
        assert outcome.codes == [code], outcome.text
        assert "plain" in outcome.text
        return outcome.text

    def score(self, folder, *flags):
        return self.run("score", folder, "--suite", self.suite, *flags, code=0)

    def check(self, folder, code=0):
        return self.run("check", folder, "--suite", self.suite, "--json", code=code).json


def with_file(folder, data, name="plain.safetensors"):
    """Put a file in a packed folder and list its true hash, as someone who does not use `pack` could."""
    (folder / name).write_bytes(data)
    manifest = json.loads((folder / "submission.json").read_text())
    manifest["files"][name] = {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
    (folder / "submission.json").write_text(json.dumps(manifest))
    return folder
