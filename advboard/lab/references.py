"""Scoring the board's reference attacks. Their files are not stored, so they are made first."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from validator.errors import refuse_if_any
from validator.progress import Progress
from validator.scoring.entries import Scored, score_entry
from validator.scoring.pending import Report
from validator.scoring.settings import Settings
from validator.tracks.checking import Checked
from validator.tracks.images.check import check_images
from validator.tracks.images.store import submitted


@contextmanager
def with_files(checked: Checked, device: str, progress: Progress) -> Iterator[Checked]:
    """The entry with its files at hand. A reference attack is run again, and checked like anyone else's files."""
    if checked.files:
        yield checked
        return
    from advboard.lab.attacks.run import run_attack

    suite, source = checked.suite, checked.manifest.source.reference
    assert suite and source
    with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
        out, defenses = Path(scratch) / "made", submitted(checked.manifest, suite)
        with redirect_stdout(sys.stderr):  # The defenses run in this process here, and may print.
            made = run_attack(
                suite, source.method, out, seed=source.seed, defenses=defenses, device=device, progress=progress
            )
        refuse_if_any(check_images(out, list(made.files), suite))
        # The settings are this release's, so the manifest must state those and not the ones that it had.
        manifest = checked.manifest.replace(files=made.files, source=made.source)
        if made.files != checked.manifest.files:  # Other images came at another cost.
            manifest = manifest.replace(cost=made.cost)
        yield replace(checked, manifest=manifest, files=out)


def make_and_score(checked: Checked, settings: Settings, progress: Progress) -> Scored:
    """Score any entry, whether its files are at hand or have to be made. Writes nothing."""
    with with_files(checked, settings.device, progress) as ready:
        return score_entry(ready, settings, progress)


def score_unmade(report: Report, settings: Settings, progress: Progress) -> None:
    """Score and store the reference attacks that a run left, with that run's seed."""
    while report.unmade:
        checked = report.unmade.pop(0)
        with report.attempt(checked.folder):
            report.keep(checked, make_and_score(checked, replace(settings, seed=report.seed), progress))
