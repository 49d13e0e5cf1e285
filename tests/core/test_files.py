import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from advboard.cli.output import plain
from validator.errors import Refused
from validator.io.arrays import encode_array
from validator.io.files import write_atomic
from validator.records.fields import TrueLabels
from validator.records.model import Record
from validator.stats import wilson

KILLED_WRITING = """
import os, pathlib, sys
from validator.io.files import write_atomic
os.fsync = lambda descriptor: os.kill(os.getpid(), 9)
write_atomic(pathlib.Path(sys.argv[1]), b"lost")
"""


def test_the_next_write_sweeps_what_a_killed_one_left(tmp_path):
    path = tmp_path / "result.json"
    assert subprocess.run([sys.executable, "-c", KILLED_WRITING, path], check=False).returncode == -9
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    (notes := tmp_path / ".result.json.notes.partial").write_text("mine")
    write_atomic(path, b"whole")
    assert set(tmp_path.iterdir()) == {path, notes}


def test_a_write_in_progress_is_not_swept(tmp_path, monkeypatch):
    path = tmp_path / "result.json"

    def overtaken(partial, target):
        monkeypatch.undo()
        write_atomic(path, b"quick")
        partial.replace(target)

    monkeypatch.setattr(Path, "replace", overtaken)
    write_atomic(path, b"slow")
    assert path.read_bytes() == b"slow"


@pytest.mark.parametrize(
    "change", [{"shape": [2, 2]}, {"shape": [9]}, {"data": "AAAA"}, {"data": "é"}, {"shape": [10**9]}]
)
def test_a_damaged_array_is_refused(change):
    class Labelled(Record):
        labels: TrueLabels

    with pytest.raises(Refused, match="labels"):
        Labelled.parse({"labels": {**encode_array(np.arange(6, dtype=np.int16)), **change}}, "file")


@pytest.mark.parametrize(("successes", "n"), [(0, 10), (10, 10), (321, 485), (1, 1000)])
def test_wilson_agrees_with_scipy(successes, n):
    assert wilson(successes, n) == pytest.approx(tuple(binomtest(successes, n).proportion_ci(method="wilson")))


def test_printed_text_cannot_drive_a_terminal_or_a_workflow():
    assert plain("a\x1b[2Jb\n ::error::x ##[group]") == "a\\x1b[2Jb\n : :error::x ## [group]"


def test_ctrl_c_does_not_blame_the_input(run, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("advboard.cli.check.check_submission", interrupt)
    assert "interrupted" in run("check", "anything", code=130).stderr
