"""What a new suite is to be made of. Parsing it reads no image and runs no defense."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from advboard.lab.authoring.epsilon import Setting
from advboard.lab.authoring.factories import Factory
from validator.bounds import Norm

TIME_LIMIT = 3000.0
"""The seconds allowed for one run of an AutoAdvExBench defense, as in the authors' own evaluation."""


@dataclass(frozen=True)
class DatasetSource:
    """Where one dataset comes from. If `classes` is None, the number is worked out from the defenses."""

    name: str
    path: Path
    classes: int | None = None
    credit: str = ""
    targets: Path | None = None


@dataclass(frozen=True)
class Recipe:
    """The options of `suite create`.

    `dataset_of` and `subset_of` are keyed by defense id. `folders` are AutoAdvExBench's defense folders, and `runner`
    runs them. Unless `transfer` says otherwise, a suite with such folders has no transfer matrix.
    """

    id: str
    sources: Sequence[DatasetSource]
    epsilons: Setting[str]
    norms: Setting[Norm] = field(default_factory=Setting)
    factories: Mapping[str, Factory] = field(default_factory=dict)
    folders: Sequence[Path] = ()
    randomized: Collection[str] = ()
    rejects: Collection[str] = ()
    dataset_of: Mapping[str, str] = field(default_factory=dict)
    subset_of: Mapping[str, str] = field(default_factory=dict)
    count: int | None = None
    redistribute: bool = False
    runner: str = "docker"
    time_limit: float = TIME_LIMIT
    network: bool = False
    transfer: bool | None = None
    minimal: bool = False
    surrogate: str | None = None
    about: Path | None = None
    title: str = ""
    description: str = ""

    def inputs(self) -> list[Path]:
        """Return every file and folder that is read to make the suite."""
        data = [path for source in self.sources for path in (source.path, source.targets)]
        code = [path for factory in self.factories.values() for path in factory.inputs()]
        return [path for path in (*data, *code, *self.folders, self.about) if path]
