"""Freezing a suite: hash its files, record each defense's clean predictions, and write suite.json."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from validator.bounds import Bound
from validator.defenses.loading import load_defense
from validator.defenses.shared_net import SharedNet
from validator.io.arrays import Images
from validator.io.files import hashed_once
from validator.io.jsonio import Json
from validator.progress import Progress, silent
from validator.scoring.device import choose_device
from validator.scoring.predict import predict_with_notes
from validator.suites.model import SUITE_FILE, Suite
from validator.suites.parts import DRAWS, Dataset, Defense


@dataclass(frozen=True)
class Draft:
    """A defense before it is frozen. `files` are the paths in the suite's folder that it reads, besides its weights."""

    id: str
    dataset: str
    load: Json
    subset: str = "standard"
    randomized: bool = False
    rejects: bool = False
    about: Mapping[str, Any] = field(default_factory=dict)
    files: Sequence[str] = ()
    bound: Bound | None = None


def unmeasured(draft: Draft, dataset: Dataset, folder: Path) -> Defense:
    names = sorted({*draft.files, *draft.load.get("weights", {}).values()})
    files = {name: hashed_once(folder / name) for name in names}
    blank = np.zeros((DRAWS if draft.randomized else 1, dataset.count), np.int16)
    own_bound = {"norm": draft.bound.norm, "budget": draft.bound.budget} if draft.bound else {}
    stated = {key: getattr(draft, key) for key in ("id", "subset", "randomized", "rejects", "load", "about")}
    # Parsing keeps `load` just as it was written, and the defense's hash covers that.
    return Defense.parse({**stated, **own_bound, "dataset": dataset, "files": files, "clean": blank}, draft.id[:130])


def unmeasured_suite(
    folder: Path, suite_id: str, datasets: Iterable[Dataset], drafts: Sequence[Draft], **more: Any
) -> Suite:
    """Return a suite with blank predictions, so that a bad id or field is refused before any defense has run."""
    by_name = {dataset.name: dataset for dataset in datasets}
    defenses = tuple(unmeasured(draft, by_name[draft.dataset], folder) for draft in drafts)
    return Suite(folder=folder.resolve(), id=suite_id, datasets=by_name, listed=defenses, **more)


def freeze_suite(
    folder: Path,
    suite_id: str,
    datasets: Sequence[tuple[Dataset, Images]],
    drafts: Sequence[Draft],
    *,
    title: str,
    description: str = "",
    minimal: bool = False,
    device: str = "cpu",
    progress: Progress = silent,
) -> Suite:
    """Record each defense's clean predictions, with seed 0, and write suite.json.

    `folder` must already hold the weights, the code and any image file.
    """
    images = {dataset.name: pixels for dataset, pixels in datasets}
    stated = {"title": title, "description": description, "minimal": minimal}
    suite = unmeasured_suite(folder, suite_id, (dataset for dataset, _ in datasets), drafts, **stated)
    device, measured, shared = choose_device(device), [], SharedNet()
    for done, defense in enumerate(suite.defenses.values(), 1):
        module = load_defense(suite, defense, device, shared)
        clean, notes = predict_with_notes(module, defense, images[defense.dataset.name], device=device)
        del module  # Otherwise two would be in memory while the next one loads.
        measured.append(defense.replace(clean=clean, notes=notes))
        progress("Recording clean predictions", done, len(drafts))
    suite = suite.replace(listed=measured)
    suite.write(folder / SUITE_FILE)
    return suite
