"""What every track answers for itself: its two records, how its files are checked, and how they are scored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from validator.errors import Problem
from validator.io.arrays import Labels
from validator.records.entry import Manifest, Result
from validator.suites.model import Suite
from validator.suites.parts import Notes

Stored = TypeVar("Stored", bound=Result)
Figures = TypeVar("Figures")


@dataclass(frozen=True, eq=False)
class Predictions:
    """The defenses' labels for an entry's images, each with shape (draws, N).

    `labels[b]` are defense b's labels for its own images, and `transfer[a][b]` for those made for a. `notes[b]` are the
    texts that b gave with its labels, if it gives any. A submitter's images can control those texts.
    """

    suite: Suite
    labels: Mapping[str, Labels]
    transfer: Mapping[str, Mapping[str, Labels]]
    seed: int
    device: str
    batch_size: int
    notes: Mapping[str, Notes] = field(default_factory=dict)


class Track(ABC, Generic[Stored, Figures]):
    """A kind of submission.

    `Stored` is the model of its result.json, and `Figures` is a result with all derived figures.
    """

    manifest: type[Manifest]
    result: type[Stored]

    def suite(self, manifest: Manifest, root: Path, chosen: str | Path | None = None) -> Suite | None:
        """Return the suite whose defenses the leaderboard runs on this entry, if it runs any."""
        return None

    @abstractmethod
    def problems(self, manifest: Manifest, files: Path, sound: list[str], suite: Suite | None) -> list[Problem]:
        """Return what is wrong with an entry's content. `sound` names the files that have the right size and hash."""

    @abstractmethod
    def score(self, manifest: Manifest, files: Path, predicted: Predictions | None) -> Figures:
        """Score an entry that passed its check. `predicted` is given if the entry has a suite."""

    @abstractmethod
    def stored(self, figures: Figures, manifest: Manifest, **header: Any) -> Stored:
        """Return the result.json of these figures. `header` has the fields that the results of all tracks share."""

    @abstractmethod
    def figures(self, stored: Stored, manifest: Manifest, folder: Path, suites: Mapping[str, Suite]) -> Figures | None:
        """Return the figures that follow from a stored result, or None if that result no longer holds."""
