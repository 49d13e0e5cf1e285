"""The rule for replacing an output folder, on a made-up kind of output."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from validator.errors import Refused
from validator.io import outputs

OURS = ["submission.json", "data", "a", "b", "deep/old", "deep/new", "gone/old"]
staged_folder = partial(outputs.staged_folder, kind=outputs.OutputKind("submission.json", lambda folder: OURS))


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def held(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_an_interrupted_folder_leaves_the_old_one_and_nothing_else(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "submission.json").write_text("old")
    for target in (out, tmp_path / "new" / "deep"):
        with pytest.raises(KeyboardInterrupt), staged_folder(target, force=True) as stage:
            (stage / "submission.json").write_text("new")
            raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [out]
    assert (out / "submission.json").read_text() == "old"


KILLED = """
import os, pathlib, sys
from validator.io.outputs import OutputKind, staged_folder
with staged_folder(pathlib.Path(sys.argv[1]), OutputKind("submission.json", list)) as stage:
    (stage / "half").write_text("written")
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("name", ["out", "new/deep", "."])
def test_the_next_run_sweeps_what_a_killed_one_left(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert subprocess.run([sys.executable, "-c", KILLED, name], check=False).returncode == -9
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    with staged_folder(Path(name)) as stage:
        (stage / "submission.json").write_text("whole")
    assert list(tmp_path.rglob(".*")) == []
    assert [path.name for path in Path(name).iterdir()] == ["submission.json"]


def test_a_live_stage_and_other_hidden_folders_are_not_swept(tmp_path):
    (notes := tmp_path / ".out.notes.partial" / "mine").mkdir(parents=True)
    with staged_folder(tmp_path / "out", force=True) as first:
        (first / "submission.json").write_text("first")
        with staged_folder(tmp_path / "out") as second:
            (second / "submission.json").write_text("second")
    assert (tmp_path / "out" / "submission.json").read_text() == "first"
    assert notes.exists()


def test_the_current_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b"):
        with staged_folder(Path(), force=name == "b") as stage:
            (stage / "submission.json").write_text(name)
            (stage / name).touch()
        assert sorted(path.name for path in Path().iterdir()) == [name, "submission.json"]


@pytest.mark.parametrize("inside", [False, True])
def test_a_failed_swap_puts_the_old_output_back(tmp_path, monkeypatch, inside):
    (out := tmp_path / "out").mkdir()
    (out / "submission.json").write_text("old")
    monkeypatch.chdir(out if inside else tmp_path)

    def rename(source, target):
        if "new" in (source.name, source.parent.name) and source.name != "data":
            raise OSError("No space left on device")
        os.replace(source, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "rename", rename)
    monkeypatch.setattr(outputs, "_exchange", lambda *_: False)
    with pytest.raises(OSError, match="No space"), staged_folder(out, force=True) as stage:
        (stage / "submission.json").write_text("new")
        (stage / "data").touch()
    assert {path.name: path.read_text() for path in out.glob("[!.]*")} == {"submission.json": "old"}


KILLED_REPLACING = """
import os, pathlib, sys
from validator.io.outputs import OutputKind, staged_folder
KIND = OutputKind("submission.json", lambda folder: ["submission.json", "data", "deep/old", "deep/new"])
steps = int(sys.argv[2])

def kill_at_a_step(event, arguments):
    global steps
    if event in ("os.rename", "os.remove", "os.rmdir", "ctypes.dlsym") and (steps := steps - 1) == 0:
        os.kill(os.getpid(), 9)

with staged_folder(pathlib.Path(sys.argv[1]), KIND, force=True) as stage:
    (stage / "deep").mkdir()
    for name in ("submission.json", "data", "deep/new"):
        (stage / name).write_text("new")
    sys.addaudithook(kill_at_a_step)
"""


@pytest.mark.parametrize(("way", "steps"), [("exchange", 3), ("other files", 8), ("current folder", 8)])
def test_a_kill_at_any_step_of_a_replacement_loses_nothing(tmp_path, monkeypatch, way, steps):
    if way == "exchange" and sys.platform != "linux":
        pytest.skip("the steps are counted for Linux")
    others = {"deep/notes": "mine"} if way == "other files" else {}
    old, new = ({**dict.fromkeys(["submission.json", "data", f"deep/{age}"], age), **others} for age in ("old", "new"))
    seen = []
    for step in range(1, steps + 1):
        out = fill(tmp_path / str(step), old)
        monkeypatch.chdir(out if way == "current folder" else tmp_path)
        assert subprocess.run([sys.executable, "-c", KILLED_REPLACING, out, str(step)], check=False).returncode == -9
        if way != "exchange":
            with pytest.raises(Refused, match="already exists"), staged_folder(out):
                pass
        seen.append(held(out))
    assert old in seen and new in seen and all(state in (old, new) for state in seen)


def test_an_output_may_have_a_long_name_but_not_lie_in_a_file(tmp_path):
    with staged_folder(tmp_path / ("x" * 250)) as stage:
        (stage / "file").touch()
    with pytest.raises(Refused, match="file is a file"), staged_folder(tmp_path / ("x" * 250) / "file" / "out"):
        pass


def test_force_replaces_only_an_earlier_output(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(Refused, match="not replaced"), staged_folder(tmp_path, force=True):
        pass
    assert (tmp_path / "thesis.tex").exists()


def replace_with(out, files, **options):
    with staged_folder(out, force=True, **options) as stage:
        fill(stage, files)


def test_only_the_earlier_output_goes(tmp_path):
    others = {"notes": "mine", ".git/HEAD": "mine", "deep/notes": "mine"}
    out = fill(tmp_path / "out", {"submission.json": "old", "deep/old": "old", "gone/old": "old", **others})
    (out / "empty").mkdir()
    replace_with(out, {"submission.json": "new", "deep/new": "new"})
    assert held(out) == {"submission.json": "new", "deep/new": "new", **others}
    assert (out / "empty").is_dir() and not (out / "gone").exists()


@pytest.mark.parametrize("new", ["notes", "notes/below", "folder", "data"])
def test_a_file_of_the_users_or_an_input_is_never_overwritten(tmp_path, new):
    before = {"submission.json": "old", "data": "old", "notes": "mine", "folder/notes": "mine"}
    out = fill(tmp_path / "out", before)
    with pytest.raises(Refused, match="in the way"):
        replace_with(out, {"submission.json": "new", new: "new"}, inputs=[out / "data"])
    assert held(out) == before


def test_an_input_stays_even_if_advboard_wrote_it(tmp_path):
    out = fill(tmp_path / "out", {"submission.json": "old", "data": "same", "deep/old": "old"})
    (tmp_path / "link").symlink_to(out / "deep")
    replace_with(out, {"submission.json": "new", "data": "same"}, inputs=[out / "data", tmp_path / "link"])
    assert held(out) == {"submission.json": "new", "data": "same", "deep/old": "old"}


def test_nothing_is_deleted_or_written_through_a_link(tmp_path):
    out, elsewhere = fill(tmp_path / "out", {"submission.json": "old"}), fill(tmp_path / "elsewhere", {"old": "mine"})
    (out / "deep").symlink_to(elsewhere)
    replace_with(out, {"submission.json": "new"})
    with pytest.raises(Refused, match="in the way"):
        replace_with(out, {"submission.json": "new", "deep/new": "new"})
    assert held(elsewhere) == {"old": "mine"} and (out / "deep").is_symlink()
