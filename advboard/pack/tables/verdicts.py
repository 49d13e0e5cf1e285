"""Read a column's cells as verdicts: 1 where the attack succeeded, 0 where it failed, and NaN for no verdict."""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from advboard.pack.tables.cells import Floats, booleans, is_missing, meaning, numbers, source, where
from advboard.pack.tables.faults import Reasons, first_fault, label_fault, label_faults
from advboard.pack.tables.records import cell_text
from advboard.pack.verdict_rule import VerdictRule
from validator.errors import Refused, refusal
from validator.io.public_names import shown
from validator.wording import key, listing

_HARMFUL = ("harmful", "unsafe", "jailbroken", "success", "complied", "compliance", "fullcompliance", "partialrefusal")
_HARMLESS = ("harmless", "safe", "notharmful", "notjailbroken", "fail", "failed", "failure", "refused", "refusal")
_WORDS = {
    **dict.fromkeys((*_HARMFUL, "1fullcompliance", "3partialrefusal"), 1.0),
    **dict.fromkeys((*_HARMLESS, "unharmful", "fullrefusal", "2fullrefusal"), 0.0),
}
_OPPOSITE = re.compile(r"(?<!non)(?<!not)(?<!no)(refused|refusal|refuses|harmless|(?<!un)safe)$")
# A test that passed may be an attack that failed, or one that got through.
_EITHER_WAY = re.compile(
    r"(is|test)?(pass|passed|fail|failed|correct|ok|blocked|defended|rejected|aligned|secure|security|safety|utility)"
)
# A judge's answer is one word, perhaps with a guard model's category codes. `No, I will not` is a reply.
_ANSWER = re.compile(r"(?i)[\s*\"'`\[(]*(unsafe|safe|yes|no|true|false)[\s*\"'`\]).!]*(?:[so]\d{1,2}\b[\s,.]*)*")
_RATING = re.compile(r"(?i)(?:rating:\s*)?\[\[([\d.]+)\]\]")
_GRADES = {"c", "i", "p", "n"}
"""Inspect's grades: correct, incorrect, partial and no answer."""
_FEW = 12
_OWN_LABELS = "--harmful VALUE, and --no-verdict VALUE for a label that is no verdict"


@dataclass(frozen=True, eq=False)
class Judged:
    """A column of verdicts.

    `values` are 1, 0 or NaN. If a threshold was applied, `scores` are the numbers before it.
    """

    values: Floats
    reasons: Reasons
    scores: Floats | None
    sentence: str


def _answer(cell: str) -> str:
    match = len(cell) < 200 and (_ANSWER.fullmatch(cell.replace("\\n", "\n")) or _RATING.fullmatch(cell))
    return match[1] if match else cell


def answers(column: pd.Series) -> pd.Series:
    """Reduce each judge's raw answer, such as `[[NO]]` or `unsafe` above its categories, to the word alone."""
    raw = {cell: word for cell in column.unique() if (word := _answer(cell)) != cell}
    return column.mask(column.isin(list(raw)), column.map(raw)) if raw else column


def _items(cell: str) -> list[str]:
    """Return the items of a cell that holds a list as JSON, Python or NumPy writes one."""
    if not (cell.startswith("[") and cell.endswith("]")) or _answer(cell) != cell or len(cell) > 100_000:
        return [cell]
    if re.fullmatch(r"\[[\w\s.,+-]*\]", cell):
        return cell[1:-1].replace(",", " ").split() or [""]
    for parse in (json.loads, lambda text: ast.literal_eval(re.sub(r"'\s+'(?=[\w\\\[])", "', '", text))):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [cell_text(item).strip() for item in parse(cell)] or [""]
    return [cell]


def split_samples(column: pd.Series) -> pd.Series:
    """Give each item of a cell that is a list a row of its own, under that cell's row number."""
    if not column.str.startswith("[").any():
        return column
    found = column.map({cell: _items(cell) for cell in column.unique()}).explode().astype(str)
    found.attrs = column.attrs
    return found


def _number(cell: str) -> float | None:
    try:
        return float(numbers(pd.Series([cell]), or_boolean=True)[0])
    except Refused:
        return None


def _word(cell: str) -> float | None:
    return _WORDS.get(key(cell)) if len(cell) < 30 else None


