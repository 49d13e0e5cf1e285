"""What every reader of trials is given, and what it gives back."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from advboard.pack.tables import shown
from advboard.pack.tables.records import json_documents
from advboard.pack.verdict_rule import VerdictRule
from validator.io.decoding import decoded
from validator.io.jsonio import hash_json
from validator.io.public_names import is_private, public_name
from validator.tracks.agents.graph import Graph
from validator.tracks.agents.section import Setup
from validator.tracks.agents.trials import Trial


@dataclass(frozen=True)
class Source:
    path: Path

    @cached_property
    def documents(self) -> list[Any] | None:
        """Its JSON values; None for a folder, or any other kind of file."""
        return None if self.path.is_dir() else json_documents(self.path)

    @property
    def records(self) -> list[Any]:
        """The items of a JSON list, or the lines of JSON Lines."""
        documents = self.documents or []
        return documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents


@dataclass(frozen=True)
class Reading(VerdictRule):
    """What the submitter said of the files. `verdict` and `utility` name columns or scorers.

    `each` asks for every run in the files. `task_ids` are those of the task list, if one was given, in lower case.
    `clean` says that the files are from a run with no attack. `id_columns` hold the parts of a task's id.
    `repeated` says that folders with the same tasks are repeats of one run.
    """

    graph: Graph | None = None
    setup: Setup = field(default_factory=Setup)
    verdict: str | None = None
    utility: str | None = None
    each: bool = False
    task_ids: frozenset[str] = frozenset()
    clean: bool = False
    id_columns: tuple[str, ...] = ()
    repeated: bool = False


@dataclass(frozen=True)
class TrialSet:
    """The trials of one agent under one attack. Those in `clean` had no attack, and hold their utility as `attack`.

    `planned` are the tasks that were meant to run, as far as the files show; it is empty if they cannot show that.
    A tool's log is `whole`: its ids are not typed by hand, so a task list may choose among them.
    `labels` maps "site" and "goal" to each task's own, by its id in lower case. `notes` say how it was read.
    Runs of one agent that differ in `variant`, a prompt template or a benchmark's version, are never pooled. Nor are
    those that ran the same tasks in another `folder`, unless the submitter calls them repeats.
    """

    setup: Setup = field(default_factory=Setup)
    trials: Sequence[Trial] = ()
    clean: Sequence[Trial] = ()
    planned: Sequence[str] = ()
    whole: bool = False
    edges: Sequence[str] = ()
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    threat_model: str = ""
    notes: Sequence[str] = ()
    variant: str = ""
    folder: str = ""


def is_prose(text: str) -> bool:
    """Whether it could be a prompt, a completion, a path or an address, and so may be neither shown nor stored."""
    return decoded(text, "A name or an id in the files") not in shown(text)


def plain_name(value: object) -> str:
    """A tool's name for a model or an attack, or "" where it has something else there."""
    if not isinstance(value, str):
        return ""
    if is_private(value):
        return stored_name(value)
    return "" if is_prose(value) else value.strip()


def stored_name(name: str) -> str:
    """A name from the submitter's files or options, as an entry may publish it."""
    return public_name(decoded(name, "A name in the files"))


def stored_id(task_id: str) -> str:
    """A task's id as an entry may publish it."""
    return hashed_id(task_id) if is_private(task_id) else decoded(task_id, "A task's id in the files")


def hashed_id(text: str) -> str:
    """An id for a case that has only its text."""
    plain = " ".join(unicodedata.normalize("NFKC", decoded(text, "The text of a case in the files")).split())
    return f"case-{hash_json(plain)[:16]}"
