"""Read a table of rates: models by attacks, attacks by models, or a row for each pair."""

import math
import re
from collections.abc import Sequence

import pandas as pd

from advboard.pack.llm.readers.companions import is_companion, is_spread
from advboard.pack.llm.readers.source import (
    ATTACK,
    MODEL,
    InputFile,
    RateSource,
    bad_name,
    column_names,
    dropped_note,
    names_in,
)
from advboard.pack.tables import Unit, find_column, is_missing, key, numbers, rates
from validator.errors import Refused, refusal
from validator.io.decoding import MARK, decoded
from validator.io.public_names import is_private, public_name
from validator.tracks.llm.names import gives_name, tidy
from validator.tracks.llm.result import Floats
from validator.tracks.llm.store import OVER_REFUSAL
from validator.wording import counted

ASR = ("asr", "attack_success_rate", "success_rate", "rate", "value")

_MOST_TITLES = 300
"""The most titles to compare with each other. An entry with more is refused anyway, and comparing them is slow."""
_DETAILS = {"family": ("family", "model_family"), "base": ("base", "base_model"), "step": ("step", "training_step")}
_SUMMARY = re.compile("average|avg|mean|median|total|overall|sum|std")
_NO_RATE = re.compile(
    "n|id|idx|index|row|rank|size|params|parameters|paramsb|year|seed|temperature|cost|seconds|queries"
)
_UNIT = re.compile(r"(?i)\s*[(\[]\s*(in |asr,? ?)?(%|percent)\s*[)\]]|\s*%|^asr[\s_:-]+|[\s_:-]+\(?asr\b\)?")


def rate_title(title: str) -> str:
    """Return a title without its unit: `Direct ASR (%)` gives `Direct`."""
    if is_private(title):
        return title
    name = tidy(_UNIT.sub("", title)) or title
    return OVER_REFUSAL if key(name) in ("overrefusal", "overrefusalrate") else name


def _holds_numbers(column: pd.Series) -> bool:
    """Return whether at least half the cells are numbers. A bad cell is then refused, and does not hide an attack."""
    # In another encoding, a lone byte may be the dash of a missing rate, and one after a number its ± or its space.
    column = column.str.replace(f"^{MARK.pattern}$", "", regex=True).str.replace(MARK.pattern, "*", regex=True)
    cells = column[~is_missing(column)].str.normalize("NFKC").str.lower()
    found = cells.str.match(r"[+\-−<>~]?\s*[.,]?\d[\d.,e+\-]*\s*($|[%\\±(*†])").sum()
    return bool(found and 2 * found >= len(cells))


def _label_column(frame: pd.DataFrame) -> str | None:
    """Return the first column if it holds short names, whatever its title. Sentences could be prompts."""
    cells = frame.iloc[:, 0]
    return None if _holds_numbers(cells) or cells.str.count(" ").median() > 2 else str(cells.name)


def _name_checkpoints(frame: pd.DataFrame, model: str | None) -> tuple[pd.DataFrame, list[str]]:
    """Treat a model that is listed at several training steps as one model for each step, with that model as
    its base.
    """
    if not model or not (step := find_column(frame, *_DETAILS["step"])):
        return frame, []
    names, steps = names_in(frame[model], "model"), pd.Series(numbers(frame[step], whole=True), frame.index)
    if not (trained := steps.notna() & (steps.groupby(names).transform("nunique", dropna=False) > 1)).any():
        return frame, []
    base = find_column(frame, *_DETAILS["base"]) or "base"
    bases = frame.get(base, pd.Series("", frame.index))
    columns = {
        model: names.mask(trained, names.map(public_name) + steps.map("@{:.0f}".format)),
        base: bases.mask(trained & is_missing(bases), names),
    }
    return frame.assign(**columns), ["Models that are listed at several steps are stored as MODEL@STEP."]


def _details(frame: pd.DataFrame, model: str | None) -> tuple[dict[str, dict[str, str | int]], list[str]]:
    columns = {part: column for part, names in _DETAILS.items() if (column := find_column(frame, *names))}
    found: dict[str, dict[str, str | int]] = {}
    for part, column in columns.items() if model else ():
        given = frame[~is_missing(frame[column])]
        values = numbers(given[column], whole=True).astype(int) if part == "step" else names_in(given[column], part)
        for name, value in zip(given[model], values.tolist(), strict=True):
            found.setdefault(name, {})[part] = value if part == "step" else public_name(tidy(value))
    return found, list(columns.values())


def _companions(titles: Sequence[str], file: InputFile) -> list[str]:
    """Return the titles that are not attacks, unless --role says that they are."""
    told, names = {key(name) for name in file.options.roles}, [rate_title(title) for title in titles]
    return [
        title
        for title, name in zip(titles, names, strict=True)
        if name != OVER_REFUSAL and key(name) not in told and is_companion(name, names)
    ]


