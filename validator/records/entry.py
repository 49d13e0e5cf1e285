"""What the two records of an entry have in common on every track: the submitter's manifest and the scorer's result."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, StrictBool, field_validator, model_validator

from validator.io.files import sha256_bytes, sha256_file
from validator.io.jsonio import Json, hash_json
from validator.records.fields import (
    Amount,
    Commit,
    Count,
    FileName,
    Id,
    Line,
    Link,
    Matching,
    PlainPath,
    Positive,
    Repo,
    Sentence,
    Sha256,
    Share,
    fault,
    one_line,
)
from validator.records.model import Hashed, Record, StoredRecord

TrackName = Literal["images", "defenses", "llm", "agents"]
TRACKS: tuple[TrackName, ...] = get_args(TrackName)
Access = Literal["white-box", "transfer", "score-based", "decision-based", "none"]
ACCESS_LEVELS: tuple[Access, ...] = get_args(Access)
Stage = Literal["forward", "gradients", "fgsm", "pgd"]
STAGES: tuple[Stage, ...] = get_args(Stage)
CostUnit = Annotated[
    str, Matching("seconds|queries|dollars|attempts|backward", "seconds, queries, dollars, attempts or backward")
]

MANIFEST = "submission.json"
RESULT = "result.json"
LOCAL_SAMPLES = "samples.local.json"

GitHubUser = Annotated[str, Matching("[A-Za-z0-9][A-Za-z0-9-]{0,38}", "a GitHub user name")]


def _real_time(text: str) -> str:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise fault("bad-result", f"is not a valid date: {text}") from None
    return text


Time = Annotated[
    str,
    Matching(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "a UTC time such as 2026-01-31T12:00:00Z"),
    AfterValidator(_real_time),
]


class FileInfo(Record):
    sha256: Sha256
    size: Count


class HubSource(Record):
    """The files lie in the folder `path` of a Hub dataset, at a pinned commit."""

    repo: Repo
    commit: Commit
    path: PlainPath
    pull_request: Positive | None = None


class Reference(Record):
    """The source of a reference attack's files, which are not stored because the attack makes them from a seed.

    With `images_per_task`, it attacks that many images at a time, and not a defense's whole set. With `proves`, it
    first tries to prove each image of a submitted defense, and attacks only the others.
    """

    method: Id
    seed: Count
    settings: Mapping[str, Any] = {}
    images_per_task: Positive | None = None
    proves: StrictBool = False


class Source(Record):
    """Where an entry's files are. If no key is given, they are beside the manifest.

    `url` is the address at which a defense's authors published its one file. Only the leaderboard's maintainers may use
    it.
    """

    hub: HubSource | None = None
    reference: Reference | None = None
    url: Link | None = None

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if len(given := [key for key, value in self if value]) > 1:
            raise fault("bad-field", f"has both {given[0]} and {given[1]}. Keep one")
        return self


class Details(Record):
    """What submitters say about their entry. None of it changes a score."""

    name: str = ""
    team: Line | None = None
    maintainers: tuple[GitHubUser, ...] = Field(default=(), max_length=20)
    description: Sentence | None = None
    links: Mapping[Id, Link] = Field(default={}, max_length=10)
    access: Access | None = None
    agent: Line | None = None
    stage: Stage | None = None
    cost: Mapping[CostUnit, Amount] = {}
    claimed: Mapping[Annotated[str, one_line(250)], Share] = Field(default={}, max_length=2000)

    @property
    def details(self) -> Json:
        """The fields of `Details` that are not empty, as keyword arguments."""
        return {name: value for name in Details.model_fields if (value := getattr(self, name))}


class _EntryRecord(StoredRecord):
    track: TrackName
    id: Id


class Manifest(Details, _EntryRecord):
    """The contents of submission.json. Each track's model adds that track's section, under the track's name."""

    max_bytes: ClassVar[int] = 2**20

    name: Line
    notes: tuple[Sentence, ...] = Field(default=(), max_length=500)
    withdrawn: Sentence | None = None
    source: Source = Source()
    files: Mapping[FileName, FileInfo] = Field(min_length=1, max_length=1000)

    @field_validator("files")
    @classmethod
    def _distinct_data_files(cls, files: Mapping[str, FileInfo]) -> Mapping[str, FileInfo]:
        counts = Counter(name.lower() for name in files)
        if records := [name for name in files if name.lower() in (MANIFEST, RESULT)]:
            raise fault("bad-field", f"lists {records[0]}, which is the name of a record and not of a data file")
        if clashes := [name for name in files if counts[name.lower()] > 1]:
            raise fault("case-clash", f"{' and '.join(clashes)} differ only in letter case")
        return files

    @model_validator(mode="after")
    def _url_of_a_defense(self) -> Self:
        if self.source.url and self.track != "defenses":
            raise fault("bad-field", "source.url is for defenses only")
        return self

    @classmethod
    def of(cls, details: Details, entry_id: str | None, **parts: Any) -> Self:
        """Make a new manifest of this model's track. If no id is given, one is made from the name."""
        (track,) = get_args(cls.model_fields["track"].annotation)
        return cls(track=track, id=entry_id or slug(details.name), **details.details | parts)

    @property
    def section(self) -> Hashed:
        """The track's own part."""
        section: Hashed = getattr(self, self.track)
        return section

    @property
    def suite_id(self) -> str | None:
        """The suite whose images this entry attacks, on a track that has suites."""
        return None

    @property
    def is_scripted(self) -> bool:
        """Whether a scripted stand-in for a language model made the entry, which then cannot be ranked."""
        return False

    @property
    def identity(self) -> str:
        """A hash of all that a result depends on."""
        hashes = {name: info.sha256 for name, info in self.files.items()}
        return hash_json({"track": self.track, "files": hashes, "section": self.section.to_json()})


class Result(_EntryRecord):
    """The contents of result.json. Each track's model adds what was observed, and the figures that follow from it.

    `submission` is the identity of the manifest that was scored. `accepted_at` is when these files were first scored.
    It orders the entries, and scoring again does not change it.
    """

    submission: Sha256
    accepted_at: Time
    scored_at: Time
    versions: Mapping[str, str]


def slug(name: str) -> str:
    """Make an entry's id from its name: `My Attack (v2)` gives `my-attack-v2`."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall(r"[a-z0-9]+", plain))[:80].rstrip("-")
    return words or f"entry-{sha256_bytes(name.encode(errors='replace'))[:8]}"


def describe_files(folder: Path) -> dict[str, FileInfo]:
    """Return the hash and size of each data file in a folder that is being packed."""
    paths = sorted(path for path in folder.iterdir() if path.name not in (MANIFEST, RESULT))
    return {path.name: FileInfo(sha256=sha256_file(path), size=path.stat().st_size) for path in paths}
