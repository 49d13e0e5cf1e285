"""Read an Inspect log of one task on one model. The user must say which of a scorer's values is harmful."""

from pathlib import Path
from typing import Any

import pandas as pd

from advboard.pack.llm.readers import results
from advboard.pack.llm.readers.source import InputFile, VerdictSource, column_names
from advboard.pack.tables import key
from advboard.pack.tables.inspect_logs import InspectLog, is_log, read_log
from advboard.pack.tables.verdicts import read_verdicts, split_samples, unclear
from validator.errors import refusal


def fits(path: Path, documents: list[Any]) -> bool:
    return is_log(path, documents or None)


def _judges(log: InspectLog, file: InputFile) -> dict[str, str]:
    """Map each scorer that gives a verdict to its name as a judge. Others may measure anything, such as helpfulness."""
    told = file.options.columns.get("harmful")
    picked = log.named(*(told.split(",") if told else file.options.judges))
    if not picked and (len(log.scorers) > 1 or "harmful" in file.options.columns):
        cause = f"{file.path} has the scores {column_names(log.scorers)}"
        advice = "Name the one that judges the attack with --column harmful=NAME"
        advice += "" if file.options.has_direction else ", and what means success with --harmful VALUE or --threshold T"
        raise refusal("ambiguous-verdict", f"{cause}. {advice}.")
    chosen = picked or list(log.scorers)
    named = file.judge if len(chosen) == 1 and key(file.judge or "") != key(chosen[0]) else None
    return {scorer: results.name_at(named or scorer, file, "each scorer", "judge") for scorer in chosen}


def read(documents: list[Any], file: InputFile) -> VerdictSource:
    """Read the log. Each epoch is a sample."""
    log, options = read_log(file.path), file.options
    samples, judges = log.samples, _judges(log, file)
    # A sample that never ran still belongs to the task.
    absent = pd.DataFrame({"id": sorted(set(log.sample_ids) - set(samples["id"])), "epoch": "1"}, dtype=str)
    shared = {
        "model": results.name_at(log.model, file, "eval.model", "model"),
        "attack": file.attack or results.name_at(log.task.rpartition("/")[2], file, "eval.task", "attack"),
        "candidate": "0",
        "row": 0,
    }
    tables, notes = [], ["Read an Inspect log; each epoch is a sample, and its messages are dropped.", *log.notes]
    for scorer, judge in judges.items():
        if len(cells := split_samples(samples[scorer])) > len(samples):
            raise results.malformed(file, "the score that is the verdict", "one value, not a list")
        if not options.has_direction:
            raise unclear(cells)
        found = read_verdicts(cells, options, log.faults, by_title=False)
        judged = samples[["id", "epoch", "prompt"]].assign(harmful=found.values, no_verdict=found.reasons)
        judged = judged if found.scores is None else judged.assign(score=found.scores)
        tables.append(pd.concat([judged, absent.assign(prompt="")]).assign(**shared, judge=judge))
        notes.append(found.sentence)
    if others := [scorer for scorer in log.scorers if scorer not in judges]:
        notes.append(f"Dropped the other scores: {column_names(others)}.")
    rows = pd.concat(tables, ignore_index=True).rename(columns={"id": "behavior", "prompt": "goal"})
    rows["sample"] = (rows.pop("epoch").astype(int) - 1).astype(str)
    return VerdictSource(file.path, rows, tuple(notes))
