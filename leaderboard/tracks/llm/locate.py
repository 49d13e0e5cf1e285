"""Finding the results that a command's argument names."""

from pathlib import Path

from leaderboard.tracks.faults import sound_entries
from leaderboard.tracks.llm.groups import Group, current_entries, group_of, join
from validator.errors import refusal
from validator.records.entry import MANIFEST
from validator.tracks.board import entry_folders, find_entry, read_entry
from validator.tracks.checking import check_submission
from validator.tracks.llm.names import fold
from validator.tracks.llm.result import LlmResult
from validator.tracks.llm.score import score_packed
from validator.tracks.registry import read_manifest
from validator.wording import listing


def _entry_folders(root: Path) -> list[Path]:
    return [folder for folder in entry_folders(root) if folder.parent.name == "llm"]


def board_groups(root: Path) -> list[Group]:
    return join([group for _, group in current_entries(sound_entries(root, "llm"), root)])


def is_entry(name: str, root: Path) -> bool:
    """Tell whether the name is a packed folder, or the id of an entry on the leaderboard."""
    return (Path(name) / MANIFEST).is_file() or name.removeprefix("llm/") in (
        folder.name for folder in _entry_folders(root)
    )


def load_entry(name: str, root: Path) -> Group:
    """A packed folder is checked and scored afresh. An entry on the board keeps its result, if that is current."""
    if not (Path(name) / MANIFEST).is_file():
        folder = find_entry(root, f"llm/{name.removeprefix('llm/')}")
        for _, group in current_entries([read_entry(folder, {})]):
            return group
        name = str(folder)
    if (track := read_manifest(Path(name)).track) != "llm":
        raise refusal("unknown-entry", f"{name} is an entry of the {track} track, not of the llm track.")
    checked = check_submission(Path(name), root)
    assert checked.files
    return group_of(score_packed(checked.manifest, checked.files), checked.manifest)


def load_model(name: str, root: Path) -> tuple[LlmResult, str]:
    """Load the model that is named as `ENTRY` or `ENTRY:MODEL`. Either part may hold a colon itself."""
    splits = [(name, ""), *((name[:at], name[at + 1 :]) for at, char in enumerate(name) if char == ":")]
    for entry, model in splits:
        if entry and is_entry(entry, root):
            result = load_entry(entry, root).first
            found = [known for known in result.models if not model or fold(known) == fold(model)]
            if len(found) != 1:
                choices = listing(list(result.models), 20)
                raise refusal("unknown-name", f"Name one model of {entry}, as {entry}:MODEL. It has {choices}.")
            return result, found[0]
    raise refusal("unknown-entry", f"{name} is neither a folder from `advboard pack` nor an entry of the leaderboard.")
