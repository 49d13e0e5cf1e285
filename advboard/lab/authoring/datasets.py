"""Reading a new suite's clean images and labels: an .npz file, or a folder of PNGs with their labels."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from advboard.lab.authoring.named_folder import TABLE, read_named_folder
from advboard.pack.images.readers.limits import refusing_damage
from advboard.pack.images.readers.sets import opened
from advboard.pack.images.readers.tensors import ITEM_BYTES
from validator.errors import refusal
from validator.io.arrays import Images, Labels
from validator.io.pictures import PICTURE_SUFFIXES, decode_picture, name_parts
from validator.records.entry import slug
from validator.suites.png_folder import LABELS_FILE
from validator.tracks.checking import MAX_FILE_BYTES
from validator.wording import listing

MAX_CLASSES = 32767
MAX_ELEMENTS = MAX_FILE_BYTES - 1024
"""The most values in a dataset, so that an attack on the whole set still fits in one submitted file."""
KNOWN_CLASSES = {"mnist": 10, "cifar10": 10, "cifar100": 100, "imagenet": 1000}

_CLASS = re.compile(r"-?[0-9]{1,9}")
_FORMS = f"Give a .npz file with `images` and `labels`, a folder of PNGs with {LABELS_FILE}, or images/ and {TABLE}."


def dataset_name(given: str) -> str:
    """Return the one spelling of a dataset's name: `CIFAR-10` and `cifar10_test` both become `cifar10`."""
    name = re.sub(r"[-_]test$", "", slug(given))
    return joined if (joined := name.replace("-", "")) in KNOWN_CLASSES else name


def _require_fits(elements: int, name: str) -> None:
    if elements > MAX_ELEMENTS:
        raise refusal("too-large", f"{name} has {elements:,} values; the limit is {MAX_ELEMENTS:,}. Use fewer images.")


