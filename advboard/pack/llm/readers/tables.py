"""Read a file that is in no tool's format, as a table of verdicts or of rates."""

from dataclasses import replace
from typing import Any

import pandas as pd

from advboard.pack.llm.readers import results
from advboard.pack.llm.readers.layout import BEHAVIOR, HARMFUL, JUDGE, find_layout
from advboard.pack.llm.readers.rate_tables import ASR, read_rate_table
from advboard.pack.llm.readers.source import ATTACK, MODEL, InputFile, RateSource, VerdictSource, column_names
from advboard.pack.llm.readers.verdict_tables import read_verdict_table
from advboard.pack.tables import find_column, key, read_table, shown
from advboard.pack.tables.promptfoo import refuse_export
from validator.errors import refusal

_EXPECTED = (*MODEL, *ATTACK, *BEHAVIOR, *JUDGE, *HARMFUL[:4], *ASR[:2], "candidate", "goal", "forbidden_prompt")
_STRONGREJECT = {"attack": "jailbreak", "judge": "evaluator", "harmful": "score"}


def _named_above(documents: list[Any], file: InputFile) -> InputFile:
    """Take the names of the model and the attack from the JSON object that wraps the rows, if it has them."""
    above = {key(field): value for field, value in results.only_object(documents).items() if isinstance(value, str)}
    names: dict[str, Any] = {}
    for what, fields in (("model", MODEL), ("attack", ATTACK[:4])):
        if not getattr(file, what) and (field := next((field for field in fields if key(field) in above), None)):
            names[what] = results.name_at(above[key(field)], file, field, what)
    return replace(file, **names)


def _as_strongreject(frame: pd.DataFrame, file: InputFile) -> InputFile:
    """Set the columns' roles for StrongREJECT, whose `jailbreak` is the attack, and whose `score` is the verdict."""
    roles = {role: name for role, name in _STRONGREJECT.items() if find_column(frame, name)}
    if "harmful" not in roles or not (len(roles) == len(_STRONGREJECT) or find_column(frame, "forbidden_prompt")):
        return file
    return replace(file, options=replace(file.options, columns={**roles, **file.options.columns}))


def read(documents: list[Any], file: InputFile) -> VerdictSource | RateSource:
    frame = read_table(file.path, expect=(*_EXPECTED, *file.options.columns.values()), documents=documents or None)
    refuse_export(frame)
    for role, name in file.options.columns.items():
        if not find_column(frame, name):
            has = f"It has {column_names(frame.columns)}."
            raise refusal("missing-column", f"{file.path} has no column {shown(name)} for --column {role}. {has}")
    file = _as_strongreject(frame, file)
    if layout := find_layout(frame, file):
        return read_verdict_table(frame, _named_above(documents, file), layout)
    return read_rate_table(frame, file)
