"""The command `advboard suite prove`."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from advboard.cli import options
from advboard.cli.output import progress_display, show, show_json, show_table
from validator.io.jsonio import Json
from validator.progress import Progress
from validator.proofs.stored import PROOFS_FILE, proofs_of
from validator.suites.catalog import find_suite, list_suites
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.board import read_entries
from validator.tracks.images.result import ImageResult

_COUNTS = ("wrong", "broken", "proven", "open")


def _broken(defense: Defense, results: Sequence[ImageResult]) -> set[int]:
    """Return the images on which the defense is right when they are clean, and on which some entry fools it."""
    labels = [result.labels[defense.id][0] for result in results if defense.id in result.labels]
    fooled = (~defense.dataset.defended(found) & defense.holds_clean[0] for found in labels)
    return {int(index) for mask in fooled for index in np.flatnonzero(mask)}


def _proved(suite: Suite, defense: Defense, broken: set[int], force: bool, progress: Progress) -> Json:
    proofs = proofs_of(suite, defense)
    if force or proofs is None or proofs.proven & broken:
        from validator.scoring.proving import prove_defense

        proofs = prove_defense(suite, defense, broken, proofs.proven if proofs else frozenset(), progress)
    if proofs.reason:
        return {"defense": defense.id, **dict.fromkeys(_COUNTS), "seconds": None, "reason": proofs.reason}
    right = int(defense.holds_clean[0].sum())
    counts = defense.dataset.count - right, len(broken), len(proofs.proven), right - len(broken) - len(proofs.proven)
    return {"defense": defense.id, **dict(zip(_COUNTS, counts, strict=True)), "seconds": proofs.seconds, "reason": None}


@click.command()
@click.argument("name", metavar="SUITE")
@click.option("--defense", "defenses", metavar="ID", multiple=True, help="Prove only this defense. Repeatable.")
@click.option("--force", is_flag=True, help="Also prove the defenses that already have their proofs.")
@options.root_option
@options.data_option
@options.json_option
def suite_prove(name: str, defenses: tuple[str, ...], force: bool, root: Path, as_json: bool) -> None:
    """Prove on which images no attack within the bound can fool a defense, and store the proofs beside the suite.

    Images on which an entry already fools the defense are skipped. If a run is stopped, the same command resumes it.
    """
    suite = find_suite(name, root)
    chosen = [suite.defense(defense) for defense in dict.fromkeys(defenses or suite.defenses)]
    entries = read_entries(root, {**list_suites(root), suite.id: suite})
    results = [entry.images for entry in entries if entry.images and entry.images.suite.id == suite.id]
    with progress_display() as progress:
        found = [_proved(suite, defense, _broken(defense, results), force, progress) for defense in chosen]
    if as_json:
        show_json(found)
        return
    for row in found:
        if row["reason"]:
            show(f"{row['defense']}: {row['reason']}")
    if proved := [row for row in found if not row["reason"]]:
        rows = [(row["defense"], *(f"{row[key]:,.0f}" for key in (*_COUNTS, "seconds"))) for row in proved]
        show_table(("defense", *_COUNTS, "seconds"), rows)
        show(f"The proofs are in {suite.folder / PROOFS_FILE}")
