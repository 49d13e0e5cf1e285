"""Record which files a user's code reads, so that its results are not reused after one of them changes."""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from validator.io.files import sha256_file

Stamps = Mapping[str, str | None]
"""For each absolute path, a text that changes when the file does. It is None if there is no such file."""

_HASHED_BYTES = 2**24
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_NATIVE_FORMATS = (".safetensors", ".onnx", ".pt", ".h5", ".hdf5", ".parquet", ".so")
"""Libraries open these from compiled code, which Python does not report."""


def _stamp(name: str) -> str | None:
    """Return a file's hash, or the size and time of a large file or an installed package, which is much quicker."""
    with suppress(OSError, ValueError):
        if (path := Path(name)).is_file():
            status = path.stat()
            if status.st_size > _HASHED_BYTES or "site-packages" in path.parts:
                return f"{status.st_size} bytes at {status.st_mtime_ns}"
            return sha256_file(path)
    return None


def unchanged(stamps: Stamps) -> bool:
    return all(_stamp(name) == stamp for name, stamp in stamps.items())


class Inputs:
    """A record of every module that is imported and every file that is read inside `watching` blocks.

    A file is stamped when it is first opened, so an edit during a long run is noticed too. Stamps add up from block to
    block, because code keeps what it has loaded. What a child process reads is not seen.
    """

    def __init__(self) -> None:
        self.stamps: dict[str, str | None] = {}
        self._seen: set[str] = set()

    @contextmanager
    def watching(self, covered: Collection[Path] = ()) -> Iterator[None]:
        """Record what the block reads. The `covered` files are left out, since the caller has their hashes."""
        self._seen.update(str(path.absolute()) for path in covered)
        _watchers().append(self)
        try:
            yield
        finally:
            _watchers().remove(self)

    def add_data_beside(self, code: Path) -> None:
        """Add the weights and tables in the folder of `code`, and one level below it, that could be read unseen."""
        for path in (*code.parent.glob("*"), *code.parent.glob("[!.]*/*")):
            if path.suffix in _NATIVE_FORMATS and not (path.parent / "submission.json").exists():
                self._opened(str(path), writing=False)

    def _opened(self, name: str, *, writing: bool) -> None:
        if not writing and name.endswith(".pyc"):
            with suppress(ValueError):
                name = source_from_cache(name)
        if (name := str(Path(name).absolute())) in self._seen:
            return
        self._seen.add(name)  # This comes first, because stamping opens the file again.
        if not writing and not name.startswith(("/proc/", "/sys/")):
            self.stamps[name] = _stamp(name)


@cache
def _watchers() -> list[Inputs]:
    """Return the list of active watchers. One audit hook serves them all, since Python cannot remove a hook."""
    watchers: list[Inputs] = []

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            file, writing = arguments[0], bool(arguments[2] & _WRITING)
        elif event == "import":  # It names a file only for a compiled module.
            file, writing = arguments[1], False
        else:
            return
        if isinstance(file, str | bytes | os.PathLike):
            for inputs in watchers:
                inputs._opened(os.fsdecode(file), writing=writing)

    sys.addaudithook(hook)
    return watchers
