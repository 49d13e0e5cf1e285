"""Read a file as text, without what editors and copying add around it."""

import re
from pathlib import Path

from advboard.pack.tables.limits import MAX_BYTES
from validator.errors import refusal
from validator.io.decoding import decoded, to_text
from validator.io.filetypes import Kind, sniff
from validator.io.jsonio import read_within

XLSX, PARQUET = BINARY = (b"PK\x03\x04", b"PAR1")
"""The first bytes of the two formats that are not text."""

_ADVICE = {
    Kind.LFS: "Fetch the file itself with `git lfs pull`",
    Kind.HTML: "Download the raw file, not the page that shows it",
    Kind.PICKLE: "It is never loaded: save the table as CSV",
    Kind.PDF: "Save the table as CSV",
    **dict.fromkeys((Kind.GZIP, Kind.XZ, Kind.TAR), "Unpack it first"),
}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_FENCE = re.compile(r"\s*```\w*[ \t]*(?=\n)")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    return read_within(path, limit)


def _unfenced(text: str) -> str:
    """Remove a Markdown code fence that was copied along with the text. Lines keep their numbers."""
    if (fence := _FENCE.match(text)) and text.rstrip().endswith("\n```"):
        return "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    return text


def decode(data: bytes, name: str) -> str:
    """Return text with no byte-order mark and with `\\n` for every line end. Bytes that did not decode are marked."""
    if (kind := sniff(data)) in _ADVICE:
        raise refusal("not-a-table", f"{name} is {kind.value}. {_ADVICE[kind]}.")
    if data.startswith(_OLD_EXCEL):
        cause = "is an old or password-protected Excel workbook"
        raise refusal("not-a-table", f"{name} {cause}. Save it as .xlsx or CSV, with no password.")
    if "\0" in (text := to_text(data)):
        cause = f"{name} holds zero bytes, so it is damaged, is not text, or is UTF-16 with no byte-order mark"
        raise refusal("wrong-encoding", f"{cause}. Save it as UTF-8, or pass --encoding utf-16-le.")
    if not (text := text.lstrip("\ufeff").rstrip("\x1a")).strip():
        raise refusal("empty-table", f"{name} is empty.")
    return _unfenced(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n"))


def read_document(path: Path, limit: int = MAX_BYTES) -> str:
    """Read the text of a file of which only parts are used. The caller must pass each of those through `decoded`."""
    return decode(read_bytes(path, limit), str(path))


def read_text(path: Path) -> str:
    """Read the text of a file that is used whole, such as a prompt."""
    return decoded(read_document(path), str(path))
