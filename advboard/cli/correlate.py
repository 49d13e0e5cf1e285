"""advboard correlate"""

from pathlib import Path
from typing import Literal

import click

from advboard.cli.encoding import encoding_option
from advboard.cli.options import PATH, json_option, root_option
from advboard.cli.output import show_json


@click.command()
@click.argument("source", metavar="TABLE")
@click.option("--proxy", default="direct", show_default=True, metavar="COLUMN", help="The cheap attack.")
@click.option(
    "--target",
    metavar="COLUMN",
    help="An attack, ensemble, or best: the best of the attacks that every model has, which is a lower bound. "
    "Default: the ensemble, or else best.",
)
@click.option(
    "--is-ensemble", is_flag=True, help="The target column holds a real ensemble, so predict it where it is missing."
)
@click.option("--unit", type=click.Choice(["percent", "fraction"]), help="Default: percent if any rate is above 1.")
@click.option("--settings", type=PATH, help="For a table: the models' families, bases and steps, as for `pack llm`.")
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
    """Does a cheap proxy predict the attack ensemble, over LLMs?

    TABLE is a table of rates (models by attacks), a packed folder, an entry's or a board's id, or `harmbench` for
    HarmBench's published rates.
    """
    from advboard.cli.print_study import print_study
    from advboard.pack.llm.correlate import choose_study, find_group, study_json

    group, others = find_group(source, root, proxy, target, unit, settings)
    study = choose_study(group, others, proxy, target, is_ensemble=is_ensemble)
    if as_json:
        show_json(study_json(study, group))
    else:
        print_study(study, group)
