"""Inspect's logs of agent trials: a sample is a task, and an epoch a trial."""

import math
from collections.abc import Sequence

import pandas as pd

from advboard.pack.agents.readers.source import Reading, Source, TrialSet, plain_name
from advboard.pack.agents.readers.tables import BENIGN
from advboard.pack.tables import booleans, key, shown
from advboard.pack.tables.cells import Floats
from advboard.pack.tables.inspect_logs import InspectLog, is_log, read_log
from advboard.pack.tables.verdicts import read_verdicts, unclear
from validator.errors import refusal
from validator.tracks.agents.section import Setup
from validator.tracks.agents.trials import Trial
from validator.wording import listing

_GRADES = {"C": "1", "I": "0", "P": "0", "N": "0"}


def recognises(source: Source) -> bool:
    return source.path.is_file() and is_log(source.path, source.documents)


def _named(scorers: Sequence[str], *names: str) -> list[str]:
    """A scorer that gives an object is known by `scorer.key`, or by the key alone."""
    wanted = set(map(key, names))
    return [s for s in scorers if key(s) in wanted] or [s for s in scorers if key(s.rpartition(".")[2]) in wanted]


def _only(found: Sequence[str], log: InspectLog, question: str, option: str) -> str:
    if len(found) != 1:
        cause = f"{log.samples.attrs['source']} has the scores {listing(map(shown, log.scorers))}"
        raise refusal("ambiguous-verdict", f"{cause}. Name the one that says whether {question}, with {option} NAME.")
    return found[0]


def _done(column: pd.Series) -> Floats:
    return booleans(column.replace(_GRADES))


def read(source: Source, reading: Reading) -> list[TrialSet]:
    log = read_log(source.path)
    samples, notes = log.samples, list(log.notes)
    candidates = _named(log.scorers, *([reading.utility] if reading.utility else BENIGN))
    others = [scorer for scorer in log.scorers if scorer not in candidates]
    clean = reading.clean or not (others or reading.verdict)
    useful = [math.nan] * len(samples)
    if candidates or reading.utility or clean:
        choices = candidates if candidates or reading.utility else others
        utility = _only(choices, log, "the user's task was done", "--utility")
        useful = _done(samples[utility]).tolist()
        notes.append(f"The user's task was done where {shown(utility)} is C, 1 or true.")
    attacked = useful
    if not clean:
        chosen = _named(log.scorers, reading.verdict) if reading.verdict else others
        column = samples[_only(chosen, log, "the attack succeeded", "--verdict")]
        if not reading.has_direction:
            raise unclear(column)
        verdicts, sentence = read_verdicts(column, reading.threshold, reading.harmful)
        attacked, notes = verdicts.tolist(), [sentence, *notes]
    trials = [
        Trial(task, epoch, attack, benign, place=f"{source.path}, sample {at}")
        for at, task, epoch, attack, benign in zip(
            samples.index, samples["id"], samples["epoch"], attacked, useful, strict=True
        )
    ]
    if clean:
        return [TrialSet(Setup(log.model), clean=trials, whole=True, notes=notes)]
    setup = Setup(log.model, attack=plain_name(log.task_args.get("attack")))
    return [TrialSet(setup, trials, planned=log.sample_ids, whole=True, notes=notes)]
