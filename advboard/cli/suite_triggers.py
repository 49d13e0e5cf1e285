"""The command `advboard suite triggers`."""

import shlex
from pathlib import Path

import click

from advboard.cli.options import PATH, device_option, force_option
from advboard.cli.output import progress_display, report_problems, show
from advboard.cli.suite_create import suite_id
from advboard.cli.suite_list import show_suite


@click.command("triggers")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--recipe",
    type=PATH,
    metavar="FILE",
    required=True,
    help="A TOML file that lists the pictures, targets and models.",
)
@force_option
@device_option
def suite_triggers(folder: Path, recipe: Path, force: bool, device: str) -> None:
    """Make a suite of trigger images from your own pictures, targets and models.

    The name of DIR becomes the suite's id. To put the suite on a leaderboard, use suites/<id>. A model from the Hub is
    pinned by its commit, and its output for each clean picture is recorded.
    """
    from advboard.lab.authoring.triggers import create_trigger_suite

    with progress_display() as progress:
        suite, warnings = create_trigger_suite(
            folder, suite_id(folder), recipe, force=force, device=device, progress=progress
        )
    report_problems(warnings)
    show_suite(suite)
    method = list(suite.defenses)[-1].replace("-web", "-views")
    show(f"\nNext: advboard attack {shlex.quote(str(folder))} --method {method}")
