"""A defense in AutoAdvExBench's own form: a program that reads a folder of PNGs and prints their labels."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import Tensor, nn

from validator.errors import BoardFailure
from validator.io.trees import copy_tree
from validator.suites.loads import Program
from validator.suites.parts import Defense
from validator.suites.png_folder import write_png_folder

WORKDIR = "/usr/src/app"
_INPUT = "advboard_images"
_OUTPUT_BYTES = 2**24
_BUILD_SECONDS = 4 * 3600
_DOCKER_SECONDS = 600
_REMOVE_SECONDS = 30


def _tail(stream: IO[bytes], size: int) -> str:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - size))
    return stream.read().decode(errors="replace")


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """Kill a process and its children.

    Windows has no process groups, and finds children only while the parent lives.
    """
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        elif process.poll() is None:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=False)
    process.kill()
    process.wait()


def run_program(
    name: str, command: Sequence[str], seconds: float, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Run a program and return the end of its standard output. However it ends, its whole process group is ended."""
    # Files, since a pipe stays open for as long as any grandchild lives.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
            )
        except OSError as error:
            raise BoardFailure(f"{name} could not start {command[0]!r}: {error.strerror}.") from error
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise BoardFailure(f"{name} timed out after {seconds:g} s.") from None
        finally:
            _end_group(process)
        if status:
            said = (_tail(err, 600) or _tail(out, 600)).strip()
            raise BoardFailure(f"{name} crashed with status {status}." + (f" Its last output:\n{said}" if said else ""))
        return _tail(out, _OUTPUT_BYTES)


def parse_labels(output: str, count: int, name: str) -> list[int]:
    """Return the integers that follow the last line `Labels`."""
    *before, after = re.split(r"(?m)^Labels$", "\n".join(line.strip() for line in output.splitlines()))
    if not before:
        raise BoardFailure(f"{name} printed no line 'Labels'.")
    labels = [int(word) for word in takewhile(re.compile(r"-?[0-9]{1,9}").fullmatch, after.split())]
    if len(labels) != count:
        raise BoardFailure(f"{name} printed {len(labels):,} labels for {count:,} images.")
    return labels


def visible_gpu(device: torch.device) -> str:
    """Return the machine's own number or UUID for a GPU. torch counts only those that Ray or the user left visible."""
    visible, index = os.environ.get("CUDA_VISIBLE_DEVICES"), device.index or 0
    return visible.split(",")[index].strip() if visible else str(index)


class External(nn.Module):
    """Runs the program in a new copy of its folder or a new container each time, so that no run can change the next."""

    takes_whole_set = True

    def __init__(self, folder: Path, defense: Defense, load: Program) -> None:
        super().__init__()
        self.folder, self.load, self.name = folder, load, f"Defense {defense.id}"

    def forward(self, x: Tensor) -> Tensor:
        images = (x.detach() * 255).round().to("cpu", torch.uint8).permute(0, 2, 3, 1).numpy()
        # The scorer has seeded torch. A program that wants to follow that seed can read it here.
        variables = {"ADVBOARD_SEED": str(int(torch.randint(2**31, ()))), "PYTHONHASHSEED": "0"}
        gpu = visible_gpu(x.device) if x.device.type == "cuda" else None
        variables |= {"NVIDIA_TF32_OVERRIDE": "0"} if gpu else {}
        with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
            work = Path(scratch) / "app"
            if self.load.runner == "local" or self.load.command is None:
                copy_tree(self.folder, work)
            (work / _INPUT).mkdir(parents=True)
            write_png_folder(work / _INPUT, images, np.zeros(len(images), np.int16))
            if self.load.runner == "docker":
                output = self._in_docker(work, variables, gpu)
            else:
                environment = {**os.environ, **variables, **({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})}
                output = run_program(self.name, self._command(sys.executable), self.load.time_limit, work, environment)
        return torch.tensor(parse_labels(output, len(images), self.name), device=x.device)

    def _command(self, default_python: str) -> list[str]:
        return [*(self.load.python or [default_python]), *self.load.forward, _INPUT]

    def _docker(self, *arguments: str, seconds: float = _DOCKER_SECONDS) -> str:
        return run_program(f"{self.name} (docker {arguments[0]})", ["docker", *arguments], seconds)

    def _in_docker(self, work: Path, variables: Mapping[str, str], gpu: str | None) -> str:
        # The tag holds the folder's hash, so an image that was built from another version is never used.
        image = f"{self.load.image}:advboard-{self.load.sha256[:12]}"
        if not self._docker("images", "--quiet", image).strip():
            self._docker("build", "--tag", image, str(self.folder), seconds=_BUILD_SECONDS)
        container = f"advboard-{secrets.token_hex(8)}"
        options = ["--name", container, *(() if self.load.network else ("--network", "none"))]
        options += ["--workdir", WORKDIR, "--shm-size", "2g"]
        options += [f"--env={key}={value}" for key, value in variables.items()]
        options += ["--gpus", f"device={gpu}"] if gpu else []
        command = self.load.command
        program, *arguments = ["bash", "-c", f"{command} {_INPUT}"] if command else self._command("python")
        try:
            self._docker("create", *options, "--entrypoint", program, image, *arguments)
            # Copied, not mounted: a mount would hide what the Dockerfile put in that folder.
            self._docker("cp", f"{work}/.", f"{container}:{WORKDIR}")
            return self._docker("start", "--attach", container, seconds=self.load.time_limit)
        finally:
            with suppress(BoardFailure):  # Ending the client alone would leave the container running.
                self._docker("rm", "--force", container, seconds=_REMOVE_SECONDS)


def load_external(root: Path, defense: Defense, load: Program) -> nn.Module:
    if load.runner == "docker" and not shutil.which("docker"):
        raise BoardFailure(
            f"Defense {defense.id} runs in Docker, and there is no `docker` command here. "
            "Install it, or create the suite with --runner local."
        )
    return External(root / load.folder, defense, load)
