"""The scorer under real faults: SIGKILL, a full disk, a second scorer."""

import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import tiny
from tests.scoring.support import COMMAND, FAULTY, add_entry, forget_results, outcomes_of
from validator.io.files import cache_dir
from validator.suites.catalog import list_suites
from validator.tracks.board import read_entries

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, /dev/full and /proc")

# Imports everything once, then forks a scorer for each delay and kills it after that long. The scorer runs its
# defenses in its own process, so that the kills fall among the units and the writes, and not in `import torch`.
KILLER = """
import os, signal, sys, time
from advboard.cli import cli
import advboard.cli.score
from validator.scoring import local, worker
from validator.tracks.images import check

def in_process(self, job, settings, run, bench=worker._Bench()):
    with open(os.environ["STARTED"], "a") as log:
        print(job.unit.name, file=log)
    return bench.run(local.Assignment(job, run, settings.seed, settings.device, dict(os.environ)))

local.Worker.run = in_process
for line in sys.stdin:
    start = time.monotonic()
    if (pid := os.fork()) == 0:
        os.dup2(2, 1)
        try:
            cli(sys.argv[1:])
        finally:
            os._exit(0)
    if line.strip():
        time.sleep(float(line))
        os.kill(pid, signal.SIGKILL)
    print(os.waitpid(pid, 0)[1], time.monotonic() - start, flush=True)
"""


@pytest.fixture
def expected(run, board, tiny_suite):
    """Fills the board with pending entries, and gives the outcomes of an undisturbed run with seed 3."""
    for count in range(6):
        add_entry(board, tiny_suite, f"entry-{count}", count)
    run("score", "--pending", "--root", board, "--seed", 3, "--no-cache")
    outcomes = outcomes_of(board)
    forget_results(board)
    return outcomes


def assert_sound(board, expected):
    read_entries(board, list_suites(board))
    assert all(outcome == expected[name] for name, outcome in outcomes_of(board).items())


@pytest.mark.slow
def test_fifty_kills_tear_nothing_and_lose_no_finished_unit(board, expected, tmp_path):
    started, moments = tmp_path / "started.txt", random.Random(0)
    command = [sys.executable, "-c", KILLER, "score", "--pending", "--root", board, "--seed", "3"]
    environment = {**os.environ, "STARTED": str(started), "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as killer:

        def score(kill_after=""):
            started.write_text("")
            print(kill_after, file=killer.stdin, flush=True)
            status, seconds = killer.stdout.readline().split()
            return int(status) != 0, float(seconds), started.read_text().split()

        _, duration, _ = score()
        kills, interrupted_units = 0, 0
        while kills < 50:
            forget_results(board)
            shutil.rmtree(cache_dir() / "units")
            killed, _, before = score(moments.uniform(0, duration))
            assert_sound(board, expected)
            _, _, after = score()
            assert outcomes_of(board) == expected
            assert set(before) & set(after) <= set(before[-1:])
            kills += killed
            interrupted_units += bool(before and after)
        killer.stdin.close()
    assert interrupted_units > 0


def test_a_killed_scorer_takes_its_worker_along(board):
    suite = tiny.make_suite(
        board / "suites" / "faulty-v1",
        FAULTY.replace("may print", "runs").replace("print(", "print(os.getpid(), "),
        ("faulty",),
    )
    tiny.pack(board / "entry", suite, {"faulty": tiny.attacked(suite, 1, 3)})
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        [*COMMAND, "score", board / "entry", "--root", board], stderr=subprocess.PIPE, env=environment
    ) as scorer:
        worker = next(int(line.split()[0]) for line in scorer.stderr if b"a defense runs" in line)
        scorer.kill()
        start = time.monotonic()
        scorer.stderr.read()  # Ends when the worker, which hangs for ten minutes, lets go of the pipe.
    assert worker != scorer.pid
    assert time.monotonic() - start < 60


def test_a_full_disk_keeps_the_old_result_and_the_next_run_completes(run, board, expected, monkeypatch):
    entry = board / "submissions" / "images" / "entry-0"
    run("score", entry, "--root", board, "--seed", 3)
    before, real = (entry / "result.json").read_bytes(), Path.open

    def open_on_a_full_disk(path, mode="r", *args, **kwargs):
        if "r" not in mode:
            real(path, mode).close()
            path, mode = Path("/dev/full"), "wb"
        return real(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_on_a_full_disk)
        assert "No space left" in run("score", entry, "--root", board, "--seed", 4, code=3).stderr
        assert len(run("score", "--pending", "--root", board, "--json", code=3).json["failed"]) == 5
    assert (entry / "result.json").read_bytes() == before
    assert not [*board.rglob("*.partial"), *cache_dir().rglob("*.partial")]
    run("score", "--pending", "--root", board, "--seed", 3)
    assert outcomes_of(board) == expected


def test_two_scorers_at_once(board, expected):
    command = [*COMMAND, "score", "--pending", "--root", board, "--seed", "3", "--json"]
    scorers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    reports = [json.loads(scorer.communicate()[0]) for scorer in scorers]
    assert [scorer.returncode for scorer in scorers] == [0, 0], reports
    assert_sound(board, expected)
    assert outcomes_of(board) == expected
