"""Timing commands and watching their memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil

ADVBOARD = (sys.executable, "-m", "advboard")
Timed = TypeVar("Timed", float, tuple[float, Any])
"""Seconds, alone or before what was found in them."""


@dataclass(frozen=True)
class Row:
    """`ours` and `theirs` are in `unit`. A target is a bound on ours / theirs, or None to report only."""

    what: str
    against: str
    ours: float
    theirs: float
    unit: str
    at_most: float | None = None
    note: str = ""


def output(*command: object, **environment: str) -> str:
    done = subprocess.run(list(map(str, command)), env={**os.environ, **environment}, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def seconds(*command: object, **environment: str) -> float:
    start = time.perf_counter()
    output(*command, **environment)
    return time.perf_counter() - start


def alternate(rounds: int, *measures: Callable[[], Timed]) -> Sequence[Timed]:
    """The best time of each measure, since other load only adds to it. They take turns, to share any slow spell."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [min(column) for column in zip(*results, strict=True)]


def peak_megabytes(*command: object) -> float:
    """The largest resident memory of a command and its children together, sampled every 10 ms."""
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{command} failed with status {process.returncode}")
    return peak / 1e6
