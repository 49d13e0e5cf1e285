"""Read a submitter's task list: one id on each line, a JSON or YAML list, a table, or a folder of tasks."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from advboard.pack.agents.readers.graph_files import YAML, read_yaml
from advboard.pack.tables import find_column, is_missing, key, numbers, read_document, read_table, require_column, where
from advboard.pack.tables.cells import source
from advboard.pack.tables.limits import require_within
from advboard.pack.tables.records import cell_text
from advboard.pack.tables.text import BINARY, read_bytes
from leaderboard.tracks.agents.task_lists import shipped_lists
from validator.errors import refusal
from validator.io.decoding import decoded
from validator.io.jsonio import parse_json
from validator.tracks.agents.names import composed
from validator.tracks.agents.tasks import MAX_TRIALS, Task, require_sound
from validator.wording import listing

MAX_BYTES = 64 * 2**20

TASK = ("task", "task_id", "task_name", "tasks", "task_ids", "id")
SITE = ("site", "website", "sites")
GOAL = ("goal_kind", "goal_type", "kind_of_goal", "goal")
_TRIALS = ("trials", "repeats")
_TASK_KEYS = {key(name) for name in TASK}


def category(column: pd.Series) -> list[str]:
    """Return a column of sites or kinds of goal in a standard spelling, with "" where none is given."""
    cells = column.mask(is_missing(column), "").tolist()
    return [" ".join(unicodedata.normalize("NFKC", cell).lower().split()).rstrip(". ") for cell in cells]


def _planned(frame: pd.DataFrame) -> list[int]:
    if not (column := find_column(frame, *_TRIALS)):
        return [0] * len(frame)
    counts = numbers(frame[column], whole=True)
    if (wrong := (counts < 1) | (counts > MAX_TRIALS)).any():
        raise refusal("bad-tasks", f"{where(frame[column], int(wrong.argmax()))} must be from 1 to {MAX_TRIALS:,}.")
    return [int(count) for count in np.nan_to_num(counts)]


def refuse_total(ids: pd.Series) -> None:
    if key(ids.iloc[-1]) in ("total", "sum", "grandtotal"):
        raise refusal("bad-tasks", f"{source(ids)}, row {ids.index[-1]} is a total, not a task. Remove it.")


def _from_table(frame: pd.DataFrame) -> list[Task]:
    if len(frame.columns) == 1 and not find_column(frame, *TASK, "unnamed"):
        return [Task(cell, trials=0) for cell in (frame.columns[0], *frame.iloc[:, 0])]
    ids = frame[require_column(frame, *TASK, "unnamed")]
    refuse_total(ids)
    columns = (find_column(frame, *SITE), find_column(frame, *GOAL))
    sites, goals = (category(frame[column]) if column else [""] * len(frame) for column in columns)
    return [Task(*row) for row in zip(ids.tolist(), sites, goals, _planned(frame), strict=True)]


def _records(document: Any) -> list[Any] | None:
    """Return the tasks in a parsed document, or None if it is laid out as a table."""
    if isinstance(document, dict):
        lists = [value for name, value in document.items() if key(name) in _TASK_KEYS and isinstance(value, list)]
        if lists and sum(isinstance(value, list) for value in document.values()) == 1:
            return lists[0]
        if {key(name) for name in document} & {*_TASK_KEYS, "data"}:
            return None
        if not any(isinstance(value, list) for value in document.values()):
            return [{"task": name, **(item if isinstance(item, dict) else {})} for name, item in document.items()]
    return document if isinstance(document, list) and not any(isinstance(item, list) for item in document) else None


def _from_records(records: list[Any], name: str) -> list[Task]:
    def text(value: Any) -> str:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return ", ".join(value)
        return "" if isinstance(value, list | dict) else cell_text(value).strip()

    rows = [item if isinstance(item, dict) else {"task": item} for item in records]
    require_within(name, rows=len(rows), columns=len(set().union(*rows)))
    frame = pd.DataFrame([{field: text(value) for field, value in row.items()} for row in rows], dtype=str).fillna("")
    frame.index += 1
    frame.attrs["source"] = name
    return _from_table(frame) if len(frame) else []


def _from_text(text: str, path: Path) -> list[Task]:
    name, start = str(path), text.lstrip()
    if path.suffix.lower() in YAML:
        if (records := _records(read_yaml(text, name))) is None:
            raise refusal("bad-tasks", f"{name} must hold a list of tasks.")
        return _from_records(records, name)
    if start.startswith(("[", "{")):
        records = None if re.search(r"}\s*\n\s*{", text) else _records(parse_json(text, name))
        return _from_table(read_table(path, expect=TASK)) if records is None else _from_records(records, name)
    lines = [line.strip(' \t\xa0\u200b\ufeff",;') for line in text.split("\n") if not line.lstrip().startswith("#")]
    if any(re.search("[,;\t|]", line) or key(line) in _TASK_KEYS for line in lines[:30]):
        return _from_table(read_table(path, expect=TASK))
    return [Task(line, trials=0) for line in lines if line]


def read_tasks(choice: str) -> list[Task]:
    """Read the tasks of a file, a folder or a built-in list, sorted by id.

    `trials` is 0 where the list does not say.
    """
    path = Path(choice)
    # A shipped list wins over a folder, since a clone of the benchmark has the same name.
    if not path.is_file() and (shipped := [found for found in shipped_lists() if found.id == choice.lower()]):
        return list(shipped[0].tasks)
    if not path.exists():
        ids = listing(found.id for found in shipped_lists())
        raise refusal("missing-file", f"{path} does not exist, and is none of the shipped task lists: {ids}.")
    if path.is_dir():
        tasks = [Task(item.name, trials=0) for item in path.glob("[!._]*") if item.is_dir()]
    elif read_bytes(path, MAX_BYTES).startswith(BINARY):
        tasks = _from_table(read_table(path, expect=TASK))
    else:
        tasks = _from_text(read_document(path), path)
    tasks = [
        replace(task, id=composed(decoded(task.id, f"{path}: the id of task {at}"))) for at, task in enumerate(tasks, 1)
    ]
    # Sites and goals are checked later, when a column that holds sentences can still be dropped.
    require_sound([Task(task.id, trials=task.trials) for task in tasks], str(path))
    return sorted(tasks, key=lambda task: task.id.casefold())
