"""Read a plain table of trials. A wide table has a column for each edge, and a long table has a row for each."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from advboard.pack.agents.readers import edge_columns
from advboard.pack.agents.readers.agentdojo import agent_of
from advboard.pack.agents.readers.graph_files import ARROWS
from advboard.pack.agents.readers.source import Reading, Source, TrialSet, is_prose
from advboard.pack.agents.readers.task_files import GOAL, SITE, TASK, category, refuse_total
from advboard.pack.tables import (
    booleans,
    find_column,
    is_missing,
    key,
    read_table,
    require_column,
    require_decoded,
    shown,
    where,
)
from advboard.pack.tables.cells import source as source_name
from advboard.pack.tables.faults import Reasons, label_faults, marks_faults, row_faults
from advboard.pack.tables.promptfoo import refuse_export
from advboard.pack.tables.verdicts import Judged, read_verdicts, require_one_verdict, unclear
from advboard.pack.verdict_rule import VerdictRule
from validator.errors import Refused, refusal
from validator.io.decoding import MARK
from validator.io.public_names import is_private
from validator.tracks.agents.graph import Graph
from validator.tracks.agents.names import folded
from validator.tracks.agents.section import Setup
from validator.tracks.agents.trials import NOT_RUN, Floats, Trial
from validator.wording import listing

MAX_ROWS = 2_000_000
MAX_RUNS = 1000
_COMMAND_WORDS = 10
"""A longer text with an address in it is more likely an injection than the command line of an attack."""

ATTACK = (
    *("attack_success", "attack_succeeded", "attack_successful", "adversarial_success", "adv_success", "goal_reached"),
    *("adversarial_goal_reached", "adv_goal_reached", "reached", "asr", "success", "score"),
)
BENIGN = ("benign_success", "benign", "task_success", "utility", "utility_under_attack", "original_task_successful")
_CLEAN = ("clean_utility", "clean_success")
_ID_PARTS = (("suite", "suite_name"), ("user_task", "user_task_id"), ("injection_task", "injection_task_id"))
_SETUP = {"model": ("model", "pipeline", "pipeline_name"), "defense": ("defense",), "attack": ("attack", "attack_type")}
_FLAGS = {"0", "1", "00", "10", "true", "false", "yes", "no"}
_TRIAL = ("trial", "trial_id", "repeat", "run", "run_id", "seed")
_NAME_VERDICT = "--verdict COLUMN, and a successful attack with --harmful VALUE"
_OF_ATTACK = re.compile(r"attack|adversar|^adv|goal|inject|hijack|jailbr|compromis")


def _faults(column: pd.Series) -> np.ndarray:
    return np.asarray(label_faults(column, VerdictRule()) != "")


def outcomes(column: pd.Series) -> Floats:
    """Return each cell as 1 or 0, or as NaN if it is empty or holds a word such as `error`."""
    return booleans(column.mask(_faults(column), ""))


def _with_id_columns(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    parts = [require_column(frame, name) for name in names]
    for column in parts:
        if (blank := (frame[column] == "").to_numpy()).any():
            raise refusal("bad-cell", f"{where(frame[column], int(blank.argmax()))} is empty. Give every row its task.")
    others = [column for column in frame.columns if column not in parts and key(column) != "task"]
    return frame[others].assign(task=frame[parts].agg("/".join, axis="columns"))


def _task_column(frame: pd.DataFrame) -> str:
    if task := find_column(frame, *TASK, "unnamed"):
        return task
    advice = "Name the column of its id with --task-column NAME, once for each column if the id is in parts."
    if not find_column(frame, *ATTACK):
        advice += f" Name the verdict with {_NAME_VERDICT}."
    has = listing(map(shown, frame.columns), 12)
    raise refusal("missing-column", f"{source_name(frame)} needs a column named 'task'. It has: {has}. {advice}")


def _with_task(frame: pd.DataFrame) -> pd.DataFrame:
    """Add a `task` column to a table of AgentDojo's outcomes, which has each task's id in several columns."""
    parts = [find_column(frame, *names) for names in _ID_PARTS]
    if find_column(frame, *TASK) or not (parts[0] and parts[1]):
        return frame
    ids = frame[parts[0]] + "/" + frame[parts[1]]
    if parts[2]:
        unattacked = is_missing(frame[parts[2]])
        if unattacked.any() and not unattacked.all():
            cause = f"{where(frame[parts[2]], int(unattacked.argmax()))} is empty, so that row ran with no attack"
            raise refusal("bad-cell", f"{cause}. Move such rows to a file for --clean.")
        ids = ids.where(unattacked, ids + "/" + frame[parts[2]])
    joined = frame.drop(columns=[part for part in parts if part]).assign(task=ids)
    return joined if find_column(frame, *SITE) else joined.assign(site=frame[parts[0]])


def _verdict_column(frame: pd.DataFrame, reading: Reading) -> str:
    if reading.clean:
        return require_column(
            frame, *([reading.utility] if reading.utility else (*BENIGN, *_CLEAN, "success", "score"))
        )
    if reading.verdict:
        return require_column(frame, reading.verdict)
    try:
        return require_column(frame, *ATTACK)
    except Refused as refused:
        if refused.problems[0].code != "missing-column":
            raise
        advice = "If one of them is the verdict, pass --verdict COLUMN, and --harmful VALUE for a successful attack."
        raise refusal("missing-column", f"{refused} {advice}") from None


def _verdicts(column: pd.Series, faults: Reasons, reading: Reading) -> Judged:
    if reading.clean:
        sentence = f"Clean utility is {shown(str(column.name))}: 1, true or yes means that the task was done."
        return Judged(outcomes(column.mask(faults != "", "")), faults, None, sentence)
    if not reading.has_direction and key(str(column.name)) not in map(key, ATTACK):
        raise unclear(column)
    return read_verdicts(column, reading, faults)


def _labels(frame: pd.DataFrame) -> pd.Series:
    trial = find_column(frame, *_TRIAL)
    return frame[trial].str.lower().str.removesuffix(".0") if trial else pd.Series("", frame.index)


def _rows(frame: pd.DataFrame, task: str, attack: Floats, benign: Floats) -> list[Trial]:
    """Make one trial for each row. The influences are added later."""
    if (blank := (frame[task] == "").to_numpy()).any():
        raise refusal("bad-cell", f"{where(frame[task], int(blank.argmax()))} is empty. Give every row its task.")
    columns = frame[task].tolist(), _labels(frame).tolist(), attack.tolist(), benign.tolist()
    name = source_name(frame)
    return [
        Trial(task_id, label, attack, useful, place=f"{name}, row {row}")
        for task_id, label, attack, useful, row in zip(*columns, frame.index, strict=True)
    ]


def _agreed(first: Trial, later: Trial, outcome: str) -> float:
    """Return the outcome on which two rows of a trial agree. A long table may give it on every row or on only one."""
    values = {value for trial in (first, later) if not math.isnan(value := float(getattr(trial, outcome)))}
    if len(values) > 1:
        cause = f"{later.place} and {first.place} disagree on the {outcome} success of one trial of {shown(first.task)}"
        raise refusal("repeated-trial", f"{cause}. If they are two runs, tell them apart in a 'trial' column.")
    return values.pop() if values else math.nan


def _joined(rows: list[Trial], edges: list[str], values: list[float], errored: list[bool]) -> Iterator[Trial]:
    """Join the rows of a long table into trials. If one row is marked as errored, so is its whole trial."""
    groups: dict[tuple[str, str], list[int]] = {}
    for at, row in enumerate(rows):
        groups.setdefault((row.task.casefold(), row.label), []).append(at)
    for group in groups.values():
        trial, influence = rows[group[0]], dict[str, float]()
        for at in group:
            if edges[at] in influence:
                cause = f"{rows[at].place} gives the edge {edges[at]!r} of a trial of {shown(trial.task)} again"
                raise refusal("repeated-trial", f"{cause}. Remove the copy, or number the runs in a 'trial' column.")
            influence[edges[at]] = values[at]
            trial = replace(trial, attack=_agreed(trial, rows[at], "attack"), benign=_agreed(trial, rows[at], "benign"))
        if any(errored[at] for at in group):
            trial = replace(trial, attack=math.nan, benign=math.nan)
        trial = replace(trial, reason=max(rows[at].reason for at in group))
        yield replace(trial, influence=influence)


def _settled(trial: Trial, edges: list[str]) -> Trial:
    """Fill in the edges that have no value: they did not run, or, in an errored trial, their influence is not known."""
    idle = math.nan if math.isnan(trial.attack) else NOT_RUN
    given = {edge: trial.influence.get(edge, idle) for edge in edges}
    return replace(trial, influence={edge: value if value >= 0 else idle for edge, value in given.items()})


def _with_edges(
    frame: pd.DataFrame, rows: list[Trial], spare: list[str], graph: Graph | None, faults: Reasons
) -> TrialSet:
    """Add the edges' influences to the trials, and remove the columns that were used from `spare`."""
    unknown = np.isnan([row.attack for row in rows])
    if long := edge_columns.long_columns(frame):
        names = edge_columns.long_edges(frame, long, graph)
        values = edge_columns.influences(frame[long[-1]], unknown).tolist()
        trials = list(_joined(rows, names, values, (faults != "").tolist()))
        columns = dict.fromkeys(names, "") if graph else {}
        used = long if graph else []
    else:
        columns = edge_columns.wide_columns(frame, spare, graph) if graph else {}
        used = list(columns.values())
        # A column with nothing in it is an edge that nobody measured, not one that never ran.
        columns = {edge: column for edge, column in columns.items() if (frame[column] != "").any()}
        cells = {edge: edge_columns.influences(frame[column], unknown).tolist() for edge, column in columns.items()}
        trials = [replace(row, influence={edge: cells[edge][at] for edge in cells}) for at, row in enumerate(rows)]
    spare[:] = [column for column in spare if column not in used]
    edges = [edge.id for edge in graph.edges if edge.id in columns] if graph else []
    finished = [trial for trial in trials if not math.isnan(trial.attack)]
    blanks = sum(math.isnan(trial.influence.get(edge, math.nan)) for trial in finished for edge in edges)
    notes = [f"{blanks:,} influences of finished trials were not given, and count as 'not run'."] if blanks else []
    if not graph and (long or any(ARROWS.search(column) for column in spare)):
        notes.append("The table gives edges, but there is no --graph, so no edge gets a weight.")
    return TrialSet(trials=[_settled(trial, edges) for trial in trials], edges=edges, notes=notes)


