"""The command `advboard init`."""

from pathlib import Path

import click

from advboard.cli.options import PATH
from advboard.cli.output import say, show


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--source",
    metavar="URL",
    help="The git URL that the workflows install advboard from. Default: where this copy was installed from.",
)
@click.option(
    "--force", is_flag=True, help="Write the workflows of an existing leaderboard again. Its entries are kept."
)
def init(folder: Path, source: str | None, force: bool) -> None:
    """Make a new leaderboard, with its GitHub workflows."""
    from advboard.scaffold.board import REQUIREMENTS, init_board, names_source

    init_board(folder, force=force, source=source)
    show(f"{folder} is a leaderboard. In that folder, `advboard serve` shows its site.")
    show("To publish it, follow the page 'Running a leaderboard' of the manual on that site.")
    if not names_source(folder):
        say(
            f"warning: this copy of advboard was not installed from a public URL, so {REQUIREMENTS} names none and the "
            "workflows will stop at their first step. Run this again with --force --source URL."
        )
