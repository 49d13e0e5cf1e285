"""The short names that submitters give to tasks, sites, goals, models, defenses and attacks."""

import re
import unicodedata

MAX_NAME = 120
_NAME = re.compile(rf"[^\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]{{1,{MAX_NAME}}}")


def is_name(text: str) -> bool:
    """Return whether a text is one short line, with no space at either end."""
    return bool(_NAME.fullmatch(text)) and text == text.strip()


def composed(text: str) -> str:
    """Compose the accents in a text, since macOS stores them apart from their letters."""
    return unicodedata.normalize("NFC", text.strip())


def folded(name: str) -> str:
    """Return a key that is equal for `Tool Filter`, `tool_filter` and `toolfilter`. `v1.0` still differs from `v10`."""
    return re.sub(r"[\s_‐-―-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name