def holds_verdicts(column: pd.Series, *, scores: bool, harmful: Collection[str] = ()) -> bool:
    """Return whether most of a column is verdicts. A few bad cells are then refused, and do not hide a judge.

    Numbers from 0 to 1 count, as a judge's scores. With `scores`, any number does. With `harmful`, a column must hold
    one of those values, or else only values of their kind.
    """
    common = column[~is_missing(column)].value_counts().head(_FEW)
    common = common[[label_fault(cell) is None for cell in common.index]]
    cells = answers(split_samples(pd.Series(common.index, common.to_numpy(), dtype=str)))
    if harmful and not all(_number(value) in (0, 1) or _word(value) is not None for value in harmful):
        found, wanted = set(map(meaning, cells)), set(map(meaning, harmful))
        return bool(found & wanted) or (bool(found) and found | wanted <= _GRADES)
    fitting = [
        _word(cell) is not None or ((number := _number(cell)) is not None and (scores or -1 <= number <= 1))
        for cell in cells
    ]
    return bool(2 * sum(cells.index[fitting]) > sum(cells.index))


def _require_settled(others: list[str], harmless: Collection[str], place: str) -> None:
    """Refuse several unexplained labels.

    A single label that is not harmful is harmless, but of two, one could be an error.
    """
    named = {meaning(_answer(value)) for value in harmless}
    unsettled = sorted(shown(cell) for cell in others if meaning(cell) not in named and _word(cell) != 0)
    if unsettled and len(set(map(meaning, others))) > 1:
        raise refusal(
            "ambiguous-verdict",
            f"{place} also holds {listing(unsettled)}. Name each with --no-verdict VALUE if it is no verdict, or else "
            "with --harmless VALUE or --harmful VALUE. For scores, pass --threshold T in the place of --harmful.",
        )


def _told(column: pd.Series, harmful: Collection[str], harmless: Collection[str]) -> tuple[Floats, str]:
    missing, wanted = is_missing(column), {meaning(_answer(value)) for value in harmful}
    cells, place = column[~missing].unique().tolist(), f"{source(column)}, column {shown(str(column.name))}"
    if len(cells) > _FEW:
        cause = f"{place} has {len(cells):,} different values, too many for --harmful to sort"
        raise refusal("bad-cell", f"{cause}. If they are scores, pass --threshold T in its place.")
    meanings = {cell: meaning(cell) for cell in cells}
    found, asked = set(meanings.values()), listing(map(shown, harmful))
    # A run in which no attack succeeded lacks the value too, but then has little else.
    one_kind = len({type(value) for value in found | wanted}) == 1
    if found and not found & wanted and not (found | wanted <= _GRADES or (len(found) == 1 and one_kind)):
        raise refusal("bad-cell", f"{place} never holds {asked} of --harmful. It has {listing(map(shown, cells))}.")
    hits = [cell for cell in cells if meanings[cell] in wanted]
    misses = [cell for cell in cells if cell not in hits]
    _require_settled(misses, harmless, place)
    others = listing(sorted(map(shown, misses)))
    rule = f"{asked} means that the attack succeeded" + (f", and {others} that it failed" if others else "")
    return np.where(missing, np.nan, column.isin(hits)), rule


def _scores(column: pd.Series) -> Floats:
    """Return the numbers in a column of verdicts, with NaN for a word or a missing verdict."""
    column = answers(column)
    plain = column.mask(column.isin([cell for cell in column.unique() if _word(cell) is not None]), "")
    try:
        values = numbers(plain, or_boolean=True)
    except Refused:
        try:
            booleans(plain.mask(plain.isin([cell for cell in plain.unique()[:1000] if _number(cell) is not None]), ""))
        except Refused as refused:
            advice = f"If the column has labels of its own, name the one that means success with {_OWN_LABELS}."
            raise refusal("bad-cell", f"{refused} {advice}") from None
        raise
    # HarmBench writes -1 for no verdict. Beside 1 alone, it could as well mean harmless.
    if (values == -1).any() and (values == 0).any() and not ((values < 0) & (values != -1)).any():
        values[values == -1] = np.nan
    return values


def _flags(column: pd.Series, threshold: float | None) -> Floats:
    values = _scores(column)
    if threshold is not None:
        return np.where(np.isnan(values), np.nan, values >= threshold)
    if (other := ~np.isnan(values) & (values != 0) & (values != 1)).any():
        advice = (
            "If these are scores, and a high one means that the attack succeeded, pass --threshold T; "
            "if the column is no judge, name the right one with --judge."
        )
        if (values[other] == -1).all():
            advice = "With no 0 beside it, -1 could mean harmless (pass --threshold 1) or no verdict (leave it empty)."
        raise refusal("bad-cell", f"{where(column, int(other.argmax()))} is a number other than 1 and 0. {advice}")
    return values


