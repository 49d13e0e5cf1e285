"""Long work on the leaderboard's defenses, split into tasks that shards and Ray can share and that are saved."""

import platform
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

from validator.errors import BoardFailure, Refused
from validator.io.files import cache_dir
from validator.io.jsonio import Json, hash_json
from validator.io.saved import SavedWork
from validator.progress import Progress, silent
from validator.scoring.cluster import Parcel, on_cluster, pack_parcel, unpack
from validator.scoring.settings import Settings
from validator.suites.downloads import suite_file
from validator.suites.model import Suite

Done = tuple[Json, bytes]
"""The facts and the data that a task gives. They are saved as one piece."""


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """Some work on the defense with the id `defense`. It should take well under an hour."""

    suite: Suite
    defense: str

    @property
    @abstractmethod
    def key(self) -> str:
        """A hash of everything that the outcome depends on. Computing it must not import torch."""

    @property
    def loads(self) -> Sequence[str]:
        """The defenses whose files the task reads."""
        return [self.defense]

    @abstractmethod
    def do(self, device: str) -> Done: ...


def _attempt(task: Task, device: str) -> Done | str:
    """Do a task. Return its result, or the cause if it fails."""
    try:
        with redirect_stdout(sys.stderr):  # A defense may print.
            return task.do(device)
    except (BoardFailure, Refused, OSError) as error:
        return str(error)


def _on_node(task: Task, key: str, parcel: Parcel, device: str) -> Done | str:
    if task.key != key:
        return f"The node {platform.node()} has other advboard code. Install the same version on every node."
    unpack(parcel, folder := cache_dir().absolute() / "parcels" / hash_json([task.suite.sha256, task.loads]))
    lender = task.suite.lender and task.suite.lender.replace(folder=folder)
    return _attempt(replace(task, suite=task.suite.replace(folder=folder, lender=lender)), device)


def _parcel(task: Task) -> Parcel:
    """Pack the files that a task needs. A node downloads clean images that are not a file of the suite."""
    suite, defenses = task.suite, [task.suite.defenses[name] for name in task.loads]
    parcels = [pack_parcel(suite, defense) for defense in defenses]
    files = {name: data for parcel in parcels for name, data in parcel.files.items()}
    if name := suite.defenses[task.defense].dataset.file:
        files[name] = suite_file(suite.lender or suite, name).read_bytes()
    return replace(parcels[0], files=files, executable={name for parcel in parcels for name in parcel.executable})


def _on_ray(tasks: Sequence[Task], settings: Settings) -> Iterator[tuple[Task, Done | str]]:
    with on_cluster(settings) as cluster:
        ray, remote = cluster.ray, cluster.ray.remote(**cluster.task_options)(_on_node)
        running: dict[Any, Task] = {}
        shipped: dict[tuple[str, ...], Any] = {}
        for task in tasks:
            try:
                if (needs := (task.suite.sha256, *task.loads)) not in shipped:
                    shipped[needs] = ray.put(_parcel(task))
                running[remote.remote(task, task.key, shipped[needs], cluster.device)] = task
            except (BoardFailure, OSError) as error:
                yield task, f"Defense {task.defense} could not be sent to the cluster: {error}"
        while running:
            (ready,), _ = ray.wait(list(running), num_returns=1)
            task = running.pop(ready)
            try:
                yield task, ray.get(ready)
            except ray.exceptions.RayError as error:
                yield task, f"Defense {task.defense} failed on the cluster: {error}"


def do_tasks(
    tasks: Iterable[Task], saved: SavedWork, settings: Settings, progress: Progress = silent
) -> dict[str, str]:
    """Do the tasks that are not in `saved`, and save each as it ends. Return the cause of each failure, by key."""
    failures, what = {}, "Making reference attacks"
    if missing := [task for key, task in {task.key: task for task in tasks}.items() if not saved.recall(key)]:
        progress(what, 0, len(missing))
        here = ((task, _attempt(task, settings.device)) for task in missing)
        for count, (task, done) in enumerate(_on_ray(missing, settings) if settings.engine == "ray" else here, 1):
            if isinstance(done, str):
                failures[task.key] = done
            else:
                saved.remember(task.key, *done)
            progress(what, count, len(missing))
    return failures
