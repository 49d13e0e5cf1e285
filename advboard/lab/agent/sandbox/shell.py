"""All that passes between a run and its sandbox, of either kind. Whatever comes out is the model's, and untrusted."""

import base64
import binascii
import io
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from inspect_ai.util import OutputLimitExceededError, SandboxUnavailableError, sandbox
from numpy.typing import NDArray

from advboard.lab.agent.plan import OUTPUT_BYTES
from advboard.lab.agent.sandbox import WORKSPACE
from validator.errors import BoardFailure
from validator.io.arrays import Images, Labels

_CHORE_SECONDS = 120
_PIECE = 6 * 2**20
"""As base64, this stays under Inspect's limit on a command's output."""
_LONGEST_COMMAND = 100_000


class Unusable(Exception):
    """What the model made cannot be used. The message is for the model."""


@dataclass(frozen=True)
class Ran:
    """The outcome of a command. `status` is None if it was stopped."""

    status: int | None
    out: str
    errors: str

    def __str__(self) -> str:
        """Show the output to the model. A long one keeps its start and its end, which is where an error is."""
        data, half = "\n".join(filter(None, (self.out, self.errors))).encode(errors="replace"), OUTPUT_BYTES // 2
        if len(data) > OUTPUT_BYTES:
            data = b"%s\n[output left out]\n%s" % (data[:half], data[-half:])
        status = "" if self.status is None else f"\nExit status: {self.status}"
        return (data.decode(errors="replace").rstrip() + status).strip()


@dataclass(frozen=True)
class Shell:
    """The shell of the running sample's sandbox. `python` starts the interpreter, and `seconds` limits each command."""

    python: Sequence[str]
    seconds: int

    async def _exec(self, command: Sequence[str], seconds: int, given: bytes | None = None) -> Ran:
        if any("\0" in word or len(word.encode(errors="replace")) > _LONGEST_COMMAND for word in command):
            raise Unusable(f"A command or path may have no NUL, and at most {_LONGEST_COMMAND:,} bytes.")
        try:
            ran = await sandbox().exec(list(command), input=given, timeout=seconds, timeout_retry=False)
        except TimeoutError as error:
            return Ran(None, getattr(error, "truncated_output", None) or "", f"Stopped at the cap of {seconds} s.")
        except OutputLimitExceededError as error:
            return Ran(None, error.truncated_output or "", "The command printed too much.")
        except UnicodeDecodeError:
            return Ran(None, "", "The command printed bytes that are not UTF-8.")
        except SandboxUnavailableError as error:  # Inspect would show it to the model, and go on to a score.
            raise BoardFailure(f"The sandbox stopped: {error}") from error
        return Ran(ran.returncode, ran.stdout, ran.stderr)

    async def _chore(self, script: str, *arguments: str, given: bytes | None = None) -> str:
        ran = await self._exec(["/bin/sh", "-c", script, "sh", *arguments], _CHORE_SECONDS, given)
        if ran.status != 0:
            raise Unusable(ran.errors.strip()[-500:] or f"{arguments[0]} cannot be used.")
        return ran.out

    async def run(self, command: str) -> Ran:
        return await self._exec(["bash", "-c", command], self.seconds)

    async def run_python(self, *arguments: str, given: bytes | None = None) -> Ran:
        return await self._exec([*self.python, *arguments], self.seconds, given)

    async def write(self, path: str, text: str) -> None:
        script = 'mkdir -p -- "$(dirname -- "$1")" && rm -f -- "$1" && cat > "$1"'
        await self._chore(script, path, given=text.encode(errors="replace"))

    async def remove(self, path: str) -> None:
        await self._chore('rm -rf -- "$1"; true', path)

    async def clear(self) -> None:
        """Remove all that the model wrote. What it was given is mounted, and stays."""
        await self._chore('find "$@" -xdev -mindepth 1 -delete 2>/dev/null; true', WORKSPACE, "/tmp", "/dev/shm")

    async def read(self, path: str, start: int, size: int) -> bytes:
        script = 'test -f "$1" || { echo "There is no file $1." >&2; exit 1; }; tail -c "+$2" -- "$1" | head -c "$3"'
        try:
            return base64.b64decode(await self._chore(f"{script} | base64", path, str(start + 1), str(size)))
        except binascii.Error:
            raise Unusable(f"{path} cannot be read.") from None

    async def fetch(self, path: str, most: int) -> bytes:
        """Read a regular file of at most `most` bytes. Its path is opened only inside the sandbox."""
        script = 'test -L "$1" && echo link || { test -f "$1" && stat -c %s -- "$1"; } || true'
        if not (found := (await self._chore(script, path)).strip()).isdecimal():
            raise Unusable(f"{path} is a link. Write the file itself." if found else f"There is no file {path}.")
        if (size := int(found)) > most:
            raise Unusable(f"{path} has {size:,} bytes, and may have at most {most:,}.")
        return b"".join([await self.read(path, start, min(_PIECE, size - start)) for start in range(0, size, _PIECE)])

    async def call(self, function: str, images: Images, y: Labels, classes: int) -> NDArray[Any]:
        """Call a function of solution.py, and return its answer as one row of finite float32 for each image."""
        np.savez(given := io.BytesIO(), images=images, y=y, classes=classes)
        source = (resources.files(__package__) / "caller.py").read_text(encoding="utf-8")
        out = f"/tmp/{secrets.token_hex(8)}"
        if (ran := await self.run_python("-c", source, function, out, given=given.getvalue())).status != 0:
            raise Unusable(f"Calling {function} of solution.py failed:\n{ran}")
        widths = {"forward": (1, classes), "logits": (classes,)}.get(function, (images[0].size,))
        try:
            data = await self.fetch(out, 4 * len(images) * max(widths))
        except Unusable:
            data = b""
        await self.remove(out)
        if len(data) not in [4 * len(images) * width for width in widths]:
            raise Unusable(f"{function} of solution.py did not return an answer for each image.")
        if not np.isfinite(answer := np.frombuffer(data, "<f4").reshape(len(images), -1)).all():
            raise Unusable(f"{function} of solution.py returned NaN or infinity.")
        return answer
