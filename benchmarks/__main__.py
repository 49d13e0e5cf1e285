"""python -m benchmarks [NAME ...]"""

import os
import platform
import tempfile
from importlib import metadata
from pathlib import Path

import click

from advboard.cli.options import data_option
from advboard.cli.output import say, show, show_table
from benchmarks import defenses, llm_rows, memory, packing, proofs, scoring, site, transfer
from benchmarks.measure import Row
from validator.errors import BoardFailure, Refused

BENCHMARKS = {
    "process": scoring.whole_process,
    "passes": scoring.after_imports,
    "minimal": scoring.minimal,
    "check": scoring.check,
    "build": site.build,
    "llm-rows": llm_rows.build,
    "memory": memory.memory,
    "onnx": defenses.interpreter,
    "proving-first": defenses.proving_first,
    "own-set": packing.own_set,
    "transfer": transfer.transfer,
    "proofs": proofs.proofs,
}


def _cells(row: Row) -> list[str]:
    ratio = row.ours / row.theirs
    verdict = "" if row.at_most is None else f"{row.at_most:.3g}: {'met' if ratio <= row.at_most else 'MISSED'}"
    amounts = [f"{amount:,.2f} {row.unit}" for amount in (row.ours, row.theirs)]
    return [row.what, row.against, *amounts, f"{ratio:.2f}", verdict, row.note]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@data_option
def main(names: tuple[str, ...]) -> None:
    """Run the benchmarks, on an otherwise idle machine. A missed target is printed; it is not an error."""
    rows: list[Row] = []
    for name in names or BENCHMARKS:
        say(f"Measuring: {name}")
        with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
            try:
                rows += BENCHMARKS[name](Path(scratch))
            except (BoardFailure, Refused) as error:
                say(f"Not run: {error}")
    software = f"Python {platform.python_version()}, torch {metadata.version('torch')}"
    show(f"{os.cpu_count()} cores, {platform.machine()}, {software}")
    show_table(("what", "against", "ours", "theirs", "ratio", "at most", ""), map(_cells, rows), left=2)


main()
