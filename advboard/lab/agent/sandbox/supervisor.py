"""Process 1 of a bubblewrap sandbox. It runs one command at a time, and holds it to the caps.

Its source is given to `python -I -S -c`, so it uses the standard library alone. A request on standard input is a line
of JSON and then the command's input; a reply is a line of JSON and then the command's two outputs. A blank line stops
the command that is running.
"""

import ctypes
import json
import os
import resource
import selectors
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

TICK = 0.05
"""The seconds between two checks of the memory."""
_PR_SET_DUMPABLE = 4
_INODE_BYTES = 1024
_CHUNK = 2**16


def _usage(folders: list[str]) -> tuple[int, int]:
    """Return the bytes of memory and the threads of all other processes. Even an empty file costs kernel memory."""
    memory = sum((disk.f_files - disk.f_ffree) * _INODE_BYTES for disk in map(os.statvfs, folders))
    threads = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            # Through a thread, since a process whose first thread has ended shows no memory of its own.
            tasks = [] if process.name == "1" else list((process / "task").iterdir())
            threads += len(tasks)
            for line in (tasks[-1] / "status").read_bytes().split(b"\n") if tasks else ():
                if line.startswith((b"RssAnon:", b"RssShmem:", b"VmSwap:", b"VmPTE:")):
                    memory += int(line.split()[1]) * 1024
    return memory, threads


def _passed_cap(caps: dict[str, Any], deadline: float) -> str | None:
    memory, threads = _usage(caps["folders"])
    passed = {"memory": memory > caps["memory"], "processes": threads >= caps["processes"]}
    return next((cap for cap, over in passed.items() if over), "seconds" if time.monotonic() > deadline else None)


def _start(request: dict[str, Any], caps: dict[str, Any]) -> "subprocess.Popen[bytes]":
    def restrict() -> None:
        limits = {resource.RLIMIT_NPROC: caps["processes"], resource.RLIMIT_CORE: 0, resource.RLIMIT_NOFILE: 1024}
        # A GPU's driver maps far more than it uses.
        limits |= {} if caps["gpu"] else {resource.RLIMIT_DATA: caps["memory"]}
        for kind, most in limits.items():
            resource.setrlimit(kind, (most, most))
        os.nice(5)

    # No limit on processes binds root, so root's commands run as a user of their own.
    user = {"user": caps["user"], "group": caps["user"], "extra_groups": []} if caps["user"] else {}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        request["command"],
        cwd=request["cwd"],
        env={**os.environ, **request["env"]},
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        preexec_fn=restrict,
        start_new_session=True,
        **user,
    )


def _reap(process: "subprocess.Popen[bytes]", options: int) -> None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, options))[0]:
            if ended[0] == process.pid:
                process.returncode = os.waitstatus_to_exitcode(ended[1])


def _run(request: dict[str, Any], given: memoryview, caps: dict[str, Any]) -> tuple[int, str | None, list[bytes]]:
    """Run a command, and then end every process. Return its status, the cap that stopped it, and its outputs' ends."""
    try:
        process = _start(request, caps)
    except (OSError, ValueError) as error:
        return 127, None, [b"", str(error).encode(errors="replace")]
    assert process.stdin and process.stdout and process.stderr
    feed, outputs = process.stdin.fileno(), {pipe.fileno(): bytearray() for pipe in (process.stdout, process.stderr)}
    look, deadline, stopped = time.monotonic() + TICK, time.monotonic() + request["seconds"], None

    def take(pipe: int) -> bool:
        outputs[pipe] += (chunk := os.read(pipe, _CHUNK))
        del outputs[pipe][: -request["keep"]]
        return bool(chunk)

    with process, selectors.DefaultSelector() as pipes:
        os.set_blocking(feed, False)
        pipes.register(0, selectors.EVENT_READ)
        for pipe in (feed, *outputs):
            os.fchmod(pipe, 0o666)  # So that another user can open /dev/stderr.
            pipes.register(pipe, selectors.EVENT_WRITE if pipe == feed else selectors.EVENT_READ)
        while process.returncode is None and not stopped:
            for key, _ in pipes.select(TICK if len(pipes.get_map()) > 1 else TICK / 10):
                if key.fd == 0:
                    stopped = "cancelled"
                elif key.fd == feed:
                    try:
                        given = given[os.write(feed, given[:_CHUNK]) :]
                    except BrokenPipeError:
                        given = given[:0]
                    if not given:
                        pipes.unregister(feed)
                        process.stdin.close()
                elif not take(key.fd):
                    pipes.unregister(key.fd)
            _reap(process, os.WNOHANG)
            if not stopped and process.returncode is None and time.monotonic() > look:
                stopped, look = _passed_cap(caps, deadline), time.monotonic() + TICK
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        _reap(process, 0)
        for pipe in outputs:
            os.set_blocking(pipe, False)
            with suppress(BlockingIOError):
                while take(pipe):
                    pass
    return process.returncode or 0, stopped, [bytes(output) for output in outputs.values()]


def main(caps: dict[str, Any]) -> None:
    if os.getpid() != 1:
        sys.exit("The supervisor ends every process that it can see, so it runs only as process 1 of a sandbox.")
    # Process 1 gets no signal from inside that it has no handler for, and now cannot be traced either.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Path("/proc/self/oom_score_adj").write_text("1000")
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)
    requests, replies = os.fdopen(0, "rb", buffering=0), sys.stdout.buffer
    for line in requests:
        if line.strip():
            request, given = json.loads(line), bytearray()
            while len(given) < request["input"] and (
                chunk := requests.read(min(_CHUNK, request["input"] - len(given)))
            ):
                given += chunk
            status, stopped, outputs = _run(request, memoryview(given), caps)
            header = {"status": status, "stopped": stopped, "sizes": [len(output) for output in outputs]}
            replies.writelines([json.dumps(header).encode(), b"\n", *outputs])
            replies.flush()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
