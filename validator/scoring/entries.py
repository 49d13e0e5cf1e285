"""Compute and store the result of a checked submission of any track."""

import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import numpy as np

from validator.errors import BoardFailure, Problem, Refused
from validator.io.arrays import Labels
from validator.progress import Progress, silent
from validator.proofs.stored import Proofs, proofs_of, store_proofs
from validator.records.entry import MANIFEST, RESULT, Result
from validator.scoring.run import run_jobs
from validator.scoring.settings import BATCH_SIZE, Settings
from validator.scoring.units import Failed, Job, Outcome, Predicted, Unit, jobs_for, later_units, units_for
from validator.tracks.board import Entry
from validator.tracks.checking import Checked
from validator.tracks.images.false_proofs import false_proofs
from validator.tracks.images.priority import dated
from validator.tracks.images.store import ONE_FOR_ALL
from validator.tracks.images.stored import LaterResult, StoredImageResult
from validator.tracks.registry import TRACK, read_result
from validator.tracks.track import Predictions


@dataclass(frozen=True, eq=False)
class Scored:
    """A scored entry. Its manifest is the one that the result belongs to: a remade reference attack may have new
    hashes.

    `proofs` are those that the leaderboard's attack on a submitted defense found before it began.
    """

    entry: Entry
    warnings: tuple[Problem, ...] = ()
    proofs: Proofs | None = None

    @property
    def result(self) -> Result:
        assert self.entry.result
        return self.entry.result

    @property
    def false_proofs(self) -> list[Problem]:
        """The false proofs that this result reveals.

        They are the leaderboard's failures, and the result still counts.
        """
        return false_proofs(self.entry.images.suite, self.result) if self.entry.images else []


def _scored(checked: Checked, files: Path, predicted: Predictions | None, **versions: str) -> Entry:
    manifest, now = checked.manifest, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    track, installed = TRACK[manifest.track], {name: metadata.version(name) for name in ("advboard", "numpy")}
    figures = track.score(manifest, files, predicted)
    result = track.stored(
        figures,
        manifest,
        track=manifest.track,
        id=manifest.id,
        submission=manifest.identity,
        accepted_at=now,
        scored_at=now,
        versions={**installed, "python": platform.python_version(), **versions},
    )
    return Entry(checked.folder, manifest, result, "current", figures)


def jobs_of(checked: Checked, settings: Settings) -> list[Job]:
    """Return the jobs that scoring a submission needs. There are none unless it has image files at hand."""
    if checked.suite is None or checked.files is None:
        return []
    if checked.current and (images := checked.current.images):
        path = (checked.files / ONE_FOR_ALL).absolute()
        return [Job(unit, path) for unit in later_units(checked.manifest, images.waits_for)]
    return jobs_for(units_for(checked.manifest, checked.suite, transfer=settings.transfer), checked.files)


def _score_images(checked: Checked, outcomes: Mapping[str, Outcome], settings: Settings) -> Scored:
    assert checked.suite and checked.files
    own: dict[str, Predicted] = {}
    transfer: dict[str, dict[str, Labels]] = {}
    failures: dict[bool, set[str]] = {False: set(), True: set()}
    for unit in (job.unit for job in jobs_of(checked, settings)):
        outcome = outcomes[unit.name]
        if isinstance(outcome, Failed):
            failures[unit.is_transfer].add(outcome.message)
            continue
        if not unit.is_transfer:
            own[unit.target] = outcome
        if settings.transfer and checked.suite.has_transfer:
            transfer.setdefault(unit.target, {})[unit.defense.id] = outcome.labels
    if failures[False]:
        raise BoardFailure("\n".join(sorted(failures[False])))
    labels = {name: outcome.labels for name, outcome in own.items()}
    device = ", ".join(sorted({outcome.device for outcome in own.values()}))
    torch = ", ".join(sorted({outcome.torch for outcome in own.values()}))
    notes = {name: outcome.notes for name, outcome in own.items() if outcome.notes}
    predicted = Predictions(checked.suite, labels, transfer, settings.seed, device, BATCH_SIZE, notes)
    # The transfer matrix is not ranked, so a defense that fails only there leaves a gap and holds nothing up.
    gaps = [Problem("transfer-gap", f"Left out of the transfer matrix: {why}", True) for why in sorted(failures[True])]
    source, proofs = checked.manifest.source.reference, None
    if source and source.proves and checked.suite.lender:
        proofs = proofs_of(checked.suite.replace(folder=checked.files), checked.suite.listed[0])
    return Scored(_scored(checked, checked.files, predicted, torch=torch), tuple(gaps), proofs)


