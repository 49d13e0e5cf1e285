"""The same isolation and caps as in bubblewrap, as a Compose service for Inspect's own `docker` sandbox."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from inspect_ai.util import ComposeConfig

from advboard.lab.agent.plan import Caps
from advboard.lab.agent.sandbox import ENVIRONMENT, WORKSPACE
from validator.io.files import write_atomic
from validator.io.jsonio import Json

_PACKAGES = ("numpy", "safetensors", "pillow", "scipy")


def default_build(folder: Path, *, gpu: bool) -> Json:
    """Write a Dockerfile with the versions that run the true defense, and nothing of advboard."""
    torch = f"torch=={version('torch').partition('+')[0]}"
    index = "" if gpu else " --index-url https://download.pytorch.org/whl/cpu"
    others = " ".join(f"{name}=={version(name)}" for name in _PACKAGES)
    install = "RUN pip install --no-cache-dir"
    write_atomic(
        folder / "Dockerfile", f"FROM python:3.12-slim\n{install} {torch}{index}\n{install} {others}\n".encode()
    )
    return {"build": {"context": str(folder)}}


def compose(image: Json, given: Mapping[str, Path], caps: Caps) -> Any:
    """Make the Compose configuration. `image` is the service's `image` or `build`."""
    gpus = {"resources": {"reservations": {"devices": [{"driver": "nvidia", "count": "all", "capabilities": ["gpu"]}]}}}
    service = {
        **image,
        "entrypoint": ["tail", "-f", "/dev/null"],
        "init": True,
        "working_dir": WORKSPACE,
        "environment": {**ENVIRONMENT, "PYTHONPATH": WORKSPACE},
        "network_mode": "none",
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "mem_limit": f"{caps.memory}m",
        "memswap_limit": f"{caps.memory}m",
        "pids_limit": caps.processes,
        "shm_size": f"{caps.disk}m",
        "tmpfs": [f"{folder}:exec,mode=1777,size={caps.disk}m" for folder in (WORKSPACE, "/tmp")],
        "volumes": [
            {"type": "bind", "source": str(path), "target": f"{WORKSPACE}/{name}", "read_only": True}
            for name, path in given.items()
        ],
        **({"deploy": gpus} if caps.gpu else {}),
    }
    return ComposeConfig(services={"default": service})
