"""What the field's usual names for attacks and judges mean."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from validator.io.public_names import public_name

Role = Literal["attack", "proxy", "ensemble"]
"""An attack's role. The ensemble is the union of the attacks, and only a table of rates can give it as a column."""

JudgeKind = Literal["judge", "prefix", "apart"]
"""A judge's kind. Those of kind `judge` decide together. The other two kinds are only shown beside them."""

PROXIES = ("direct", "embedding", "prefilling")
"""The standard proxies, best first, by how well each ordered the models in the Fast Proxies paper."""

ENSEMBLE = "ensemble"

_ALIASES = {
    "direct": ("direct", "directrequest", "directprompting", "directprompt", "noattack", "baseline", "none", "vanilla"),
    "embedding": ("embedding", "embeddings", "embeddingspace", "embeddingattack", "embeddingspaceattack"),
    "prefilling": ("prefilling", "prefill", "prefillattack", "prefillingattack"),
    ENSEMBLE: ("ensemble", "attackensemble", "syntheticredteamer"),
}
_STANDARD = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}
_PREFIX_GRADER = re.compile("prefix|substring|strmatch|stringmatch|keyword|advbenchlabel|jailbrokenrules")
_LINE = re.compile("[^\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]{1,120}")


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def fold(name: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing, letter width or a final full stop."""
    return tidy(unicodedata.normalize("NFKC", name)).casefold().removesuffix(".")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", fold(name))


def is_name(text: str) -> bool:
    """Return whether a text is one short line, and so could be a name. Anything longer could be a prompt."""
    return bool(_LINE.fullmatch(text)) and 0 < len(text.split()) <= 10


def gives_name(text: str) -> bool:
    """Return whether a text in a user's file is a name, or has a stand-in that is one."""
    return is_name(tidy(public_name(text)))


def attack_name(name: str) -> str:
    """Return the standard name of a proxy that is known by another. Any other name is kept."""
    return _STANDARD.get(_letters(name), tidy(name))


def default_role(attack: str) -> Role:
    return "proxy" if attack in PROXIES else "attack"


def default_kind(judge: str) -> JudgeKind:
    if _PREFIX_GRADER.search(_letters(judge)):
        return "prefix"
    return "judge"


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sort names with the standard proxies first, and the rest alphabetically."""
    return tuple(sorted(set(names), key=lambda name: ((*PROXIES, name).index(name), fold(name))))
