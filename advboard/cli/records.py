"""The command `advboard records`."""

from pathlib import Path

import click

from advboard.cli import options
from advboard.cli.output import report_problems, say, show, show_json
from leaderboard.formats import distance_text, percent
from leaderboard.tracks.images.best_known import STATUSES, BestKnown
from leaderboard.tracks.images.records import (
    KEYS,
    known_of,
    read_suite_entries,
    record_rows,
    records_csv,
    why_no_records,
)
from validator.suites.catalog import find_suite


def _show_images(known: BestKnown) -> None:
    """Print one line for each image. The columns are plain text, so that `grep` finds any of the thousands of rows."""
    counts = ", ".join(f"{len(known.images(status)):,} {status}" for status in STATUSES)
    settled = " It is settled: no image is open." if known.settled else ""
    show(f"{known.defense.id}: {counts}. Best known robust accuracy {percent(known.score.robust_accuracy)}.{settled}")
    line = "{:>7}  {:>5}  {:<6}  {:>10}  {}".format
    show(line(*KEYS[1:]))
    for row in record_rows(known):
        distance = "-" if row["distance"] is None else distance_text(known.defense.bound, row["distance"])
        show(line(row["image"], row["label"], row["status"], distance, row["holder"] or "-"))
    show("")


@click.command()
@click.argument("suite_name", metavar="SUITE")
@click.option("--defense", "names", multiple=True, metavar="ID", help="List only this defense. Repeatable.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "csv", "json"]),
    default="text",
    help="The output format. Default: text.",
)
@options.json_option
@options.root_option
def records(suite_name: str, names: tuple[str, ...], form: str, as_json: bool, root: Path) -> None:
    """List each image's status, and the entry that holds its record.

    The status is `wrong` if the defense fails on the clean image, `broken` if some entry fools the defense on it,
    `proven` if no image within the bound can fool the defense, and otherwise `open`.
    """
    if as_json and form == "csv":
        raise click.UsageError("--json and --format csv ask for different things. Give one.")
    suite = find_suite(suite_name, root)
    chosen = [suite.defense(name) for name in dict.fromkeys(names)] or [d for d in suite.counted if not d.randomized]
    entries, warnings = read_suite_entries(root, suite)
    report_problems(warnings)
    every = known_of(suite, entries, chosen)
    rows = [row for known in every for row in record_rows(known)]
    if as_json or form == "json":
        show_json(rows)
    elif form == "csv":
        click.echo(records_csv(rows), nl=False)
    else:
        for known in every:
            _show_images(known)
    for defense in suite.counted:
        if defense.randomized and not names:
            say(f"left out: {why_no_records(defense)}")
