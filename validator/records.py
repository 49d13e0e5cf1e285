"""The two records of an entry: the submitter's manifest and the scorer's result."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_args

from validator.errors import Problem, refusal, refuse_if_any
from validator.io.files import sha256_bytes, sha256_file
from validator.io.jsonio import MAX_BYTES, Json, dump_json, hash_json, parse_json, read_json, write_json
from validator.schemas import FORMAT, require_record, require_valid

Track = Literal["images", "llm", "agents"]
TRACKS: tuple[Track, ...] = get_args(Track)
ACCESS_LEVELS = ("white-box", "transfer", "score-based", "decision-based", "none")
STAGES = ("forward", "gradients", "fgsm", "pgd")

MANIFEST = "submission.json"
RESULT = "result.json"
LOCAL_SAMPLES = "samples.local.json"
"""Holds the samples of datasets that may not be redistributed. Git ignores it."""
MAX_MANIFEST_BYTES = 2**20


@dataclass(frozen=True)
class FileInfo:
    sha256: str
    size: int


@dataclass(frozen=True)
class HubSource:
    """The files lie in the folder `path` of a Hub dataset, at a pinned commit."""

    repo: str
    commit: str
    path: str
    pull_request: int | None = None


@dataclass(frozen=True)
class Reference:
    """The files are not stored: a reference attack makes them from a seed."""

    method: str
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Details:
    """What submitters say about their entry. None of it changes a score."""

    name: str
    team: str | None = None
    maintainers: tuple[str, ...] = ()
    description: str | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    access: str | None = None
    agent: str | None = None
    stage: str | None = None
    cost: Mapping[str, float] = field(default_factory=dict)
    claimed: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    """submission.json. `section` is the track's own part; with no `source`, the files lie beside the manifest."""

    track: Track
    id: str
    details: Details
    files: Mapping[str, FileInfo]
    section: Mapping[str, Any]
    source: HubSource | Reference | None = None
    notes: tuple[str, ...] = ()
    withdrawn: str | None = None

    @property
    def identity(self) -> str:
        """A hash of all that a result depends on."""
        hashes = {name: info.sha256 for name, info in self.files.items()}
        return hash_json({"track": self.track, "files": hashes, "section": self.section})

    def to_json(self) -> Json:
        source = self.source and {"hub" if isinstance(self.source, HubSource) else "reference": _given(self.source)}
        optional = {"notes": self.notes, "withdrawn": self.withdrawn, "source": source}
        return {
            "format": FORMAT,
            "track": self.track,
            "id": self.id,
            **_given(self.details),
            **{key: value for key, value in optional.items() if value},
            self.track: self.section,
            "files": {name: asdict(info) for name, info in self.files.items()},
        }


def _given(record: Details | HubSource | Reference) -> Json:
    return {key: value for key, value in asdict(record).items() if value not in (None, (), {})}