def _score_later(entry: Entry, units: Iterable[Unit], outcomes: Mapping[str, Outcome]) -> Scored:
    """Add to a result that holds. This figure is not ranked, so a failure leaves a gap until the next run."""
    assert entry.images
    later, gaps = {}, []
    for unit in units:
        if isinstance(outcome := outcomes[unit.name], Failed):
            message = f"{entry.manifest.id} was not scored on the later defense {unit.suite.id}: {outcome.message}"
            gaps.append(Problem("transfer-gap", message, warning=True))
            continue
        defended = unit.defense.dataset.defended(outcome.labels).sum(axis=0, dtype=np.uint8)
        later[unit.suite.id] = LaterResult(weights=unit.defense.sha256, file=unit.sha256, defended=defended)
    # A result that was read has no figures, so it is written again from its observations.
    header = {name: getattr(entry.result, name) for name in Result.model_fields}
    result = entry.images.stored(entry.manifest, **header).replace(later=later)
    return Scored(replace(entry, result=result), tuple(gaps))


def score_entry(
    checked: Checked,
    settings: Settings,
    progress: Progress = silent,
    outcomes: Mapping[str, Outcome] | None = None,
) -> Scored:
    """Score an entry without writing anything. `outcomes` holds its units, if they were run with other entries'.

    The entry's files must be at hand, so those of a reference attack have to be made first.
    """
    assert checked.files
    if checked.suite is None:
        return Scored(_scored(checked, checked.files, None))
    if checked.manifest.track == "defenses":
        asked = Predictions(checked.suite, {}, {}, 0, settings.device, BATCH_SIZE)
        return Scored(_scored(checked, checked.files, asked, torch=metadata.version("torch")))
    if outcomes is None:
        outcomes = run_jobs(jobs_of(checked, settings), settings, progress)
    if checked.current:
        return _score_later(checked.current, (job.unit for job in jobs_of(checked, settings)), outcomes)
    return _score_images(checked, outcomes, settings)


def _earlier_result(folder: Path) -> Result | None:
    try:
        return read_result(folder)
    except Refused as refused:
        if any(problem.code == "newer-format" for problem in refused.problems):
            raise
        return None


def store(checked: Checked, scored: Scored) -> Result:
    """Write result.json beside the manifest. Files that were scored before keep their place in the order of entries."""
    result, earlier = scored.result, _earlier_result(checked.folder)
    on_board = checked.replaces or checked.manifest
    if earlier and earlier.submission == on_board.identity:
        result = result.replace(accepted_at=earlier.accepted_at)
        if isinstance(earlier, StoredImageResult) and isinstance(result, StoredImageResult):
            result = result.replace(later={**earlier.later, **result.later})
    result = dated(result, scored.entry.manifest, earlier)
    if scored.entry.manifest != on_board:
        scored.entry.manifest.write(checked.folder / MANIFEST)
    if scored.entry.images:
        scored.entry.images.write_local_samples(checked.folder, scored.entry.manifest)
    if scored.proofs and checked.suite:
        store_proofs(checked.suite, checked.suite.listed[0], scored.proofs)
    result.write(checked.folder / RESULT)
    return result
