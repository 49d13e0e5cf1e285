"""bubblewrap as one of Inspect's sandboxes.

One sandbox lives as long as its sample, since its disk is a tmpfs of a fixed size. Files go in and out through commands
that run inside, so no path that the model chose is ever opened outside.
"""

import errno
import json
import os
import platform
import secrets
import shutil
import subprocess
import tempfile
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from advboard.lab.agent.plan import Caps
from advboard.lab.agent.sandbox import ENVIRONMENT, WORKSPACE, seccomp
from advboard.lab.agent.sandbox.mounts import Python, mounts, own_python
from validator.errors import BoardFailure

NAME = "advboard-bubblewrap"
_SCRATCH = (WORKSPACE, "/tmp", "/dev/shm")
_SPARE_USERS = range(60578, 61184)
"""Ids that neither distributions nor systemd give out. The cap on processes is counted for each user."""
_FILE_SECONDS = 120
_GRACE_SECONDS = 60
_MOST_THREADS = 8


class BubblewrapConfig(BaseModel, frozen=True):
    """The settings of one sandbox.

    `given` pairs a name in the workspace with the path that is shown there, read-only.
    """

    caps: Caps
    python: Python
    given: tuple[tuple[str, str], ...] = ()
    private: tuple[str, ...] = ()


def _arguments(config: BubblewrapConfig, filter_descriptor: int) -> list[str]:
    caps, python, as_root = config.caps, config.python, os.getuid() == 0
    environment = {
        **ENVIRONMENT,
        "PATH": f"{Path(python.executable).parent}:/usr/local/bin:/usr/bin:/bin",
        "PYTHONPATH": ":".join([WORKSPACE, *python.packages]),
        "OMP_NUM_THREADS": str(threads := min(_MOST_THREADS, len(os.sched_getaffinity(0)))),
        "OPENBLAS_NUM_THREADS": str(threads),
        "OMP_WAIT_POLICY": "PASSIVE",
    }
    words = ["--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    words += ["--as-pid-1", "--die-with-parent", "--new-session", "--hostname", "sandbox", "--cap-drop", "ALL"]
    # Root's supervisor keeps what it needs to run commands as another user, and to end them.
    if as_root:
        for capability in ("SETUID", "SETGID", "KILL"):
            words += ["--cap-add", f"CAP_{capability}"]
    else:
        words.append("--unshare-user")
    words += ["--seccomp", str(filter_descriptor), "--proc", "/proc", "--dev", "/dev"]
    for folder in _SCRATCH:
        words += ["--perms", "1777", "--size", str(caps.disk * 2**20), "--tmpfs", folder]
    words += mounts([own_python(), python], config.private)
    for device in Path("/dev").glob("nvidia*") if caps.gpu else ():
        words += ["--dev-bind", str(device), str(device)]
    for module in Path("/sys/module").glob("nvidia*") if caps.gpu else ():
        words += ["--ro-bind", str(module), str(module)]
    for name, path in config.given:
        words += ["--ro-bind", path, f"{WORKSPACE}/{name}"]
    for name, value in environment.items():
        words += ["--setenv", name, value]
    words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE]
    held = {"memory": caps.memory * 2**20, "processes": caps.processes, "gpu": caps.gpu, "folders": _SCRATCH}
    source = (resources.files(__package__) / "supervisor.py").read_text(encoding="utf-8")
    user = secrets.choice(_SPARE_USERS) if as_root else None
    return [*words, own_python().executable, "-I", "-S", "-c", source, json.dumps({**held, "user": user})]


