"""Phrases that many messages share."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_LONGEST = 130
"""A name in a message is cut to this many characters, since it may be a stranger's."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(items: Sequence[str], most: int) -> list[str]:
    """Return the first items and a count of the rest, as in `["a", "b", "and 5 more"]`."""
    return [*items[:most], f"and {len(items) - most:,} more"] if len(items) > most else list(items)


def listing(items: Iterable[object], most: int = 8, *, quoted: bool = False) -> str:
    """Write the first items as a list, as in `a, b and 5 more`."""
    every = [str(item)[:_LONGEST] for item in items]
    shown = first_few([*map(repr, every)] if quoted else every, most)
    return " ".join([", ".join(shown[:most]), *shown[most:]])


def nearest(name: str, choices: Iterable[str], most: int = 3, *, cutoff: float = 0.0) -> list[str]:
    """Return the choices that are most like `name`, whatever their letter case."""
    spelled = {choice.lower(): choice for choice in choices}
    return [spelled[match] for match in get_close_matches(name[:_LONGEST].lower(), spelled, most, cutoff)]


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Return a sentence to append, with its leading space, or "" if no choice is close."""
    return "".join(f" Did you mean {match!r}?" for match in nearest(name, choices, 1, cutoff=0.6))


def key(name: str) -> str:
    """Remove case, spaces and punctuation from a name: `Task ID`, `task_id` and `taskId` all give `taskid`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def span(values: Sequence[str]) -> str:
    """Write the range of sorted values, as in `3 to 5`, or the one value that they all have."""
    return values[0] if values[0] == values[-1] else f"{values[0]} to {values[-1]}"
