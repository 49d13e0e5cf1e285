"""The command `advboard correlate`."""

from pathlib import Path
from typing import Literal

import click

from advboard.cli.encoding import encoding_option
from advboard.cli.options import PATH, json_option, root_option
from advboard.cli.output import show_json


@click.command()
@click.argument("source", metavar="TABLE")
@click.option(
    "--proxy",
    default="direct",
    show_default=True,
    metavar="COLUMN",
    help="The cheap attack whose success rate is used as the predictor.",
)
@click.option(
    "--target",
    metavar="COLUMN",
    help="The rate to predict: an attack's name, `ensemble`, or `best`. `best` is the highest rate among the attacks "
    "that every model has, which is a lower bound on the ensemble. Default: the ensemble if there is one, and "
    "otherwise best.",
)
@click.option(
    "--is-ensemble",
    is_flag=True,
    help="Treat the target column as a real ensemble, and predict it where it is missing.",
)
@click.option(
    "--unit",
    type=click.Choice(["percent", "fraction"]),
    help="The unit of the rates. Default: percent if any rate is above 1.",
)
@click.option(
    "--settings",
    type=PATH,
    help="For a table: a file with each model's family, base model and training step, as for `pack llm`.",
)
@root_option
@json_option
@encoding_option
def correlate(
    source: str,
    proxy: str,
    target: str | None,
    is_ensemble: bool,
    unit: Literal["percent", "fraction"] | None,
    settings: Path | None,
    root: Path,
    as_json: bool,
) -> None:
    """Measure how well a cheap proxy attack predicts the attack ensemble across LLMs.

    TABLE is a table of rates with a row for each model and a column for each attack, a packed folder, the id of an
    entry or a leaderboard, or `harmbench` for HarmBench's published rates.
    """
    from advboard.cli.print_study import print_study
    from advboard.pack.llm.correlate import choose_study, find_group, study_json

    group, others = find_group(source, root, proxy, target, unit, settings)
    study = choose_study(group, others, proxy, target, is_ensemble=is_ensemble)
    if as_json:
        show_json(study_json(study, group))
    else:
        print_study(study, group)