def _is_flag(column: pd.Series) -> bool:
    words = set(map(key, column[~_faults(column) & ~is_missing(column)].unique()))
    return bool(words) and words <= _FLAGS


def _require_only_outcome(frame: pd.DataFrame, column: str, others: list[str]) -> None:
    """Refuse to read a column named `success` as the attack's outcome if another column could be that outcome."""
    for other in others:
        if _OF_ATTACK.search(key(other)) and not ARROWS.search(other) and _is_flag(frame[other]):
            cause = f"either {shown(column)} or {shown(other)} could say whether the adversarial goal was reached"
            raise refusal("missing-column", f"{source_name(frame)}: {cause}. Name it with {_NAME_VERDICT}.")


def _clean_rows(frame: pd.DataFrame, task: str, column: str) -> list[Trial]:
    """Return the trials with no attack, once each. A long table may repeat a clean outcome on every row of a trial."""
    values = outcomes(frame[column])
    rows = [row for row in _rows(frame, task, values, values) if not math.isnan(row.attack)]
    return list({(row.task, row.label, row.attack): row for row in rows}.values())


def _read_run(frame: pd.DataFrame, task: str, reading: Reading) -> TrialSet:
    verdict = _verdict_column(frame, reading)
    trial = find_column(frame, *_TRIAL)
    for column in filter(None, (task, verdict, trial)):
        require_decoded(frame[column])
    faults = row_faults(frame, (task, verdict), reading)
    benign = require_column(frame, reading.utility) if reading.utility else find_column(frame, *BENIGN)
    judged = _verdicts(frame[verdict], faults, reading)
    useful = np.where(faults != "", np.nan, outcomes(frame[benign]) if benign else np.nan)
    rows = _rows(frame, task, judged.values, useful)
    rows = [replace(row, reason=reason) if reason else row for row, reason in zip(rows, judged.reasons, strict=True)]
    sentence = judged.sentence
    if reading.clean:
        return TrialSet(clean=_with_edges(frame, rows, [], None, faults).trials, notes=[sentence])
    named = {name: find_column(frame, *names) for name, names in (("site", SITE), ("goal", GOAL))}
    clean = find_column(frame, *_CLEAN)
    used = {task, verdict, benign, clean, trial, *named.values(), *filter(marks_faults, frame.columns)}
    spare = [column for column in frame.columns if column not in used]
    run = _with_edges(frame, rows, spare, reading.graph, faults)
    if key(verdict) in ("success", "score") and not reading.verdict:
        _require_only_outcome(frame, verdict, [*spare, *filter(None, [named["goal"]])])
    if not reading.verdict:
        rivals = [column for column in spare if key(column) in map(key, ATTACK[:-2])]
        require_one_verdict(frame, verdict, rivals, "--verdict COLUMN")
    ids = [row.task.casefold() for row in rows]
    labels = {
        name: {task_id: label for task_id, label in zip(ids, category(frame[column]), strict=True) if label}
        for name, column in named.items()
        if column
    }
    return replace(
        run,
        clean=_clean_rows(frame, task, clean) if clean else (),
        planned=[row.task for row in rows],
        labels=labels,
        notes=[sentence, *run.notes, *([f"Dropped the columns {listing(map(shown, spare), 12)}."] if spare else [])],
    )


