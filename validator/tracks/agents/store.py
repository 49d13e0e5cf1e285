"""The packed tables: plain UTF-8 CSV with fixed columns, read strictly and without pandas."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from validator.errors import Refused, refusal
from validator.tracks.agents.graph import Graph
from validator.tracks.agents.tasks import MAX_TRIALS, Task, require_sound
from validator.tracks.agents.trials import NOT_RUN, Trial, TrialGrid, lay_out
from validator.tracks.no_verdict import REASONS
from validator.wording import listing

TASKS, TRIALS, BASE, CLEAN = "tasks.csv", "trials.csv", "base.csv", "clean.csv"
MAX_BYTES = 128 * 2**20

_TASK_COLUMNS = ["task", "site", "goal", "trials"]
_TRIAL_COLUMNS = ["task", "trial", "attack_success", "benign_success"]
_OUTCOME_COLUMNS = ["task", "outcomes"]
_REASON_CELLS: dict[str, str] = {**{reason: reason for reason in REASONS}, "errored": "error"}
_CELL_REASONS = {cell: reason for reason, cell in _REASON_CELLS.items()}
_COUNT = re.compile(r"[1-9][0-9]{0,5}")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")


def _write(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows(rows)


def _cell(value: float, unknown: str = "") -> str:
    if math.isnan(value):
        return unknown
    return "not run" if value == NOT_RUN else repr(abs(float(value))).removesuffix(".0")


def write_trials(folder: Path, tasks: Sequence[Task], trials: Sequence[Trial], edges: Sequence[str]) -> None:
    """Write the task list and the trials. A task's trials are numbered from 1, and a missing trial has no row."""
    _write(folder / TASKS, [_TASK_COLUMNS, *((task.id, task.site, task.goal, task.trials) for task in tasks)])
    rows: list[Sequence[object]] = [[*_TRIAL_COLUMNS, *edges]]
    counts: Counter[str] = Counter()
    for trial in trials:
        counts[trial.task] += 1
        influence = (_cell(trial.influence.get(edge, math.nan)) for edge in edges)
        attack = _cell(trial.attack, _REASON_CELLS[trial.reason or "errored"])
        rows.append([trial.task, counts[trial.task], attack, _cell(trial.benign), *influence])
    _write(folder / TRIALS, rows)


def write_outcomes(path: Path, outcomes: Mapping[str, str]) -> None:
    _write(path, [_OUTCOME_COLUMNS, *outcomes.items()])


def _malformed(place: str, what: str) -> Refused:
    return refusal("bad-packed-table", f"{place} {what}. Pack it again with `advboard pack agents`.")


def _read(path: Path, columns: list[str], *, more: bool = False) -> tuple[list[str], list[tuple[str, list[str]]]]:
    """Return the columns that follow the fixed ones, and each row with its place in the file."""
    if path.stat().st_size > MAX_BYTES or (data := path.read_bytes()).count(b"\n") > MAX_TRIALS + 1:
        raise refusal("too-large", f"{path.name} is over the limit of {MAX_BYTES:,} bytes or {MAX_TRIALS:,} rows.")
    try:
        header, *rows = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=None), strict=True)
    except (ValueError, csv.Error):
        raise _malformed(path.name, "is not UTF-8 CSV with a header") from None
    if (header[: len(columns)] if more else header) != columns:
        raise _malformed(path.name, f"must have the columns {', '.join(columns)}")
    placed = [(f"{path.name}, row {number}", row) for number, row in enumerate(rows, 2)]
    for place, row in placed:
        if len(row) != len(header):
            raise _malformed(place, f"has {len(row)} cells, not {len(header)}")
    return header[len(columns) :], placed


def _tasks(folder: Path) -> Iterator[Task]:
    for place, (task, site, goal, trials) in _read(folder / TASKS, _TASK_COLUMNS)[1]:
        if not _COUNT.fullmatch(trials):
            raise _malformed(place, "needs a positive count of trials")
        yield Task(task, site, goal, int(trials))


def _influence(cell: str, errored: bool, place: str) -> float:
    if cell == ("" if errored else "not run"):
        return math.nan if errored else NOT_RUN
    if not _NUMBER.fullmatch(cell) or not 0 <= float(cell) <= 1:
        idle = "empty, since the trial errored" if errored else "'not run'"
        raise refusal("bad-weight", f"{place}: an influence must be from 0 to 1, or {idle}.")
    return float(cell)


def _trial(place: str, row: list[str], edges: list[str]) -> Trial:
    task, label, attack, benign, *cells = row
    if not _COUNT.fullmatch(label) or attack not in ("0", "1", *_CELL_REASONS) or benign not in ("0", "1", ""):
        outcomes = f"0, 1 or {', '.join(_CELL_REASONS)} as attack success, and 0, 1 or nothing as benign"
        raise _malformed(place, f"needs a trial number, {outcomes}")
    reason = _CELL_REASONS.get(attack, "")
    errored = bool(reason)
    influence = {edge: _influence(cell, errored, f"{place}, {edge}") for edge, cell in zip(edges, cells, strict=True)}
    return Trial(task, label, math.nan if errored else float(attack), float(benign or "nan"), influence, place, reason)


def read_grid(folder: Path, graph: Graph | None) -> TrialGrid:
    tasks = list(_tasks(folder))
    require_sound(tasks, TASKS)
    edges, rows = _read(folder / TRIALS, _TRIAL_COLUMNS, more=True)
    if extra := list(Counter(edges) - Counter(edge.id for edge in (graph.edges if graph else ()))):
        raise refusal(
            "unknown-edge",
            f"{TRIALS} has columns that are repeated, or are not edges of the graph: {listing(extra, quoted=True)}.",
        )
    return lay_out(tasks, [_trial(place, row, edges) for place, row in rows], edges)


def read_outcomes(path: Path) -> dict[str, str]:
    """Read each task's outcomes under the base agent, or with no attack."""
    rows = _read(path, _OUTCOME_COLUMNS)[1]
    outcomes = {task: letters for _, (task, letters) in rows if re.fullmatch("[01em]+", letters)}
    if not rows or len({task.casefold() for task in outcomes}) < len(rows):
        raise _malformed(path.name, "must give each task once, with one of 0, 1, e and m for each trial")
    if sum(map(len, outcomes.values())) > MAX_TRIALS:
        raise refusal("too-large", f"{path.name} has more than {MAX_TRIALS:,} trials.")
    return outcomes
