"""The command `advboard suite list`."""

from pathlib import Path

import click

from advboard.cli.options import json_option, root_option
from advboard.cli.output import show, show_json, show_table
from leaderboard.formats import percent
from validator.io.jsonio import Json
from validator.suites.catalog import find_suite, list_suites
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.wording import counted


def _to_json(suite: Suite) -> Json:
    defenses = [
        {
            "id": defense.id,
            "dataset": defense.dataset.name,
            "subset": defense.subset,
            "norm": defense.bound.norm,
            "budget": defense.bound.budget,
            "epsilon": defense.bound.epsilon,
            "clean_accuracy": defense.clean_accuracy,
            "baseline": defense.baseline,
            "randomized": defense.randomized,
            "rejects": defense.rejects,
        }
        for defense in suite.defenses.values()
    ]
    datasets = {name: dataset.scored_fields() for name, dataset in suite.datasets.items()}
    kind = {"minimal": suite.kind.by_distance, "targeted": suite.kind.has_targets, "transfer": suite.has_transfer}
    named = {"id": suite.id, "title": suite.title, "sha256": suite.sha256}
    return {**named, **kind, "surrogate": suite.surrogate, "datasets": datasets, "defenses": defenses}


def _bound_in_words(suite: Suite, dataset: Dataset) -> str:
    bounds = {defense.bound for defense in suite.defenses.values() if defense.dataset.name == dataset.name}
    word = suite.kind.bound_name
    if len(bounds) != 1:
        return f"a {word} for each defense"
    (bound,) = bounds
    return f"{word} {bound.describe(bound.budget) if bound.norm == 'linf' else bound}"


def show_suite(suite: Suite) -> None:
    show(suite.id if suite.title == suite.id else f"{suite.id}: {suite.title}")
    for dataset in suite.datasets.values():
        images = f"{counted(dataset.count, 'image')} of {' x '.join(map(str, dataset.shape))}"
        show(f"{dataset.name}: {images}, {dataset.classes:,} classes, {_bound_in_words(suite, dataset)}")
    if suite.kind.rule:
        show(f"{suite.kind.name.capitalize()}: {suite.kind.rule}")
    defenses = suite.defenses.values()
    columns = {
        "defense": [defense.id for defense in defenses],
        "dataset": [defense.dataset.name for defense in defenses],
        "subset": [defense.subset for defense in defenses],
    }
    if len({defense.bound for defense in defenses}) > 1:
        columns[suite.kind.bound_name] = [str(defense.bound) for defense in defenses]
    if suite.kind.one_set:
        columns["role"] = ["surrogate" if defense.id == suite.surrogate else "target" for defense in defenses]
    columns["traits"] = [", ".join(trait for trait in ("randomized", "rejects") if getattr(d, trait)) for d in defenses]
    left = len(columns)
    columns["clean accuracy"] = [percent(defense.clean_accuracy) for defense in defenses]
    # Unless the suite is targeted, this key is "clean accuracy" again, and no column is added.
    columns[suite.kind.baseline_name] = [percent(defense.baseline) for defense in defenses]
    show("")
    show_table(tuple(columns), list(zip(*columns.values(), strict=True)), left=left)


@click.command("list")
@click.argument("name", metavar="[SUITE]", required=False)
@root_option
@json_option
def suite_list(name: str | None, root: Path, as_json: bool) -> None:
    """List the leaderboard's suites and their defenses, or only SUITE."""
    suites = [find_suite(name, root)] if name else list(list_suites(root).values())
    if as_json:
        show_json([_to_json(suite) for suite in suites])
        return
    for suite in suites:
        show_suite(suite)
        show("")
