"""Writing a dataset's clean images in the forms that attack code reads."""

import io
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from PIL import Image

from advboard.lab.authoring import named_folder
from validator.errors import Refused, refusal
from validator.io.arrays import Images, Labels, hash_array
from validator.io.files import write_atomic
from validator.io.outputs import OutputKind, require_free_file, staged_folder
from validator.suites.catalog import list_suites
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.suites.png_folder import LABELS_FILE, TARGETS_FILE, png_names, write_png_folder

_OTHER_FILES = (".npy", ".pt", ".pth", ".safetensors", ".png", ".zip", ".tar", ".gz", ".tgz", ".json", ".csv", ".pkl")


def choose_dataset(suite: Suite, name: str | None) -> Dataset:
    if name is None and len(suite.datasets) == 1:
        return next(iter(suite.datasets.values()))
    if name is None or name not in suite.datasets:
        what = "several datasets" if name is None else f"no dataset {name!r}"
        raise refusal("which-dataset", f"{suite.id} has {what}. Pass --dataset {' or '.join(suite.datasets)}.")
    return suite.datasets[name]


def _is_known(images: Images, labels: Labels, suite: Suite, root: Path) -> bool:
    """Tell whether these are the clean images of `suite` or of another suite on the leaderboard.

    The pixels are compared, because a file of attacked images has the same layout.
    """
    datasets = [dataset for each in (suite, *list_suites(root).values()) for dataset in each.datasets.values()]
    sha256 = hash_array(images)
    return any(dataset.pixels_sha256 == sha256 and np.array_equal(dataset.labels, labels) for dataset in datasets)


def _exported_files(folder: Path, suite: Suite, root: Path) -> list[str]:
    try:
        labels = np.array((folder / LABELS_FILE).read_text().split(), np.int16)
        names = png_names(len(labels))
        images = np.stack([np.atleast_3d(np.asarray(Image.open(folder / name))) for name in names])
    except (OSError, ValueError, OverflowError):
        return []
    return [LABELS_FILE, TARGETS_FILE, *names] if _is_known(images, labels, suite, root) else []


def _exported_by_name(folder: Path, suite: Suite, root: Path) -> list[str]:
    try:
        paths, labels = named_folder.read_named_folder(folder)
        images = np.stack([np.atleast_3d(np.asarray(Image.open(path))) for path in paths])
        known = _is_known(images, np.array(labels, np.int16), suite, root)
    except (Refused, OSError, ValueError, OverflowError):
        return []
    return [named_folder.TABLE, *(str(path.relative_to(folder)) for path in paths)] if known else []


def _is_exported_file(path: Path, suite: Suite, root: Path) -> bool:
    try:
        with path.open("rb") as stream, NpzFile(stream) as arrays:
            has_others = set(arrays) - {"images", "labels", "targets"}
            return not has_others and _is_known(arrays["images"], arrays["labels"], suite, root)
    except (OSError, ValueError, KeyError, BadZipFile):
        return False


def export_dataset(suite: Suite, dataset: Dataset, out: Path, root: Path, *, force: bool = False) -> None:
    """Write a dataset to `out`: a folder of PNGs or, if the name ends so, an `.npz` file.

    The file holds `images` (uint8, NHWC), `labels` and any `targets`. `force` replaces an earlier export of this suite,
    or of one on the leaderboard at `root`.
    """
    if out.suffix.lower() in _OTHER_FILES:
        raise refusal("wrong-format", f"{out}: images are exported as a .npz file or a folder, not as {out.suffix}.")
    if out.suffix.lower() != ".npz" and suite.kind.one_set:
        kind = OutputKind(named_folder.TABLE, lambda folder: _exported_by_name(folder, suite, root))
        with staged_folder(out, kind, force=force) as stage:
            named_folder.write_named_folder(stage, dataset, clean_images(suite, dataset))
        return
    if out.suffix.lower() != ".npz":
        kind = OutputKind(LABELS_FILE, lambda folder: _exported_files(folder, suite, root))
        with staged_folder(out, kind, force=force) as stage:
            write_png_folder(stage, clean_images(suite, dataset), dataset.labels, dataset.targets)
        return
    require_free_file(out, lambda path: _is_exported_file(path, suite, root), force=force)
    buffer = io.BytesIO()
    targets: dict[str, Any] = {} if dataset.targets is None else {"targets": dataset.targets.astype(np.int64)}
    np.savez(buffer, images=clean_images(suite, dataset), labels=dataset.labels.astype(np.int64), **targets)
    write_atomic(out, buffer.getvalue())