def slug(name: str) -> str:
    """The entry id for a name: `My Attack (v2)` gives `my-attack-v2`."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    words = "-".join(re.findall(r"[a-z0-9]+", plain))[:80].rstrip("-")
    return words or f"entry-{sha256_bytes(name.encode(errors='replace'))[:8]}"


def describe_files(folder: Path) -> dict[str, FileInfo]:
    """The hash and size of each data file in a folder that is being packed."""
    paths = sorted(path for path in folder.iterdir() if path.name not in (MANIFEST, RESULT))
    return {path.name: FileInfo(sha256_file(path), path.stat().st_size) for path in paths}


def _source(document: Json) -> HubSource | Reference | None:
    if hub := document.get("hub"):
        return HubSource(**hub)
    if reference := document.get("reference"):
        return Reference(reference["method"], int(reference["seed"]), reference.get("settings", {}))
    return None


def _file_name_problems(names: list[str], name: str) -> list[Problem]:
    counts = Counter(file.lower() for file in names)
    problems = [
        Problem("bad-field", f"{name}: files.{file} is the name of a record, not of a data file.")
        for file in names
        if file.lower() in (MANIFEST, RESULT)
    ]
    if clashes := [file for file in names if counts[file.lower()] > 1]:
        problems.append(Problem("case-clash", f"{name}: files {' and '.join(clashes)} differ only in letter case."))
    return problems


def parse_manifest(document: Any, name: str = MANIFEST) -> Manifest:
    require_record(document, "submission", name)
    track = document["track"]
    if [key for key in TRACKS if key in document] != [track]:
        raise refusal("bad-field", f"{name}: track is {track}, so it needs the section '{track}' and no other track's.")
    require_valid(document[track], f"submission-{track}", name, (track,))
    refuse_if_any(_file_name_problems(list(document["files"]), name))
    given = {item.name: document[item.name] for item in fields(Details) if item.name in document}
    return Manifest(
        track=track,
        id=document["id"],
        details=Details(**{**given, "maintainers": tuple(given.get("maintainers", ()))}),
        files={file: FileInfo(info["sha256"], int(info["size"])) for file, info in document["files"].items()},
        section=document[track],
        source=_source(document.get("source", {})),
        notes=tuple(document.get("notes", ())),
        withdrawn=document.get("withdrawn"),
    )


def _read_record(path: Path, **limits: int) -> Any:
    if path.is_symlink():
        raise refusal("link", f"{path} is a symbolic link. Put the file itself there.")
    return read_json(path, **limits)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists() and not path.is_symlink():
        fault = f"has no {MANIFEST}" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
        raise refusal("missing-file", f"{folder} {fault}. Give the folder that `advboard pack` wrote.")
    return parse_manifest(_read_record(path, limit=MAX_MANIFEST_BYTES), str(path))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write a manifest, or refuse one that could not be read back."""
    try:
        text = dump_json(manifest.to_json())
    except ValueError:
        raise refusal("not-finite", f"{MANIFEST} would hold NaN or infinity. Give finite numbers.") from None
    if len(text.encode(errors="replace")) > MAX_MANIFEST_BYTES:
        raise refusal("too-large", f"{MANIFEST} would have more than {MAX_MANIFEST_BYTES:,} bytes.")
    document = parse_json(text, MANIFEST)
    parse_manifest(document)
    write_json(folder / MANIFEST, document)


@dataclass(frozen=True)
class Result:
    """result.json. `submission` is the manifest's identity; `body` holds the track's own keys.

    `accepted_at` is when these files were first scored, and orders the entries; scoring again leaves it alone.
    """

    track: Track
    id: str
    submission: str
    accepted_at: str
    scored_at: str
    versions: Mapping[str, str]
    body: Mapping[str, Any]

    def to_json(self) -> Json:
        return {"format": FORMAT, **{key: getattr(self, key) for key in _SHARED_KEYS}, **self.body}


_SHARED_KEYS = [item.name for item in fields(Result) if item.name != "body"]


def parse_result(document: Any, name: str = RESULT) -> Result:
    require_record(document, "result", name)
    body = {key: value for key, value in document.items() if key not in ("format", *_SHARED_KEYS)}
    require_valid(body, f"result-{document['track']}", name)
    for key in ("accepted_at", "scored_at"):
        try:
            datetime.fromisoformat(document[key])
        except ValueError:
            raise refusal("bad-result", f"{name}: {key} is no date: {document[key]}.") from None
    return Result(**{key: document[key] for key in _SHARED_KEYS}, body=body)


def read_result(folder: Path) -> Result | None:
    path = folder / RESULT
    return parse_result(_read_record(path), str(path)) if path.exists() or path.is_symlink() else None


def write_result(folder: Path, result: Result) -> None:
    """Write a result, or refuse one that could not be read back."""
    text = dump_json(result.to_json())
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise refusal("too-large", f"{RESULT} would have more than {MAX_BYTES:,} bytes, so it could not be read back.")
    document = parse_json(text, RESULT)
    parse_result(document)
    write_json(folder / RESULT, document)