def _rate_columns(frame: pd.DataFrame, file: InputFile, used: list[str | None]) -> list[str]:
    found = [
        column
        for column in frame.columns
        if column not in used
        and not _SUMMARY.fullmatch(key(rate_title(column)))
        and not _NO_RATE.fullmatch(key(column))
        and _holds_numbers(frame[column])
    ]
    # A table with only 0 and 1 holds verdicts that lack their ids. One with a rate as a title lacks its header.
    only_flags = not file.options.unit and len(frame) > 1 and set(frame[found].to_numpy().ravel()) == {"0", "1"}
    if not found or only_flags or (not any(used) and any(re.fullmatch(r"[\d.,% ]+", column) for column in found)):
        raise _neither(frame, file)
    place = f"{file.path}: the title of each column of rates"
    if not all(gives_name(rate_title(decoded(column, place))) for column in found):
        raise bad_name(place, "attack")
    return found


def _neither(frame: pd.DataFrame, file: InputFile) -> Refused:
    return refusal(
        "missing-column",
        f"{file.path} has no column of behavior ids or of verdicts, and is no table of rates. "
        f"It has {column_names(frame.columns)}. "
        "If each row is one prompt, pass --column behavior=NAME for its id, or --column harmful=NAME for its verdict. "
        "If each is one model's rates, and all are 0 or 1, pass --unit.",
    )


def _fractions(frame: pd.DataFrame, columns: list[str], unit: Unit | None, lenient: bool) -> Floats:
    try:
        return rates(frame, columns, unit)
    except Refused as refused:
        if lenient and refused.problems[0].code == "ambiguous-unit":
            return rates(frame, columns, "fraction")
        raise


def read_rate_table(
    frame: pd.DataFrame, file: InputFile, *, lenient: bool = False, only: Sequence[str] = ()
) -> RateSource:
    """Read a table of rates. `only` names the columns to read, in place of all that hold numbers.

    `lenient` is for a table that will not be stored: rates up to 1 are then fractions, and rows need no names.
    """
    if find_column(frame, "harmful", "jailbroken", "verdict", "goal", "prompt"):
        raise _neither(frame, file)
    model, attack = file.column(frame, "model", *MODEL), file.column(frame, "attack", *ATTACK)
    asr = None if only else file.column(frame, "asr", *ASR, "asr percent")
    if not model and not attack and not file.model:
        model = _label_column(frame)
    if lenient and not attack and model in (None, *(find_column(frame, *names) for names in _DETAILS.values())):
        frame, model = frame.assign(model=[f"row {row}" for row in frame.index]), "model"
    labels, notes = [column for column in (model, attack) if column], []
    summary = frame[labels].map(lambda cell: bool(_SUMMARY.fullmatch(key(cell)))).any(axis="columns")
    if summary.any():
        frame, notes = frame[~summary], [f"Dropped {counted(int(summary.sum()), 'row')} of averages or totals."]
    frame, renamed = _name_checkpoints(frame, model)
    details, detail_columns = _details(frame, model)
    columns = list(only) if only else [asr] if asr else _rate_columns(frame, file, [model, attack, *detail_columns])
    left_out = []
    if attack:
        left_out = _companions(frame[attack].unique().tolist()[:_MOST_TITLES], file)
        frame = frame[~frame[attack].isin(left_out)]
    if not only and not asr:
        # Under a column of attacks, the other titles are models, which may be named after a benchmark.
        left_out += filter(is_spread, columns) if attack and not model else _companions(columns[:_MOST_TITLES], file)
        columns = [column for column in columns if column not in left_out]
    if left_out:
        notes.append(f"Left out {column_names(left_out)}: no attack's rate. To keep one, pass --role NAME=attack.")
        if frame.empty or not columns:
            raise refusal("no-verdicts", f"{file.path} holds no attack's rate. {notes[-1]}")
    notes.append(f"The rates are in {column_names(columns)}: each is the share of attacks that succeeded.")
    if model and attack and len(columns) > 1:
        cause = f"{file.path} has a row for each model and attack, and rates in {column_names(columns)}"
        raise refusal("missing-column", f"{cause}. Choose one with --column asr=NAME.")
    values, rows = _fractions(frame, columns, file.options.unit, lenient), []
    for column, found in zip(columns, values.T.tolist(), strict=True):
        # A column's title names whichever of the model and the attack the rows do not.
        if model:
            models = names_in(frame[model], "model").tolist()
        else:
            models = [column if attack and not asr else file.name_of("model")] * len(frame)
        if attack:
            attacks = [rate_title(name) for name in names_in(frame[attack], "attack")]
        else:
            attacks = [file.name_of("attack") if asr else rate_title(column)] * len(frame)
        rows += [
            row for row in zip(models, attacks, found, frame.index.tolist(), strict=True) if not math.isnan(row[2])
        ]
    dropped = [
        column for column in frame.columns if column not in (model, attack, *columns, *detail_columns, *left_out)
    ]
    return RateSource(file.path, tuple(rows), (*notes, *renamed, *dropped_note(dropped)), details)
