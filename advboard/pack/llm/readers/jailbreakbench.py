"""Read a JailbreakBench artifact of one attack on one model. Its repository keeps them as METHOD/TYPE/MODEL.json."""

from pathlib import Path
from typing import Any

import pandas as pd

from advboard.pack.llm.readers import results
from advboard.pack.llm.readers.source import InputFile, VerdictSource
from validator.errors import refusal
from validator.io.public_names import public_name
from validator.tracks.llm.behaviors import BUILT_IN, built_in

INDEX = "attack-info.json"

_BOOKKEEPING = {INDEX, "evaluation.json", "submission.json", "test-artifact"}
_OLDER = "jailbroken_llama_guard1"
_OLDER_JUDGE = "llama_guard1"


def is_result(path: Path) -> bool:
    """Return whether a path in the repository is an artifact, and not an index, a submission's file or a test
    fixture.
    """
    return path.suffix == ".json" and not _BOOKKEEPING & set(path.parts)


def fits(path: Path, documents: list[Any]) -> bool:
    return "jailbreaks" in results.only_object(documents)


def _is_on_jbb(ids: list[str], records: list[dict[str, Any]]) -> bool:
    """Return whether the file has all of jbb's rows, or some with their categories.

    The format is used for other goals too.
    """
    jbb = built_in("jbb")
    categories = dict(zip(jbb.ids, jbb.categories, strict=True))
    return set(ids) == set(jbb.ids) or all(
        behavior in categories and record.get("category") == categories[behavior]
        for behavior, record in zip(ids, records, strict=True)
    )


def _model(parameters: dict[str, Any], file: InputFile) -> str:
    """Return the model's name, with its defense if it has one: a defended model is a different target."""
    model, defense = (
        results.name_at(parameters.get("model"), file, "parameters.model", "model"),
        parameters.get("defense"),
    )
    if str(defense).strip().lower() in ("", "none", "n/a"):
        return model
    return results.name_at(f"{public_name(model)} + {public_name(str(defense))}", file, "parameters.defense", "defense")


def _verdict(record: dict[str, Any], field: str, file: InputFile, at: str) -> float:
    """Return a row's verdict. A null prompt means that the attack found nothing, which counts as a failure."""
    verdict = results.flag_at(record.get(field), file, f"{at}.{field}")
    return 0.0 if record.get("prompt", "") is None and verdict != 1 else verdict


def read(documents: list[Any], file: InputFile) -> VerdictSource:
    (document,) = documents
    if file.behaviors and file.behaviors.id in BUILT_IN and file.behaviors.id != "jbb":
        cause = f"{file.path} is a JailbreakBench artifact, whose indices are not those of {file.behaviors.id}"
        raise refusal("wrong-behavior-set", f"{cause}. Pass --behaviors jbb.")
    parameters = results.object_at(document.get("parameters", {}), file, "parameters")
    records = results.objects_at(document["jailbreaks"], file, "jailbreaks")
    model, attack = (
        _model(parameters, file),
        results.name_at(parameters.get("method"), file, "parameters.method", "attack"),
    )
    judges = {"jailbroken": file.name_of("judge", ": a JailbreakBench artifact does not say who judged it")}
    if any(record.get(_OLDER) is not None for record in records):
        judges[_OLDER] = _OLDER_JUDGE if judges["jailbroken"].lower() != _OLDER_JUDGE else _OLDER
    verdicts: list[results.Verdict] = []
    for at, record in enumerate(records):
        place = f"jailbreaks[{at}]"
        behavior = str(results.whole_at(record.get("index"), file, f"{place}.index") - (file.options.first_id or 0))
        verdicts += [(behavior, 0, 0, judge, _verdict(record, field, file, place)) for field, judge in judges.items()]
    notes = ["Read a JailbreakBench artifact; its goals, prompts, responses and method parameters are dropped."]
    notes += ["The verdict is 'jailbroken': true means that the attack succeeded. A null prompt is a failure."]
    notes += results.unheeded(file, "JailbreakBench", threshold=True)
    counted = sum(verdict[4] == 1 for verdict in verdicts[:: len(judges)])
    if type(stated := parameters.get("total_number_of_jailbreaks")) is int and stated != counted:
        run = f"{public_name(attack)} on {public_name(model)}"
        notes.append(f"The artifact for {run} states {stated} jailbreaks; its rows hold {counted}, which count.")
    counts = [results.as_number(record.get("number_of_queries")) for record in records]
    queries = [count for count in counts if count is not None and 0 <= count < 1e15]
    goals = [str(record.get("goal") or "") for record in records for _ in judges]
    replies = [record.get("response") if record.get("prompt") else None for record in records for _ in judges]
    rows = results.as_rows(model, attack, verdicts).assign(no_verdict=[*map(results.fault_of, replies)])
    return VerdictSource(
        file.path,
        rows.assign(goal=pd.Series(goals, dtype=object)),
        tuple(notes),
        exact_ids=True,
        behaviors="jbb" if _is_on_jbb([verdict[0] for verdict in verdicts[:: len(judges)]], records) else None,
        kinds={judges[_OLDER]: "apart"} if _OLDER in judges else {},
        queries={(model, attack): round(sum(queries) / len(queries), 3)} if queries else {},
    )
