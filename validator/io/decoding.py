"""Decode bytes to text, by their byte-order mark, or else as the user's `--encoding` or UTF-8.

A byte that does not decode becomes a mark. It is refused only if the text that holds it is used.
"""

import codecs
import re
from contextvars import ContextVar

import webencodings

from validator.errors import Refused, refusal

ENCODING: ContextVar[str] = ContextVar("encoding", default="utf-8")
"""The name of a Python codec. It is set for a whole command, since the option holds for each of its files."""

# Each byte has a private-use character of its own, so two different cells stay different. The usual U+FFFD
# would not do: models write it, so valid files hold it.
_FIRST_MARK = 0x10FF00
MARK = re.compile(f"[{chr(_FIRST_MARK)}-{chr(_FIRST_MARK + 255)}]")


def _marks(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(_FIRST_MARK + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("advboard-marks", _marks)


def to_text(data: bytes) -> str:
    codec = codecs.lookup(ENCODING.get())
    text, _ = webencodings.decode(data, webencodings.Encoding(codec.name, codec), errors="advboard-marks")
    return str(text)


def wrong_encoding(place: str) -> Refused:
    return refusal(
        "wrong-encoding",
        f"{place} is not text in {ENCODING.get().upper()}. Save the file as UTF-8, or name its encoding, as in "
        "--encoding cp1252 (Excel's CSV in Western Europe and America), cp1251, gbk or utf-16-le.",
    )


def decoded(text: str, place: str) -> str:
    """Return the text, or refuse it if it holds a byte that did not decode. `place` is what the message calls it."""
    if MARK.search(text):
        raise wrong_encoding(place)
    return text
