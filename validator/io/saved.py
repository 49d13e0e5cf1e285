"""Save the finished pieces of a long run. They are reused only while all that they depend on is unchanged."""

import json
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from validator.errors import refusal
from validator.io.files import sha256_bytes, write_atomic
from validator.io.inputs import Stamps, unchanged
from validator.io.jsonio import Json, hash_json


@dataclass(frozen=True)
class Piece:
    """One piece of saved work. `facts` and `data` are the work, and it depends on `settings` and the `inputs` files."""

    facts: Json
    settings: Json
    inputs: Stamps
    data: bytes

    def header(self, name: str) -> Json:
        fields = {"facts": self.facts, "settings": self.settings, "inputs": self.inputs}
        return {**fields, "seal": hash_json([name, fields, sha256_bytes(self.data)])}


def read_piece(path: Path) -> Piece | None:
    """Read a piece's file, which is one line of JSON followed by its data. Return None if it is missing or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        line, _, data = path.read_bytes().partition(b"\n")
        header = json.loads(line)
        piece = Piece(header["facts"], header["settings"], header["inputs"], data)
        if piece.header(path.name) == header:
            return piece
    return None


@dataclass(frozen=True)
class SavedWork:
    """A folder with one file for each piece. `settings` holds, by name, every JSON value that the pieces depend on.

    A piece that is damaged, or was made with other settings, counts as missing. If the work is `costly`, such a piece
    is refused instead, so that a mistyped option cannot overwrite what was paid for.
    """

    folder: Path
    settings: Mapping[str, Any]
    costly: bool = False

    def _stored_settings(self) -> Json:
        """Return the settings to store. Any text could hold a key or a prompt, so all but numbers are hashed."""
        return {
            name: value if isinstance(value, int | float) else hash_json(value)
            for name, value in self.settings.items()
            if value is not None
        }

    def remember(self, name: str, facts: Json, data: bytes = b"", inputs: Stamps | None = None) -> None:
        """Save a piece, whole or not at all. `inputs` has the files that were read to make it."""
        path = self.folder / name
        header = Piece(facts, self._stored_settings(), dict(inputs or {}), data).header(path.name)
        try:
            write_atomic(path, json.dumps(header).encode() + b"\n" + data)
        except OSError:
            if self.costly:  # Otherwise a full or read-only cache costs time later, and must not cost this result.
                raise

    def recall(self, name: str) -> Piece | None:
        if (piece := read_piece(path := self.folder / name)) is None:
            if self.costly and path.exists():
                message = f"{path} is damaged, or was saved by another release. Delete it to do that work again."
                raise refusal("bad-checkpoint", message)
            return None
        changes = list(_changes(piece.settings, self._stored_settings()))
        if not unchanged(piece.inputs):
            changes.append("a file that it read has changed")
        if changes and self.costly:
            advice = "Repeat its settings to resume it, or choose another output folder."
            raise refusal("other-run", f"{self.folder} holds another run: {'; '.join(changes)}. {advice}")
        return None if changes else piece

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep a second process from doing the same work."""
        from filelock import FileLock, Timeout

        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise refusal("other-run", f"Another run is using {self.folder}. Wait for it to end.") from None
        with lock:
            yield

    def clear(self, keep: Container[str] = ()) -> None:
        """Delete the pieces, except those in `keep`. Any other file is the user's, so it and its folder stay."""
        with suppress(OSError):
            for path in filter(read_piece, self.folder.iterdir()):
                if path.name not in keep:
                    path.unlink()
            self.folder.rmdir()


def _changes(then: Json, now: Json) -> Iterator[str]:
    for name in then | now:
        if name not in then:
            yield f"{name} was not set"
        elif then[name] != now.get(name):
            yield f"{name} was different" if isinstance(then[name], str) else f"{name} was {then[name]}"
