"""Compute a stored result again from the entry's files, with no cache, and compare the two."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from advboard.lab.references import make_and_score
from validator.errors import refusal
from validator.io.arrays import decode_array
from validator.io.jsonio import Json, field_path
from validator.progress import Progress
from validator.records.entry import Manifest, Result
from validator.records.model import Record
from validator.scoring.proof_sample import Repeated, repeat_proofs
from validator.scoring.settings import Settings
from validator.suites.catalog import list_suites
from validator.tracks.board import Entry, find_entry, read_entry
from validator.tracks.checking import check_manifest
from validator.tracks.defenses.audit import Audit
from validator.tracks.images.result import ImageResult
from validator.tracks.images.store import file_for
from validator.wording import listing

LABEL_TOLERANCE = 0.005
"""The share of one defense's labels that may differ, since floating-point rounding varies between machines."""
SCORE_TOLERANCE = 0.02
"""How far one defense's robust accuracy may move when an attack is run again, since rounding changes its steps."""
_ROUNDING = 1e-9
_ROWS = ("models", "attacks")
"""Objects whose keys come from the submitter's files, so that no release adds any."""


@dataclass(frozen=True)
class Comparison:
    """The comparison for one defense.

    `differing` counts labels over all draws, or is None if the attack was run again.
    """

    defense: str
    stored: float
    repeated: float
    labels: int
    differing: int | None
    ok: bool


@dataclass(frozen=True)
class Verification:
    """The outcome of a verification. `differences` are the paths of the values in result.json that differ."""

    entry: str
    compared: Literal["labels", "scores", "values"]
    tolerance: float
    seed: int | None = None
    defenses: tuple[Comparison, ...] = ()
    differences: tuple[str, ...] = ()
    proofs: tuple[Repeated, ...] = ()

    @property
    def ok(self) -> bool:
        proofs_hold = not any(item.failed for item in self.proofs)
        return not self.differences and all(item.ok for item in self.defenses) and proofs_hold


def _is_array(value: Any) -> bool:
    return isinstance(value, dict) and set(value) == {"dtype", "shape", "data"} and isinstance(value["data"], str)


def _differences(stored: Any, again: Any, at: tuple[str | int, ...], tolerance: float) -> Iterator[str]:
    if _is_array(stored) and _is_array(again):
        # Builds of zlib deflate the same bytes differently.
        if not np.array_equal(decode_array(stored), decode_array(again)):
            yield field_path(at)
    elif isinstance(stored, dict) and isinstance(again, dict):
        # A later release may add keys; only what the stored result states must hold.
        for key, value in stored.items():
            if key != "effective":  # These counts matter only through the interval, which is compared.
                yield from _differences(value, again.get(key), (*at, key), tolerance)
        if at and at[-1] in _ROWS:
            yield from (field_path((*at, key)) for key in again if key not in stored)
    elif isinstance(stored, list) and isinstance(again, list | tuple) and len(stored) == len(again):
        for index, pair in enumerate(zip(stored, again, strict=True)):
            yield from _differences(*pair, (*at, index), tolerance)
    elif isinstance(stored, int | float) and isinstance(again, int | float):
        if not math.isclose(stored, again, abs_tol=tolerance + _ROUNDING):
            yield field_path(at)
    elif stored != again:
        yield field_path(at)


def _body(entry: Entry) -> Json:
    """Return the entry's observations and figures, without the header that says when and where they were computed."""
    assert isinstance(entry.figures, Record)
    return {key: value for key, value in entry.figures.to_json().items() if key not in Result.model_fields}


def _compare(stored: ImageResult, again: ImageResult, name: str, tolerance: float, *, remade: bool) -> Comparison:
    labels = stored.labels[name]
    scores = stored.scores[name].robust_accuracy, again.scores[name].robust_accuracy
    differing = None if remade else int((labels != again.labels[name]).sum())
    gap = abs(scores[0] - scores[1]) if differing is None else differing / labels.size
    return Comparison(name, *scores, labels.size, differing, gap <= tolerance + _ROUNDING)


