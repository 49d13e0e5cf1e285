"""A dataset as a folder of PNGs, the form in which AutoAdvExBench keeps its images."""

from pathlib import Path

from validator.io.arrays import Images, Labels

LABELS_FILE = "labels.txt"
TARGETS_FILE = "targets.txt"


def png_names(count: int) -> list[str]:
    digits = max(4, len(str(count - 1)))
    return [f"{index:0{digits}}.png" for index in range(count)]


def write_png_folder(folder: Path, images: Images, labels: Labels, targets: Labels | None = None) -> None:
    """Write the images, numbered from `0000.png`, and `labels.txt`. One channel is saved as grey."""
    from PIL import Image

    for name, image in zip(png_names(len(images)), images, strict=True):
        Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(folder / name)
    for name, classes in ((LABELS_FILE, labels), (TARGETS_FILE, targets)):
        if classes is not None:
            (folder / name).write_bytes("".join(f"{number}\n" for number in classes).encode())
