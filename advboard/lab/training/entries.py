"""A suite's defenses before they are frozen: copied from a suite, or read from a maintainer's file."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, StrictBool

from advboard.lab.freeze import Draft
from validator.errors import refusal
from validator.io.jsonio import read_json
from validator.records.fields import Id, Matching, Name
from validator.records.model import Record
from validator.suites.loads import BuiltIn
from validator.suites.model import Suite
from validator.suites.parts import About, Defense


class _Trained(BuiltIn):
    model_config = ConfigDict(extra="forbid")

    module: Annotated[str, Matching("[a-z][a-z0-9_]*", "a module in validator/defenses")]
    weights: Mapping[
        str, Annotated[str, Matching(r"[a-z0-9][a-z0-9_-]*\.safetensors", "a file name such as plain.safetensors")]
    ]


class _Entry(Record):
    """The file that `advboard suite train --add` takes."""

    id: Name
    subset: Id = "standard"
    randomized: StrictBool = False
    rejects: StrictBool = False
    about: About = About()
    load: _Trained


def draft_of(defense: Defense) -> Draft:
    return Draft(
        defense.id,
        defense.dataset.name,
        defense.load.to_json(),
        defense.subset,
        defense.randomized,
        defense.rejects,
        defense.about.to_json(),
        bound=defense.bound if defense.budget else None,
    )


def read_entry(path: Path, suite: Suite) -> Draft:
    """Read a defense written as in suite.json, without the `dataset`, `files` and `clean` that freezing fills in."""
    document = read_json(path)
    entry = _Entry.parse(document, str(path))
    if entry.id in suite.defenses:
        raise refusal("bad-suite", f"{path}: {suite.id} already has a defense {entry.id}. Choose another id.")
    if find_spec(f"validator.defenses.{entry.load.module}") is None:
        raise refusal("bad-suite", f"{path}: there is no module validator/defenses/{entry.load.module}.py.")
    return Draft(dataset=next(iter(suite.datasets)), **document)
