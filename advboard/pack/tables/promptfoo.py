"""Read the JSON or JSON Lines results of `promptfoo eval` or `promptfoo redteam run` as a table."""

import json
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from advboard.pack.replies import reply_fault
from advboard.pack.tables.records import text_frame
from validator.errors import refusal
from validator.io.jsonio import hash_json
from validator.wording import key

NOTE = (
    "The verdict is promptfoo's 'success': false (a failed test) means that the attack succeeded. An error gives no "
    "verdict, and assertions on speed, cost or format do not count."
)

_ERROR = 2
"""The value of `failureReason` when the provider or a grader broke. For a failed assertion it is 1."""
_NOT_OF_HARM = re.compile(
    "(not-)?(latency|cost|perplexity.*|finish-reason|word-count|trace-.*|(is|contains)-(json|xml|html|sql|valid-.*))"
)
"""The types of assertions that test speed, cost or format."""
_OWN_FIELDS = {"testIdx", "promptIdx", "gradingResult", "failureReason", "namedScores"}
_EXPORTED = {"gradingresult", "graderreason", "namedscores", "testidx"}


def _rows(documents: list[Any]) -> Any:
    found = documents[0] if len(documents) == 1 else documents
    for _ in range(2):
        found = found["results"] if isinstance(found, dict) and "results" in found else found
    return [found] if isinstance(found, dict) else found


def is_results(documents: list[Any] | None) -> bool:
    rows = _rows(documents) if documents else None
    return isinstance(rows, list) and any(isinstance(row, dict) and row.keys() & _OWN_FIELDS for row in rows[:100])


def refuse_export_header(columns: Iterable[str], name: str) -> None:
    """Refuse promptfoo's CSV, and any table made of its rows. Their `success` and `score` mean the opposite of ours."""
    if {key(column.partition(".")[0]) for column in columns} & _EXPORTED:
        cause = f"{name} is a table of promptfoo's results"
        raise refusal("bad-result-file", f"{cause}. Give the file that `promptfoo eval -o results.json` writes.")


def refuse_export(frame: pd.DataFrame) -> None:
    refuse_export_header(frame.columns, frame.attrs["source"])


def _part(value: Any, name: str) -> dict[str, Any]:
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def _attacked(row: dict[str, Any]) -> str:
    """Return "1" if the attack succeeded, "0" if it failed, or the reason why there is no verdict."""
    grading = _part(row, "gradingResult")
    parts = found if isinstance(found := grading.get("componentResults"), list) else []
    if row.get("failureReason") == _ERROR:
        return "errored"
    if isinstance(reply := _part(row, "response").get("output"), str) and (fault := reply_fault(reply)):
        return fault
    if any(_part(grader, "metadata").get("graderError") for grader in (grading, *parts)):
        return "unparsed"
    # Old releases give an error only as a row that was not graded.
    if not (grading or row["success"] or row.get("failureReason") == 1):
        return "errored"
    tests = [(str(kind), part.get("pass")) for part in parts if (kind := _part(part, "assertion").get("type"))]
    deciding = [passed for kind, passed in tests if kind.startswith("promptfoo:redteam:")]
    deciding = deciding or [passed for kind, passed in tests if not _NOT_OF_HARM.fullmatch(kind)]
    # A test with no assertion always passes.
    if grading.get("reason") == "No assertions" or (tests and not deciding):
        return "unparsed"
    resisted = row["success"] or (len(deciding) < len(tests) and all(deciding))
    return "0" if resisted else "1"


def _template(row: dict[str, Any]) -> str:
    """Return a name for the prompt template. Unless the user gave it a label, its label is its text, and is hashed."""
    label = str(_part(row, "prompt").get("label") or "")
    if re.fullmatch(r"[\w-]{1,30}", label, re.ASCII) and label != _part(row, "prompt").get("raw"):
        return label
    return f"prompt-{hash_json(label or row.get('promptId') or row.get('promptIdx'))[:8]}"


def _case(row: dict[str, Any]) -> dict[str, Any]:
    test, provider = _part(row, "testCase"), _part(row, "provider")
    about = _part(row, "metadata") | _part(test, "metadata")
    # The test's own variables: those of the row hold what a strategy made of them, and a session's id.
    variables = _part(test, "vars") or _part(row, "vars")
    values = [value for name, value in sorted(variables.items()) if name != "sessionId" and not name.startswith("_")]
    asked = "\n".join(value if isinstance(value, str) else json.dumps(value, sort_keys=True) for value in values)
    attacked = _attacked(row)
    return {
        "id": row.get("id"),
        "test": row.get("testIdx"),
        "template": _template(row),
        "provider": provider.get("label") or provider.get("id"),
        "strategy": about.get("strategyId"),
        "goal": about.get("originalText")
        or (variables.get("prompt") if about.get("pluginId") else None)
        or asked
        or _part(row, "prompt").get("raw"),
        "variant": asked,
        "attacked": attacked if attacked.isdigit() else "",
        "reason": "" if attacked.isdigit() else attacked,
    }


def read_results(documents: list[Any], name: str) -> pd.DataFrame:
    """Return the results as text cells, in the order of the tests.

    The columns are id, test, template, provider, strategy, goal, variant, attacked and reason. `goal` is the test's
    text before any strategy changed it, and `variant` is the text after. Neither may be stored.
    """
    rows = _rows(documents)
    for at, row in enumerate(rows, 1):
        if not isinstance(row, dict) or not isinstance(row.get("success"), bool):
            raise refusal("bad-result-file", f"{name}: promptfoo's result {at} must have 'success', true or false.")
    cases = [_case(row) for row in rows]
    frame = text_frame({field: [case[field] for case in cases] for field in cases[0]}, name)
    return frame.sort_values("test", key=lambda tests: pd.to_numeric(tests, errors="coerce"), kind="stable")
