"""Find a suite's files in its folder, in the cache, in a local copy, or at the address that it names."""

import os
import shutil
from pathlib import Path

from validator.errors import BoardFailure
from validator.io.download import download
from validator.io.files import cache_dir, hashed_once
from validator.io.trees import tree_files
from validator.suites.model import Suite
from validator.suites.parts import Download

DATA_VARIABLE = "ADVBOARD_DATA"


def _is_copy(path: Path, file: Download) -> bool:
    return path.is_file() and path.stat().st_size == file.size and hashed_once(path) == file.sha256


def cached_path(file: Download) -> Path:
    return cache_dir() / "downloads" / file.sha256


def local_copy(file: Download) -> Path | None:
    """Return the file if it can be had without the network. Under ADVBOARD_DATA it may have any name."""
    if _is_copy(cached := cached_path(file), file):
        return cached
    if not (data := os.environ.get(DATA_VARIABLE)):
        return None
    folder = Path(data).expanduser().absolute()
    return next((folder / name for name in tree_files(folder) if _is_copy(folder / name, file)), None)


def fetch_afresh(name: str, file: Download, advice: str = "") -> Path:
    """Download the file into the cache, even if there is a copy. The cached copy is replaced only by a correct one."""
    address = dict(file.hub) if file.hub else str(file.url)
    download(name, address, cached_path(file), file.sha256, hash_of=hashed_once, advice=advice)
    return cached_path(file)


def adopt(path: Path, file: Download) -> None:
    """Move a file that has just come from its address into the cache."""
    cached_path(file).parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, cached_path(file))


def suite_file(suite: Suite, name: str) -> Path:
    """Return the path of one of the suite's files, after downloading it if necessary.

    A file in the suite's own folder is not checked here. Any other has the hash that `suite.downloads` states.
    """
    if (path := suite.folder / name).exists() or not (file := suite.downloads.get(name)):
        return path
    advice = f"A copy of the file, under any name, is used instead if --data or {DATA_VARIABLE} names its folder."
    try:
        return local_copy(file) or fetch_afresh(f"{name} of {suite.id}", file, advice)
    except BoardFailure:
        if not (suite.lender and file.hub):
            raise
        # A submitted file's commit can be deleted with its pull request, once that is merged into main.
        on_main = {**dict(file.hub), "commit": "main"}
        download(f"{name} of {suite.id}", on_main, cached_path(file), file.sha256, advice=advice)
        return cached_path(file)
