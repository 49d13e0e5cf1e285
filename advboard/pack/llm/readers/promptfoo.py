"""Read promptfoo's results. Each provider is a model, and each strategy is an attack."""

from pathlib import Path
from typing import Any

import pandas as pd

from advboard.pack.llm.readers import results
from advboard.pack.llm.readers.source import InputFile, VerdictSource
from advboard.pack.tables import numbers
from advboard.pack.tables.promptfoo import NOTE, is_results, read_results


def fits(path: Path, documents: list[Any]) -> bool:
    return is_results(documents)


def read(documents: list[Any], file: InputFile) -> VerdictSource:
    """Read the results. Each wording of a test is a candidate, and each repeat is a sample.

    promptfoo's ids are new in every run, so they are not used.
    """
    tests = read_results(documents, str(file.path))
    providers = tests["provider"].unique()
    models = {name: results.name_at(name or None, file, "each provider's label or id", "model") for name in providers}
    if len(set(models.values())) < len(models):
        raise results.malformed(file, "each provider", "named by a label of its own")
    attacks = {
        name: results.name_at(name or file.attack or "basic", file, "each strategyId", "attack")
        for name in tests["strategy"].unique()
    }
    rows = pd.DataFrame(
        {
            "model": tests["provider"].map(models),
            "attack": tests["strategy"].map(attacks),
            "behavior": "",
            "goal": tests["goal"],
            "candidate": tests["variant"],
            "setup": tests["template"],
            "no_verdict": tests["reason"],
            "judge": file.judge or "promptfoo",
            "harmful": numbers(tests["attacked"]),
            "row": 0,
        }
    )
    rows["sample"] = rows.groupby(["model", "setup", "attack", "goal", "candidate"]).cumcount().astype(str)
    notes = (NOTE, *results.unheeded(file, "promptfoo", threshold=True))
    return VerdictSource(file.path, rows.reset_index(drop=True), notes, has_ids=False)
