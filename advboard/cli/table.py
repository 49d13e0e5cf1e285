"""The command `advboard table`."""

import shutil
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import click

from advboard.cli.options import FOLDER, json_option, root_option
from advboard.cli.output import report_problems, say, show, show_table
from leaderboard import formats
from leaderboard.model import EVIDENCE, Board, Table
from leaderboard.tracks.boards import all_boards, find_board, listing, waiting
from leaderboard.tracks.faults import without_faulty
from validator.suites.catalog import list_suites
from validator.tracks.board import read_entries, with_previews

ALWAYS_SHOWN = 3


def _layout(shown: Table) -> tuple[list[str], list[list[str]], int]:
    """Return the headings, wrapped to the width of their cells; the cells; and the width of the whole table."""
    columns, lines = formats.grid(shown)
    widths = [max(map(len, [*column.title.split(), *(line[i] for line in lines)])) for i, column in enumerate(columns)]
    headings = [textwrap.fill(column.title, width) for column, width in zip(columns, widths, strict=True)]
    return headings, lines, sum(widths) + 3 * (len(widths) - 1)


def _fitted(shown: Table, width: int) -> Table:
    """Drop the table's last columns until it fits, so that the terminal does not break numbers across lines."""
    while len(shown.shown) > ALWAYS_SHOWN and _layout(shown)[2] > width:
        shown = replace(shown, columns=shown.shown[:-1])
    return shown


def _show_text(shown: Table) -> None:
    if isinstance(shown, Board):
        show(f"{shown.title} ({shown.id})")
        if shown.description:
            show(shown.description)
        show(f"{shown.evidence}: {EVIDENCE[shown.evidence]}\n")
    if not shown.rows:
        show("This leaderboard has no entry yet. `advboard pack --help` says how to make one.")
        return
    fitted = _fitted(shown, shutil.get_terminal_size().columns) if _on_terminal() else shown
    headings, lines, _ = _layout(fitted)
    show_table(headings, lines, left=3 if isinstance(shown, Board) else 4)
    notes = [shown.order, *shown.notes] if isinstance(shown, Board) else []
    if dropped := shown.shown[len(fitted.shown) :]:
        notes.append(
            f"The window is too narrow for {', '.join(column.title for column in dropped)}. Widen it, or use --format."
        )
    if notes:
        show("\n" + "\n".join(notes))


def _on_terminal() -> bool:
    return sys.stdout.isatty()


@click.command()
@click.argument("board_id", metavar="[BOARD]", required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", *formats.FORMATS]),
    default="text",
    help="The output format. Default: text.",
)
@click.option("--subset", metavar="NAME", help="Rank on one subset of a suite's defenses.")
@click.option(
    "--preview",
    "previewed",
    type=FOLDER,
    multiple=True,
    metavar="DIR",
    help="Also rank this packed and scored folder, as if it had been merged.",
)
@json_option
@root_option
def table(
    board_id: str | None, form: str, subset: str | None, previewed: tuple[Path, ...], as_json: bool, root: Path
) -> None:
    """Print a leaderboard's ranking, with confidence intervals and ranges of ranks.

    BOARD is the id of a suite or of another leaderboard. Without it, the leaderboards are listed.
    """
    if subset is not None and board_id is None:
        raise click.UsageError("--subset needs a BOARD.")
    if as_json and form not in ("text", "json"):
        raise click.UsageError(f"--json and --format {form} ask for different things. Give one.")
    suites = list_suites(root)
    entries = with_previews(read_entries(root, suites), previewed, suites)
    boards, faults = without_faulty(entries, lambda kept: all_boards(kept, suites, root))
    report_problems(faults.values())
    shown = listing(boards) if board_id is None else find_board(boards, board_id, subset)
    if form == "text" and not as_json:
        _show_text(shown)
    else:
        click.echo(formats.FORMATS["json" if as_json else form](shown), nl=False)
    for entry in waiting(entries, shown) if isinstance(shown, Board) else ():
        say(f"not ranked: images/{entry.manifest.id} is {entry.status}. `advboard score --pending` scores it.")
