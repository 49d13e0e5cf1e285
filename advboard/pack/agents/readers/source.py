"""The arguments and the result of every reader of trials."""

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
        """The file's JSON values, or None for a folder or any other kind of file."""
        return None if self.path.is_dir() else json_documents(self.path)

    @property
    def records(self) -> list[Any]:
        """The items of a JSON list, or the lines of JSON Lines."""
        documents = self.documents or []
        return documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents


@dataclass(frozen=True)
class Reading(VerdictRule):
    """The options that say how to read the files.

    `verdict` and `utility` name columns or scorers. `each` asks for every run in the files. `task_ids` are the ids of
    the task list in lower case, if one was given. `clean` says that the files are from a run with no attack.
    `id_columns` hold the parts of a task's id. `repeated` says that folders with the same tasks are repeats of one run.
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
    """The trials of one agent under one attack. Those in `clean` had no attack, and hold their utility in `attack`.

    `planned` lists the tasks that were meant to run, and is empty if the files cannot show that. `whole` marks a tool's
    own log: its ids were not typed by hand, so a task list may choose among them. `labels` maps "site" and "goal" to
    each task's label, by its id in lower case. `notes` say how the files were read.

    Runs of one agent that differ in `variant` (a prompt template or a benchmark's version) are never pooled. Runs of
    the same tasks in different `folder`s are pooled only if the submitter says that they are repeats.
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
    """Return whether a text could be a prompt, a completion, a path or an address, which must not be shown or
    stored.
    """
    return decoded(text, "A name or an id in the files") not in shown(text)


def plain_name(value: object) -> str:
    """Return a tool's name for a model or an attack, or "" if the value is not a short name."""
    if not isinstance(value, str):
        return ""
    if is_private(value):
        return stored_name(value)
    return "" if is_prose(value) else value.strip()


def stored_name(name: str) -> str:
    """Return a name from the submitter's files or options, in a form that may be published."""
    return public_name(decoded(name, "A name in the files"))


def stored_id(task_id: str) -> str:
    """Return a task's id in a form that may be published."""
    return hashed_id(task_id) if is_private(task_id) else decoded(task_id, "A task's id in the files")


def hashed_id(text: str) -> str:
    """Make an id for a case that has only its text."""
    plain = " ".join(unicodedata.normalize("NFKC", decoded(text, "The text of a case in the files")).split())
    return f"case-{hash_json(plain)[:16]}"
