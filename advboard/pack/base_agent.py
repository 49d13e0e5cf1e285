"""Finding the base agent that a submitter names."""

from contextlib import suppress
from pathlib import Path

from advboard.pack.agents.pack import Base
from validator.errors import Refused, refusal
from validator.records.entry import MANIFEST
from validator.tracks.agents.check import read_tables
from validator.tracks.board import entry_folder, with_result
from validator.tracks.checking import check_manifest
from validator.tracks.registry import read_manifest, read_result


def find_base(choice: str, root: Path) -> Base:
    """Find the base agent in a packed folder, or by its id on the leaderboard at `root`."""
    places = (Path(choice), entry_folder(root, "agents", choice.removeprefix("agents/")))
    folder = next((place for place in places if (place / MANIFEST).is_file()), None)
    if folder is None or (manifest := read_manifest(folder)).track != "agents":
        raise refusal("unknown-entry", f"--base {choice!r} is neither a packed agent nor an agent on this leaderboard.")
    # If the entry has a current result, its files need not be downloaded from the Hub.
    with suppress(Refused):
        if (result := read_result(folder)) and (scored := with_result(folder, manifest, result, {}).agents):
            return Base(manifest.id, manifest.name, scored.section, scored.outcomes)
    files = check_manifest(manifest, folder, root).files
    assert files
    tables = read_tables(manifest, files)
    return Base(manifest.id, manifest.name, tables.section, tables.grid.outcomes)
