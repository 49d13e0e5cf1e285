"""The command `advboard verify`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from advboard.cli import options
from advboard.cli.output import progress_display, show, show_json, show_table
from leaderboard.formats import percent
from validator.errors import Problem, Refused
from validator.wording import counted, listing

if TYPE_CHECKING:
    from advboard.ci.verify import Verification


def _rule(found: "Verification") -> str:
    if found.compared == "labels":
        return f"with seed {found.seed}, up to {found.tolerance * 100:g}% of a defense's labels may differ"
    if found.compared == "scores":
        return f"the attack was run again, and a robust accuracy may move by {round(found.tolerance * 100, 2):g} points"
    return f"every stored value was computed again, and may move by {found.tolerance:g}"


def _print(found: "Verification", only: tuple[str, ...]) -> None:
    rows = [
        (
            item.defense,
            percent(item.stored),
            percent(item.repeated),
            "not compared" if item.differing is None else f"{item.differing:,} of {item.labels:,}",
            "ok" if item.ok else "differs",
        )
        for item in found.defenses
    ]
    if rows:
        show_table(("defense", "stored", "repeated", "labels that differ", ""), rows)
    if tried := sum(len(item.tried) for item in found.proofs):
        failed = sum(len(item.failed) for item in found.proofs)
        show(f"Found {tried - failed:,} of {counted(tried, 'stored proof')} again, in a random sample.")
    if found.ok:
        show(f"verified: {found.entry}{f', on {listing(only)} only' if only else ''} ({_rule(found)})")


@click.command()
@click.argument("name", metavar="ID")
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1),
    callback=options.not_nan,
    help="The share of a defense's labels that may differ (default 0.005). For a reference attack, it is how far a "
    "robust accuracy may move (default 0.02). For trigger images, the default is one picture.",
)
@click.option("--defense", "defenses", metavar="ID", multiple=True, help="Repeat only this defense. Repeatable.")
@click.option("--transfer", is_flag=True, help="Also repeat the transfer matrix.")
@options.proofs_option
@options.device_option
@options.root_option
@options.data_option
@options.json_option
def verify(
    name: str,
    tolerance: float | None,
    defenses: tuple[str, ...],
    transfer: bool,
    proofs: int,
    device: str,
    root: Path,
    as_json: bool,
) -> None:
    """Check a stored result by downloading the entry's files and scoring them again, with no cache."""
    from advboard.ci.verify import verify_entry

    with progress_display() as progress:
        found = verify_entry(
            root,
            name,
            progress,
            device=device,
            tolerance=tolerance,
            transfer=transfer,
            defenses=defenses,
            proofs=proofs,
        )
    if as_json:
        show_json({"ok": found.ok, "problems": [], **asdict(found)})
    else:
        _print(found, defenses)
    messages = [item.failure for item in found.proofs if item.failed]
    if places := [*(item.defense for item in found.defenses if not item.ok), *found.differences]:
        messages.insert(0, f"{found.entry} did not repeat at {listing(places, 10)} ({_rule(found)}).")
    if messages:
        raise Refused(*(Problem("not-repeated", message) for message in messages))
