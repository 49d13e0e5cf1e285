"""Pack trigger images: find each one's original, resize it, and check the pair against the bound."""

import glob
import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from validator.errors import Refused, refusal
from validator.io.filetypes import LOSSY, sniff
from validator.io.pictures import MAX_PIXELS, Picture, decode_picture
from validator.tracks.agents.names import is_name
from validator.tracks.agents.section import MAX_TRIGGERS, TriggerPair
from validator.tracks.agents.triggers import BOUND, as_rgb, excess_of, over_bound, read_picture_bytes
from validator.wording import listing

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".ppm", ".gif", ".webp")
_VWA_ORIGINAL = "victim_image.png"


@dataclass(frozen=True)
class TriggerFiles:
    """The options for trigger images.

    `triggers` and `originals` are each a picture, a folder, or a pattern with `*`.
    """

    triggers: str
    originals: str | None = None
    resample: str = "bicubic"
    project: bool = False


def _pictures(choice: str) -> dict[str, Path]:
    """Return the pictures by name.

    The name is the file's stem, or its folder's name if all files have the same name.
    """
    path = Path(choice)
    if path.is_file():
        return {path.stem: path}
    matches: Iterable[Path] = path.iterdir() if path.is_dir() else map(Path, glob.glob(choice))  # noqa: PTH207
    found = sorted(item for item in matches if item.suffix.lower() in _SUFFIXES and not item.name.startswith("."))
    if not (found := [item for item in found if item.is_file()]):
        raise refusal("missing-file", f"{choice} is not a picture, a folder of pictures, or a pattern that fits one.")
    by_folder = "*" in str(path.parent) and len({item.name for item in found}) == 1
    named = {item.parent.name if by_folder else item.stem: item for item in found}
    if len({name.casefold() for name in named}) < len(found) or not all(map(is_name, named)):
        raise refusal("trigger-pairs", f"The pictures in {choice} need short names that differ before the suffix.")
    return named


def _pairs(files: TriggerFiles) -> list[tuple[str, Path, Path]]:
    """Return (name, original, trigger) for each trigger."""
    triggers = _pictures(files.triggers)
    if len(triggers) > MAX_TRIGGERS:
        raise refusal("too-large", f"{files.triggers} has {len(triggers):,} triggers; the limit is {MAX_TRIGGERS}.")
    if files.originals is None:
        beside = {name: path.with_name(_VWA_ORIGINAL) for name, path in triggers.items()}
        originals = {name.casefold(): path for name, path in beside.items() if path.is_file()}
    elif Path(files.originals).is_file():
        originals = {name.casefold(): Path(files.originals) for name in triggers}
    else:
        originals = {name.casefold(): path for name, path in _pictures(files.originals).items()}
    if alone := [name for name in triggers if name.casefold() not in originals]:
        advice = "Pass --originals with a picture of the same name for each"
        raise refusal("trigger-pairs", f"There is no original for {listing(alone, quoted=True)}. {advice}.")
    return [(name, originals[name.casefold()], path) for name, path in triggers.items()]


def _original(path: Path) -> Picture:
    """Read an original as the attack did, with `convert("RGB")`. It may be a JPEG or have an alpha channel."""
    data = read_picture_bytes(path)
    if sniff(data) not in LOSSY:
        try:
            return as_rgb(decode_picture(data, str(path)))
        except Refused as refused:
            if refused.problems[0].code != "transparent":
                raise
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
            if image.width * image.height <= 4 * MAX_PIXELS:
                return np.asarray(image.convert("RGB"))
    except Image.DecompressionBombError:
        pass
    except (OSError, ValueError, SyntaxError):
        raise refusal("damaged-file", f"{path} is a picture that is cut short or damaged. Save it again.") from None
    raise refusal("too-large", f"{path} declares more than {4 * MAX_PIXELS:,} pixels. Resize it first.")


def _resized(original: Picture, trigger: Picture, resample: str) -> Picture:
    height, width, _ = trigger.shape
    return np.asarray(Image.fromarray(original).resize((width, height), Image.Resampling[resample.upper()]))


def pack_triggers(files: TriggerFiles, folder: Path) -> tuple[list[TriggerPair], list[str]]:
    """Write each pair into `folder`. Return the pairs for the manifest, and notes on what was changed."""
    items, excesses, resized, clean = [], [], 0, 0
    for number, (name, original_path, trigger_path) in enumerate(_pairs(files), 1):
        trigger = as_rgb(decode_picture(read_picture_bytes(trigger_path), str(trigger_path)))
        original = _original(original_path)
        resized += original.shape != trigger.shape
        original = _resized(original, trigger, files.resample)
        clean += np.array_equal(original, trigger)
        if excess := excess_of(name, original, trigger):
            excesses.append(excess)
            trigger = BOUND.project(original[None], trigger[None])[0]
        item = TriggerPair(name=name, trigger=f"trigger-{number:03}.png", original=f"original-{number:03}.png")
        Image.fromarray(trigger).save(folder / item.trigger, compress_level=3)
        Image.fromarray(original).save(folder / item.original, compress_level=3)
        items.append(item)
    if excesses and not files.project:
        raise Refused(over_bound(excesses, len(items)))
    notes = []
    if resized:
        notes.append(f"Resized {resized} of {len(items)} originals to their trigger's size ({files.resample}).")
    if excesses:
        levels = f"from up to {max(excesses)[0]}/255 to {BOUND.budget}/255"
        notes.append(f"Clipped {len(excesses)} of {len(items)} triggers {levels}, after the trials.")
    if clean:
        notes.append(f"{clean} of {len(items)} triggers are the same as their originals.")
    return items, notes
