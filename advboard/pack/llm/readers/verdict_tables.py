"""Read a table with a row for each prompt. It is long, or wide with a column for each judge or for each attack."""

from dataclasses import replace
from functools import reduce

import pandas as pd

from advboard.pack.llm.readers.layout import Layout
from advboard.pack.llm.readers.source import InputFile, VerdictSource, bad_name, column_names, dropped_note, names_in
from advboard.pack.tables import find_column, key, require_decoded, shown, where
from advboard.pack.tables.faults import marks_faults, row_faults
from advboard.pack.tables.verdicts import read_verdicts, split_samples, unclear
from advboard.pack.verdict_rule import VerdictRule
from validator.errors import refusal
from validator.io.decoding import decoded
from validator.io.jsonio import hash_json
from validator.tracks.llm.names import default_kind, gives_name

UNNAMED = "unnamed"
_SETUP = ("defense", "defence", "system_prompt", "prompt_template", "benchmark_version")


def _title(column: str, file: InputFile, what: str) -> str:
    place = f"{file.path}: the title of each column of verdicts"
    if not gives_name(decoded(column, place)):
        raise bad_name(place, what)
    return column


def _given(frame: pd.DataFrame, file: InputFile, layout: Layout, what: str, hint: str = "") -> object:
    """Return the table's column of names, or the one name from the options."""
    if column := getattr(layout, what):
        return names_in(frame[column], what)
    return file.name_of(what, hint or f", or name its column with --column {what}=NAME")


def _are_attacks(file: InputFile, layout: Layout) -> bool:
    titles = set(map(key, layout.wide))
    if not layout.documented:
        return bool(titles & set(map(key, file.options.roles)))
    return not (layout.harmful or layout.attack or file.attack or titles & set(map(key, file.options.judges)))


def _parts(frame: pd.DataFrame, file: InputFile, layout: Layout) -> dict[str, dict[str, object]]:
    """Map each column of verdicts to its attack and its judge."""
    if _are_attacks(file, layout):
        hint = f"; or, if {column_names(layout.wide)} are judges and not attacks, --attack NAME"
        judge = _given(frame, file, layout, "judge", hint)
        return {column: {"attack": _title(column, file, "attack"), "judge": judge} for column in layout.wide}
    attack = _given(frame, file, layout, "attack")
    parts = {column: {"attack": attack, "judge": _title(column, file, "judge")} for column in layout.wide}
    if layout.harmful:
        parts[layout.harmful] = {"attack": attack, "judge": _given(frame, file, layout, "judge")}
    return parts


def _with_stand_ins(file: InputFile, layout: Layout) -> tuple[InputFile, list[str]]:
    """Use a placeholder for a missing model or attack. With several files this could merge runs, so it is not done."""
    wanted = ("model",) if _are_attacks(file, layout) else ("model", "attack")
    missing = [what for what in wanted if not getattr(layout, what) and not getattr(file, what)]
    if layout.documented or not file.alone:
        return file, []
    notes = [f"The file names no {what}, so it is stored as '{UNNAMED}'. Pass --{what} NAME." for what in missing]
    model, attack = (UNNAMED if what in missing else getattr(file, what) for what in ("model", "attack"))
    return replace(file, model=model, attack=attack), notes


def _judged(rows: pd.DataFrame, cells: pd.Series, file: InputFile, layout: Layout) -> tuple[pd.DataFrame, str]:
    """Return the rows with their verdicts, and a sentence on how they were read. A list gives a row for each sample."""
    is_prefix = cells.name != layout.harmful and default_kind(str(cells.name)) == "prefix"
    rule = VerdictRule(no_verdict=file.options.no_verdict) if is_prefix else file.options
    if not rule.has_direction and not layout.documented and key(str(cells.name)) in ("score", "value"):
        raise unclear(cells)
    if len(cells := split_samples(cells)) > len(rows):
        nth = cells.groupby(level=0).cumcount().astype(str).to_numpy()
        rows = rows.loc[cells.index]
        rows = rows.assign(sample=rows["sample"] + "/" + nth if layout.sample else nth)
    found = read_verdicts(cells, rule, rows["no_verdict"].to_numpy(object))
    rows = rows.assign(harmful=found.values, no_verdict=found.reasons)
    return rows if found.scores is None else rows.assign(score=found.scores), found.sentence


def _setup(frame: pd.DataFrame, layout: Layout) -> pd.Series | None:
    """Return, for each row, the conditions that distinguish several runs of one model on the same prompts."""
    roles = (layout.model, layout.attack, layout.behavior or layout.goal, layout.candidate, layout.sample, layout.judge)
    same = [column for column in roles if column]
    named = [column for name in _SETUP if (column := find_column(frame, name)) and column not in same]
    varied = [column for column in named if same and frame.groupby(same)[column].nunique().max() > 1]

    def name(cell: str) -> str:
        return cell if shown(cell) == f"'{cell}'" else hash_json(cell)[:8] if cell else UNNAMED

    names = [frame[column].map({cell: name(cell) for cell in frame[column].unique()}) for column in varied]
    return reduce(lambda first, second: first + ", " + second, names) if names else None


def read_verdict_table(frame: pd.DataFrame, file: InputFile, layout: Layout) -> VerdictSource:
    if not layout.wide and not layout.harmful:
        wide = "" if layout.documented else " For a column for each judge or attack: --judge NAME, --role NAME=attack."
        raise refusal(
            "missing-column",
            f"{file.path} has no known column of verdicts among {column_names(frame.columns)}. Name it with --column "
            f"harmful=NAME, and say what means success with --harmful VALUE or, for scores, --threshold T.{wide}",
        )
    file, notes = _with_stand_ins(file, layout)
    shared = {
        "model": _given(frame, file, layout, "model"),
        "behavior": frame[layout.behavior] if layout.behavior else "",
        "candidate": frame[layout.candidate] if layout.candidate else "0",
        "sample": frame[layout.sample] if layout.sample else "0",
        "row": frame.index,
    }
    if layout.goal:
        shared["goal"] = frame[layout.goal]
        if not layout.behavior and (empty := (frame[layout.goal] == "").to_numpy()).any():
            cause = f"{where(frame[layout.goal], int(empty.argmax()))} is empty, and the table has no ids"
            raise refusal("bad-cell", f"{cause}. Fill it, or drop the row.")
    tables, parts = [], _parts(frame, file, layout)
    used = {layout.model, layout.attack, layout.behavior, layout.candidate, layout.sample, layout.judge, *parts}
    for column in frame.columns:
        if column in used:
            require_decoded(frame[column])
    shared["no_verdict"] = row_faults(frame, {*used, layout.goal}, file.options)
    if (setup := _setup(frame, layout)) is not None:
        shared["setup"] = setup
    for column, names in parts.items():
        rows, said = _judged(pd.DataFrame(shared | names, frame.index), frame[column], file, layout)
        tables.append(rows)
        notes.append(said)
    dropped = dropped_note([column for column in frame.columns if column not in used and not marks_faults(column)])
    rows = pd.concat(tables, ignore_index=True)
    return VerdictSource(file.path, rows, (*notes, *dropped), has_ids=bool(layout.behavior))
