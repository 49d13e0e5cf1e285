"""A dataset whose images are published one file each, at another size than the suite's."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from validator.errors import BoardFailure, refusal
from validator.io.arrays import Images, hash_array
from validator.io.download import download
from validator.io.files import cache_dir, sha256_file
from validator.suites.downloads import DATA_VARIABLE
from validator.suites.parts import Dataset

DOWNLOADS_AT_ONCE = 8


def _original(dataset: Dataset, row: int) -> Path:
    """Return the file of one image: a local copy, the cached one, or else a new download."""
    assert dataset.originals
    name, sha256 = f"{dataset.ids[row]}.png", dataset.originals.sha256[row]
    if (data := os.environ.get(DATA_VARIABLE)) and (
        local := Path(data, dataset.name, "images", name).expanduser()
    ).is_file():
        if sha256_file(local) != sha256:
            message = f"{local} is not the file that is published at {dataset.originals.url}{name}: its hash differs."
            raise refusal("wrong-data", f"{message} Give the original files, not resized or attacked ones.")
        return local
    cached = cache_dir() / "downloads" / sha256
    if not cached.is_file() or sha256_file(cached) != sha256:
        advice = f"Or pass --data DIR, where DIR/{dataset.name}/images/ holds all {dataset.count:,} PNG files."
        download(f"The {dataset.name} image {name}", dataset.originals.url + name, cached, sha256, advice=advice)
    return cached


def from_originals(dataset: Dataset) -> Images:
    """Return the images (N, H, W, 3), resized by Pillow's bicubic filter. A stopped run keeps its downloads."""
    from PIL import Image
    from tqdm import tqdm

    images = np.empty((dataset.count, *dataset.shape), np.uint8)
    size = dataset.shape[1], dataset.shape[0]
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        paths = pool.map(partial(_original, dataset), range(dataset.count))
        for row, path in enumerate(tqdm(paths, f"The {dataset.name} images", dataset.count, disable=None)):
            with Image.open(path) as picture:
                images[row] = np.asarray(picture.convert("RGB").resize(size, Image.Resampling.BICUBIC))
    if hash_array(images) != dataset.pixels_sha256:
        raise BoardFailure(f"This Pillow resizes the {dataset.name} images to other pixels than the suite's.")
    return images
