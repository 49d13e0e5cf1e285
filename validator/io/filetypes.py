"""Find a file's format from its first bytes. Its name is never trusted for that."""

import re
from enum import Enum

from validator.errors import Refused, refusal

HEAD_BYTES = 1024
"""How much of a file `sniff` needs."""


class Kind(Enum):
    """Each value completes the sentence "<file> is ..."."""

    EMPTY = "empty"
    NPY = "a NumPy array"
    SAFETENSORS = "a safetensors file"
    PICKLE = "a pickle"
    ZIP = "a zip archive"
    TAR = "a tar archive"
    GZIP = "gzip-compressed"
    BZIP2 = "bzip2-compressed"
    XZ = "xz-compressed"
    PNG = "a PNG picture"
    BMP = "a BMP picture"
    TIFF = "a TIFF picture"
    PPM = "a PPM picture"
    GIF = "a GIF picture"
    WEBP = "a lossless WebP picture"
    JPEG = "a JPEG picture"
    LOSSY_WEBP = "a lossy WebP picture"
    HEIF = "a HEIF or AVIF picture"
    HTML = "an HTML page"
    LFS = "a Git LFS pointer"
    HDF5 = "an HDF5 file"
    MATLAB = "a MATLAB file"
    PARQUET = "a Parquet table"
    PDF = "a PDF document"
    OTHER_ARCHIVE = "a 7z, rar or zstd archive"
    TEXT = "plain text"
    UNKNOWN = "in no format that advboard knows, or is damaged"


LOSSLESS = (Kind.PNG, Kind.BMP, Kind.TIFF, Kind.PPM, Kind.GIF, Kind.WEBP)
LOSSY = (Kind.JPEG, Kind.LOSSY_WEBP, Kind.HEIF)

# A tar starts with a member's name, and safetensors with a length. Either can imitate a short signature, so they come
# first.
_SIGNATURES = {
    Kind.NPY: rb"\x93NUMPY",
    Kind.PNG: rb"\x89PNG\r\n\x1a\n",
    Kind.ZIP: rb"PK(\x03\x04|\x05\x06)",
    Kind.SAFETENSORS: rb"(?=.{0,7}[\x00\xff]).{8}\{\s*[\"}]",
    Kind.TAR: rb".{257}ustar(\x0000|  \x00)|\x00{1024}",
    Kind.GZIP: rb"\x1f\x8b",
    Kind.BZIP2: rb"BZh[1-9]",
    Kind.XZ: rb"\xfd7zXZ\x00",
    Kind.PICKLE: rb"\x80[\x02-\x05]",
    Kind.JPEG: rb"\xff\xd8\xff",
    Kind.BMP: rb"BM.{4}\x00{4}",
    Kind.TIFF: rb"II[*+]\x00|MM\x00[*+]",
    Kind.PPM: rb"P[2356]\s+[#\d]",
    Kind.GIF: rb"GIF8[79]a",
    Kind.LOSSY_WEBP: rb"RIFF.{4}WEBP(VP8X.*?)?(VP8 |ALPH)",
    Kind.WEBP: rb"RIFF.{4}WEBP",
    Kind.HEIF: rb".{4}ftyp(avi[fs]|hei[cx]|mif1)",
    Kind.LFS: rb"version https://git-lfs",
    Kind.HTML: rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml|script|meta|title)",
    Kind.HDF5: rb"\x89HDF",
    Kind.MATLAB: rb"MATLAB \d",
    Kind.PARQUET: rb"PAR1",
    Kind.PDF: rb"%PDF",
    Kind.OTHER_ARCHIVE: rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd",
    Kind.TEXT: rb"(\xef\xbb\xbf)?[\t\r\n -~]+\Z",
}

_ADVICE = {
    Kind.EMPTY: "Save or download it again.",
    Kind.HTML: "The download gave a web page in place of the file: download the raw file.",
    Kind.LFS: "Run `git lfs pull` to get the file itself.",
}


def sniff(head: bytes) -> Kind:
    """Return the kind of the file that starts with these bytes."""
    if not head:
        return Kind.EMPTY
    head = head[:HEAD_BYTES]
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), Kind.UNKNOWN)


def wrong_kind(name: str, kind: Kind, fix: str) -> Refused:
    """Make a refusal that says what a file is. `fix` is the advice if that kind of file has none of its own."""
    if kind in LOSSY:
        return refusal(
            "lossy-format",
            f"{name} is {kind.value}. That is a lossy format, which changes the pixels. "
            "Save the attack's output again as PNG; converting this file will not restore it.",
        )
    return refusal("wrong-format", f"{name} is {kind.value}. {_ADVICE.get(kind, fix)}")
