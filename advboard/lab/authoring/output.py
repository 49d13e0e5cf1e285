"""Which files in a suite's folder were written when the suite was made. `--force` keeps all other files."""

from collections.abc import Iterator
from pathlib import Path

from validator.errors import Refused, refusal
from validator.io.files import sha256_file
from validator.io.jsonio import hash_json
from validator.io.outputs import OutputKind, files_in
from validator.suites.files import file_names
from validator.suites.kinds import TRIGGERS
from validator.suites.loads import Program
from validator.suites.model import SUITE_FILE, Suite, read_suite
from validator.suites.parts import Defense

KEEP_WEIGHTS = "# The suite's hash covers its weights, whatever a .gitignore above says.\n!*\n__pycache__/\n.DS_Store\n"
TRIGGER_RECIPE = "recipe.toml"


def _program_files(suite: Suite, defense: Defense, load: Program) -> list[str]:
    """Return the files of an external defense, or refuse if its folder has changed.

    One hash covers the whole folder, so after any change our files cannot be told from the user's.
    """
    names = [name for name in file_names(suite, defense) if name.startswith(f"{load.folder}/")]
    hashes = {name: download.sha256 for name, download in suite.downloads.items()}
    hashes |= {name: sha256_file(suite.folder / name) for name in names if (suite.folder / name).is_file()}
    if names and hash_json({name.removeprefix(f"{load.folder}/"): hashes[name] for name in names}) != load.sha256:
        message = f"{suite.folder / load.folder} has changed since the suite was made. Move it out of the suite first."
        raise refusal("output-exists", message)
    return names


def _written(folder: Path) -> Iterator[str]:
    """Yield the files that were written with the suite. A copy that has been changed since counts as the user's."""
    try:
        suite = read_suite(folder)
    except Refused:
        return
    yield SUITE_FILE
    yield from (dataset.file for dataset in suite.datasets.values() if dataset.file)
    hashes = {name: sha256 for defense in suite.defenses.values() for name, sha256 in defense.files.items()}
    yield from (name for name in hashes if (folder / name).is_file() and sha256_file(folder / name) == hashes[name])
    for defense in suite.defenses.values():
        if isinstance(defense.load, Program):
            yield from _program_files(suite, defense, defense.load)
    yield from (name.as_posix() for name in files_in(folder) if name.parent.name == "__pycache__")
    if (folder / ".gitignore").is_file() and (folder / ".gitignore").read_text(errors="replace") == KEEP_WEIGHTS:
        yield ".gitignore"
    if suite.kind is TRIGGERS:
        yield TRIGGER_RECIPE


SUITE_OUTPUT = OutputKind(SUITE_FILE, _written)
