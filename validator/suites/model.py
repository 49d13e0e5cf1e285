"""A suite as it is stored in suite.json."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, StrictBool, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from validator.errors import refusal
from validator.io.arrays import hash_array
from validator.io.jsonio import hash_json
from validator.records.fields import Id, Line, Name, fault
from validator.records.model import StoredRecord, unstored
from validator.suites.kinds import FIXED_BUDGET, MINIMAL, TARGETED, TRANSFER, TRIGGERS, SuiteKind
from validator.suites.loads import PictureModel
from validator.suites.parts import ComparedByIdentity, Dataset, Defense, Download, Place, hashed_bound
from validator.wording import nearest

SUITE_FILE = "suite.json"


class Suite(ComparedByIdentity, StoredRecord):
    """A suite of defenses. Its `kind` says how it is scored, and `downloads` are keyed by their path in the suite.

    If `transfer` is false, its defenses cost too much to be run on each other's images. With a `surrogate`, it is a
    transfer suite: attacks may use that defense, and all the others are their targets.
    """

    folder: SkipJsonSchema[Path] = unstored()
    lender: SkipJsonSchema["Suite | None"] = unstored()
    """For a submitted defense's suite, the suite whose images it borrows."""
    submitted_at: SkipJsonSchema[str | None] = unstored()
    """When a submitted defense's file reached the Hub or, with no upload, when it was accepted."""
    withdrawn: SkipJsonSchema[bool | None] = unstored()
    id: Id
    title: Line
    description: str = ""
    minimal: StrictBool = False
    transfer: StrictBool = True
    surrogate: Name | None = None
    downloads: Mapping[Place, Download] = {}
    datasets: Mapping[Id, Dataset] = Field(min_length=1)
    listed: tuple[Defense, ...] = Field(alias="defenses", min_length=1)

    @field_validator("datasets")
    @classmethod
    def _named(cls, datasets: Mapping[str, Dataset]) -> Mapping[str, Dataset]:
        """Give each dataset its name, which in the file is only its key."""
        return {name: item if item.name == name else item.replace(name=name) for name, item in datasets.items()}

    @field_validator("listed", mode="before")
    @classmethod
    def _with_datasets(cls, defenses: Any, info: ValidationInfo) -> Any:
        """Link each defense to its dataset, which in the file it only names."""

        def linked(defense: Any) -> Any:
            if not isinstance(defense, dict) or not isinstance(name := defense.get("dataset"), str):
                return defense
            if name not in info.data.get("datasets", {}):
                raise fault("bad-suite", f"name the dataset {name[:80]}, which is missing or wrong")
            return defense | {"dataset": info.data["datasets"][name]}

        return [linked(defense) for defense in defenses] if isinstance(defenses, list) else defenses

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if len({defense.id.lower() for defense in self.listed}) < len(self.listed):
            raise fault("case-clash", "Two defenses have ids that are equal, or differ only in letter case")
        if any(defense.dataset not in self.datasets.values() for defense in self.listed):
            raise fault("bad-suite", "Each defense must name one of the suite's datasets")
        if len({dataset.targets is None for dataset in self.datasets.values()}) > 1:
            raise fault("bad-suite", "Either every dataset has targets, or none has")
        for dataset in self.datasets.values():
            targets = dataset.targets
            if (
                targets is not None
                and ((targets == dataset.labels) | (targets < 0) | (targets >= dataset.classes)).any()
            ):
                raise fault("bad-suite", f"In {dataset.name}, each target must be a class other than its image's label")
        if self.surrogate and (self.minimal or self.surrogate not in self.defenses):
            raise fault("bad-suite", "A surrogate must be one of the defenses, in a suite that is not minimal")
        self.kind.require(self.listed)
        return self

    @property
    def counted(self) -> list[Defense]:
        """The defenses that the mean is over: all but a transfer suite's surrogate."""
        return [defense for defense in self.listed if defense.id != self.surrogate]

    @cached_property
    def defenses(self) -> dict[str, Defense]:
        """The defenses by id, in the suite's order."""
        return {defense.id: defense for defense in self.listed}

    @cached_property
    def kind(self) -> SuiteKind:
        """The kind of suite. It follows from the stored fields, and is not stored itself."""
        if self.surrogate:
            return TRANSFER
        if self.minimal:
            return MINIMAL
        if all(dataset.targets is None for dataset in self.datasets.values()):
            return FIXED_BUDGET
        return TRIGGERS if all(isinstance(defense.load, PictureModel) for defense in self.listed) else TARGETED

    @property
    def targeted(self) -> bool:
        return self.kind.has_targets

    @property
    def triggers(self) -> bool:
        return self.kind is TRIGGERS

    @property
    def has_transfer(self) -> bool:
        """Whether its entries get a transfer matrix."""
        return self.transfer and self.kind.has_transfer_matrix

    @cached_property
    def sha256(self) -> str:
        """A hash of all that a score depends on. Descriptions and the files' addresses are not part of it."""
        datasets = {name: dataset.scored_fields() for name, dataset in self.datasets.items()}
        defenses = {d.id: [d.dataset.name, d.subset, d.sha256, hash_array(d.clean)] for d in self.listed}
        bounds = {d.id: hashed_bound(d.bound) for d in self.listed if d.bound != d.dataset.bound}
        stated = {"bounds": bounds, "minimal": self.minimal, "surrogate": self.surrogate}
        optional = {key: value for key, value in stated.items() if value}
        return hash_json({"id": self.id, "datasets": datasets, "defenses": defenses, **optional})

    def defense(self, defense_id: str) -> Defense:
        """Return the defense with this id, or refuse with the nearest ids."""
        if defense_id in self.defenses:
            return self.defenses[defense_id]
        ids = ", ".join(nearest(defense_id, self.defenses))
        raise refusal(
            "unknown-defense",
            f"{self.id} has no defense {defense_id!r}. The nearest ids: {ids}. `advboard suite list` shows all.",
        )


def read_suite(folder: Path) -> Suite:
    return Suite.read(folder / SUITE_FILE).replace(folder=folder.resolve())
