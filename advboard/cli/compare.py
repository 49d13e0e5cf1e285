"""advboard compare"""

from dataclasses import asdict
from pathlib import Path

import click

from advboard.cli.options import json_option, root_option
from advboard.cli.output import report_problems, show, show_json, show_table
from leaderboard.formats import interval_text, percent, value_text
from validator.errors import Problem

WORSE = 4
"""Its own exit code, so that a pipeline can tell a regression from a refused input."""


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.option(
    "--alpha",
    type=click.FloatRange(0.001, 0.5),
    default=0.05,
    show_default=True,
    help="The chance of failing a model that is no worse.",
)
@click.option("--partial", is_flag=True, help="Compare the verdicts that both have, even if B lacks some.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="For the resampling.")
@root_option
@json_option
def compare(first: str, second: str, alpha: float, partial: bool, seed: int, root: Path, as_json: bool) -> None:
    """The release gate for LLMs: is model B less robust than model A?

    Each is a packed folder or an entry's id, followed by :MODEL if it has several models. The ensemble, each attack
    and over-refusal get a paired test that resamples clusters of behaviors.

    Exit codes: 0 B is not significantly worse, 4 it is, 1 they cannot be compared.
    """
    from leaderboard.tracks.llm.locate import load_model
    from validator.tracks.llm.paired import compare_models

    if alpha != alpha:
        raise click.UsageError("--alpha must be a number from 0.001 to 0.5.")
    a, b = load_model(first, root), load_model(second, root)
    found = compare_models(a, b, partial=partial, seed=seed)
    if gaps := a[0].protocol.gaps():
        report_problems(
            [Problem("protocol-unstated", f"The protocols agree as far as they are stated: {'; '.join(gaps)}.", True)]
        )
    worse = [name for name, measure in found.items() if measure.adjusted < alpha]
    if as_json:
        measures = {name: asdict(measure) | {"worse": name in worse} for name, measure in found.items()}
        show_json(
            {
                "a": a[1],
                "b": b[1],
                "protocol": a[0].protocol.id,
                "alpha": alpha,
                "worse": bool(worse),
                "measures": measures,
            }
        )
    else:
        show(f"A: {a[1]}\nB: {b[1]}\n")
        rows = [
            (
                name,
                percent(each.a),
                percent(each.b),
                f"{value_text(each.difference, 'points')} ({interval_text(each.interval, 'points')})",
                f"{each.n:,} in {each.clusters:,}",
                f"{each.adjusted:.4f}",
                "worse" * (name in worse),
            )
            for name, each in found.items()
        ]
        show_table(("measure", "A", "B", "B − A, points (95%)", "behaviors in clusters", "p (Holm)", ""), rows)
        show(
            f"\nB is significantly worse on {', '.join(worse)}."
            if worse
            else "\nB is not significantly worse. The intervals show how much worse it could still be."
        )
    if worse:
        raise SystemExit(WORSE)