def _read_arrays(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    with refusing_damage(str(path)), opened(path, str(path), _FORMS) as contents:
        arrays = {tensor.key: tensor for tensor in contents.tensors or () if tensor.shape}
        for key in ("images", "labels"):
            if key not in arrays:
                held = listing(filter(None, arrays), 10) or "nothing with a name"
                raise refusal("bad-dataset", f"{path} has no array `{key}`; it holds {held}. {_FORMS}")
            if arrays[key].dtype not in ITEM_BYTES:
                raise refusal("bad-dataset", f"{path}: `{key}` holds {arrays[key].dtype} values, not numbers.")
            _require_fits(math.prod(arrays[key].shape), f"{path}: `{key}`")
        images, labels = (a.read(a.shape[0], str(path), 8 * MAX_ELEMENTS) for a in (arrays["images"], arrays["labels"]))
        return images, labels


def _listed_pictures(folder: Path) -> tuple[list[Path], list[str]]:
    """Return a folder's image files in order, and their labels as they are written."""
    if (folder / TABLE).is_file() and not (folder / LABELS_FILE).exists():
        paths, words = read_named_folder(folder)
        if wrong := [word for word in words if not _CLASS.fullmatch(word)]:
            raise refusal("bad-dataset", f"{folder / TABLE} has the label {wrong[0][:40]!r}. Give class numbers.")
        return paths, words
    paths = [path for path in folder.glob("[!.]*") if path.suffix.lower() in PICTURE_SUFFIXES]
    paths.sort(key=lambda path: name_parts(path.name))
    if not paths or not (folder / LABELS_FILE).is_file():
        raise refusal("bad-dataset", f"{folder} has no {LABELS_FILE if paths else 'pictures'}. {_FORMS}")
    words = (folder / LABELS_FILE).read_text("utf-8-sig", errors="replace").split()
    if len(words) != len(paths) or not all(_CLASS.fullmatch(word) for word in words):
        raise refusal(
            "bad-dataset",
            f"{folder / LABELS_FILE} must hold one class number for each of the {len(paths):,} pictures, in the order "
            f"of their names, and nothing else. It has {len(words):,} words.",
        )
    return paths, words


def picture_ids(path: Path, count: int) -> tuple[str, ...]:
    """Return the names of a folder's first images, or none if they are only numbers or cannot serve as ids."""
    ids = tuple(picture.stem for picture in _listed_pictures(path)[0][:count]) if path.is_dir() else ()
    usable = len(set(ids)) == count and all(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", name) for name in ids)
    return ids if usable and not all(map(str.isdigit, ids)) else ()


def _read_folder(folder: Path, count: int | None) -> tuple[NDArray[Any], NDArray[Any]]:
    paths, words = _listed_pictures(folder)
    pictures: list[Images] = []
    for path in paths[:count]:
        pictures.append(decode_picture(path.read_bytes(), str(path)))
        _require_fits(pictures[0].size * min(len(paths), count or len(paths)), str(folder))
        if pictures[-1].shape[:2] != pictures[0].shape[:2]:
            sizes = [" x ".join(map(str, picture.shape[:2])) for picture in (pictures[-1], pictures[0])]
            raise refusal("bad-dataset", f"{path} is {sizes[0]}, but {paths[0].name} is {sizes[1]}. Use one size.")
    # A grey picture among colour ones, as ImageNet has, gets three equal channels.
    shape = max(picture.shape for picture in pictures)
    return np.stack([np.broadcast_to(picture, shape) for picture in pictures]), np.array(words[:count], np.int64)


def _to_nhwc(images: NDArray[Any], name: str) -> NDArray[Any]:
    shape = images.shape
    if images.size and len(shape) == 3:
        return images[..., None]
    if images.size and len(shape) == 4 and (shape[3] in (1, 3) or shape[1] in (1, 3)):
        return images if shape[3] in (1, 3) else images.transpose(0, 2, 3, 1)
    raise refusal(
        "bad-dataset", f"{name} has images of shape {shape}. Save them as (N, H, W, C), with 1 or 3 channels."
    )


def _to_levels(images: NDArray[Any], name: str) -> Images:
    """Convert images to uint8. Floats must already be 8-bit values, since rounding them would change the dataset."""
    if images.dtype != np.uint8:
        is_unit = images.dtype.kind == "f" and images.max() <= 1
        levels = images.astype(np.float32) * (255 if is_unit else 1)
        if not (levels.min() >= 0 and levels.max() <= 255 and np.abs(levels - levels.round()).max() < 0.1):
            raise refusal(
                "bad-dataset",
                f"{name} has pixels from {images.min():.4g} to {images.max():.4g} that are not all 8-bit values. "
                "Save them as uint8, and normalize inside the defense.",
            )
        images = levels.round()
    return np.ascontiguousarray(images, np.uint8)


def _to_labels(labels: NDArray[Any], name: str) -> Labels:
    if not ((labels >= 0) & (labels < MAX_CLASSES) & (labels == labels.round())).all():
        raise refusal("bad-dataset", f"{name}: each label must be a whole number from 0 to {MAX_CLASSES - 1:,}.")
    return labels.astype(np.int16)


def read_dataset(path: Path, count: int | None = None) -> tuple[Images, Labels]:
    """Read the first `count` images, or all of them, as uint8 (N, H, W, C), with their labels."""
    if not path.exists():
        raise refusal("missing-file", f"{path} does not exist. {_FORMS}")
    images, labels = _read_folder(path, count) if path.is_dir() else _read_arrays(path)
    images = _to_nhwc(images, str(path))
    if labels.shape not in ((len(images),), (len(images), 1)):
        message = f"{path} has {len(images):,} images and labels of shape {labels.shape}. Give one number for each."
        raise refusal("bad-dataset", message)
    if count and count > len(images):
        raise refusal("bad-dataset", f"{path} has {len(images):,} images, fewer than --count {count}.")
    return _to_levels(images[:count], str(path)), _to_labels(labels[:count].ravel(), str(path))
