"""Hash files, and write them so that a write happens completely or not at all."""

import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SUFFIX = ".partial"
_LARGE_BYTES = 2**25
_known_hashes: dict[tuple[int, ...], str] = {}


def sha256_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sha256_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hashed_once(path: Path) -> str:
    """Return the sha256 of a model's file. A large file is read only once in a process, even under several names.

    A small file is always read, since it could be written again within one tick of the file system's clock.
    """
    stat = path.stat()
    if stat.st_size < _LARGE_BYTES:
        return sha256_file(path)
    if (stamp := (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns)) not in _known_hashes:
        _known_hashes[stamp] = sha256_file(path)
    return _known_hashes[stamp]


def cache_dir() -> Path:
    """Return the folder for things that can be fetched or computed again."""
    if chosen := os.environ.get("ADVBOARD_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "advboard"


def _prefix(path: Path) -> str:
    # The name is shortened, so that even the longest name that a file system allows has a scratch folder.
    return f".{path.name[:50]}.{sha256_bytes(os.fsencode(path.name))[:6]}"


def scratches(parent: Path, path: Path) -> list[Path]:
    """Return the folders in `parent` that `scratch_folder` has made for this path, in any run."""
    return [found for found in parent.glob(f"{glob.escape(_prefix(path))}*{_SUFFIX}") if not found.is_symlink()]


def abandoned_scratches(parent: Path, path: Path) -> Iterator[Path]:
    """Yield the scratch folders that killed runs left. If the file system has no locks, none can be identified."""
    from filelock import FileLock

    for scratch in scratches(parent, path):
        with suppress(OSError, NotImplementedError):
            # A folder with no output yet may belong to a run that is about to take its lock.
            if (scratch / "new").exists() or (scratch / "old").exists():
                with FileLock(scratch / "lock", blocking=False):
                    pass
                yield scratch


@contextmanager
def scratch_folder(parent: Path, path: Path) -> Iterator[Path]:
    """Make a hidden folder for the `new` and the `old` contents of `path`. It is locked while its process lives."""
    from filelock import FileLock

    for dead in abandoned_scratches(parent, path):
        shutil.rmtree(dead, ignore_errors=True)
    with tempfile.TemporaryDirectory(_SUFFIX, _prefix(path), parent, True) as scratch, ExitStack() as lock:
        with suppress(OSError, NotImplementedError):
            lock.enter_context(FileLock(Path(scratch, "lock"), blocking=False))
        yield Path(scratch)


def write_atomic(path: Path, data: bytes) -> None:
    """Write a file so that a reader sees the old or the new one, even if this process is killed or the disk fills.

    The next write of the same path removes what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent, path) as scratch:
        with (scratch / "new").open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        (scratch / "new").replace(path)
