"""The process in which defenses run. It answers pickled assignments from `validator.scoring.local`."""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import BinaryIO

import torch
from torch import nn

from validator.defenses.loading import load_defense
from validator.defenses.shared_net import SharedNet
from validator.errors import BoardFailure, Refused
from validator.io.inputs import Inputs
from validator.scoring.device import device_name, device_problem, resolve_device
from validator.scoring.local import GRACE_SECONDS, Assignment
from validator.scoring.predict import predict_with_notes
from validator.scoring.units import Failed, Outcome, Predicted
from validator.suites.loads import PythonFactory
from validator.tracks.images.store import read_checked


@dataclass
class _Bench:
    """Holds one defense at a time, so memory does not grow with the suite."""

    key: tuple[str, str] | None = None
    module: nn.Module | None = None
    shared: SharedNet = field(default_factory=SharedNet)
    inputs: Inputs = field(default_factory=Inputs)

    def run(self, assignment: Assignment) -> Outcome:
        unit = assignment.job.unit
        os.environ.clear()
        os.environ.update(assignment.environment)
        if problem := device_problem(device := resolve_device(assignment.device)):
            return Failed(message=problem, no_device=True)
        watched = isinstance(unit.defense.load, PythonFactory)
        hashed = [unit.suite.folder.resolve() / name for name in unit.defense.files]
        try:
            images = read_checked(assignment.job.path, unit.sha256)
            with self.inputs.watching(hashed) if watched else nullcontext():
                if self.module is None or self.key != (assignment.run, unit.defense.sha256):
                    self.module = None
                    if self.key and self.key[0] != assignment.run:  # Each run checks the files anew.
                        self.shared = SharedNet()
                    self.module = load_defense(unit.suite, unit.defense, device, self.shared)
                    self.key = (assignment.run, unit.defense.sha256)
                labels, notes = predict_with_notes(
                    self.module, unit.defense, images, seed=assignment.seed, device=device
                )
        except (BoardFailure, Refused, OSError) as error:
            return Failed(message=str(error))
        name = device_name(device)
        return Predicted(
            labels=labels,
            device=name,
            torch=str(torch.__version__),
            notes=notes,
            inputs=self.inputs.stamps if watched else {},
        )


def _listen(source: BinaryIO, assignments: queue.SimpleQueue[Assignment]) -> None:
    """Pass assignments on. When the scorer is gone, end this process too, even in the middle of a unit."""
    try:
        while True:
            assignments.put(pickle.load(source))
    except (EOFError, pickle.UnpicklingError):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os._exit(1)


def main() -> None:
    # Whatever a defense prints or reads must not reach the two pipes.
    source, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    assignments: queue.SimpleQueue[Assignment] = queue.SimpleQueue()
    bench = _Bench()
    try:
        # Unwinding lets a defense end the processes and containers that it started.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=_listen, args=(source, assignments), daemon=True).start()
        reply: Outcome | None = None
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            reply = bench.run(assignments.get())
    except (KeyboardInterrupt, BrokenPipeError):
        sys.stdout.flush()
        os._exit(0)  # Tearing torch down takes most of a second, and nothing is left to save.


if __name__ == "__main__":
    main()
