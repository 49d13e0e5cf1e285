"""Reading the target classes of a targeted suite."""

import zipfile
from pathlib import Path

import numpy as np

from advboard.lab.authoring.datasets import MAX_CLASSES
from validator.errors import refusal
from validator.io.arrays import Labels
from validator.wording import counted, listing


def read_targets(path: Path, labels: Labels, *, cut: bool) -> Labels:
    """Read one target class for each label, from a .npy file or an exported .npz.

    With `cut`, the file may have more.
    """
    if not path.is_file():
        raise refusal("missing-file", f"There is no file {path}.")
    try:
        saved = np.load(path, mmap_mode="r")
        targets = np.asarray(saved if isinstance(saved, np.ndarray) else saved["targets"])
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile):
        message = (
            f"{path} is neither a valid .npy file of numbers nor a .npz file with `targets`. Write it with numpy.save."
        )
        raise refusal("bad-dataset", message) from None
    count = len(targets) if cut and targets.ndim and len(targets) > len(labels) else len(labels)
    if targets.shape not in ((count,), (count, 1)):
        message = f"{path} has the shape {targets.shape}, for {len(labels):,} images. Give one class number for each."
        raise refusal("bad-dataset", message)
    targets = targets[: len(labels)].ravel()
    if targets.dtype.kind not in "iuf" or not np.isin(targets, np.arange(MAX_CLASSES)).all():
        raise refusal("bad-dataset", f"{path}: each target must be a whole number from 0 to {MAX_CLASSES - 1:,}.")
    if len(same := np.flatnonzero(targets == labels)):
        message = f"{path}: for {counted(len(same), 'image')} the target is the true label: {listing(same)}."
        raise refusal("bad-dataset", f"{message} Choose another class for each.")
    return targets.astype(np.int16)
