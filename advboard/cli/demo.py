"""The command `advboard demo`."""

import shlex
from pathlib import Path

import click

from advboard.cli.options import PATH
from advboard.cli.output import progress_display, show, show_table
from leaderboard.formats import percent


@click.command()
@click.option(
    "--out",
    type=PATH,
    default="advboard-demo",
    show_default=True,
    help="The folder in which to make the demo's leaderboard.",
)
def demo(out: Path) -> None:
    """Attack the built-in suite, score the attacks and build a site. This needs no network."""
    from advboard.scaffold.demo import SUITE, run_demo

    with progress_display() as progress:
        summaries = run_demo(out, progress)
    ranked = sorted(summaries.items(), key=lambda item: item[1].mean_robust_accuracy)
    show("\nThe attacks are ranked by the defenses' mean robust accuracy. Lower is a stronger attack.\n")
    show_table(
        (f"attack on {SUITE}", "mean robust accuracy", "defenses broken"),
        [(name, percent(s.mean_robust_accuracy), f"{s.broken} of {s.defenses}") for name, s in ranked],
    )
    show(f"\nThe site is ready. Open this in a browser:\n\n    {(out / 'site' / 'index.html').resolve().as_uri()}\n")
    show(f"or serve it with: advboard serve --root {shlex.quote(str(out))}")
