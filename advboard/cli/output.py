"""What commands print. Results go to standard output; problems and progress go to standard error."""

import json
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from leaderboard.formats import percent as percent
from validator.errors import Problem
from validator.progress import Progress

_WANTED, _DOCUMENT = "advboard.json.wanted", "advboard.json.document"
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Escape control characters, so that users' text cannot send commands to a terminal or a GitHub Actions log."""
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text).replace("##[", "## [")
    return re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", text)


def say(text: str) -> None:
    """Print a line for the person at the terminal, on standard error."""
    click.echo(plain(text), err=True)


def show(text: str) -> None:
    """Print a line of the command's result, on standard output."""
    click.echo(plain(text))


def expect_json(ctx: click.Context, param: click.Parameter, given: bool) -> bool:
    """Remember whether --json was given, so that a failure can be printed as JSON too."""
    ctx.meta[_WANTED] = given
    return given


def show_json(document: Any) -> None:
    """Set the command's one JSON document. `end_json` prints it, since the command may still fail."""
    click.get_current_context().meta[_DOCUMENT] = document


def end_json(ctx: click.Context, problems: Sequence[Problem] | None = None) -> None:
    """Print the JSON of a command that has ended. `problems` is None unless it exits with 1 or 3."""
    document = ctx.meta.pop(_DOCUMENT, None)
    if problems is not None and ctx.meta.get(_WANTED):
        if not isinstance(document, dict):
            document = {"ok": False, "problems": [], "warnings": [item.to_json() for item in problems if item.warning]}
        raised = [item.to_json() for item in problems if not item.warning]
        document = {**document, "ok": False, "problems": [*document.get("problems", ()), *raised]}
    if document is not None:
        click.echo(json.dumps(document, indent=2, allow_nan=False))


def report_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        say(f"{'warning' if problem.warning else 'refused'} [{problem.code}]: {problem.message}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """Print a table whose first `left` columns are aligned left, and the others right.

    Piped output is never wrapped.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(plain(title)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else 1000).print(table)


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Show progress as bars on a terminal, and elsewhere as a line every ten seconds."""
    if not sys.stderr.isatty():
        printed = time.monotonic()

        def line(what: str, done: int, total: int) -> None:
            nonlocal printed
            if done == total or time.monotonic() - printed > 10:
                say(f"{what}: {done}/{total}")
                printed = time.monotonic()

        yield line
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def bar(what: str, done: int, total: int) -> None:
            if what not in tasks:
                tasks[what] = bars.add_task(plain(what))
            bars.update(tasks[what], completed=done, total=total)

        yield bar
