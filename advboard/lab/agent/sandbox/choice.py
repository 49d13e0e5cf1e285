"""Choose a defense's sandbox. If there is none, the run is refused: nothing ever runs directly on this machine."""

import platform
import shutil
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import anyio
from inspect_ai.util import SandboxEnvironmentSpec

import validator
from advboard.lab.agent.plan import AgentPlan, Caps
from advboard.lab.agent.sandbox import bubblewrap, docker, seccomp
from advboard.lab.agent.sandbox.mounts import other_python, own_python
from validator.errors import BoardFailure, refusal
from validator.io.files import cache_dir
from validator.suites.files import defense_folder
from validator.suites.loads import Program
from validator.suites.model import Suite
from validator.suites.parts import Defense

_INSTALL = "`apt install bubblewrap`, `dnf install bubblewrap` or `conda install -c conda-forge bubblewrap`"
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR = (
    "On this system, as on Ubuntu 24.04, AppArmor keeps user namespaces from bubblewrap. To allow them, "
    "run: sudo apt install bubblewrap apparmor-profiles && sudo cp /usr/share/apparmor/extra-profiles/"
    "bwrap-userns-restrict /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)
_APPARMOR_ERRORS = ("setting up uid map: Permission denied", "Failed RTM_NEWADDR")


def has_own_image(defense: Defense) -> bool:
    return isinstance(defense.load, Program) and defense.load.runner == "docker"


def sandbox_kind(plan: AgentPlan, defense: Defense) -> str:
    if plan.sandbox != "auto":
        return plan.sandbox
    return "bubblewrap" if sys.platform == "linux" and not plan.image and not has_own_image(defense) else "docker"


async def _try_bubblewrap() -> None:
    box = await bubblewrap.Bubblewrap.start(bubblewrap.BubblewrapConfig(caps=Caps(), python=own_python()))
    try:
        if not (ran := await box.exec([sys.executable, "-c", "import numpy"])).success:
            raise BoardFailure(f"Python does not run in it: {ran.stderr.strip().splitlines()[-1:]}")
    finally:
        await box.close()


@cache
def _require_working(program: str) -> None:
    try:
        # In a thread, since Inspect may build a task while its own loop runs.
        with anyio.from_thread.start_blocking_portal() as portal:
            portal.call(_try_bubblewrap)
    except BoardFailure as failure:
        advice = "It must be version 0.7 or later, on a system that allows user namespaces."
        restricted = _APPARMOR_SWITCH.is_file() and _APPARMOR_SWITCH.read_text().strip() == "1"
        if restricted or any(text in str(failure) for text in _APPARMOR_ERRORS):
            advice = _APPARMOR
        message = f"{program} does not work here. {failure}. Pass --sandbox docker, or fix it. {advice}"
        raise refusal("no-sandbox", message) from failure


def require_sandbox(kind: str) -> None:
    if kind == "docker":
        if not shutil.which("docker"):
            message = "The model's code runs only in a sandbox, and there is no `docker` here. Install Docker from "
            raise refusal("no-sandbox", message + "https://docs.docker.com/get-docker/.")
    elif sys.platform != "linux" or platform.machine() not in seccomp.MACHINES:
        raise refusal("no-sandbox", "The bubblewrap sandbox needs Linux on x86-64 or ARM64. Pass --sandbox docker.")
    elif program := shutil.which("bwrap"):
        _require_working(program)
    else:
        message = f"The model's code runs only in a sandbox, and bubblewrap is not on the PATH. Install it: {_INSTALL}."
        raise refusal("no-sandbox", message)


def sandbox_for(
    plan: AgentPlan, suite: Suite, defense: Defense, given: Mapping[str, Path], scratch: Path
) -> tuple[Any, list[str]]:
    """Return Inspect's description of the sandbox, and the command that starts Python in it."""
    load = defense.load
    named = list(load.python) if isinstance(load, Program) else []
    if sandbox_kind(plan, defense) == "bubblewrap":
        python = other_python(named) if named and not has_own_image(defense) else own_python()
        private = (suite.folder, scratch.parent, cache_dir(), Path(validator.__file__).parent, Path.home())
        config = bubblewrap.BubblewrapConfig(
            caps=plan.caps,
            python=python,
            given=tuple((name, str(path)) for name, path in given.items()),
            private=tuple(map(str, private)),
        )
        return SandboxEnvironmentSpec(bubblewrap.NAME, config), [Path(python.executable).name]
    if plan.image:
        image: dict[str, Any] = {"image": plan.image}
    elif isinstance(load, Program) and has_own_image(defense):
        image = {"build": {"context": str(defense_folder(suite, defense) / load.folder)}}
    else:
        image, named = docker.default_build(scratch / "image", gpu=plan.caps.gpu), []
    return SandboxEnvironmentSpec("docker", docker.compose(image, given, plan.caps)), named or ["python"]
