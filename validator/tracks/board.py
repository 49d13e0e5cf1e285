"""The entries of a leaderboard, and whether each has a result that still holds."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from validator.errors import Problem, Refused, refusal
from validator.records.entry import TRACKS, Manifest, Result
from validator.suites.model import Suite
from validator.tracks.agents.result import AgentResult
from validator.tracks.defenses.audit import Audit
from validator.tracks.images.result import ImageResult
from validator.tracks.llm.result import LlmResult
from validator.tracks.registry import TRACK, read_manifest, read_result
from validator.wording import nearest

Status = Literal["current", "pending", "stale", "withdrawn"]


@dataclass(frozen=True, eq=False)
class Entry:
    """One entry. `result` is its stored record. Only a `current` entry has `figures`, and may be ranked."""

    folder: Path
    manifest: Manifest
    result: Result | None
    status: Status
    figures: ImageResult | Audit | LlmResult | AgentResult | None = None

    @property
    def images(self) -> ImageResult | None:
        return self.figures if isinstance(self.figures, ImageResult) else None

    @property
    def suites(self) -> dict[str, Suite]:
        """The suites that its figures were measured on, by id."""
        return {figures.suite.id: figures.suite} if (figures := self.images or self.audit) else {}

    @property
    def audit(self) -> Audit | None:
        return self.figures if isinstance(self.figures, Audit) else None

    @property
    def llm(self) -> LlmResult | None:
        return self.figures if isinstance(self.figures, LlmResult) else None

    @property
    def agents(self) -> AgentResult | None:
        return self.figures if isinstance(self.figures, AgentResult) else None


def entry_folder(root: Path, track: str, entry_id: str) -> Path:
    return root / "submissions" / track / entry_id


def entry_name(folder: Path) -> str:
    """Return the name `<track>/<id>` of the entry in a folder."""
    return f"{folder.parent.name}/{folder.name}"


def entry_folders(root: Path) -> list[Path]:
    """Return every folder `submissions/<track>/<id>/`, valid or not, in a fixed order."""
    return sorted(path for path in (root / "submissions").glob("[!.]*/[!.]*") if path.is_dir())


def read_entry_manifest(folder: Path) -> Manifest:
    """Read the manifest in `submissions/<track>/<id>/`, which must have this track and id."""
    if folder.is_symlink() or folder.parent.name not in TRACKS:
        raise refusal("wrong-folder", f"{folder} must be a real folder in submissions/<{'|'.join(TRACKS)}>/.")
    manifest = read_manifest(folder)
    if (manifest.track, manifest.id) != (folder.parent.name, folder.name):
        raise refusal("wrong-folder", f"{folder} holds the entry {manifest.track}/{manifest.id}; the two must agree.")
    return manifest


def is_result_of(result: Result, manifest: Manifest) -> bool:
    return (result.track, result.submission) == (manifest.track, manifest.identity)


def with_result(folder: Path, manifest: Manifest, result: Result, suites: Mapping[str, Suite]) -> Entry:
    """Return the entry, with its figures if its result still holds."""
    if is_result_of(result, manifest) and (figures := TRACK[manifest.track].figures(result, manifest, folder, suites)):
        return Entry(folder, manifest, result, "current", figures)
    return Entry(folder, manifest, result, "stale")


def _withdrawn_result(folder: Path) -> Result | None:
    """Read a withdrawn entry's result, ignoring damage. It is never scored again, and only its dates are shown."""
    try:
        return read_result(folder)
    except (Refused, OSError):
        return None


def read_entry(folder: Path, suites: Mapping[str, Suite]) -> Entry:
    """Read the entry in `submissions/<track>/<id>/`. A malformed record is refused by name."""
    manifest = read_entry_manifest(folder)
    if manifest.withdrawn:
        return Entry(folder, manifest, _withdrawn_result(folder), "withdrawn")
    result = read_result(folder)
    return with_result(folder, manifest, result, suites) if result else Entry(folder, manifest, None, "pending")


def read_entries(root: Path, suites: Mapping[str, Suite]) -> list[Entry]:
    """Read every entry of a leaderboard, or refuse and name each malformed one."""
    entries: list[Entry] = []
    problems: list[Problem] = []
    for folder in entry_folders(root):
        try:
            entries.append(read_entry(folder, suites))
        except Refused as refused:
            problems += refused.problems
    if problems:
        raise Refused(*problems)
    return entries


def with_previews(entries: Sequence[Entry], folders: Sequence[Path], suites: Mapping[str, Suite]) -> list[Entry]:
    """Return the entries as they would be if these packed folders were merged. Each replaces the entry with its id."""
    found = {(entry.manifest.track, entry.manifest.id): entry for entry in entries}
    for folder in folders:
        manifest, result = read_manifest(folder), read_result(folder)
        entry = with_result(folder, manifest, result, suites) if result else None
        if entry is None or entry.status != "current":
            advice = f"Run `advboard score {shlex.quote(str(folder))}` first, with the same --root."
            raise refusal("no-result", f"{folder} has no current result on this leaderboard. {advice}")
        found[manifest.track, manifest.id] = entry
    return list(found.values())


def board_warnings(root: Path) -> list[Problem]:
    if (root / "submissions").is_dir():
        return []
    message = f"{root.resolve()} has no submissions folder. Run this in a clone of the leaderboard, or pass --root."
    return [Problem("not-a-board", message, warning=True)]


def find_entry(root: Path, name: str) -> Path:
    """Find the folder of the entry `<id>`, `<track>/<id>` or `submissions/<track>/<id>`."""
    folders, parts = entry_folders(root), Path(name).parts
    found = [folder for folder in folders if 1 <= len(parts) <= 3 and folder.parts[-len(parts) :] == parts]
    if not found:
        ids = ", ".join(nearest(Path(name).name, (folder.name for folder in folders)))
        advice = f"The nearest ids: {ids}." if ids else "Run this in a clone of the leaderboard, or pass --root."
        raise refusal("unknown-entry", f"{root.resolve() / 'submissions'} has no entry {name!r}. {advice}")
    if len(found) > 1:
        choices = " or ".join(map(entry_name, found))
        raise refusal("unknown-entry", f"Several tracks have an entry {name!r}. Say {choices}.")
    return found[0]
