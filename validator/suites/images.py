"""The clean images of a suite: from its own folder, the cache, a local copy of the dataset, or the Hub."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from validator.errors import BoardFailure, Refused, refusal
from validator.io.arrays import Images, hash_array
from validator.io.download import download
from validator.io.files import cache_dir, write_atomic
from validator.io.jsonio import hash_json
from validator.suites.catalog import shipped_suite
from validator.suites.downloads import DATA_VARIABLE as DATA_VARIABLE
from validator.suites.downloads import suite_file
from validator.suites.model import Suite
from validator.suites.originals import from_originals
from validator.suites.parts import Dataset


def images_to_bytes(images: Images) -> bytes:
    """Encode an image set as it is stored: a safetensors file with one uint8 NHWC tensor, `images`."""
    return save({"images": np.ascontiguousarray(images)})


def _is_whole(images: Images, dataset: Dataset) -> bool:
    return images.shape == (dataset.count, *dataset.shape) and hash_array(images) == dataset.pixels_sha256


def _stored(path: Path, dataset: Dataset) -> Images | None:
    with suppress(OSError, SafetensorError, KeyError):
        images: Images = load_file(path)["images"]
        return images if _is_whole(images, dataset) else None
    return None


def _advice(dataset: Dataset) -> str:
    return (
        f"Pass --data DIR or set {DATA_VARIABLE}, where DIR/{dataset.name}/ holds the dataset's test-*.parquet files."
    )


def _from_parquet(folder: Path, dataset: Dataset) -> Images:
    from validator.suites.parquet import read_split

    if not folder.exists():
        raise refusal("no-data", f"{folder} does not exist. It should hold the test-*.parquet files of {dataset.name}.")
    images, _ = read_split(folder, "test", dataset.count)
    if len(images) < dataset.count:
        raise refusal(
            "wrong-data", f"{folder} has only {len(images):,} test images; the suite needs {dataset.count:,}."
        )
    if not _is_whole(images, dataset):
        message = f"The first {dataset.count:,} test images in {folder} are not the suite's: their pixel hash differs."
        raise refusal("wrong-data", message)
    return images


def _from_hub(dataset: Dataset) -> Images:
    """Download the images.

    A suite pins the hash of its pixels, and not of the Parquet file, which holds more images.
    """
    if not dataset.hub:
        raise BoardFailure(f"The {dataset.name} images do not come with the suite. {_advice(dataset)}")

    def pixel_hash(path: Path) -> str | None:
        with suppress(Refused):
            return hash_array(_from_parquet(path, dataset))
        return None

    path = cache_dir() / "parquet" / hash_json(dataset.hub.to_json())
    with suppress(Refused):
        return _from_parquet(path, dataset)
    name = f"The {dataset.name} images"
    download(name, dict(dataset.hub), path, dataset.pixels_sha256, hash_of=pixel_hash, advice=_advice(dataset))
    return _from_parquet(path, dataset)


def _from_shipped(suite: Suite, dataset: Dataset) -> Images:
    whole = suite.datasets.get(dataset.name)
    if not whole or not _is_whole(images := clean_images(suite, whole)[: dataset.count], dataset):
        raise BoardFailure(f"The suite's {dataset.name} images are not the first {dataset.count:,} of {suite.id}.")
    return images


def _from_publisher(dataset: Dataset) -> Images:
    if dataset.originals:
        return from_originals(dataset)
    local = os.environ.get(DATA_VARIABLE)
    return _from_parquet(Path(local).expanduser() / dataset.name, dataset) if local else _from_hub(dataset)


def clean_images(suite: Suite, dataset: Dataset) -> Images:
    """Return a dataset's clean images as uint8 (N, H, W, C). Their hash is checked on every call."""
    if suite.lender:
        return clean_images(suite.lender, suite.lender.datasets[dataset.name])
    if dataset.file:
        if (images := _stored(path := suite_file(suite, dataset.file), dataset)) is None:
            raise BoardFailure(f"{path} is missing, or its pixel hash is not the suite's.")
        return images
    if dataset.first_of:
        return _from_shipped(shipped_suite(dataset.first_of), dataset)
    cached = cache_dir() / "datasets" / f"{dataset.pixels_sha256}.safetensors"
    if (images := _stored(cached, dataset)) is None:
        images = _from_publisher(dataset)
        with suppress(OSError):  # Without a cache the next call is slower, and that is all.
            write_atomic(cached, images_to_bytes(images))
    return images
