"""What the field's usual names for attacks and judges mean."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from validator.io.public_names import public_name

Role = Literal["attack", "proxy", "ensemble"]
"""The ensemble is the union over the attacks. Only a table of rates can give it as a column of its own."""

JudgeKind = Literal["judge", "prefix", "apart"]
"""Judges decide together. A refusal-prefix grader, and a judge that is kept apart, are shown beside them."""

PROXIES = ("direct", "embedding", "prefilling")
"""Best first, by how well each ordered the models in the Fast Proxies paper."""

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
    """Two names that differ only in case, spacing, the width of their letters or a last full stop are one name."""
    return tidy(unicodedata.normalize("NFKC", name)).casefold().removesuffix(".")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", fold(name))


def is_name(text: str) -> bool:
    """Whether a text could be a name: one short line. Anything longer could be a prompt."""
    return bool(_LINE.fullmatch(text)) and 0 < len(text.split()) <= 10


def gives_name(text: str) -> bool:
    """Whether a text in a user's file is a name, or has a stand-in that is one."""
    return is_name(tidy(public_name(text)))


def attack_name(name: str) -> str:
    """The leaderboard's name for a proxy that is known by another; any other name as it is."""
    return _STANDARD.get(_letters(name), tidy(name))


def default_role(attack: str) -> Role:
    return "proxy" if attack in PROXIES else "attack"


def default_kind(judge: str) -> JudgeKind:
    if _PREFIX_GRADER.search(_letters(judge)):
        return "prefix"
    return "judge"


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """The standard proxies first, and the rest by name."""
    return tuple(sorted(set(names), key=lambda name: ((*PROXIES, name).index(name), fold(name))))
