"""The Ray engine: each unit is a task. The nodes need advboard installed, but no shared disk."""

import os
import platform
import secrets
import stat
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from validator.errors import BoardFailure
from validator.io.files import cache_dir
from validator.scoring.cache import code_hash
from validator.scoring.local import shared_worker
from validator.scoring.settings import Settings
from validator.scoring.units import Failed, Job, Outcome, Unit
from validator.suites.files import defense_folder, file_names
from validator.suites.model import Suite
from validator.suites.parts import Defense

RETRIES = 5
"""How often a task is started again after its worker or node has died."""


@dataclass(frozen=True)
class Parcel:
    """What travels with a task: a defense's files by their paths in the suite, and the hash of the scorer's code."""

    files: Mapping[str, bytes]
    executable: Collection[str]
    code: str


def pack_parcel(suite: Suite, defense: Defense) -> Parcel:
    root, names = defense_folder(suite, defense), file_names(suite, defense)
    executable = {name for name in names if (root / name).stat().st_mode & stat.S_IXUSR}
    return Parcel({name: (root / name).read_bytes() for name in names}, executable, code_hash())


def unpack(parcel: Parcel, folder: Path) -> None:
    """Other tasks may be reading this folder, so each file arrives whole and nothing else ever appears in it."""
    for name, data in parcel.files.items():
        if not (target := folder / name).is_file() or target.read_bytes() != data:
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (partial := Path(scratch, "file")).write_bytes(data)
                partial.chmod(0o755 if name in parcel.executable else 0o644)
                partial.replace(target)


def run_on_node(unit: Unit, images: bytes, parcel: Parcel, settings: Settings, run: str) -> Outcome:
    """Run a unit from the node's cache, since whatever is at the suite's path on that node may be another version."""
    if parcel.code != code_hash():
        return Failed(
            message=f"Defense {unit.defense.id} was not run: the node {platform.node()} has other advboard code than "
            f"the scorer ({code_hash()[:12]}, not {parcel.code[:12]}). Install the same version on every node."
        )
    unpack(parcel, folder := cache_dir().absolute() / "parcels" / unit.defense.sha256)
    with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
        (path := Path(scratch) / "images.safetensors").write_bytes(images)
        return shared_worker().run(Job(replace(unit, suite=unit.suite.replace(folder=folder)), path), settings, run)


def _connect() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise BoardFailure("--engine ray needs Ray. In a clone of advboard, run: pip install '.[ray]'") from None
    try:
        ray.init(address=os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False, logging_level="error")
    except (ConnectionError, ValueError) as error:
        raise BoardFailure(f"No Ray cluster answers. Start one, or set RAY_ADDRESS. Ray says: {error}") from error
    return ray


@dataclass(frozen=True)
class Cluster:
    """A Ray cluster. Tasks run on `device`, `task_options` is for `ray.remote`, and `slots` tasks can run at once."""

    ray: Any
    device: str
    task_options: Mapping[str, int]
    slots: int


@contextmanager
def on_cluster(settings: Settings) -> Iterator[Cluster]:
    # Ray reports a dead worker on standard output, where only the result belongs.
    with redirect_stdout(sys.stderr):
        ray = _connect()
        try:
            resources = ray.cluster_resources()
            on_gpus = resources.get("GPU", 0) >= 1 and settings.device != "cpu"
            # A task sees only the GPU that Ray gave it.
            device = "cuda" if on_gpus and settings.device.startswith("cuda") else settings.device
            options = {"num_cpus": 1, "num_gpus": int(on_gpus), "max_retries": RETRIES}
            yield Cluster(ray, device, options, max(1, int(resources.get("GPU" if on_gpus else "CPU", 1))))
        finally:
            ray.shutdown()


def _run(cluster: Cluster, jobs: Sequence[Job], settings: Settings) -> Iterator[tuple[Job, Outcome]]:
    ray, settings = cluster.ray, replace(settings, device=cluster.device)
    task = ray.remote(**cluster.task_options, max_calls=0)(run_on_node)
    window = 2 * cluster.slots  # A bounded number of image sets is in the object store at any time.
    run, running = secrets.token_hex(8), dict[Any, Job]()

    def finish_one() -> tuple[Job, Outcome]:
        (ready,), _ = ray.wait(list(running), num_returns=1)
        job = running.pop(ready)
        try:
            return job, ray.get(ready)
        except ray.exceptions.RayError as error:
            return job, Failed(message=f"Defense {job.unit.defense.id} failed on the cluster: {error}")

    shipped: dict[str, Any] = {}
    for job in jobs:
        suite, defense = job.unit.suite, job.unit.defense
        try:
            if defense.sha256 not in shipped:
                shipped = {defense.sha256: ray.put(pack_parcel(suite, defense))}
            running[task.remote(job.unit, job.path.read_bytes(), shipped[defense.sha256], settings, run)] = job
        except (BoardFailure, OSError) as error:
            yield job, Failed(message=f"Defense {defense.id} could not be sent to the cluster: {error}")
        if len(running) >= window:
            yield finish_one()
    while running:
        yield finish_one()


def run_on_ray(jobs: Sequence[Job], settings: Settings) -> Iterator[tuple[Job, Outcome]]:
    with on_cluster(settings) as cluster:
        yield from _run(cluster, jobs, settings)
