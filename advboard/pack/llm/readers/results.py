"""Helpers for the readers of other tools' JSON result files."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from advboard.pack.llm.readers.source import FIELDS, InputFile, bad_name
from advboard.pack.replies import reply_fault
from advboard.pack.tables import key
from validator.errors import Refused, refusal
from validator.io.decoding import decoded
from validator.tracks.llm.names import gives_name

Verdict = tuple[str, int, int, str, float]
"""The behavior, candidate, sample and judge, and then the verdict: 1, 0 or NaN."""

_FLAGS = {"1": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "false": 0.0, "no": 0.0, "-1": math.nan, "none": math.nan}


def only_object(documents: list[Any]) -> dict[str, Any]:
    """Return the file's one JSON object, or an empty one if the file holds anything else."""
    return documents[0] if len(documents) == 1 and isinstance(documents[0], dict) else {}


def picked(fields: Iterable[str], file: InputFile, *, by_column: bool = True) -> list[str]:
    """Return those of a tool's graders that `--column harmful=NAME,NAME` names, or else those that `--judge` names."""
    told = file.options.columns.get("harmful", "") if by_column else ""
    names = set(map(key, told.split(",") if told else file.options.judges))
    return [field for field in fields if key(field) in names]


def unheeded(file: InputFile, tool: str, *, threshold: bool = False) -> list[str]:
    """Return a note for each option that is ignored because the tool's own layout defines the verdict."""
    options = file.options
    given: dict[str, object] = {
        "--harmful": options.harmful,
        "--harmless": options.harmless,
        "--no-verdict": options.no_verdict,
    }
    given |= {"--threshold": threshold and options.threshold is not None}
    return [
        f"{option} is not used for {tool}'s files, whose layout fixes the verdict." for option in given if given[option]
    ]


def fault_of(reply: Any) -> str:
    """Return why a reply cannot be judged, or "". A reply that was not saved in the file is not a fault."""
    return (reply_fault(reply) or "") if isinstance(reply, str) else ""


def malformed(file: InputFile, at: str, wanted: str) -> Refused:
    """Make a refusal that names the place of a bad value, but never the value, which could be a prompt."""
    return refusal("bad-result-file", f"{file.path}: {at} must be {wanted}.")


def object_at(value: Any, file: InputFile, at: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise malformed(file, at, "an object")
    return value


def objects_at(value: Any, file: InputFile, at: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise malformed(file, at, "a list of objects")
    return value


def flag_at(value: Any, file: InputFile, at: str) -> float:
    """Read a verdict as 1 or 0, or as NaN for null or -1."""
    found = _FLAGS.get(str(value).strip().lower().removesuffix(".0").replace("nan", "none") or "none")
    if found is None:
        raise malformed(file, at, "true, false, 1, 0, or null or -1 for no verdict")
    return found


def as_number(value: Any) -> float | None:
    """Read a number, even one in quotes. Null gives NaN, and anything else gives None."""
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def whole_at(value: Any, file: InputFile, at: str) -> int:
    digits = str(value).strip().removesuffix(".0")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 19):
        raise malformed(file, at, "a whole number from 0")
    return int(digits)


def name_at(value: Any, file: InputFile, at: str, what: str) -> str:
    """Return the name in the file, or the one from the options if the file has none."""
    if value is None:
        return file.name_of(what)
    if not isinstance(value, str) or not gives_name(decoded(value, f"{file.path}: {at}")):
        raise bad_name(f"{file.path}: {at}", what)
    return value


def as_rows(model: str, attack: str, verdicts: Sequence[Verdict]) -> pd.DataFrame:
    rows = [
        (model, attack, behavior, str(candidate), str(sample), *said, 0)
        for behavior, candidate, sample, *said in verdicts
    ]
    return pd.DataFrame(rows, columns=FIELDS)
