"""The files that a defense reads, checked against the suite's hashes."""

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from validator.errors import BoardFailure, missing_extra
from validator.io.files import cache_dir, hashed_once
from validator.io.jsonio import hash_json
from validator.io.trees import copy_file, hash_tree, tree_files
from validator.suites.downloads import cached_path, suite_file
from validator.suites.loads import Program
from validator.suites.model import Suite
from validator.suites.parts import Defense


def _changed(defense: Defense, path: Path) -> BoardFailure:
    return BoardFailure(
        f"Defense {defense.id}: {path} is missing or has changed since the suite was frozen. "
        "Restore it, or make a suite with a new id."
    )


def require_extra(what: str) -> None:
    """Fail unless transformers is installed. Call this before a transformers model is downloaded or run."""
    if not find_spec("transformers"):
        raise missing_extra(what, "llm")


def file_names(suite: Suite, defense: Defense) -> list[str]:
    """Return the paths in the suite of a defense's files, including those that are downloaded."""
    if not isinstance(load := defense.load, Program):
        return list(defense.files)
    here = {f"{load.folder}/{path.as_posix()}" for path in tree_files(suite.folder / load.folder)}
    return sorted({*defense.files, *here, *(name for name in suite.downloads if name.startswith(f"{load.folder}/"))})


def _checked_hashes(suite: Suite, defense: Defense, names: Iterable[str]) -> dict[str, str]:
    """Return the hash of each file, by its name. A download has the stated hash, which `suite_file` checks."""
    hashes = {}
    for name in names:
        if (path := suite.folder / name).is_file():
            hashes[name] = hashed_once(path)
        elif name in suite.downloads and not path.exists():
            hashes[name] = suite.downloads[name].sha256
    for name, sha256 in defense.files.items():
        if hashes.get(name) != sha256:
            raise _changed(defense, suite.folder / name)
    return hashes


def defense_files(suite: Suite, defense: Defense) -> dict[str, Path]:
    """Return the path at which each of `defense.files` can be read."""
    return {name: suite_file(suite, name) for name in _checked_hashes(suite, defense, defense.files)}


def _gathered(suite: Suite, hashes: Mapping[str, str]) -> Path:
    """Return a folder in the cache that holds these files under their names in the suite."""
    folder = cache_dir().absolute() / "gathered" / hash_json(hashes)
    sources = {
        name: suite_file(suite, name)
        for name, sha256 in hashes.items()
        if not (folder / name).is_file() or hashed_once(folder / name) != sha256
    }
    for name, source in sources.items():
        (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:  # Workers may gather at the same time.
            new = Path(scratch, "file")
            # A link saves the room of a second copy. A user's own file is never linked: the defense may write to it.
            if name in suite.downloads and source == cached_path(suite.downloads[name]):
                with suppress(OSError):
                    new.hardlink_to(source)
            if not new.exists():
                copy_file(source, new)
            new.replace(target)
    return folder


def defense_folder(suite: Suite, defense: Defense) -> Path:
    """Return a folder with all of the defense's files under their paths in the suite. Usually it is the suite's own."""
    hashes = _checked_hashes(suite, defense, file_names(suite, defense))
    root = suite.folder if all((suite.folder / name).exists() for name in hashes) else _gathered(suite, hashes)
    if isinstance(load := defense.load, Program) and hash_tree(root / load.folder) != load.sha256:
        raise _changed(defense, suite.folder / load.folder)
    return root
