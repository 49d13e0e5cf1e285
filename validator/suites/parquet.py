"""Read an image dataset laid out as the Hugging Face Hub lays it out: Parquet files of encoded images."""

from __future__ import annotations

import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from validator.errors import refusal


def read_split(folder: Path, split: str, limit: int | None = None) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The first `limit` images (uint8, NHWC) and labels in the `<split>-*.parquet` files under `folder`.

    `folder` may also be one such file.
    """
    files = [folder] if folder.is_file() else sorted(folder.rglob(f"{split}-*.parquet"))
    rows = list(islice((row for file in files for row in _checked_rows(file)), limit))
    if not rows:
        raise refusal("no-data", f"{folder} should hold the dataset's {split}-*.parquet files, and has no such images.")
    if len({image.shape for image, _ in rows}) > 1:
        raise refusal("wrong-data", f"The {split} images in {folder} differ in size. Keep one dataset in a folder.")
    images = np.stack([image for image, _ in rows])
    return images, np.array([label for _, label in rows], dtype=np.int64)


def _checked_rows(file: Path) -> Iterator[tuple[NDArray[np.uint8], int]]:
    try:
        yield from _rows(file)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise refusal(
            "wrong-data",
            f"{file} is not a whole Parquet file with encoded images in `img` or `image` and integers in `label` "
            f"({type(error).__name__}). Download it again.",
        ) from error


def _rows(file: Path) -> Iterator[tuple[NDArray[np.uint8], int]]:
    import pyarrow.parquet as pq
    from PIL import Image

    with pq.ParquetFile(file) as table:
        column = "img" if "img" in table.schema_arrow.names else "image"
        for batch in table.iter_batches(batch_size=1000, columns=[column, "label"]):
            for row in batch.to_pylist():
                with Image.open(io.BytesIO(row[column]["bytes"])) as image:
                    yield np.atleast_3d(np.asarray(image, dtype=np.uint8)), int(row["label"])