@sandboxenv(name=NAME)
class Bubblewrap(SandboxEnvironment):  # type: ignore[misc]
    def __init__(self, process: Process, caps: Caps) -> None:
        super().__init__()
        assert process.stdin and process.stdout
        self._process, self._caps, self._turn = process, caps, anyio.Lock()
        self._requests, self._replies = process.stdin, BufferedByteReceiveStream(process.stdout)

    @classmethod
    async def start(cls, config: BubblewrapConfig) -> "Bubblewrap":
        with tempfile.TemporaryFile() as rules:
            rules.write(seccomp.program(platform.machine(), gpu=config.caps.gpu))
            rules.seek(0)
            command = [shutil.which("bwrap") or "bwrap", *_arguments(config, rules.fileno())]
            process = await anyio.open_process(
                command, env={}, stderr=subprocess.PIPE, pass_fds=[rules.fileno()], start_new_session=True
            )
        return cls(process, config.caps)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.aclose()

    @classmethod
    def default_concurrency(cls) -> int:
        return max(1, len(os.sched_getaffinity(0)) // _MOST_THREADS)

    @classmethod
    async def sample_init(cls, task_name: str, config: Any, metadata: dict[str, str]) -> dict[str, Any]:
        return {"default": await cls.start(config)}

    @classmethod
    async def sample_cleanup(cls, task_name: str, config: Any, environments: dict[str, Any], interrupted: bool) -> None:
        for environment in environments.values():
            await environment.as_type(cls).close()

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BubblewrapConfig:
        return BubblewrapConfig(**config)

    async def _reply(self) -> tuple[dict[str, Any], list[bytes]]:
        header = json.loads(await self._replies.receive_until(b"\n", 2**12))
        with anyio.CancelScope(shield=True):
            parts = [await self._replies.receive_exactly(size) for size in header["sizes"]]
        return header, parts

    async def _exchange(self, request: dict[str, Any], given: bytes) -> tuple[dict[str, Any], list[bytes]]:
        with anyio.CancelScope(shield=True):
            await self._requests.send(json.dumps({**request, "input": len(given)}).encode() + b"\n" + given)
        try:
            return await self._reply()
        except anyio.get_cancelled_exc_class():
            # The sandbox outlives a limit on time, since the images are still to be fetched from it.
            with anyio.move_on_after(_GRACE_SECONDS, shield=True), suppress(anyio.BrokenResourceError):
                await self._requests.send(b"\n")
                await self._reply()
            raise

    async def _last_words(self) -> str:
        assert self._process.stderr
        with anyio.move_on_after(1), suppress(anyio.EndOfStream, anyio.ClosedResourceError):
            return (await self._process.stderr.receive()).decode(errors="replace").strip().rpartition("\n")[2][:300]
        return "it gave no reason"

    async def _command(
        self, command: list[str], given: bytes, seconds: float, keep: int, **where: Any
    ) -> tuple[int, bytes, bytes]:
        request = {"command": command, "seconds": seconds, "keep": keep, "cwd": None, "env": {}, **where}
        async with self._turn:
            try:
                with anyio.fail_after(seconds + _GRACE_SECONDS):
                    header, (out, errors) = await self._exchange(request, given)
            except (OSError, anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError) as error:
                raise BoardFailure(f"The sandbox stopped: {await self._last_words()}") from error
        if header["stopped"] == "seconds":
            output = (out + errors).decode(errors="replace")
            raise SandboxTimeoutError(f"Command timed out after {seconds} seconds", output, reason="command")
        caps = {"memory": f"{self._caps.memory:,} MiB of memory", "processes": f"{self._caps.processes} processes"}
        if cap := caps.get(header["stopped"]):
            return 137, out, errors + f"\nStopped: the command reached the cap of {cap}.".encode()
        return header["status"], out, errors

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> Any:
        if user is not None:
            raise SandboxUserUnsupportedError("This sandbox has one user.")
        keep = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        seconds = timeout or self._caps.seconds
        status, *outputs = await self._command(cmd, _encoded(input or b""), seconds, keep, cwd=cwd, env=env or {})
        return ExecResult(status == 0, status, *(output.decode(errors="replace") for output in outputs))

    async def write_file(self, file: str, contents: str | bytes) -> None:
        command = ["/bin/sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"', "sh", file]
        status, _, errors = await self._command(command, _encoded(contents), _FILE_SECONDS, 1000)
        if status:
            raise PermissionError(errno.EACCES, errors.decode(errors="replace").strip(), file)

    async def read_file(self, file: str, text: bool = True) -> str | bytes:
        most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        command = ["/bin/sh", "-c", f'test -f "$1" && head -c {most + 1} -- "$1"', "sh", file]
        status, data, _ = await self._command(command, b"", _FILE_SECONDS, most + 1)
        if status:
            raise FileNotFoundError(errno.ENOENT, "No such regular file", file)
        if len(data) > most:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data


def _encoded(contents: str | bytes) -> bytes:
    return contents.encode(errors="replace") if isinstance(contents, str) else contents