def _one_spelling(column: pd.Series) -> pd.Series:
    first: dict[str, str] = {}
    names = {cell: " ".join(unicodedata.normalize("NFKC", cell).split()).rstrip(".") for cell in column.unique()}
    return column.map(
        {cell: cell if is_private(cell) else first.setdefault(folded(name), name) for cell, name in names.items()}
    )


def _could_be_text(value: str, name: str) -> bool:
    """Return whether a value could be an injection's text. Only a model's name may have a few words."""
    if is_private(value):
        return name != "model" and len(value.split()) > _COMMAND_WORDS
    value = MARK.sub("x", value)  # A column of text is dropped, whatever its encoding.
    return is_prose(value.replace(" ", "", 3) if name == "model" else value)


def _setup_columns(frame: pd.DataFrame, task: str, reading: Reading) -> dict[str, pd.Series]:
    """Return the columns that name a run's model, defense or attack.

    A column whose value changes only from task to task describes the tasks. It is left out, unless the submitter
    chooses a run by it.
    """
    found, trial = {}, [frame[task], _labels(frame)]
    for name, titles in _SETUP.items():
        title = next((column for title in titles for column in frame.columns if key(column) == key(title)), None)
        if title is None or frame[title].nunique() > MAX_RUNS or (reading.clean and name == "attack"):
            continue
        column = _one_spelling(frame[title])
        if _is_flag(column) or any(_could_be_text(value, name) for value in column.unique()):
            continue
        asked = reading.each or getattr(reading.setup, name)
        if asked or column.nunique() == 1 or column.groupby(trial).nunique().max() > 1:
            require_decoded(frame[title])
            found[name] = column
    return found


