"""The command `advboard suite train`."""

from pathlib import Path

import click

from advboard.cli.options import FOLDER, out_option, root_option
from advboard.cli.output import say, show, show_table
from leaderboard.formats import percent
from validator.suites.catalog import find_suite
from validator.suites.downloads import DATA_VARIABLE


@click.command()
@click.argument("suite_name", metavar="SUITE")
@click.option(
    "--data",
    type=FOLDER,
    envvar=DATA_VARIABLE,
    help="A folder with local copies of the datasets, as DIR/<dataset>/**/train-*.parquet and test-*.parquet. You "
    f"can also set {DATA_VARIABLE}.",
)
@out_option
@click.option("--id", "suite_id", help="The new suite's id. Default: that of SUITE.")
@click.option(
    "--add",
    "added",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A JSON file that describes one more built-in defense. Repeatable.",
)
@click.option("--reuse", is_flag=True, help="Keep the weights and thresholds that SUITE has; train only what is new.")
@root_option
def train(
    suite_name: str,
    data: Path | None,
    out: Path,
    suite_id: str | None,
    added: tuple[Path, ...],
    reuse: bool,
    root: Path,
) -> None:
    """Train the weights of a built-in suite again on the CPU, and save them as a suite.

    If a run is stopped, the same command resumes it from the last finished epoch.
    """
    suite = find_suite(suite_name, root)
    from advboard.lab.training.entries import read_entry
    from advboard.lab.training.suite import train_suite

    drafts = [read_entry(path, suite) for path in added]
    trained = train_suite(suite, data, out, suite_id=suite_id, added=drafts, reuse=reuse, report=say)
    before = {name: percent(defense.clean_accuracy) for name, defense in suite.defenses.items()}
    rows = [(name, percent(d.clean_accuracy), before.get(name, "")) for name, d in trained.defenses.items()]
    show_table(("defense", "clean accuracy", f"in {suite.id}"), rows)
    relation = "the same as" if trained.sha256 == suite.sha256 else "a different suite from"
    show(f"Froze {trained.id} in {out}. By its hash, it is {relation} {suite.id}.")
