"""The child process in which a stranger's net runs: it has a cap on memory and time, and none of our tokens.

Calls are sent as pickles, which the child can trust. Replies come back as JSON, so the parent unpickles nothing.
"""

import atexit
import json
import math
import os
import pickle
import pkgutil
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from validator.errors import BoardFailure, Problem, Refused, refusal
from validator.io.jsonio import Json

MEMORY_CAP = 12 * 2**30
"""Bytes. Only Linux enforces it."""

TUNING = {
    # glibc otherwise returns each batch's activations to the kernel, and faults them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    # Matrix products then give the same bits with any number of threads.
    "MKL_CBWR": "AUTO,STRICT",
}

_PASSED_ON = (
    *("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME", "USER", "USERNAME", "USERPROFILE", "SYSTEMROOT"),
    *("TMPDIR", "TEMP", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", *TUNING),
)
_LONGEST_REPLY = 2**28
_OUT_OF_PROCESSOR_TIME = 75


class OutOfTime(BoardFailure):
    """A call was ended because it reached its caller's time limit."""


class OutOfProcessorTime(Exception):
    """A call was ended because it had used these `seconds` of processor time."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = seconds


class Child:
    """A child process that serves one net. It is replaced for another net or GPU, and after a call that failed."""

    def __init__(self, memory_cap: int = MEMORY_CAP) -> None:
        self._memory_cap = memory_cap
        self._process: subprocess.Popen[bytes] | None = None
        self._serves: object = None
        self._deadline = math.inf
        atexit.register(self.stop)

    def _start(self, net: str) -> subprocess.Popen[bytes]:
        environment = TUNING | {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        if self._process is None or self._process.poll() is not None or self._serves != (net, environment):
            self.stop()
            command = [sys.executable, "-P", "-m", "validator.io.confined", str(self._memory_cap)]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            self._serves = (net, environment)
        return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Any call in the block that has not ended after this time raises `OutOfTime`."""
        outer, self._deadline = self._deadline, min(self._deadline, time.monotonic() + seconds)
        try:
            yield
        finally:
            self._deadline = outer

    def call(self, net: str, function: str, *arguments: Any, processor_seconds: float = math.inf) -> Any:
        """Call `function`, given as `module:name`, and return its JSON value. `net` is the hash of the net's file.

        Processor time does not grow on a busy machine, so only that limit can show that a net is slow.
        """
        process, late, line = self._start(net), threading.Event(), b""
        assert process.stdin and process.stdout

        def expire() -> None:
            late.set()
            process.kill()

        timer = threading.Timer(min(self._deadline - time.monotonic(), threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        timer.start()
        try:
            with suppress(OSError):
                pickle.dump((function, pickle.dumps(arguments), processor_seconds), process.stdin)
                process.stdin.flush()
                line = process.stdout.readline(_LONGEST_REPLY)
        finally:
            timer.cancel()
            if not line.startswith(b'{"value"') or not line.endswith(b"\n") or late.is_set():
                self.stop()
        if line.endswith(b"\n"):
            return _opened(line)
        if late.is_set():
            raise OutOfTime("The net had not finished at the time limit.")
        if process.returncode == _OUT_OF_PROCESSOR_TIME:
            raise OutOfProcessorTime(processor_seconds)
        raise refusal("bad-net", f"The process that ran the net ended with status {process.returncode}.")


def _opened(line: bytes) -> Any:
    with suppress(ValueError):
        match json.loads(line):
            case {"value": value}:
                return value
            case {"refused": [str(code), str(message)]}:
                raise Refused(Problem(code, message))
            case {"failed": str(message)}:
                raise BoardFailure(message)
    raise BoardFailure("The process that ran the net sent a reply that cannot be read.")


CHILD = Child()
"""All callers share this child, so that torch is imported and a net is loaded only once."""


def _answer(function: str, arguments: bytes, memory_cap: int) -> Json:
    try:
        return {"value": pkgutil.resolve_name(function)(*pickle.loads(arguments))}
    except Refused as refused:
        return {"refused": [refused.problems[0].code, str(refused)]}
    except Exception as error:
        if isinstance(error, MemoryError) or "can't allocate memory" in str(error):  # The second is torch's.
            return {"refused": ["net-too-large", f"The net needs more than {memory_cap / 2**30:g} GiB of memory."]}
        return {"failed": str(error) if isinstance(error, BoardFailure) else f"{type(error).__name__}: {error}"}


def _listen(source: BinaryIO, calls: queue.SimpleQueue[Any]) -> None:
    """When the parent is gone, end this process too, even in the middle of a call."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            calls.put(pickle.load(source))
    os._exit(0)


def _watch(deadline: float, done: threading.Event) -> None:
    while not done.wait(0.2):
        if time.process_time() > deadline:
            os._exit(_OUT_OF_PROCESSOR_TIME)


def _serve(memory_cap: int) -> None:
    if sys.platform == "linux":
        import resource

        # CUDA reserves far more addresses than it uses, so the cap is on data and not on the address space.
        inherited = resource.getrlimit(resource.RLIMIT_DATA)[1]
        memory_cap = memory_cap if inherited == resource.RLIM_INFINITY else min(memory_cap, inherited)
        resource.setrlimit(resource.RLIMIT_DATA, (memory_cap, memory_cap))
    replies, calls = os.fdopen(os.dup(1), "w"), queue.SimpleQueue[Any]()
    os.dup2(2, 1)  # Whatever a library prints must not reach the pipe.
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), calls), daemon=True).start()
    while True:
        function, arguments, seconds = calls.get()
        threading.Thread(target=_watch, args=(time.process_time() + seconds, done := threading.Event())).start()
        try:
            print(json.dumps(_answer(function, arguments, memory_cap)), file=replies, flush=True)
        finally:
            done.set()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _serve(int(sys.argv[1]))
    os._exit(0)
