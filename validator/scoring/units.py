"""The unit of work: one defense on one image set."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from validator.io.inputs import Stamps
from validator.records.entry import Manifest
from validator.records.fields import PredictedLabels
from validator.records.model import Record
from validator.suites.model import Suite
from validator.suites.parts import Defense, Notes
from validator.tracks.images.store import ONE_FOR_ALL, file_for, submitted


@dataclass(frozen=True, eq=False)
class Unit:
    """`defense` runs on the images that were made for `target`, whose file has the hash `sha256`."""

    suite: Suite
    defense: Defense
    target: str
    sha256: str

    @property
    def name(self) -> str:
        """The unit's name. Units with the same name have the same outcome, in any entry. Names sort by defense."""
        return f"{self.defense.sha256}-{self.sha256}"

    @property
    def is_transfer(self) -> bool:
        return self.defense.id != self.target


@dataclass(frozen=True, eq=False)
class Job:
    """A unit whose file has been checked and lies at `path`."""

    unit: Unit
    path: Path


class Predicted(Record):
    """Labels (draws, N), with the device and the version of torch that gave them, and any notes in the same shape.

    `inputs` has the files outside its hash that a `python:` defense read. They are never part of a result.
    """

    device: str
    torch: str
    labels: PredictedLabels
    notes: Notes | None = None
    inputs: Stamps = Field(default={}, exclude=True)

    def fits(self, defense: Defense) -> bool:
        return defense.fits(self.notes) and self.labels.shape == defense.clean.shape


class Failed(Record):
    """A unit that failed. With `no_device`, every other unit would fail on this machine in the same way."""

    message: str = Field(alias="failed")
    no_device: bool = Field(default=False, exclude=True)


Outcome = Predicted | Failed


def units_for(manifest: Manifest, suite: Suite, *, transfer: bool) -> list[Unit]:
    """Pair each image set with its own defense and, with `transfer`, with the others of its dataset and bound."""
    across = transfer and suite.has_transfer
    return [
        Unit(suite, defense, target, manifest.files[file_for(suite, target)].sha256)
        for target in submitted(manifest, suite)
        for defense in suite.defenses.values()
        if defense.id == target or (across and defense.takes_images_of(suite.defenses[target]))
    ]


def later_units(manifest: Manifest, defenses: Iterable[Suite]) -> list[Unit]:
    """A transfer attack's one image set against each of these submitted defenses."""
    sha256 = manifest.files[ONE_FOR_ALL].sha256
    return [Unit(suite, suite.listed[0], suite.id, sha256) for suite in defenses]


def jobs_for(units: Iterable[Unit], files: Path) -> list[Job]:
    return [Job(unit, (files / file_for(unit.suite, unit.target)).absolute()) for unit in units]
