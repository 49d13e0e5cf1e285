"""The parts of a suite: its datasets, its defenses with their clean predictions, and the files that it downloads."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, StrictBool, WithJsonSchema, computed_field, model_validator
from pydantic.json_schema import SkipJsonSchema

from validator.bounds import Bound, Norm
from validator.io.arrays import Labels, hash_array
from validator.io.jsonio import Json, hash_json
from validator.records.fields import (
    Between,
    Commit,
    Count,
    Id,
    Line,
    Link,
    Matching,
    Name,
    PlainPath,
    Positive,
    PredictedLabels,
    Repo,
    Sha256,
    Share,
    TrueLabels,
    fault,
)
from validator.records.model import Record, optional_array, unstored
from validator.suites.loads import Load, PictureModel

DRAWS = 8
"""A randomized defense scores the mean of this many draws."""
REJECTED = -1
OTHER = "other"
"""In a suite of trigger images, the class after the last caption."""
NOTE_LENGTH = 500
"""A defense's note on an image is cut to this many characters."""

Notes = tuple[tuple[Annotated[str, Field(max_length=NOTE_LENGTH)], ...], ...]
"""The texts that a defense gave beside its labels, with shape (draws, N)."""

Place = Annotated[
    str,
    Matching(
        r"(?!(.*/)?\.{1,2}(/|$))[^/\\:\u0000-\u001f]+(/[^/\\:\u0000-\u001f]+)*",
        "a relative path that stays inside its folder",
    ),
]
Budget = Annotated[int, Between(1, 2**53)]


class HubFile(Record):
    repo: Repo
    commit: Commit
    file: Place
    type: Literal["dataset", "model"] = "dataset"


class Download(Record):
    """A file of the suite that is not in its folder, but at a `url` or on the `hub`."""

    sha256: Sha256
    size: Count
    url: Link | None = None
    hub: HubFile | None = None

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if bool(self.url) == bool(self.hub):
            raise fault("bad-field", "must have either a url or a hub")
        return self


class Originals(Record):
    """Each image is published as `url` + its id + `.png`. `sha256` has the hashes of those files, in order."""

    url: Link
    sha256: tuple[Sha256, ...]


class Paper(Record):
    title: str
    url: Link | None = None


class PublishedFigure(Record):
    what: Line
    value: Share
    source: str


class About(Record):
    """What a defense's page says. It is no part of any hash. `other_names` are those of the same weights elsewhere."""

    title: str = ""
    idea: str = ""
    training: str = ""
    note: str = ""
    paper: Paper | None = None
    source: Link | None = None
    licence: str = ""
    other_names: tuple[Line, ...] = ()
    published: tuple[PublishedFigure, ...] = Field(default=(), max_length=20)


class ComparedByIdentity(Record):
    """A record that holds arrays. It equals only itself, and can be a key."""

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


def _require_budget(bound: Bound) -> None:
    if bound.norm == "linf" and bound.budget > 255:
        raise fault("bad-field", f"has the budget {bound.budget:,}. Under linf it can be at most 255")


def hashed_bound(bound: Bound) -> Json:
    """Return a bound as it goes into a suite's hash, where the norm linf is left out."""
    return {"budget": bound.budget} if bound.norm == "linf" else {"norm": bound.norm, "budget": bound.budget}


