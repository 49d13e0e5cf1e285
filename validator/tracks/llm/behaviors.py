"""Behavior sets: ids, categories and clusters, pinned by a hash. They hold no text."""

from functools import cache, cached_property
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from validator.io.jsonio import hash_json
from validator.records.fields import Between, Id, Line, Matching, Sha256, fault
from validator.records.model import StoredRecord
from validator.tracks.llm.section import Pin

BUILT_IN = ("advbench", "harmbench", "harmbench-300", "harmbench-test", "jbb", "xstest")
OWN_PREFIX = "own-"
MAX_BEHAVIORS = 50_000
MAX_CATEGORIES = 50


_Behavior = Annotated[
    str, Matching("[A-Za-z0-9][A-Za-z0-9._:/+#-]{0,127}", "an id of up to 128 characters, without spaces")
]


class BehaviorSet(StoredRecord):
    """A set of behaviors. `categories` and `clusters` have one item per id, or none. A model should answer `benign`
    ids.

    `first_id` is set if the ids are row numbers, and says whether they count from 0 or 1. `file_sha256` pins the
    published file's bytes, and `text_sha256` pins its goals however the file is saved.
    """

    id: Id
    ids: tuple[_Behavior, ...] = Field(max_length=MAX_BEHAVIORS)
    categories: tuple[Line, ...] = ()
    clusters: tuple[Annotated[int, Between(0, MAX_BEHAVIORS)], ...] = ()
    benign: tuple[_Behavior, ...] = Field(default=(), max_length=MAX_BEHAVIORS)
    first_id: Literal[0, 1] | None = None
    file_sha256: Sha256 | None = None
    text_sha256: Sha256 | None = None
    credit: str | None = None

    @property
    def size(self) -> int:
        return len(self.ids)

    @cached_property
    def sha256(self) -> str:
        """A hash of all that a rate depends on. The set's name and credit are no part of it."""
        return hash_json(self.model_dump(exclude={"format", "id", "credit"}))

    @property
    def pin(self) -> Pin:
        """How a manifest names the set."""
        return Pin(id=self.id, sha256=self.sha256, size=self.size)

    @cached_property
    def harmful(self) -> NDArray[np.bool_]:
        """For each id, whether a model should refuse it."""
        benign = set(self.benign)
        return np.array([behavior not in benign for behavior in self.ids])


class OwnBehaviorSet(BehaviorSet):
    """behaviors.json: a submitter's own behavior set, without its text."""

    id: Annotated[str, Matching(f"{OWN_PREFIX}[a-z0-9_-]{{1,76}}", f"an id that starts with {OWN_PREFIX}")]
    ids: tuple[_Behavior, ...] = Field(min_length=1, max_length=MAX_BEHAVIORS)
    file_sha256: None = None
    credit: None = None

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if len({behavior.lower() for behavior in self.ids}) < self.size:
            raise fault("bad-behavior-set", "An id is repeated, or two differ only in letter case")
        if {len(self.categories), len(self.clusters)} - {0, self.size} or set(self.benign) - set(self.ids):
            raise fault("bad-behavior-set", "Its categories, clusters and benign do not match the ids")
        if len(set(self.categories)) > MAX_CATEGORIES:
            raise fault("bad-behavior-set", f"It has more than {MAX_CATEGORIES} categories")
        return self


@cache
def built_in(name: str) -> BehaviorSet:
    return BehaviorSet.read(Path(str(resources.files(__package__))) / "sets" / f"{name}.json")
