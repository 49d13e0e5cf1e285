"""List, hash and copy the files in a folder of a user's code."""

import os
import shutil
from pathlib import Path

from validator.io.files import sha256_file
from validator.io.jsonio import hash_json

_LITTER = {".git", "__pycache__", ".DS_Store"}


def tree_files(folder: Path) -> list[Path]:
    """Return every regular file, relative to `folder`. Links are followed, since a download cache is made of them."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [name for name in folders if name not in _LITTER and (here / name).resolve() not in above]
        found += [
            (here / name).relative_to(folder) for name in files if name not in _LITTER and (here / name).is_file()
        ]
    return sorted(found)


def hash_tree(folder: Path) -> str:
    return hash_json({path.as_posix(): sha256_file(folder / path) for path in tree_files(folder)})


def copy_file(source: Path, target: Path) -> None:
    """Copy a file. The copy is writable even if the source is read-only, and a script stays executable."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(target.stat().st_mode | source.stat().st_mode & 0o111)


def copy_tree(source: Path, target: Path) -> None:
    for path in tree_files(source):
        copy_file(source / path, target / path)
