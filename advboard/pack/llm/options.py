"""The options of `pack llm`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from advboard.pack.verdict_rule import VerdictRule

COLUMNS = ("model", "attack", "behavior", "goal", "candidate", "sample", "judge", "harmful", "asr")
REPEATS = ("samples", "candidates", "first", "last")


@dataclass(frozen=True)
class PackOptions(VerdictRule):
    """The command's options. `models` and `attacks` hold one name for all files, or one for each.

    `columns` maps a name in COLUMNS to the file's own; `rename` maps a model, attack or judge to its new name.
    """

    behaviors: str | None = None
    settings: Path | None = None
    judges: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    attacks: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    rename: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)
    unit: Literal["percent", "fraction"] | None = None
    first_id: int | None = None
    repeats: str | None = None
    over_refusal: Path | None = None
    behavior_file: Path | None = None
    protocol: str | None = None
    root: Path | None = None