class Dataset(ComparedByIdentity):
    """Clean images of shape (H, W, C) and their labels. The pixels are in the suite's `file`, on the `hub`, resized
    from the `originals`, or the `first_of` those that a shipped suite has under the same dataset name.

    `ids` are the images' own names, if they have any. `suggested_targets` are the target classes that the dataset's
    authors give. They are exported for attack code that wants some, and are never scored.

    `norm` and `budget` bound the defenses that have no bound of their own. `targets` are the classes that a targeted
    suite's attacks must reach. `redistribute` says whether sample images may be stored in a result.
    """

    name: SkipJsonSchema[str] = unstored()
    shape: tuple[Positive, Positive, Positive]
    classes: Annotated[int, Between(2, 32767)]
    norm: Norm = "linf"
    budget: Budget
    pixels_sha256: Sha256
    file: PlainPath | None = None
    hub: HubFile | None = None
    originals: Originals | None = None
    first_of: Id | None = None
    redistribute: StrictBool = False
    credit: str = ""
    labels: TrueLabels
    targets: TrueLabels | None = optional_array()
    ids: tuple[Name, ...] = ()
    suggested_targets: TrueLabels | None = optional_array()

    @model_validator(mode="after")
    def _sound(self) -> Self:
        _require_budget(self.bound)
        if not self.count or (self.targets is not None and len(self.targets) != self.count):
            raise fault("bad-suite", "needs at least one label and, if it has targets, one target for each label")
        if (self.ids or self.originals) and not len(self.ids) == len(set(self.ids)) == self.count:
            raise fault("bad-suite", "needs a different id for each label")
        if self.originals and len(self.originals.sha256) != self.count:
            raise fault("bad-suite", "needs the hash of one original for each label")
        if self.suggested_targets is not None and len(self.suggested_targets) != self.count:
            raise fault("bad-suite", "needs one suggested target for each label")
        return self

    @computed_field
    @property
    def count(self) -> int:
        return len(self.labels)

    @computed_field
    @property
    def labels_sha256(self) -> str:
        return hash_array(self.labels)

    @computed_field(exclude_if=lambda sha256: sha256 is None)
    @property
    def targets_sha256(self) -> str | None:
        return None if self.targets is None else hash_array(self.targets)

    @cached_property
    def bound(self) -> Bound:
        return Bound(self.norm, self.budget)

    def defended(self, predicted: Labels, rows: slice | NDArray[np.intp] = slice(None)) -> NDArray[np.bool_]:
        """Return whether each label (..., N) of an adversarial image counts as defended. A rejection does."""
        if self.targets is not None:
            return np.not_equal(predicted, self.targets[rows])
        return np.asarray(np.logical_or(predicted == self.labels[rows], predicted == REJECTED))

    def scored_fields(self) -> Json:
        """Return the fields of this dataset that the suite's hash covers."""
        return {
            "count": self.count,
            "shape": list(self.shape),
            "classes": self.classes,
            **hashed_bound(self.bound),
            "pixels_sha256": self.pixels_sha256,
            "labels_sha256": self.labels_sha256,
            **({} if self.targets is None else {"targets_sha256": self.targets_sha256}),
        }


_DatasetByName = Annotated[
    Dataset, PlainSerializer(lambda dataset: dataset.name), WithJsonSchema({"type": "string"}, mode="serialization")
]


class Defense(ComparedByIdentity):
    """One defense of a suite. `files` has the hashes of what `load` reads. With a `budget`, it has its own bound.

    `clean` has its predictions on the clean images, with shape (draws, N), and `notes` has what it said of them.
    """

    id: Name
    dataset: _DatasetByName
    subset: Id
    norm: Norm = "linf"
    budget: Budget | None = None
    randomized: StrictBool
    rejects: StrictBool
    about: About = About()
    load: Load
    files: Mapping[PlainPath, Sha256]
    clean: PredictedLabels
    notes: Notes | None = None

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if self.norm != "linf" and self.budget is None:
            raise fault("bad-field", "has a norm of its own, so it needs a budget too")
        _require_budget(self.bound)
        if self.clean.shape != (expected := (self.draws, self.dataset.count)):
            raise fault("bad-suite", f"has clean predictions of shape {self.clean.shape}, not {expected}")
        if not self.fits(self.notes):
            raise fault("bad-suite", "does not have a note for each clean image and draw")
        if isinstance(load := self.load, PictureModel):
            lists = [load.captions, load.words] if load.kind == "captioner" else [load.captions]
            if any(len(listed) != self.dataset.classes - 1 for listed in lists):
                raise fault("bad-suite", "needs a caption, and a captioner needs words, for each class but the last")
        return self

    @cached_property
    def bound(self) -> Bound:
        return self.dataset.bound if self.budget is None else Bound(self.norm, self.budget)

    @property
    def title(self) -> str:
        return self.about.title or self.id

    def class_name(self, label: int) -> str:
        return [*self.load.captions, OTHER][label] if isinstance(self.load, PictureModel) else str(label)

    def fits(self, notes: Notes | None) -> bool:
        return notes is None or [len(texts) for texts in notes] == [self.dataset.count] * self.draws

    @property
    def draws(self) -> int:
        return DRAWS if self.randomized else 1

    @cached_property
    def clean_accuracy(self) -> float:
        """The share of clean images that get the right label. A rejection counts as wrong."""
        return float((self.clean == self.dataset.labels).mean())

    @cached_property
    def holds_clean(self) -> NDArray[np.bool_]:
        """For each draw and clean image, whether it gets the right label or, in a targeted suite, any but its
        target.
        """
        if self.dataset.targets is not None:
            return self.dataset.defended(self.clean)
        return np.equal(self.clean, self.dataset.labels)

    @cached_property
    def baseline(self) -> float:
        """What the defense scores with no attack: its clean accuracy, unless the suite is targeted."""
        return float(self.holds_clean.mean())

    def takes_images_of(self, other: "Defense") -> bool:
        return self.dataset is other.dataset and self.bound == other.bound

    @cached_property
    def sha256(self) -> str:
        """A hash of the weights and of all else that decides a prediction."""
        return hash_json([self.load.to_json(), self.files, self.randomized, self.rejects, self.dataset.classes])
