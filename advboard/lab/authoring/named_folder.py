"""A dataset in the layout that TransferAttack reads: `images/`, with each picture under its own id, and labels.csv."""

import csv
from pathlib import Path

from PIL import Image

from validator.errors import refusal
from validator.io.arrays import Images
from validator.suites.parts import Dataset
from validator.suites.png_folder import png_names

TABLE = "labels.csv"
PICTURES = "images"


def picture_names(dataset: Dataset) -> list[str]:
    return [f"{name}.png" for name in dataset.ids] or png_names(dataset.count)


def write_named_folder(folder: Path, dataset: Dataset, images: Images) -> None:
    """Write the images and their table. Classes count from 0.

    If the dataset suggests no target classes, each image's target is the class after its own.
    """
    names, targets = picture_names(dataset), dataset.suggested_targets
    if targets is None:
        targets = (dataset.labels + 1) % dataset.classes
    (folder / PICTURES).mkdir()
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(folder / PICTURES / name)
    with (folder / TABLE).open("w", newline="", encoding="utf-8") as stream:
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(("filename", "label", "targeted_label"))
        table.writerows(zip(names, dataset.labels, targets, strict=True))


def read_named_folder(folder: Path) -> tuple[list[Path], list[str]]:
    """Return the images' paths and their labels as they are written, in the order of the table."""
    with (folder / TABLE).open(newline="", encoding="utf-8-sig", errors="replace") as stream:
        rows = [(row.get("filename") or "", row.get("label") or "") for row in csv.DictReader(stream)]
    if not rows or not all(name and label for name, label in rows):
        raise refusal("bad-dataset", f"{folder / TABLE} needs a `filename` and a `label` in each row, between commas.")
    paths = [folder / PICTURES / Path(name.strip()).name for name, _ in rows]
    if missing := [path for path in paths if not path.is_file()]:
        raise refusal("missing-file", f"{folder / TABLE} lists {missing[0]}, which does not exist.")
    return paths, [label.strip() for _, label in rows]
