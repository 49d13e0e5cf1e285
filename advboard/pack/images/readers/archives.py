"""List the files in a folder, zip or tar. Archives are read in memory, and nothing is ever extracted."""

import bz2
import gzip
import io
import lzma
import os
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from advboard.pack.images.readers import limits
from validator.errors import refusal
from validator.io.filetypes import HEAD_BYTES, Kind, sniff, wrong_kind

TAR_OPENERS: dict[Kind, Callable[..., Any]] = {
    Kind.TAR: open,
    Kind.GZIP: gzip.open,
    Kind.BZIP2: bz2.open,
    Kind.XZ: lzma.open,
}
_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "$RECYCLE.BIN", "@eaDir")


@dataclass(frozen=True)
class Member:
    """One file in a folder or archive. `open` is None for a link. Members are listed in the quickest order to read."""

    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes] | None] | None


def is_stray(part: str) -> bool:
    """Return whether a file or folder is one that systems add, such as `.DS_Store`, `._0000.png` or `__MACOSX`."""
    return (part.startswith(".") and part != "..") or part in _SYSTEM_FOLDERS


def _kept(members: list[Member], name: str) -> list[Member]:
    for member in members:
        limits.require_shallow(len(member.path.parts), name)
    return [member for member in members if not any(map(is_stray, member.path.parts))]


class _Metered(io.RawIOBase):
    """A stream that limits how many bytes are read from it.

    zipfile and tarfile read an index of whatever length a file declares: a tar.gz of 1 MB can make tarfile hold a
    member's name of 1 GB.
    """

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.stream, self.name, self.used = stream, name, 0

    def read(self, size: int = -1) -> bytes:
        size = limits.MAX_INDEX_BYTES // 2 if size < 0 else size
        limits.require_at_most(self.used + size, limits.MAX_INDEX_BYTES, self.name, "bytes of archive index")
        data = self.stream.read(size)
        self.used += len(data)
        return data

    def lift(self) -> None:
        self.used = -sys.maxsize

    def seek(self, offset: int, whence: int = 0) -> int:
        return self.stream.seek(offset, whence)

    def seekable(self) -> bool:
        return True


@contextmanager
def open_zip(path: Path, name: str) -> Iterator[zipfile.ZipFile]:
    with path.open("rb") as stream, zipfile.ZipFile(metered := _Metered(stream, name)) as archive:
        metered.lift()
        limits.require_at_most(len(archive.infolist()), limits.MAX_MEMBERS, name, "members")
        limits.require_at_most(sum(info.file_size for info in archive.infolist()), limits.MAX_FILE_BYTES, name, "bytes")
        for info in archive.infolist():
            # zipfile limits how much it inflates in one step only for the deflate method.
            if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise refusal(
                    "wrong-format", f"{name} is a zip with a password or a rare compression. Unpack it first."
                )
        yield archive


def zip_members(archive: zipfile.ZipFile, name: str) -> list[Member]:
    members = [
        Member(PurePosixPath(info.filename.replace("\\", "/")), info.file_size, partial(archive.open, info))
        for info in archive.infolist()
        if not info.is_dir()
    ]
    return _kept(members, name)


def _tar_members(archive: tarfile.TarFile, metered: _Metered, name: str) -> list[Member]:
    members, total = [], 0
    for seen, info in enumerate(archive, 1):
        # To skip a member of a compressed tar, it must be inflated, so the limits apply to stray files too.
        total += info.size
        limits.require_at_most(seen, limits.MAX_MEMBERS, name, "or more members")
        limits.require_at_most(info.size, limits.MAX_MEMBER_BYTES, name, f"bytes for its member {info.name[:80]!a}")
        limits.require_at_most(total, limits.MAX_UNPACKED_BYTES, name, "or more unpacked bytes")
        # Ordinary headers are free; oversized ones share one allowance.
        metered.used = max(0, metered.used - 4096)
        if not info.isdir():
            opener = partial(archive.extractfile, info) if info.isfile() else None
            members.append(Member(PurePosixPath(info.name), info.size, opener))
    metered.lift()
    return _kept(members, name)


@contextmanager
def open_tar(path: Path, kind: Kind, name: str) -> Iterator[list[Member]]:
    with TAR_OPENERS[kind](path, "rb") as stream:
        if (inner := sniff(stream.read(HEAD_BYTES))) is not Kind.TAR:
            raise wrong_kind(f"{name} is {kind.value}, and what it holds", inner, "Unpack it first.")
        stream.seek(0)
        metered = _Metered(stream, name)
        with tarfile.open(fileobj=cast(IO[bytes], metered), mode="r:") as archive:
            yield _tar_members(archive, metered, name)


def _fail(error: OSError) -> None:
    raise error


def _file_member(folder: Path, path: Path) -> Member:
    inside = PurePosixPath(path.relative_to(folder).as_posix())
    return Member(inside, path.stat().st_size, lambda: path.open("rb")) if path.is_file() else Member(inside, 0, None)


def folder_members(folder: Path, name: str) -> list[Member]:
    """List the files in a folder.

    Links to files are followed, as a download cache needs, but links to folders are not.
    """
    members, seen = [], 0
    for parent, folders, files in os.walk(folder, onerror=_fail):
        seen += len(folders) + len(files)
        limits.require_at_most(seen, limits.MAX_MEMBERS, name, "or more members")
        limits.require_shallow(len(Path(parent).relative_to(folder).parts), name)
        folders[:] = sorted(part for part in folders if not is_stray(part))
        members += [_file_member(folder, Path(parent, file)) for file in sorted(files)]
    return _kept(members, name)
