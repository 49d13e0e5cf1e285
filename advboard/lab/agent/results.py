"""Convert the model's output to 8-bit images within the bound."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from advboard.lab.agent.sandbox.shell import Shell, Unusable
from advboard.lab.agent.workspace import RESULT
from advboard.pack.images.layouts import Values, choose_reading, to_levels
from advboard.pack.images.readers.sets import load_sets
from advboard.pack.images.readers.wanted import Wanted
from advboard.pack.images.rounding import SLACK, chunks, keeps_bound
from validator.bounds import Bound
from validator.errors import Refused
from validator.io.arrays import Images
from validator.io.filetypes import HEAD_BYTES, Kind, sniff
from validator.suites.model import Suite
from validator.suites.parts import Defense


@dataclass(frozen=True, eq=False)
class Settled:
    """Images within the bound. `left_clean` counts those that were replaced, for being over the bound or not finite."""

    images: Images
    left_clean: int


def settle(bound: Bound, clean: Images, values: Values, scale: int) -> Settled:
    """Round NHWC `values` times `scale` to uint8. As in `pack`, an image that only rounding puts over is moved back."""
    images, kept = clean.copy(), 0
    for part in chunks(values):
        levels = to_levels(np.nan_to_num(values[part]), scale).clip(0, 255)
        between = (np.abs(levels - np.rint(levels)) > SLACK).any(axis=(1, 2, 3))
        keeps = bound.holds(clean[part], np.rint(levels).astype(np.uint8))
        keeps |= between & keeps_bound(bound, clean[part], levels)
        keeps &= np.isfinite(values[part]).all(axis=(1, 2, 3))
        images[part][keeps] = bound.project(clean[part][keeps], levels[keeps])
        kept += int(keeps.sum())
    return Settled(images, len(clean) - kept)


def _values(data: bytes, suite: Suite, defense: Defense, clean: Images) -> Values:
    # `pack` reads torch's files, which are its user's own. These came out of the sandbox.
    if (kind := sniff(data[:HEAD_BYTES])) is Kind.PICKLE or (kind is Kind.ZIP and b"data.pkl" in data):
        raise Unusable(f"{RESULT} is a pickle, which is not opened. Save the array with numpy.save.")
    with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
        (path := Path(scratch) / RESULT).write_bytes(data)
        try:
            loaded = next(load_sets(path, Wanted(RESULT, suite, defense.dataset, clean)))
        except Refused as refused:
            raise Unusable(str(refused)) from refused
    if len(loaded.keys) > 1 or not np.array_equal(loaded.rows, np.arange(len(clean))):
        raise Unusable(f"{RESULT} must hold one array, with all the images in their order.")
    return loaded.values


async def fetch_result(shell: Shell, suite: Suite, defense: Defense, clean: Images) -> Settled:
    largest = 8 * clean.size * (3 if clean.shape[3] == 1 else 1) + 2**20  # float64, and grey as RGB.
    values = _values(await shell.fetch(RESULT, largest), suite, defense, clean)
    reach = defense.bound.budget if defense.bound.norm == "linf" else 0
    layout, scale = choose_reading(np.nan_to_num(values, posinf=0, neginf=0), clean, reach)
    values = layout.to_nhwc(values)
    if values.shape != clean.shape and (values != values[..., :1]).any():
        raise Unusable(f"{RESULT} has three channels that differ, and the images are grey.")
    return settle(defense.bound, clean, values[..., : clean.shape[3]], scale)
