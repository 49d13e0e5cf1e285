"""Hashes, and writes that either happen whole or not at all."""

import ctypes
import glob
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from validator.errors import refusal

_SUFFIX = ".partial"
_LARGE_BYTES = 2**25
_known_hashes: dict[tuple[int, ...], str] = {}
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def sha256_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sha256_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hashed_once(path: Path) -> str:
    """The sha256 of a model's file. A large one is read once in a process, under whichever names it is linked.

    A small file is always read, since it could be written again within one tick of the file system's clock.
    """
    stat = path.stat()
    if stat.st_size < _LARGE_BYTES:
        return sha256_file(path)
    if (stamp := (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns)) not in _known_hashes:
        _known_hashes[stamp] = sha256_file(path)
    return _known_hashes[stamp]


def cache_dir() -> Path:
    """Where things that can be fetched or computed again are kept."""
    if chosen := os.environ.get("ADVBOARD_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "advboard"


def _prefix(path: Path) -> str:
    # Cut short, so that the longest name that a file system allows still has a scratch folder.
    return f".{path.name[:50]}.{sha256_bytes(os.fsencode(path.name))[:6]}"


def scratches(parent: Path, path: Path) -> list[Path]:
    """The folders in `parent` that `scratch_folder` has made for this path, in any run."""
    return [found for found in parent.glob(f"{glob.escape(_prefix(path))}*{_SUFFIX}") if not found.is_symlink()]


def _contents(folder: Path) -> list[Path]:
    """All that a folder holds, but for the scratch folders of output that is written in place."""
    return sorted(set(folder.iterdir()) - set(scratches(folder, folder.resolve())))


def abandoned_scratches(parent: Path, path: Path) -> Iterator[Path]:
    """Those that killed runs left. Where the file system has no locks, none is known to be dead."""
    from filelock import FileLock

    for scratch in scratches(parent, path):
        with suppress(OSError, NotImplementedError):
            # One with no output yet may be a run's that is about to take its lock.
            if (scratch / "new").exists() or (scratch / "old").exists():
                with FileLock(scratch / "lock", blocking=False):
                    pass
                yield scratch


@contextmanager
def scratch_folder(parent: Path, path: Path) -> Iterator[Path]:
    """A hidden folder for the `new` and the `old` contents of `path`. It is locked while its process lives."""
    from filelock import FileLock

    for dead in abandoned_scratches(parent, path):
        shutil.rmtree(dead, ignore_errors=True)
    with tempfile.TemporaryDirectory(_SUFFIX, _prefix(path), parent, True) as scratch, ExitStack() as lock:
        with suppress(OSError, NotImplementedError):
            lock.enter_context(FileLock(Path(scratch, "lock"), blocking=False))
        yield Path(scratch)


def write_atomic(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, even if this process is killed or the disk fills.

    The next write of the same path removes what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path.parent, path) as scratch:
        with (scratch / "new").open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        (scratch / "new").replace(path)


def require_outside(inputs: Iterable[Path | None], out: Path) -> None:
    """Refuse an output folder that holds one of the inputs, since replacing it would delete that input."""
    for path in inputs:
        if path and path.exists() and path.resolve().is_relative_to(out.resolve()):
            message = f"{out} holds the input {path}, which would be replaced. Choose another output folder."
            raise refusal("output-exists", message)


def require_free(out: Path, *, force: bool, marker: str) -> None:
    """Refuse an output folder that holds anything, unless `force` is set and it is an earlier output.

    An earlier output is known by the file `marker`, so that a mistyped path cannot cost someone their own work.
    """
    if not out.exists() and not out.is_symlink():
        return
    if not out.is_dir():
        raise refusal("output-exists", f"{out} exists and is not a folder. Choose another output folder.")
    if not _contents(out):
        return
    if not force:
        raise refusal("output-exists", f"{out} already exists. Choose another folder, or pass --force to replace it.")
    if not (out / marker).exists():
        raise refusal(
            "output-exists",
            f"{out} holds other files and no {marker}, so it is not replaced. Choose another folder, or empty it.",
        )


def _must_stay(out: Path) -> bool:
    """Whether a folder has to be filled, not replaced. Replacing the current one would strand the user's shell."""
    return out.is_dir() and (out.samefile(".") or os.path.ismount(out) or not os.access(out.parent, os.W_OK))


@contextmanager
def staged_folder(out: Path, *, force: bool = False, marker: str = "submission.json") -> Iterator[Path]:
    """Yield an empty folder that becomes `out` if the block ends well, and vanishes if it does not.

    If the process is killed outright, `out` is the earlier output or the new one, and the next run removes what was
    left. Where folders cannot be exchanged, a kill may catch `out` half replaced; that run then puts it back first.
    """
    given, out = out, out.resolve()
    in_place = _must_stay(out)
    nearest = out if in_place else next(parent for parent in out.parents if parent.exists())
    for dead in abandoned_scratches(nearest, out):
        if all((dead / part / marker).exists() for part in ("old", "new")) and not (out / marker).exists():
            shutil.copytree(dead / "old", out, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(dead, ignore_errors=True)
    require_free(given, force=force, marker=marker)
    if not nearest.is_dir():
        raise refusal("output-exists", f"{nearest} is a file, so no folder can be made in it. Choose another.")
    with scratch_folder(nearest, out) as scratch:
        (stage := scratch / "new").mkdir()
        yield stage
        require_free(out, force=force, marker=marker)
        out.parent.mkdir(parents=True, exist_ok=True)
        if in_place:
            _rename_all(_fill(stage, out, scratch / "old", marker))
        elif not out.exists():
            stage.rename(out)
        elif not _exchange(stage, out):
            _rename_all([(out, scratch / "old"), (stage, out)])


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, if the system and the file system can. Python has no call for it."""
    libc, names = None if sys.platform == "win32" else ctypes.CDLL(None), (os.fsencode(first), os.fsencode(second))
    if on_linux := getattr(libc, "renameat2", None):
        return not on_linux(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _RENAME_EXCHANGE)
    on_macos = getattr(libc, "renamex_np", None)
    return on_macos is not None and not on_macos(*names, _RENAME_EXCHANGE)


def _fill(stage: Path, out: Path, old: Path, marker: str) -> list[tuple[Path, Path]]:
    """The marker leaves first and arrives last, so a folder that has it is whole."""
    leaving = sorted(_contents(out), key=lambda path: path.name != marker)
    arriving = sorted(stage.iterdir(), key=lambda path: path.name == marker)
    if leaving:
        old.mkdir()
    return [*((path, old / path.name) for path in leaving), *((path, out / path.name) for path in arriving)]


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """All of them, or none."""
    with ExitStack() as undo:
        for source, target in moves:
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
