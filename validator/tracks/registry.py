"""The tracks by name, and reading an entry's records by the models of its track."""

from pathlib import Path
from typing import Any

from validator.errors import refusal
from validator.io.jsonio import read_json
from validator.records.entry import MANIFEST, RESULT, TRACKS, Manifest, Result, TrackName
from validator.records.migration import upgraded
from validator.tracks.agents.track import AgentTrack
from validator.tracks.defenses.track import DefenseTrack
from validator.tracks.images.track import ImageTrack
from validator.tracks.llm.track import LlmTrack
from validator.tracks.track import Track

TRACK: dict[TrackName, Track[Any, Any]] = {
    "images": ImageTrack(),
    "defenses": DefenseTrack(),
    "llm": LlmTrack(),
    "agents": AgentTrack(),
}


def _track_of(document: Any, name: str) -> Track[Any, Any]:
    if not isinstance(document, dict):
        raise refusal("bad-field", f"{name}: the top level must be a block of keys and values.")
    if (track := document.get("track")) not in TRACKS:
        upgraded(document, name)  # A later release may have more tracks, and then the advice is to upgrade.
        raise refusal("bad-field", f"{name}: track must be one of {', '.join(TRACKS)}, not {repr(track)[:80]}.")
    return TRACK[track]


def parse_manifest(document: Any, name: str = MANIFEST) -> Manifest:
    return _track_of(document, name).manifest.parse(document, name)


def parse_result(document: Any, name: str = RESULT) -> Result:
    result: Result = _track_of(document, name).result.parse(document, name)
    return result


def _read_record(path: Path, limit: int) -> Any:
    if path.is_symlink():
        raise refusal("link", f"{path} is a symbolic link. Put the file itself there.")
    return read_json(path, limit=limit)


def manifest_document(folder: Path) -> Any:
    """Parse the submission.json in a folder, without checking yet that it is a manifest."""
    path = folder / MANIFEST
    if not path.exists() and not path.is_symlink():
        fault = f"has no {MANIFEST}" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
        raise refusal("missing-file", f"{folder} {fault}. Give the folder that `advboard pack` wrote.")
    return _read_record(path, Manifest.max_bytes)


def read_manifest(folder: Path) -> Manifest:
    return parse_manifest(manifest_document(folder), str(folder / MANIFEST))


def read_result(folder: Path) -> Result | None:
    path = folder / RESULT
    if not path.exists() and not path.is_symlink():
        return None
    return parse_result(_read_record(path, Result.max_bytes), str(path))
