"""The command `advboard withdraw`."""

from pathlib import Path

import click

from advboard.ci.proposing import Proposer
from advboard.cli.options import root_option
from advboard.cli.output import show
from advboard.cli.submit import confirm_plan, pull_request_option, show_pull_request_steps
from validator.records.entry import MANIFEST
from validator.tracks.board import find_entry
from validator.tracks.registry import read_manifest


@click.command()
@click.argument("name", metavar="ID")
@click.option(
    "--reason",
    default="Withdrawn by its team.",
    show_default=True,
    help="The reason, which is shown on the entry's page.",
)
@click.option("--undo", is_flag=True, help="Put a withdrawn entry back.")
@pull_request_option
@root_option
def withdraw(name: str, reason: str, undo: bool, repository: str | None, root: Path) -> None:
    """Take an entry out of the rankings. Its page, id and files stay."""
    if not reason.strip():
        raise click.BadParameter("give the reason in a few words.", param_hint="--reason")
    withdrawn, verb = (None, "Restore") if undo else (reason, "Withdraw")
    if repository:
        proposer, manifest = Proposer.find_entry(repository, name)
        proposer.require_maintainer(manifest)
        confirm_plan(proposer.plan())
        show(proposer.propose(manifest.replace(withdrawn=withdrawn), verb))
        return
    path = find_entry(root, name) / MANIFEST
    read_manifest(path.parent).replace(withdrawn=withdrawn).write(path)
    show(f"Wrote {path}")
    show_pull_request_steps(root, path, verb)
