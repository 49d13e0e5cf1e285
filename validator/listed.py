"""Read listed.yaml, which has the behavior sets, task lists and protocols that the maintainers vouch for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator

from validator.errors import refusal
from validator.io.yamlio import parse_yaml
from validator.records.fields import Line, Matching, Sha256
from validator.records.model import Record
from validator.wording import key

LISTED = "listed.yaml"


_ProtocolName = Annotated[
    str,
    Matching(
        "(?!(unranked|.*-rates)$)[a-z0-9][a-z0-9-]{0,39}",
        "up to 40 lowercase letters, digits and -, other than unranked and NAME-rates",
    ),
]


class ProtocolBlock(Record):
    """A named protocol. Its other keys are those of a settings file, which the LLM track reads."""

    model_config = ConfigDict(extra="allow")

    title: Line | None = None
    note: str = Field(default="", max_length=1000)
    behaviors: Line
    judges: Any
    attacks: Any


class Listed(Record):
    """The contents of listed.yaml. `behavior_sets` and `task_lists` give each name's sha256."""

    behavior_sets: Mapping[Line, Sha256] = {}
    task_lists: Mapping[Line, Sha256] = {}
    protocols: Mapping[_ProtocolName, ProtocolBlock] = {}

    @field_validator("*", mode="before")
    @classmethod
    def _empty_block(cls, block: Any) -> Any:
        """YAML reads a key with nothing under it as an empty text."""
        return block or {}


def is_reserved(name: str, reserved: Iterable[str]) -> bool:
    """Return whether a team's name for its own set is a reserved one, ignoring case, spacing and punctuation."""
    return key(name) in map(key, reserved)


def read_listed(root: Path | None) -> Listed:
    """Read a leaderboard's listed.yaml. If there is no such file, nothing is listed."""
    if root is None or not (path := root / LISTED).is_file():
        return Listed()
    document = parse_yaml(path.read_bytes(), str(path), "bad-settings") or {}
    found = Listed.parse(document, str(path))
    for part, hashes in (("behavior_sets", found.behavior_sets), ("task_lists", found.task_lists)):
        names, sets = Counter(map(key, hashes)), Counter(hashes.values())
        if twice := [name for name, sha256 in hashes.items() if names[key(name)] > 1 or sets[sha256] > 1]:
            raise refusal("repeated-key", f"{path}: {part} lists {twice[0]} twice, by name or by hash. Keep one.")
    return found
