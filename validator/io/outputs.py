"""The one rule for every output: a command deletes or overwrites only what advboard wrote there, and never an input.

An output is built in a hidden scratch folder, and put in place only when it is whole.
"""

import ctypes
import filecmp
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from validator.errors import refusal
from validator.io.files import abandoned_scratches, scratch_folder, scratches

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_ARRIVING = "arriving"
"""The file in a scratch folder that lists the new files, while they are being moved in one by one."""


@dataclass(frozen=True)
class OutputKind:
    """A kind of output folder, such as an entry or a site. Every whole folder of the kind has the file `marker`.

    `written` gives the relative paths of the files that advboard wrote into a folder that has the marker. It leaves
    the marker out if that is someone else's file of the same name.
    """

    marker: str
    written: Callable[[Path], Iterable[str]]


def files_in(folder: Path) -> list[Path]:
    """The relative paths of all files in a folder and below it. Links to folders are not followed."""
    return [Path(parent, name).relative_to(folder) for parent, _, names in os.walk(folder) for name in names]


def require_outside(inputs: Iterable[Path | None], out: Path) -> None:
    """Refuse an output folder that holds one of the inputs, before any work is done."""
    if held := _inputs_in(out, inputs):
        message = f"{out} holds the input {out / held[0]}. Move the input, or choose another output folder."
        raise refusal("output-exists", message)


def require_free_file(out: Path, is_earlier_output: Callable[[Path], bool], *, force: bool) -> None:
    """Refuse to overwrite anything but an empty file or, with `force`, an earlier output."""
    if not os.path.lexists(out) or (out.is_file() and not out.stat().st_size):
        return
    if not out.is_file() or not is_earlier_output(out):
        message = f"{out} is not an earlier output of this command, so it is not replaced. Choose another name."
        raise refusal("output-exists", message)
    if not force:
        raise refusal("output-exists", f"{out} already exists. Choose another name, or pass --force to replace it.")


def require_free(out: Path, kind: OutputKind, *, force: bool) -> set[Path]:
    """Refuse a folder that holds anything, unless `force` is set and it holds an earlier output of this kind.

    Returns the relative paths of that output's files. If a killed run left it half replaced, it is restored first.
    """
    _restore_after_kill(out.resolve(), kind.marker)
    if not os.path.lexists(out):
        return set()
    if not out.is_dir():
        raise refusal("output-exists", f"{out} exists and is not a folder. Choose another output folder.")
    if not _contents(out):
        return set()
    written = set(map(Path, kind.written(out))) if (out / kind.marker).is_file() else set()
    if Path(kind.marker) not in written:
        raise refusal(
            "output-exists",
            f"{out} holds other files and no {kind.marker} that advboard can recognize as its own, so it is not "
            "replaced. Choose another folder, or empty it.",
        )
    if not force:
        raise refusal("output-exists", f"{out} already exists. Choose another folder, or pass --force to replace it.")
    return written