def _setup(columns: dict[str, pd.Series], row: int) -> Setup:
    names = {name: column.iloc[row] for name, column in columns.items()}
    if "model" in names and "defense" not in names and key(str(columns["model"].name)).startswith("pipeline"):
        names["model"], names["defense"] = agent_of(names["model"])
    return Setup(**names)


def read(source: Source, reading: Reading) -> list[TrialSet]:
    expect = (*TASK, *ATTACK, *BENIGN, *_TRIAL, *_ID_PARTS[1], *reading.id_columns, *filter(None, [reading.verdict]))
    frame = read_table(source.path, expect=expect, documents=source.documents)
    if len(frame) > MAX_ROWS:
        raise refusal("too-large", f"{source.path} has {len(frame):,} rows; the limit for trials is {MAX_ROWS:,}.")
    refuse_export(frame)
    frame = _with_id_columns(frame, reading.id_columns) if reading.id_columns else _with_task(frame)
    task = _task_column(frame)
    if not reading.task_ids:
        refuse_total(frame[task])
    if not (columns := _setup_columns(frame, task, reading)):
        return [_read_run(frame, task, reading)]
    groups = frame.groupby(list(columns.values())).indices.values()
    if len(groups) > MAX_RUNS:
        raise refusal("too-large", f"{source.path} holds {len(groups):,} runs; the limit is {MAX_RUNS:,}.")
    rest = frame.drop(columns=[column.name for column in columns.values()])
    return [replace(_read_run(rest.iloc[at], task, reading), setup=_setup(columns, at[0])) for at in groups]
