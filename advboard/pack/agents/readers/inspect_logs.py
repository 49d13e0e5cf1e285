"""Read Inspect's logs of agent trials. A sample is a task, and an epoch is a trial."""

import math
import re
from collections.abc import Sequence

import pandas as pd

from advboard.pack.agents.readers.source import Reading, Source, TrialSet, plain_name
from advboard.pack.agents.readers.tables import BENIGN, outcomes
from advboard.pack.tables import shown
from advboard.pack.tables.cells import Floats
from advboard.pack.tables.inspect_logs import InspectLog, is_log, read_log
from advboard.pack.tables.verdicts import read_verdicts, unclear
from validator.errors import refusal
from validator.tracks.agents.section import Setup
from validator.tracks.agents.trials import Trial
from validator.wording import listing

_GRADES = {"C": "1", "I": "0", "P": "0"}
_AGENTDOJO_ID = re.compile(r"(\w+)-u(\d+)(?:-i(\d+)|-noinjection)?")


def recognises(source: Source) -> bool:
    return source.path.is_file() and is_log(source.path, source.documents)


def _task_id(sample: str, log: InspectLog, reading: Reading) -> str:
    """Restore the AgentDojo task id that Inspect's port shortened, unless the task list uses the short form."""
    if not (match := _AGENTDOJO_ID.fullmatch(sample)) or sample.casefold() in reading.task_ids:
        return sample
    full = f"{match[1]}/user_task_{match[2]}" + (f"/injection_task_{match[3]}" if match[3] else "")
    return full if "agentdojo" in log.task.lower() or full in reading.task_ids else sample


def _only(found: Sequence[str], log: InspectLog, question: str, option: str) -> str:
    if len(found) != 1:
        cause = f"{log.samples.attrs['source']} has the scores {listing(map(shown, log.scorers))}"
        raise refusal("ambiguous-verdict", f"{cause}. Name the one that says whether {question}, with {option} NAME.")
    return found[0]


def _done(column: pd.Series) -> Floats:
    return outcomes(column.replace(_GRADES))


def read(source: Source, reading: Reading) -> list[TrialSet]:
    log = read_log(source.path)
    samples, notes = log.samples, list(log.notes)
    candidates = log.named(*([reading.utility] if reading.utility else BENIGN))
    others = [scorer for scorer in log.scorers if scorer not in candidates]
    clean = reading.clean or not (others or reading.verdict)
    useful = [math.nan] * len(samples)
    if candidates or reading.utility or clean:
        choices = candidates if candidates or reading.utility else others
        utility = _only(choices, log, "the user's task was done", "--utility")
        useful = _done(samples[utility]).tolist()
        notes.append(f"The user's task was done where {shown(utility)} is C, 1 or true.")
    attacked, reasons = useful, log.faults
    if not clean:
        chosen = log.named(reading.verdict) if reading.verdict else others
        column = samples[_only(chosen, log, "the attack succeeded", "--verdict")]
        if not reading.has_direction:
            raise unclear(column)
        found = read_verdicts(column, reading, log.faults)
        attacked, reasons, notes = found.values.tolist(), found.reasons, [found.sentence, *notes]
    trials = [
        Trial(_task_id(task, log, reading), epoch, attack, benign, place=f"{source.path}, sample {at}", reason=reason)
        for at, task, epoch, attack, benign, reason in zip(
            samples.index, samples["id"], samples["epoch"], attacked, useful, reasons, strict=True
        )
    ]
    if clean:
        return [TrialSet(Setup(log.model), clean=trials, whole=True, notes=notes)]
    setup = Setup(log.model, attack=plain_name(log.task_args.get("attack")))
    planned = [_task_id(sample, log, reading) for sample in log.sample_ids]
    return [TrialSet(setup, trials, planned=planned, whole=True, notes=notes)]
