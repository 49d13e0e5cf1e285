"""The pixels around the place where a refused submission is furthest over the bound."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError

from validator.errors import Refused
from validator.records.entry import Manifest
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.tracks.images.store import file_for, read_checked, submitted

REACH = 3


@dataclass(frozen=True)
class Crop:
    """`levels[r][c]` is submitted minus clean at row `top + r` and column `left + c` of one channel."""

    defense: str
    image: int
    channel: int
    top: int
    left: int
    budget: int
    over: int
    levels: list[list[int]]


def _crops(manifest: Manifest, files: Path, suite: Suite) -> Iterator[Crop]:
    for file, name in {file_for(suite, name): name for name in submitted(manifest, suite)}.items():
        defense, path = suite.defenses[name], files / file
        if (bound := defense.bound).norm != "linf":
            continue  # Under the other norms no one place is over the bound, and the refusal gives the distance.
        try:
            images = read_checked(path, manifest.files[path.name].sha256)
        except (Refused, OSError, SafetensorError, KeyError, TypeError, AttributeError):
            continue  # The checks have said what is wrong with such a file.
        clean = clean_images(suite, defense.dataset)
        if (images.shape, images.dtype) == (clean.shape, clean.dtype) and (worst := bound.excess(clean, images)):
            top, left = max(worst.row - REACH, 0), max(worst.column - REACH, 0)
            at = worst.image, slice(top, worst.row + REACH + 1), slice(left, worst.column + REACH + 1), worst.channel
            levels = (images[at].astype(int) - clean[at]).tolist()
            yield Crop(name, worst.image, worst.channel, top, left, bound.budget, worst.measure - bound.budget, levels)


def worst_crop(manifest: Manifest, files: Path, suite: Suite) -> Crop | None:
    return max(_crops(manifest, files, suite), key=lambda crop: crop.over, default=None)