def _compare_audits(stored: Audit, again: Audit, tolerance: float) -> Comparison:
    labels, repeated = (np.concatenate([audit.defense.clean, audit.shifted]) for audit in (stored, again))
    differing, accuracies = (
        int((labels != repeated).sum()),
        (stored.defense.clean_accuracy, again.defense.clean_accuracy),
    )
    return Comparison(stored.defense.id, *accuracies, labels.size, differing, differing <= tolerance * labels.size)


def _other_measures(stored: ImageResult, again: ImageResult) -> list[str]:
    """Return the paths of the distances that differ. They are computed in integers, so they must repeat exactly."""
    differing = (name for name, found in again.measures.items() if not np.array_equal(found, stored.measures[name]))
    return [field_path(("defenses", name, "measures")) for name in differing]


def _narrowed(entry: Entry, defenses: Sequence[str]) -> Manifest:
    """Return the manifest with only the files of these defenses."""
    manifest = entry.manifest
    if entry.images is None:
        raise refusal("unknown-defense", f"{manifest.id} is not an image entry, so it has no defenses to choose from.")
    if absent := [name for name in defenses if entry.images.suite.defense(name).id not in entry.images.labels]:
        raise refusal("no-result", f"{manifest.id} has no images for {listing(absent)}, so there is nothing to repeat.")
    files = (file_for(entry.images.suite, name) for name in defenses)
    return manifest.replace(files={file: manifest.files[file] for file in files})


def _current_entry(root: Path, name: str) -> Entry:
    entry = read_entry(find_entry(root, name), list_suites(root))
    if entry.status != "current":
        raise refusal("no-result", f"{name} is {entry.status}, so it has no current result to repeat.")
    return entry


def verify_entry(
    root: Path,
    name: str,
    progress: Progress,
    *,
    device: str,
    tolerance: float | None,
    transfer: bool,
    defenses: Sequence[str] = (),
    proofs: int = 0,
) -> Verification:
    """Download, hash and score the entry `name` with its recorded seed, and compare. Nothing is written.

    With `defenses`, only the images for those are fetched, or made again. For each defense that is compared, up to
    `proofs` of its stored proofs are checked again too.
    """
    entry = _current_entry(root, name)
    manifest, stored = _narrowed(entry, defenses) if defenses else entry.manifest, entry.images
    assert entry.result
    if manifest.source.hub:
        from validator.hub.fetch import fetch_files

        fetch_files(manifest, cache=False)
    checked = check_manifest(manifest, entry.folder, root)
    transfer = transfer and bool(stored and stored.transfer)
    scored = make_and_score(checked, Settings(stored.seed if stored else 0, device, False, transfer), progress)
    name = f"{manifest.track}/{manifest.id}"
    if entry.audit and scored.entry.audit:
        tolerance = LABEL_TOLERANCE if tolerance is None else tolerance
        return Verification(
            name, "labels", tolerance, 0, (_compare_audits(entry.audit, scored.entry.audit, tolerance),)
        )
    if stored is None or scored.entry.images is None:
        found = _differences(_body(entry), _body(scored.entry), (), tolerance or 0.0)
        return Verification(name, "values", tolerance or 0.0, differences=tuple(found))
    remade = checked.files is None
    if tolerance is None:
        tolerance = SCORE_TOLERANCE if remade else LABEL_TOLERANCE
        if stored.suite.kind.large_models:  # It has so few images that the shares above would allow none to differ.
            tolerance = max(tolerance, *(1 / dataset.count for dataset in stored.suite.datasets.values()))
    again, chosen = scored.entry.images, [key for key in stored.labels if file_for(stored.suite, key) in manifest.files]
    compared = tuple(_compare(stored, again, key, tolerance, remade=remade) for key in chosen)
    rows = {key: row for key, row in stored.transfer.items() if transfer and key in chosen}
    differences = [*_differences(rows, again.transfer, ("transfer",), tolerance)]
    differences += [] if remade else _other_measures(stored, again)
    repeated = repeat_proofs(stored.suite, map(stored.suite.defense, chosen), proofs, progress)
    by: Literal["scores", "labels"] = "scores" if remade else "labels"
    return Verification(name, by, tolerance, stored.seed, compared, tuple(differences), repeated)
