"""The command `advboard suite calibrate`."""

from pathlib import Path

import click

from advboard.cli import options
from advboard.cli.output import progress_display, say, show, show_table
from advboard.lab.attacks import METHODS
from leaderboard.formats import percent
from validator.suites.catalog import find_suite


@click.command()
@click.argument("name", metavar="SUITE")
@click.option(
    "--method",
    "methods",
    type=click.Choice(list(METHODS)),
    multiple=True,
    default=["pgd"],
    metavar="METHOD",
    help="The reference attack to run with two seeds. Give it twice to compare two attacks. Default: pgd.",
)
@click.option(
    "--count",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="How many images to attack, from the first on.",
)
@options.device_option
@options.root_option
@options.data_option
def suite_calibrate(name: str, methods: tuple[str, ...], count: int, device: str, root: Path) -> None:
    """Measure how alike two independent attacks are on each defense, so that a review does not mistake that for
    copying.
    """
    from advboard.lab.calibration import calibrate
    from validator.review.likeness import HONEST_RUNS, Calibration

    if len(methods) > 2:
        raise click.BadParameter("give one or two.", param_hint="--method")
    suite, pair = find_suite(name, root), [methods[0], methods[-1]]
    with progress_display() as progress:
        measured, skipped = calibrate(suite, pair, count, device, progress)
    for defense, reason in skipped.items():
        say(f"{defense} is not measured: {reason}.")
    rows = [
        (defense, *map(percent, (runs.median, runs.most, runs.limits.changed)), f"{runs.alike} of {runs.images}")
        for defense, runs in measured.items()
    ]
    show_table(("defense", "median agreement", "most", "limit", "still alike"), rows)
    Calibration(suite=suite.sha256, methods=pair, defenses=measured).write(suite.folder / HONEST_RUNS)
    show(f"Wrote {suite.folder / HONEST_RUNS}")
