"""Decode one picture to its colours, however they are stored: with a palette, in 16 bits or with opaque alpha."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from validator.errors import Refused, refusal
from validator.io.filetypes import LOSSLESS, LOSSY, Kind, sniff, wrong_kind

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

Picture = NDArray[np.uint8]
"""A uint8 picture of shape (H, W, C). C is 1 for a picture stored as grey, and 3 otherwise."""

MAX_PIXELS = 4096 * 4096
PICTURE_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".gif", ".webp", ".jpg", ".jpeg", ".avif", ".heic")

# Pillow keeps the high byte of a 16-bit colour PNG. Decoding it again in the other byte order gives the low byte.
_LOW_BYTES = {"RGB;16B": ("RGB;16L", [0, 1, 2]), "RGBA;16B": ("RGBA;16L", [0, 1, 2]), "LA;16B": ("RGBA", [1, 1, 1])}


def name_parts(name: str) -> tuple[str | int, ...]:
    """Split a name into text and numbers, so that `2.png` sorts before `10.png`."""
    return tuple(int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,18})", name[:255])))


def _too_large(name: str, size: str) -> Refused:
    return refusal("too-large", f"{name} declares {size}; the limit is {MAX_PIXELS:,} (4096 x 4096).")


@contextmanager
def _opened(data: bytes, name: str, *, lossy: bool = False) -> Iterator["ImageFile"]:
    from PIL import Image

    if (kind := sniff(data)) not in LOSSLESS and not (lossy and kind in LOSSY):
        raise wrong_kind(name, kind, "Save it as PNG.")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=None if lossy else [kind.name]) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise _too_large(name, f"{image.width} x {image.height} pixels")
            if not lossy and "jpeg" in str(image.info.get("compression")):
                raise wrong_kind(name, Kind.JPEG, "")
            yield image
    except Refused:
        raise
    except Image.DecompressionBombError:
        raise _too_large(name, "hundreds of millions of pixels") from None
    except Exception as error:  # Pillow's decoders raise a dozen types for a damaged file.
        raise refusal("damaged-file", f"{name} is {kind.value} that is cut short or damaged. Save it again.") from error


def picture_size(data: bytes, name: str) -> tuple[int, int]:
    """Return a picture's (H, W), from its header alone."""
    with _opened(data, name) as image:
        return image.height, image.width


def _to_eight_bits(deep: NDArray[Any]) -> Picture:
    """Convert 16-bit values to 8 bits. Writers widen a value by multiplying it by either 257 or 256."""
    deep = deep.astype(np.uint32)
    return np.asarray((deep + 128) // 257 if (deep & 255).any() else deep >> 8, np.uint8)


def _with_low_bytes(data: bytes, name: str, high: Picture, stored_as: str) -> Picture:
    mode, channels = _LOW_BYTES[stored_as]
    with _opened(data, name) as image:
        image.tile = [tile._replace(args=mode) for tile in image.tile]
        return _to_eight_bits(high.astype(np.uint16) << 8 | np.asarray(image)[..., channels])


def _colours(image: "Image", name: str) -> Picture:
    if getattr(image, "is_animated", False):
        raise refusal("wrong-format", f"{name} holds several frames. Save one picture in each file.")
    if image.mode == "F":
        raise refusal("wrong-format", f"{name} holds floating-point pixels. Round them and save an 8-bit PNG.")
    if image.mode.startswith("I"):
        return _to_eight_bits(np.asarray(image).clip(0, 65535))[..., None]
    if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
        raise refusal(
            "transparent",
            f"{name} has transparent pixels, whose colour depends on the background. Save it without an alpha channel.",
        )
    return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")))


def decode_picture(data: bytes, name: str) -> Picture:
    """Decode a PNG, BMP, TIFF, PPM, GIF or lossless WebP file. `name` is what messages call it."""
    with _opened(data, name) as image:
        image.verify()  # Decoding alone skips a PNG's checksums.
    with _opened(data, name) as image:
        stored_as = str(image.tile[0][3]) if image.format == "PNG" else ""
        colours = _colours(image, name)
    return _with_low_bytes(data, name, colours, stored_as) if stored_as in _LOW_BYTES else colours


def decode_photo(data: bytes, name: str, side: int) -> Picture:
    """Return the middle square of any picture as (side, side, 3), upright and on white as a browser shows it."""
    from PIL import Image, ImageOps

    with _opened(data, name, lossy=True) as image:
        shown = ImageOps.exif_transpose(image)
        if shown.has_transparency_data and not shown.mode.startswith("I"):
            shown = Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown.convert("RGBA"))
        colours = _colours(shown, name)
    whole = Image.fromarray(np.broadcast_to(colours, (*colours.shape[:2], 3)))
    return np.asarray(ImageOps.fit(whole, (side, side), Image.Resampling.LANCZOS))
