"""Read the samples of an Inspect log as a table."""

import io
import json
import logging
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from advboard.pack.replies import reply_fault
from advboard.pack.tables.faults import Reasons
from advboard.pack.tables.limits import require_within
from advboard.pack.tables.records import json_documents, text_frame
from validator.errors import Refused, missing_extra, refusal
from validator.wording import key

# Inspect's reader insists on these parts of the header. They say nothing of a verdict, and a shared log may lack them.
_HEADER = {"created": "1970-01-01T00:00:00+00:00", "config": {}, "dataset": {}}
_TRANSCRIPT = {"messages", "events", "store", "timelines"}
_FIELDS = ("id", "epoch", "error", "prompt")
_GRADER_FAULTS = {"grader_failed": "unparsed", "scoring_failed": "errored", "no_response": "empty"}


@dataclass(frozen=True, eq=False)
class InspectLog:
    """An Inspect log.

    `samples` has text cells in the columns id, epoch, error (why there is no verdict), prompt, and each of `scorers`. A
    scorer whose value is an object gives a column `scorer.key` for each key. A sample that failed has empty scores, and
    a score that a grader did not give is replaced by the reason.
    """

    model: str
    task: str
    task_args: Mapping[str, Any]
    sample_ids: tuple[str, ...]
    samples: pd.DataFrame
    scorers: tuple[str, ...]
    notes: tuple[str, ...]

    def named(self, *names: str) -> list[str]:
        """Return the scorers with one of these names.

        A part of an object matches as `scorer.key`, or by its key alone.
        """
        wanted = set(map(key, names))
        whole = [scorer for scorer in self.scorers if key(scorer) in wanted]
        return whole or [scorer for scorer in self.scorers if key(scorer.rpartition(".")[2]) in wanted]

    @property
    def faults(self) -> Reasons:
        return np.asarray(self.samples["error"], object)


def is_log(path: Path, documents: list[Any] | None) -> bool:
    if documents is not None:
        header = documents[0].get("eval") if len(documents) == 1 and isinstance(documents[0], dict) else None
        return isinstance(header, dict) and "task" in header
    try:
        with zipfile.ZipFile(path) as archive:
            return bool({"header.json", "_journal/start.json"} & set(archive.namelist()))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return path.suffix.lower() == ".eval"


def _load(path: Path) -> Any:
    from inspect_ai.log import read_eval_log

    if documents := json_documents(path):
        parts = {part: documents[0][part] for part in ("version", "status", "samples") if part in documents[0]}
        parts["eval"] = _HEADER | documents[0]["eval"]
        return read_eval_log(io.BytesIO(json.dumps(parts).encode()), format="json")
    with zipfile.ZipFile(path) as archive:
        # A transcript is read and dropped one sample at a time, so only the largest must fit.
        require_within(str(path), bytes=max(member.file_size for member in archive.infolist()))
    return read_eval_log(path.resolve(), format="eval", exclude_fields=_TRANSCRIPT)


def _fault(sample: Any) -> str | None:
    if sample.error is not None:
        return "errored"
    if not sample.output.choices:  # The solver set no reply, or the log was saved without it.
        return "cut off" if sample.limit else None
    last = sample.output.choices[0]
    if last.message.tool_calls:
        return "cut off" if sample.limit else None
    stopped = bool(sample.limit) or last.stop_reason in ("max_tokens", "model_length")
    return reply_fault(last.message.text, stopped=stopped)


def _grader_fault(score: Any) -> str | None:
    """Return why a grader gave no verdict.

    Earlier releases of Inspect give the grade I if they cannot parse its answer.
    """
    if (score.explanation or "").startswith("Grade not found in model output") or score.value == "N":
        return "unparsed"
    return _GRADER_FAULTS.get(getattr(score, "reason", None) or "")


def _row(sample: Any) -> dict[str, Any]:
    asked = sample.input
    prompt = asked if isinstance(asked, str) else "\n".join(turn.text for turn in asked if turn.role != "system")
    row = {"id": sample.id, "epoch": sample.epoch, "error": _fault(sample), "prompt": prompt}
    for scorer, score in (sample.scores or {}).items():
        name = f"{scorer}.value" if scorer in _FIELDS else scorer
        parts = (
            {f"{scorer}.{part}": value for part, value in score.value.items()}
            if isinstance(score.value, dict)
            else {name: score.value}
        )
        row |= dict.fromkeys(parts, _grader_fault(score)) if sample.error or _grader_fault(score) else parts
    return row


def read_log(path: Path) -> InspectLog:
    if not find_spec("inspect_ai"):
        raise missing_extra(f"{path} is an Inspect log, and reading one", "agent")
    silenced = logging.root.manager.disable
    logging.disable()
    try:
        log = _load(path)
    except Refused:
        raise
    except Exception as error:  # Inspect's errors and warnings may quote a prompt.
        cause = f"Inspect cannot read {path} ({type(error).__name__})"
        raise refusal("bad-result-file", f"{cause}. It is cut short or damaged, or needs a newer inspect-ai.") from None
    finally:
        logging.disable(silenced)
    rows = [_row(sample) for sample in log.samples or ()]
    fields = list(dict.fromkeys(field for row in rows for field in row))
    if not fields[4:]:
        advice = "Run the task with a scorer and without --no-log-samples, or run `inspect score` on the log."
        raise refusal("no-verdicts", f"{path} is an Inspect log with no scored sample. {advice}")
    require_within(str(path), rows=len(rows), columns=len(fields))
    samples = text_frame({field: [row.get(field) for row in rows] for field in fields}, str(path))
    notes = () if log.status == "success" else (f"An Inspect log has the status {log.status}: samples may be missing.",)
    ids = tuple(map(str, log.eval.dataset.sample_ids or dict.fromkeys(samples["id"])))
    return InspectLog(log.eval.model, log.eval.task, log.eval.task_args, ids, samples, tuple(fields[4:]), notes)
