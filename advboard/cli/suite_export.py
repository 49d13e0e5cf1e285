"""The command `advboard suite export`."""

from pathlib import Path

import click

from advboard.cli.options import PATH, data_option, force_option, root_option
from advboard.cli.output import show
from advboard.lab.authoring.export import choose_dataset, export_dataset
from validator.bounds import Bound
from validator.suites.catalog import find_suite


@click.command("export")
@click.argument("name", metavar="SUITE")
@click.option("--out", type=PATH, metavar="FILE", required=True, help="A .npz file, or a folder for PNGs.")
@click.option("--dataset", "dataset_name", metavar="NAME", help="Which dataset to write, if the suite has several.")
@force_option
@root_option
@data_option
def suite_export(name: str, out: Path, dataset_name: str | None, force: bool, root: Path) -> None:
    """Write a suite's clean images and labels.

    A .npz file holds `images` (uint8, NHWC) and `labels`. A folder holds labels.txt and the images, numbered from
    0000.png. A targeted suite adds `targets` or targets.txt. For a transfer suite, the folder has the layout that
    TransferAttack reads: images/ and labels.csv.
    """
    suite = find_suite(name, root)
    dataset = choose_dataset(suite, dataset_name)
    export_dataset(suite, dataset, out, root, force=force)
    what = "images" if dataset.targets is None else "images and their targets"
    written = f"Wrote {dataset.count:,} {dataset.name} {what} to {out}."
    by_bound: dict[Bound, list[str]] = {}
    for defense in (defense for defense in suite.defenses.values() if defense.dataset is dataset):
        by_bound.setdefault(defense.bound, []).append(defense.id)
    bound, *others = by_bound or [dataset.bound]
    if others:
        show(f"{written} The bounds are:")
        for bound, ids in by_bound.items():
            show(f"  {bound}: {', '.join(ids)}")
    elif bound.norm == "linf":
        show(f"{written} The bound is ε = {bound.budget}/255.")
    else:
        show(f"{written} The bound is {bound}.")
