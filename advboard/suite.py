"""The public view of a suite, for the authors of attacks."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from validator.bounds import Bound, Norm
from validator.errors import refusal
from validator.suites import catalog, model
from validator.suites.images import clean_images
from validator.suites.parts import Dataset

if TYPE_CHECKING:
    import pandas as pd
    import torch

T = TypeVar("T")


@dataclass(frozen=True)
class DefenseInfo:
    """The facts about one defense of a suite.

    `budget` is the bound as a whole number: under L∞, 8 means ε = 8/255. `clean_accuracy` counts a rejection as wrong.
    `baseline` is the score with no attack, which differs from the clean accuracy only in a targeted suite.
    """

    id: str
    dataset: str
    subset: str
    budget: int
    clean_accuracy: float
    randomized: bool
    rejects: bool
    norm: Norm = "linf"
    baseline: float | None = field(default=None, compare=False)

    @property
    def epsilon(self) -> float:
        """The largest distance allowed, for images in [0, 1]. Under L0, it is a number of pixels."""
        return Bound(self.norm, self.budget).epsilon


class Suite:
    """A suite of defenses and their images. Get one from `load_suite`.

    A method's `dataset` argument is needed only if the suite has several datasets.
    """

    def __init__(self, stored: model.Suite, root: Path = Path()) -> None:
        self._stored, self._root = stored, root.absolute()

    def __repr__(self) -> str:
        return f"<Suite {self.id}: {len(self.defense_ids)} defenses>"

    @property
    def id(self) -> str:
        return self._stored.id

    @property
    def datasets(self) -> list[str]:
        return list(self._stored.datasets)

    @property
    def defense_ids(self) -> list[str]:
        return list(self._stored.defenses)

    @property
    def minimal(self) -> bool:
        """Whether attacks are ranked by distance. The bound is then only the largest distance that counts."""
        return self._stored.kind.by_distance

    @property
    def targeted(self) -> bool:
        return self._stored.kind.has_targets

    @property
    def surrogate(self) -> str | None:
        """In a transfer suite, the id of the only defense that an attack may query."""
        return self._stored.surrogate

    @property
    def norm(self) -> Norm:
        """The norm that all defenses share. If they differ in `norm`, `budget` or `epsilon`, use `info(id)` instead."""
        return self._shared("norm", lambda bound: bound.norm)

    @property
    def budget(self) -> int:
        return self._shared("budget", lambda bound: bound).budget

    @property
    def epsilon(self) -> float:
        return self._shared("epsilon", lambda bound: bound).epsilon

    def _shared(self, name: str, part: Callable[[Bound], T]) -> T:
        value, *others = {part(defense.bound) for defense in self._stored.defenses.values()}
        if others:
            code = "unknown-dataset" if len(self._stored.datasets) > 1 else "unknown-defense"
            raise refusal(code, f"The defenses of {self.id} have different bounds. Use info(ID).{name}.")
        return value

    def _dataset(self, name: str | None) -> Dataset:
        datasets = self._stored.datasets
        if name is None and len(datasets) == 1:
            return next(iter(datasets.values()))
        if name is None or name not in datasets:
            raise refusal("unknown-dataset", f"Name one of the datasets of {self.id}: {', '.join(datasets)}.")
        return datasets[name]

    def info(self, defense_id: str) -> DefenseInfo:
        d = self._stored.defense(defense_id)
        traits = d.clean_accuracy, d.randomized, d.rejects
        return DefenseInfo(d.id, d.dataset.name, d.subset, d.bound.budget, *traits, d.bound.norm, d.baseline)

    def images(self, dataset: str | None = None) -> NDArray[np.uint8]:
        """Return the clean images as uint8, of shape (N, H, W, C)."""
        return np.array(clean_images(self._stored, self._dataset(dataset)))

    def labels(self, dataset: str | None = None) -> NDArray[np.int64]:
        """Return the true labels as int64, of shape (N,)."""
        return self._dataset(dataset).labels.astype(np.int64)

    def targets(self, dataset: str | None = None) -> NDArray[np.int64] | None:
        """Return the class that an attack must reach on each image, as int64 (N,), or None if the suite is not
        targeted.
        """
        targets = self._dataset(dataset).targets
        return None if targets is None else targets.astype(np.int64)

    def tensors(self, dataset: str | None = None, device: str = "cpu") -> tuple[torch.Tensor, torch.Tensor]:
        """Return the images as float32 (N, C, H, W) in [0, 1], and the labels, as attack libraries take them."""
        import torch

        from validator.scoring.predict import to_batch

        images = to_batch(self.images(dataset), device).clone(memory_format=torch.contiguous_format)
        return images, torch.from_numpy(self.labels(dataset)).to(device)

    def defense(self, defense_id: str, device: str = "cpu") -> torch.nn.Module:
        """Load a defense as the same torch module that the leaderboard scores.

        It maps float NCHW images in [0, 1] to logits, or to labels, where -1 is a rejection. A built-in defense that
        rejects does so where `score(x)` is above `threshold`, and also has `logits(x)`.
        """
        from validator.defenses.loading import load_defense

        return load_defense(self._stored, self._stored.defense(defense_id), device)

    def records(self, defense_id: str) -> pd.DataFrame:
        """Return a row for each image, with its `status` and its record on the leaderboard at `load_suite`'s `root`.

        The columns are those of `advboard records`. A randomized defense has no records, and is refused.
        """
        import pandas as pd

        from leaderboard.tracks.images.records import known_of, read_suite_entries, record_rows

        defense = self._stored.defense(defense_id)
        entries, problems = read_suite_entries(self._root, self._stored)
        for problem in problems:
            warnings.warn(problem.message, stacklevel=2)
        (known,) = known_of(self._stored, entries, [defense])
        return pd.DataFrame(record_rows(known)).astype({"distance": float})


def load_suite(name: str | Path, root: str | Path = ".") -> Suite:
    """Load a suite by its id, or by the path of its folder. An id is also looked up in `root`/suites."""
    return Suite(catalog.find_suite(name, Path(root)), Path(root))


def list_suites(root: str | Path = ".") -> list[str]:
    """Return the ids of the built-in suites, and of those on the leaderboard at `root`."""
    return list(catalog.list_suites(Path(root)))
