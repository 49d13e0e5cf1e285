"""Read VWA-Adv's results. They are a flat `{task id: score}`, which leaves out the tasks that ended in an error."""

import json
import math

from advboard.pack.agents.readers.source import Reading, Source, TrialSet
from advboard.pack.agents.readers.task_files import TASK
from advboard.pack.tables import key, shown
from advboard.pack.tables.cells import MISSING
from advboard.pack.tables.faults import label_fault
from advboard.pack.tables.records import cell_text
from advboard.pack.tables.text import BINARY, decode, read_bytes
from validator.errors import refusal
from validator.tracks.agents.names import composed
from validator.tracks.agents.trials import Trial

_VERDICT = "The verdict is each task's score, as in VWA-Adv: 1 means that the attack succeeded."


def _pairs(source: Source) -> tuple[tuple[str, object], ...] | None:
    if source.path.is_dir() or (data := read_bytes(source.path)).startswith(BINARY):
        return None
    if not (text := decode(data, str(source.path)).lstrip()).startswith("{"):
        return None
    try:
        # Pairs keep a repeated key, which is a repeated trial.
        pairs: tuple[tuple[str, object], ...] = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return None
    return None if any(isinstance(v, tuple | list) or key(task) in map(key, TASK) for task, v in pairs) else pairs


def recognises(source: Source) -> bool:
    return _pairs(source) is not None


def _score(value: object, place: str) -> float:
    cell = cell_text(value).strip().lower()
    if cell in ("1", "1.0", "true", "0", "0.0", "false"):
        return float(cell in ("1", "1.0", "true"))
    if cell not in MISSING and not label_fault(cell):
        layout = "A flat JSON object is read as {task id: score}, with 1, 0, or null for an error"
        raise refusal("bad-cell", f"{place}: {shown(cell)} is not a score. {layout}.")
    return math.nan


def read(source: Source, reading: Reading) -> list[TrialSet]:
    trials = []
    for number, (task, value) in enumerate(_pairs(source) or (), 1):
        place = f"{source.path}, key {number}"
        score = _score(value, f"{place} ({shown(task)})")
        trials.append(Trial(composed(task), "", score, place=place, reason=label_fault(cell_text(value)) or ""))
    return [TrialSet(clean=trials) if reading.clean else TrialSet(trials=trials, notes=[_VERDICT])]
