"""Limits on what an input may declare. Each is compared with a header, before the data behind it is read."""

from collections.abc import Iterator
from contextlib import contextmanager

from validator.errors import Refused, refusal

MAX_FILE_BYTES = 8 * 2**30
MAX_ELEMENTS = 2_000_000_000
MAX_IMAGES = 100_000
MAX_READ_BYTES = 1280 * 2**20
"""The most bytes of one array or pickle in memory. 1,000 ImageNet images in float64 take 1,149 MiB."""

MAX_MEMBERS = 30_000
MAX_MEMBER_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_INDEX_BYTES = 8 * 2**20
"""The most bytes in a zip's directory, a tar member's headers or a safetensors header."""

MAX_VALUES = 500_000
"""The most objects in a pickle. An object counts each time that it is referred to."""

MAX_NESTING = 16


def require_at_most(found: int, limit: int, name: str, unit: str) -> None:
    if found > limit:
        amount = f"{found:,}" if found < 10**30 else "an absurd number of"
        raise refusal("too-large", f"{name} declares {amount} {unit}; the limit is {limit:,}. Save only the images.")


def require_shallow(depth: int, name: str) -> None:
    if depth > MAX_NESTING:
        raise refusal("too-deep", f"{name} is nested more than {MAX_NESTING} levels deep. Save only the images.")


def damaged(name: str, detail: str = "") -> Refused:
    return refusal("damaged-file", f"{name} is cut short or damaged{detail}. Save or download it again.")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Refuse the file as damaged on any error, since zipfile, tarfile, zlib, pickle and NumPy raise many kinds."""
    try:
        yield
    except (Refused, MemoryError):
        raise
    except PermissionError:
        raise refusal("unreadable", f"{name} cannot be read: permission denied.") from None
    except Exception as error:
        raise damaged(name) from error
