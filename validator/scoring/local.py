"""The local engine. Defenses run in a child process, so a crash or a hang costs one unit and never the run."""

import atexit
import os
import pickle
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from validator.errors import BoardFailure, Refused
from validator.io.confined import CHILD, TUNING, OutOfTime
from validator.io.inputs import Stamps, unchanged
from validator.scoring.settings import Settings
from validator.scoring.units import Failed, Job, Outcome, Predicted
from validator.suites.files import defense_files
from validator.suites.loads import OnnxFile
from validator.tracks.images.store import read_checked

GRACE_SECONDS = 5


@dataclass(frozen=True)
class Assignment:
    """A job for the worker. A defense stays loaded while `run` is the same. Each run sends its own `environment`."""

    job: Job
    run: str
    seed: int
    device: str
    environment: Mapping[str, str]


class Worker:
    """Starts `validator.scoring.worker` when it is first needed, and replaces it when it may no longer be sound.

    It is replaced after a unit fails, since a fault such as a CUDA error can outlast its unit. It is also replaced when
    Ray assigns another GPU, and when a file that it has imported changes.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._gpus: str | None = None
        self._inputs: Stamps = {}

    def start(self) -> subprocess.Popen[bytes]:
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        outdated = gpus != self._gpus or not unchanged(self._inputs)
        if self._process is None or self._process.poll() is not None or outdated:
            self.stop()
            self._gpus, self._inputs = gpus, {}
            command = [sys.executable, "-P", "-m", "validator.scoring.worker"]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**TUNING, **os.environ}
            )
            assert self._process.stdout
            try:
                pickle.load(self._process.stdout)  # It has imported torch; that does not count against a time limit.
            except EOFError:
                raise BoardFailure("The process that runs the defenses did not start. Does torch import?") from None
        return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        _end(process)
        for pipe in (process.stdin, process.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()

    def run(self, job: Job, settings: Settings, run: str) -> Outcome:
        if isinstance(job.unit.defense.load, OnnxFile):
            return _run_confined(job, settings)
        process, late = self.start(), threading.Event()
        assert process.stdin and process.stdout

        def expire() -> None:
            late.set()
            _end(process)

        timer = threading.Timer(settings.time_limit, expire)
        timer.daemon = True
        timer.start()
        outcome: Outcome | None = None
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                pickle.dump(Assignment(job, run, settings.seed, settings.device, dict(os.environ)), process.stdin)
                process.stdin.flush()
                outcome = pickle.load(process.stdout)
        finally:
            timer.cancel()
            if not isinstance(outcome, Predicted) or late.is_set():
                self.stop()
        if isinstance(outcome, Predicted) and outcome.inputs:
            self._inputs = outcome.inputs
        name = f"Defense {job.unit.defense.id}"
        if late.is_set():
            return _timed_out(job, settings)
        return outcome or Failed(message=f"{name} crashed: its process ended with status {process.returncode}.")


def _timed_out(job: Job, settings: Settings) -> Failed:
    late = f"Defense {job.unit.defense.id} timed out after {settings.time_limit:g} s"
    return Failed(message=f"{late}. --time-limit gives it longer.")


def _run_confined(job: Job, settings: Settings) -> Outcome:
    """Run a submitted defense in a confined process. The usual worker has our environment and sends pickles."""
    defense, function = job.unit.defense, "validator.scoring.submitted:predicted"
    try:
        (net,), images = defense_files(job.unit.suite, defense).values(), read_checked(job.path, job.unit.sha256)
        with CHILD.within(settings.time_limit):
            reply = CHILD.call(defense.sha256, function, net, defense, images, settings.device, settings.seed)
        return Predicted.parse(reply, f"The labels of {defense.id}")
    except OutOfTime:
        return _timed_out(job, settings)
    except (BoardFailure, Refused, OSError) as error:
        return Failed(message=str(error))


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@cache
def shared_worker() -> Worker:
    """Return the one worker of this process, so that torch is imported only once."""
    worker = Worker()
    atexit.register(worker.stop)
    return worker


def run_locally(jobs: Sequence[Job], settings: Settings) -> Iterator[tuple[Job, Outcome]]:
    run = secrets.token_hex(8)
    outcome: Outcome | None = None
    for job in jobs:
        if not (isinstance(outcome, Failed) and outcome.no_device):
            outcome = shared_worker().run(job, settings, run)
        yield job, outcome
