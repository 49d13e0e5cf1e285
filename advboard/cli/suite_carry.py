"""The command `advboard suite carry`."""

from dataclasses import asdict
from pathlib import Path

import click

from advboard.cli.options import json_option, root_option
from advboard.cli.output import show, show_json
from advboard.lab.authoring.carry import carry_entries
from validator.errors import refusal
from validator.suites.catalog import find_suite, list_suites


@click.command("carry")
@click.argument("old_name", metavar="OLD")
@click.argument("new_name", metavar="NEW")
@click.argument("names", metavar="[ENTRY]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Say what would be carried over, and write nothing.")
@root_option
@json_option
def suite_carry(old_name: str, new_name: str, names: tuple[str, ...], dry_run: bool, root: Path, as_json: bool) -> None:
    """Carry entries over to a new version of their suite.

    Each entry of OLD is copied for NEW, with the image sets that still apply. The copies must then be scored. The old
    entries stay.
    """
    old, new = find_suite(old_name, root), find_suite(new_name, root)
    if (listed := list_suites(root).get(new.id)) is None or listed.sha256 != new.sha256:
        raise refusal(
            "unknown-suite", f"{new.id} is not on this leaderboard. Move it to {root / 'suites' / new.id} first."
        )
    carried = carry_entries(root, old, new, names, dry_run=dry_run)
    if as_json:
        show_json([asdict(entry) for entry in carried])
        return
    for entry in carried:
        show(f"{entry.old_id} -> {entry.new_id}" if entry.new_id else f"{entry.old_id} is left behind")
        for remark in entry.remarks:
            show(f"  {remark}")
    count = sum(entry.new_id is not None for entry in carried)
    show(f"{count} of {len(carried)} entries of {old.id} {'would be' if dry_run else 'were'} carried over to {new.id}.")
    if count and not dry_run:
        show("Next: advboard score --pending")