@contextmanager
def staged_folder(out: Path, kind: OutputKind, *, force: bool = False, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder. If the block ends well, its files take the place of the earlier output in `out`.

    All other files in `out` stay, and so do the `inputs`, even those that belong to the earlier output. If one of them
    is in the way of a new file with other contents, the output is refused and nothing changes.

    If the process is killed, `out` holds the earlier output or the new one. Only where files have to be moved one by
    one can a kill catch it half replaced, and then the next run restores the earlier output first.
    """
    require_free(out, kind, force=force)
    given, out = out, out.resolve()
    in_place = _must_stay(out)
    nearest = out if in_place else next(parent for parent in out.parents if parent.exists())
    if not nearest.is_dir():
        raise refusal("output-exists", f"{nearest} is a file, so no folder can be made in it. Choose another.")
    with scratch_folder(nearest, out) as scratch:
        (stage := scratch / "new").mkdir()
        yield stage
        written = require_free(given, kind, force=force)
        if not out.exists():
            out.parent.mkdir(parents=True, exist_ok=True)
            stage.rename(out)
            return
        held = set(_inputs_in(out, inputs))
        leaving, staying = _sort_out(out, {name for name in written if held.isdisjoint([name, *name.parents])})
        if staying or in_place or not _exchange(stage, out):
            _move_in(scratch, out, leaving, _arriving(stage, given, leaving), kind.marker)


def _inputs_in(out: Path, inputs: Iterable[Path | None]) -> list[Path]:
    """Return the inputs that are inside `out`, relative to it."""
    paths = [path.resolve() for path in inputs if path and path.exists()]
    return [path.relative_to(out.resolve()) for path in paths if path.is_relative_to(out.resolve())]


def _contents(folder: Path) -> list[Path]:
    """Return all that a folder holds, except the scratch folders of output that is written in place."""
    return sorted(set(folder.iterdir()) - set(scratches(folder, folder.resolve())))


def _must_stay(out: Path) -> bool:
    """Return whether a folder must be filled in place. Replacing the current folder would strand the user's shell."""
    return out.is_dir() and (out.samefile(".") or os.path.ismount(out) or not os.access(out.parent, os.W_OK))


def _sort_out(out: Path, written: set[Path]) -> tuple[set[Path], set[Path]]:
    """Split what `out` holds into the `written` files and the rest. A link is never ours, and is not followed."""
    our_folders = {parent for name in written for parent in name.parents}
    ours, others, waiting = set(), set(), _contents(out)
    while waiting:
        path = waiting.pop()
        name = path.relative_to(out)
        if path.is_symlink():
            others.add(name)
        elif path.is_dir() and name in our_folders:
            waiting += path.iterdir()
        elif path.is_file() and name in written:
            ours.add(name)
        else:
            others.add(name)
    return ours, others


def _arriving(stage: Path, out: Path, leaving: set[Path]) -> list[Path]:
    """Return the new files that `out` does not already have. Refuse if a file that stays is in their way."""
    arriving = []
    for name in files_in(stage):
        blocked = [up for up in name.parents[:-1] if (out / up).is_symlink() or (out / up).is_file()]
        if os.path.lexists(out / name):
            blocked.append(name)
        if leaving.issuperset(blocked):
            arriving.append(name)
        elif not (out / name).is_file() or not filecmp.cmp(stage / name, out / name, shallow=False):
            raise refusal(
                "output-exists",
                f"{out / blocked[0]} is in the way of the new output. It is an input, or advboard did not write it, "
                "so nothing was replaced. Move it, or choose another output folder.",
            )
    return arriving


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, if the system and the file system can. Python has no call for it."""
    libc, names = None if sys.platform == "win32" else ctypes.CDLL(None), (os.fsencode(first), os.fsencode(second))
    if on_linux := getattr(libc, "renameat2", None):
        return not on_linux(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _RENAME_EXCHANGE)
    on_macos = getattr(libc, "renamex_np", None)
    return on_macos is not None and not on_macos(*names, _RENAME_EXCHANGE)


def _move(names: Iterable[Path], source: Path, target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).rename(target / name)


def _remove_emptied(out: Path, gone: Iterable[Path]) -> None:
    for folder in sorted({parent for name in gone for parent in name.parents[:-1]}, reverse=True):
        with suppress(OSError):
            (out / folder).rmdir()


def _move_in(scratch: Path, out: Path, leaving: set[Path], arriving: list[Path], marker: str) -> None:
    """Replace files one by one. The marker leaves first and arrives last, so a folder that has it is whole."""
    (scratch / _ARRIVING).write_bytes(b"\0".join(map(os.fsencode, arriving)))
    try:
        _move(sorted(leaving, key=lambda name: name != Path(marker)), out, scratch / "old")
        _move(sorted(arriving, key=lambda name: name == Path(marker)), scratch / "new", out)
    except BaseException:
        _undo(scratch, out, marker)
        raise
    _remove_emptied(out, leaving)


def _undo(scratch: Path, out: Path, marker: str) -> None:
    """Reverse a `_move_in` that did not end. If this is interrupted too, it can be called again."""
    new, old, listing = scratch / "new", scratch / "old", scratch / _ARRIVING
    if not (new / marker).exists() or (out / marker).exists():
        return
    if listing.exists():
        arrived = {Path(os.fsdecode(name)) for name in listing.read_bytes().split(b"\0")} - set(files_in(new))
        _move(arrived.intersection(files_in(out)), out, new)
        _remove_emptied(out, arrived)
        listing.unlink()
    _move(sorted(files_in(old), key=lambda name: name == Path(marker)), old, out)


def _restore_after_kill(out: Path, marker: str) -> None:
    for dead in [*abandoned_scratches(out, out), *abandoned_scratches(out.parent, out)]:
        _undo(dead, out, marker)
        shutil.rmtree(dead, ignore_errors=True)
