"""What a behavior set is called on the board. Its hash decides, since a submitter may call a set anything."""

from functools import cache

from validator.listed import Listed
from validator.tracks.llm.behaviors import built_in
from validator.tracks.llm.section import Pin
from validator.wording import counted

_SHIPPED = {
    "advbench": "AdvBench",
    "harmbench": "HarmBench",
    "harmbench-300": "HarmBench 300",
    "harmbench-test": "HarmBench test split",
    "jbb": "JBB-Behaviors",
    "xstest": "XSTest",
}


@cache
def _shipped() -> dict[str, str]:
    return {built_in(name).sha256: name for name in _SHIPPED}


def set_id(pin: Pin) -> str:
    """Return the set's part of a leaderboard's id. It does not change when the maintainers list a set."""
    return _shipped().get(pin.sha256, "own")


def listed_title(pin: Pin, listed: Listed) -> str | None:
    """Return the title of a set that ships or that the maintainers list, or None for a team's own set."""
    own = (name for name, sha256 in listed.behavior_sets.items() if sha256 == pin.sha256)
    return _SHIPPED.get(set_id(pin)) or next(own, None)


def set_title(pin: Pin, listed: Listed) -> str:
    """Name a set. A team's own is named by its size and its hash, because its entries may each call it otherwise."""
    return listed_title(pin, listed) or f"A team's own set of {counted(pin.size, 'behavior')} ({pin.sha256[:6]})"
