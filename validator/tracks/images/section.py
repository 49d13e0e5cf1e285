"""The manifest of an image entry."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from validator.errors import refusal
from validator.records.entry import Manifest
from validator.records.fields import Id, Line, Matching, Name, Sentence, Sha256
from validator.records.model import Hashed, Record
from validator.suites.catalog import find_suite, suite_by_id
from validator.suites.model import Suite
from validator.tracks.images.agent_record import AgentRecord

_RUN = "[0-9]{1,9}(-[0-9]{1,9})?"
Places = Annotated[str, Matching(f"{_RUN}(,{_RUN})*", "places of images, as in 0-99,120")]


def places_of(rows: NDArray[np.intp]) -> Places:
    rows = np.unique(rows)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def mask_of(places: Places, count: int) -> NDArray[np.bool_]:
    """Return whether each of `count` images is among the places."""
    mask = np.zeros(count, np.bool_)
    for ends in (run.split("-") for run in places.split(",")):
        mask[int(ends[0]) : int(ends[-1]) + 1] = True
    return mask


class SuitePin(Record):
    id: Id
    sha256: Sha256

    @staticmethod
    def of(suite: Suite) -> "SuitePin":
        return SuitePin(id=suite.id, sha256=suite.sha256)


class ImageSection(Hashed):
    """The image part of a manifest, which names the `suite` that the images were packed for.

    `skipped` has the reason for each defense that was left out. `agent` says how `advboard agent` made the images, and
    `attacked` says which images `pack --partial` was given. In a transfer suite, `surrogates` names the models that the
    attack ran on.
    """

    suite: SuitePin
    skipped: Mapping[Name, Sentence] = Field(default={}, max_length=1000)
    agent: AgentRecord | None = None
    attacked: Mapping[Name, Places] = Field(default={}, max_length=1000)
    surrogates: tuple[Line, ...] = Field(default=(), max_length=32)


class ImageManifest(Manifest):
    track: Literal["images"]
    images: ImageSection

    @property
    def suite_id(self) -> str:
        return self.images.suite.id

    @property
    def is_scripted(self) -> bool:
        return self.images.agent is not None and self.images.agent.scripted


def image_section(manifest: Manifest) -> ImageSection:
    assert isinstance(manifest, ImageManifest)
    return manifest.images


def suite_for(manifest: Manifest, root: Path, chosen: str | Path | None = None) -> Suite:
    """Find the suite that an image submission was packed for. A manifest names it by id alone, never by a path."""
    wanted = image_section(manifest).suite
    advice = "Choose its leaderboard with --root DIR; `check` and `score` also take --suite DIR."
    suite = find_suite(chosen, root) if chosen else suite_by_id(wanted.id, root, advice)
    if SuitePin.of(suite) != wanted:
        raise refusal(
            "wrong-suite",
            f"images.suite: this was packed for {wanted.id} with hash {wanted.sha256[:12]}, but the suite "
            f"here is {suite.id} with hash {suite.sha256[:12]}. Pack it again for this suite.",
        )
    if suite.kind.one_set != bool(image_section(manifest).surrogates):
        message = "images.surrogates must name the attack's models in a transfer suite, and only there. Pack it again."
        raise refusal("no-surrogate", message)
    return suite
