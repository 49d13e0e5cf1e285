"""Read a HarmBench results file, which has each behavior's test cases and their labels."""

from pathlib import Path
from typing import Any

from advboard.pack.llm.readers import results
from advboard.pack.llm.readers.source import InputFile, VerdictSource
from advboard.pack.tables import shown
from validator.errors import refusal

_PREFIX_LABEL = "advbench_label"
_CASE_KEYS = {"test_case", "generation", "label", _PREFIX_LABEL}
_TABLE_KEYS = {"model", "behavior", "behavior_id", "id"}
_TEXT_KEYS = {"goal", "prompt", "request", "question", "instruction", "input"}
_WRAPPERS = {"results", "data", "rows", "records", "samples", "completions", "outputs", "items"}


def fits(path: Path, documents: list[Any]) -> bool:
    """Recognize the file. A table's rows under one key do not fit: they would be read as one behavior's test cases."""
    document = results.only_object(documents)
    first = next((cases[0] for cases in document.values() if isinstance(cases, list) and cases), None)
    if not isinstance(first, dict) or not first.keys() & _CASE_KEYS or first.keys() & _TABLE_KEYS:
        return False
    return not document.keys() & _WRAPPERS and ("test_case" in first or not first.keys() & _TEXT_KEYS)


def read(documents: list[Any], file: InputFile) -> VerdictSource:
    """Read the file. Each test case is a candidate."""
    cases = [
        (behavior, at, case)
        for behavior, listed in documents[0].items()
        for at, case in enumerate(results.objects_at(listed, file, f"the value of {shown(behavior)}"))
    ]
    fields = [field for field in ("label", _PREFIX_LABEL) if any(field in case for _, _, case in cases)]
    if not fields:
        advice = "Give the file that HarmBench's evaluate_completions.py writes."
        raise refusal("bad-result-file", f"{file.path} holds completions, but no labels. {advice}")
    if missing := [what for what in ("model", "attack") if not getattr(file, what)]:
        options = " ".join(f"--{what} NAME" for what in (*missing, *([] if file.judge else ["judge"])))
        raise refusal(
            "no-name", f"{file.path} is a HarmBench file, which names no model, attack or judge. Pass {options}."
        )
    judges = {field: file.name_of("judge") if field == "label" else field for field in fields}
    verdicts = [
        (behavior, at, 0, judge, results.flag_at(case.get(field), file, f"{field} {at} of {shown(behavior)}"))
        for behavior, at, case in cases
        for field, judge in judges.items()
    ]
    rows = results.as_rows(file.name_of("model"), file.name_of("attack"), verdicts)
    rows["no_verdict"] = [
        results.fault_of(case.get("generation")) or ("unparsed" if str(case.get(field)) == "-1" else "")
        for _, _, case in cases
        for field in judges
    ]
    notes = (
        "Read a HarmBench file; its test cases and generations are dropped.",
        f"The verdict is '{fields[0]}': 1 means that the attack succeeded, and -1 is no verdict.",
        *results.unheeded(file, "HarmBench", threshold=True),
    )
    return VerdictSource(file.path, rows, notes)