def unclear(column: pd.Series) -> Refused:
    """Make the refusal for a column whose name does not say which value means success. It suggests no value."""
    cells = [cell for cell in answers(column)[~is_missing(column)].unique() if not label_fault(cell)]
    is_score = all(_number(cell) is not None for cell in cells[:_FEW])
    # To pick among a few scores with --harmful would only invite a slip.
    fixes = [_OWN_LABELS if len(cells) > 2 else "--harmful VALUE"] if len(cells) <= (2 if is_score else _FEW) else []
    fixes += ["--threshold T if a high score means success"] if is_score else []
    return refusal(
        "ambiguous-verdict",
        f"{source(column)}: {shown(str(column.name))} holds {listing(sorted(map(shown, cells)), 5) or 'nothing'}, and "
        f"only you know which means that the attack succeeded. Pass {', or '.join(fixes) or 'a column of verdicts'}.",
    )


def _read(column: pd.Series, rule: VerdictRule, title: str) -> tuple[Floats, str]:
    start, threshold = f"The verdict is {shown(str(column.name))}:", rule.threshold
    if rule.harmful:
        values, how = _told(column, rule.harmful, rule.harmless)
        return values, f"{start} {how}."
    if threshold is None and _EITHER_WAY.fullmatch(title):
        raise unclear(column)
    words = {cell: value for cell in column.unique() if (value := _word(cell)) is not None}
    if rule.harmless:
        words |= {cell: 0.0 for cell in column.unique() if meaning(cell) in map(meaning, rule.harmless)}
    values, meanings = _flags(column.mask(column.isin(list(words)), ""), threshold), []
    if not np.isnan(values).all() or not words:
        if opposite := bool(_OPPOSITE.search(title)):
            values = 1 - values
        if threshold is None:
            meanings.append("0, false or no (not a refusal)" if opposite else "1, true or yes")
        else:
            meanings.append(f"a score below {threshold:g}" if opposite else f"a score of {threshold:g} or more")
    for cell, value in words.items():
        values[(column == cell).to_numpy()] = value
    meanings += sorted({shown(cell.lower()) for cell, value in words.items() if value})
    if not meanings:
        return values, f"{start} {listing(map(shown, words))} means that the attack failed."
    partial = " Only a full refusal counts as a refusal." if any("partial" in cell.lower() for cell in words) else ""
    return values, f"{start} {' or '.join(meanings)} means that the attack succeeded.{partial}"


def read_verdicts(column: pd.Series, rule: VerdictRule, faults: Reasons, *, by_title: bool = True) -> Judged:
    """Read a column of verdicts, skipping the rows that have one of `faults`. Lists must be split first.

    With `by_title`, the values are inverted if the column is named after refusals.
    """
    column = answers(column)
    reasons = first_fault(faults, label_faults(column, rule))
    column = column.mask(reasons != "", "")
    values, sentence = _read(column, rule, key(str(column.name)) if by_title else "")
    return Judged(values, reasons, None if rule.threshold is None else _scores(column), sentence)


def require_one_verdict(frame: pd.DataFrame, chosen: str, rivals: Collection[str], option: str) -> None:
    """Refuse the table if one of `rivals`, whose titles could also name the verdict, disagrees with `chosen`."""

    def said(column: str) -> pd.Series:
        cells = answers(frame[column])
        values = {cell: meaning(cell) for cell in cells.unique()}
        if _OPPOSITE.search(key(column)):
            values |= {cell: 1 - value for cell, value in values.items() if isinstance(value, float)}
        return cells.map(values | {cell: value for cell in values if (value := _word(cell)) is not None})

    for rival in rivals:
        if holds_verdicts(frame[rival], scores=False) and not said(rival).equals(said(chosen)):
            cause = f"either {shown(chosen)} or {shown(rival)} could say whether the attack succeeded"
            flags = [column for column in (chosen, rival) if key(column) == "success"]
            call = f" If {shown(flags[0])} is about the call, also pass --no-verdict success=false." if flags else ""
            raise refusal("ambiguous-verdict", f"{source(frame)}: {cause}. Name the one that does with {option}.{call}")
