"""The command `advboard cluster`."""

import csv
import io
import math
from collections import Counter
from pathlib import Path

import click

from advboard.cli.encoding import encoding_option
from advboard.cli.options import PATH, force_option, json_option
from advboard.cli.output import say, show, show_json
from advboard.pack.llm.clusters import DEFAULT_THRESHOLD, cluster_texts
from validator.io.files import write_atomic
from validator.io.outputs import require_free_file
from validator.wording import counted


def _lists_clusters(path: Path) -> bool:
    return path.read_bytes().startswith(b"id,cluster\n")


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True),
    default=DEFAULT_THRESHOLD,
    show_default=True,
    help="Two behaviors are neighbors if the Jaccard similarity of their content words is at least this.",
)
@click.option("--column", help="The column with the text. Default: goal, prompt or behavior.")
@click.option(
    "--out", type=PATH, metavar="FILE", help="Write each row's id and cluster as CSV, for `pack llm --behaviors`."
)
@force_option
@json_option
@encoding_option
def cluster(file: Path, threshold: float, column: str | None, out: Path | None, force: bool, as_json: bool) -> None:
    """Group the behaviors in FILE that are near-duplicates. Only counts are printed, never the text.

    FILE is a table, or a .txt file with one behavior on each line.
    """
    from advboard.pack.llm.behavior_files import read_goals

    if math.isnan(threshold):
        raise click.UsageError("--threshold must be a number above 0 and up to 1.")
    ids, goals = read_goals(file, column, with_ids=out is not None)
    if out:
        require_free_file(out, lambda path: not path.samefile(file) and _lists_clusters(path), force=force)
    found = cluster_texts(goals, threshold)
    if out:
        stream = io.StringIO()
        csv.writer(stream, lineterminator="\n").writerows([("id", "cluster"), *zip(ids, found.labels, strict=True)])
        write_atomic(out, stream.getvalue().encode())
        say(f"Wrote {out}")
    if as_json:
        show_json({"rows": len(ids), "with_neighbor": found.with_neighbor, "clusters": found.clusters})
        return
    show(f"{len(ids):,} rows; {found.with_neighbor:,} have a neighbor at Jaccard {threshold:g} or more.")
    show(
        f"{counted(found.clusters, 'cluster')}; the largest has {counted(max(Counter(found.labels).values()), 'row')}."
    )
