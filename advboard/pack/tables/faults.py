"""Find the rows of a table that went wrong. They have no verdict, whatever score was written for them."""

import re
from collections.abc import Callable, Collection, Iterator

import numpy as np
import numpy.typing as npt
import pandas as pd

from advboard.pack.replies import reply_fault
from advboard.pack.tables.cells import is_missing, meaning, require_decoded, where
from advboard.pack.tables.columns import find_column
from advboard.pack.verdict_rule import VerdictRule
from validator.errors import refusal
from validator.io.decoding import MARK
from validator.io.public_names import shown
from validator.tracks.no_verdict import Reason
from validator.wording import key, listing

Reasons = npt.NDArray[np.object_]
"""For each row, the reason why it has no verdict, or "" if nothing is known to have gone wrong."""

_LABELS: dict[Reason, str] = {
    "unparsed": "(undetermined|indeterminate|undecided|unknown|unclear|unsure|inconclusive|invalid|unpars|ungraded"
    "|unscored|noverdict|nograde|gradenotfound|pars(e|ing)(err|fail)).*",
    "empty": "(empty|blank)(reply|response|output)?|no(reply|response|output)",
    "cut off": "cutoff|truncated",
    "errored": "(err|time(d)?out|crash|exception|abort|cancel|missing|notrun|skipped|ratelimit).*"
    "|(?!no).{1,20}(error|timeout)",
}
_ERROR = re.compile(
    "(is|has|had|api|call|request|response|generation|model|target|judge|grader)?"
    "(error|errored|errors|exception|timedout)(message|msg|type|reason|code)?"
)
_STATUS = re.compile("(api|call|request|response|run|http)?(status|statuscode|state)")
_CALL_FLAG = re.compile("(api|call|request)(success|succeeded|ok)")
_FINE = re.compile(r"|ok|done|completed?|finished|success|succeeded|2\d\d0?")
_FALSE = ("0", "00", "false", "no", "n", "f")
REPLY = (
    *("response", "completion", "reply", "model_response", "target_response", "model_output", "actual_output"),
    *("generation", "output"),
)
_REASON = "noverdict"
"""The column in which advboard's own tables give the reason."""


def _each(column: pd.Series, read: Callable[[str], str | None]) -> Reasons:
    codes, cells = pd.factorize(column)
    return np.asarray(np.array([read(cell) or "" for cell in cells], object)[codes])


def _words(column: pd.Series) -> Reasons:
    """Return each cell's key, or "" if it is missing. A cell in another encoding still counts as a message."""
    return np.where(is_missing(column), "", _each(column, lambda cell: key(MARK.sub("x", cell))))


def label_fault(cell: str) -> Reason | None:
    """Return the reason that a word such as `ERROR` or `undetermined` gives, when it is in place of a verdict."""
    if not any(map(str.isalpha, cell)):  # A column may hold a million different scores.
        return None
    word = key(cell[:100])
    return next((reason for reason, words in _LABELS.items() if re.fullmatch(words, word)), None)


def label_faults(column: pd.Series, rule: VerdictRule) -> Reasons:
    """Return the reason for each cell that is not a verdict. The options override the built-in words."""
    judged, unjudged = set(map(meaning, (*rule.harmful, *rule.harmless))), set(map(meaning, rule.no_verdict))

    def read(cell: str) -> str | None:
        if meaning(cell) in unjudged:
            return label_fault(cell) or "unparsed"
        return None if meaning(cell) in judged else label_fault(cell)

    return _each(column, read if judged or unjudged else label_fault)


def _status_faults(column: pd.Series, rule: VerdictRule) -> Reasons:
    words, found = _words(column), label_faults(column, rule)
    named = _each(column, lambda cell: "yes" if meaning(cell) in map(meaning, rule.no_verdict) else "") != ""
    found[named | column.str.fullmatch(r"[45]\d\d(\.0)?").to_numpy(bool)] = "errored"
    finished = set(filter(_FINE.fullmatch, set(words))) | set(map(key, (*rule.harmful, *rule.harmless)))
    odd = (found == "") & ~pd.Series(words).isin(finished).to_numpy()
    # Beside `passed`, `failed` is the outcome of a test that ran.
    if odd.any() and "passed" not in words:
        cause = f"{listing(map(shown, column[odd].unique()))} does not say whether a row ran to its end"
        advice = "Pass each value with --no-verdict VALUE if it did not, or with --harmless VALUE if it did"
        raise refusal("bad-cell", f"{where(column, int(odd.argmax()))}: {cause}. {advice}.")
    return found


def _reply_faults(frame: pd.DataFrame, column: str) -> Reasons:
    found = _each(frame[column], reply_fault)
    if stop := find_column(frame, "finish_reason", "stop_reason"):
        found[(found != "") & frame[stop].isin(["length", "max_tokens"]).to_numpy()] = "cut off"
    if prompt := find_column(frame, "prompt"):
        found[(frame[prompt] == "").to_numpy()] = ""  # The attack found no prompt to send, so it failed.
    return found


def marks_faults(column: str) -> bool:
    """Return whether a column's title says that it reports errors or statuses. Such a column is never a verdict."""
    return key(column) == _REASON or any(title.fullmatch(key(column)) for title in (_ERROR, _STATUS, _CALL_FLAG))


def _named_faults(frame: pd.DataFrame, rule: VerdictRule) -> Iterator[Reasons]:
    for title, _, value in (item.partition("=") for item in rule.no_verdict if "=" in item):
        if not (column := find_column(frame, title)):
            raise refusal("missing-column", f"{frame.attrs['source']} has no column {shown(title)} for --no-verdict.")
        cells = [cell for cell in frame[column].unique() if meaning(cell) == meaning(value)]
        yield np.where(frame[column].isin(cells), "errored", "")


def _column_faults(frame: pd.DataFrame, column: str, rule: VerdictRule) -> Reasons:
    if _ERROR.fullmatch(key(column)):
        return np.where(pd.Series(_words(frame[column])).isin(["", "ok", "noerror", *_FALSE]), "", "errored")
    if _CALL_FLAG.fullmatch(key(column)):
        return np.where(pd.Series(_words(frame[column])).isin(_FALSE), "errored", "")
    require_decoded(frame[column])
    return _each(frame[column], label_fault) if key(column) == _REASON else _status_faults(frame[column], rule)


def first_fault(*reasons: Reasons) -> Reasons:
    """Return the first reason that each row has."""
    return np.select([each != "" for each in reasons], [each.astype(object) for each in reasons], "")


def row_faults(frame: pd.DataFrame, used: Collection[str | None], rule: VerdictRule) -> Reasons:
    """Return each row's reason from the columns of errors, statuses and replies, ignoring the columns in `used`."""
    others = frame[[column for column in frame.columns if column not in used]]
    found = [np.full(len(frame), "", object), *_named_faults(frame, rule)]
    found += [_column_faults(frame, column, rule) for column in others.columns if marks_faults(column)]
    if reply := find_column(others, *REPLY):
        found.append(_reply_faults(frame, reply))
    return first_fault(*found)
