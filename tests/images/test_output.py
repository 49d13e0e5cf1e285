"""A failed or interrupted `pack` leaves nothing behind, and costs nobody a file."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from validator.tracks.images import store


def tree(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def pack_to(colour):
    def pack(out, images, *flags, code=0):
        source = images if isinstance(images, os.PathLike) else colour.npy(images)
        return colour.run(
            "pack", "images", colour.suite, f"all={source}", "--name", "A", "--out", out, *flags, code=code
        )

    return pack


def test_an_earlier_output_is_replaced_only_with_force(colour, pack_to, tmp_path):
    pack_to(out := tmp_path / "out", colour.clean)
    before = tree(tmp_path)
    assert "--force" in pack_to(out, colour.adv, code=1).output
    pack_to(out, colour.adv[:3], "--force", code=1)
    assert tree(tmp_path) == before
    pack_to(out, colour.adv, "--force")
    assert tree(tmp_path).keys() == before.keys() and tree(tmp_path) != before


def test_force_never_removes_other_work_or_the_input(colour, pack_to, tmp_path):
    pack_to(out := tmp_path / "out", colour.clean)
    source = colour.npy(colour.adv).rename(out / "adv.npy")
    before = tree(tmp_path)
    assert "holds the input" in pack_to(out, source, "--force", code=1).output
    assert "output-exists" in pack_to(tmp_path, colour.adv, "--force", code=1).output
    assert "output-exists" in pack_to(source, colour.adv, "--force", code=1).output
    assert tree(tmp_path) == before


def test_a_refusal_makes_no_parent_folders(colour, pack_to, tmp_path):
    pack_to(tmp_path / "a" / "b", colour.adv[:3], code=1)
    assert tree(tmp_path) == {}


def test_a_full_disk_keeps_the_earlier_output(colour, pack_to, tmp_path, monkeypatch):
    pack_to(out := tmp_path / "out", colour.clean)
    before = tree(tmp_path)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store.ImageManifest, "write", full)
    assert "No space left" in pack_to(out, colour.adv, "--force", code=3).output
    assert tree(tmp_path) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_after_the_images_are_written(colour, tmp_path, number):
    script = f"""
import signal
from advboard.cli import main
from validator.tracks.images import store
signal.signal(signal.SIGINT, signal.default_int_handler)
store.describe_files = lambda stage: (print(len(list(stage.iterdir()))), signal.raise_signal({int(number)}))
main()
"""
    arguments = [
        "pack",
        "images",
        colour.suite,
        f"all={colour.npy(colour.adv)}",
        "--name",
        "A",
        "--out",
        tmp_path / "o",
    ]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.stdout == "3\n" and done.returncode != 0 and "Traceback" not in done.stderr
    assert tree(tmp_path) == {}


def test_the_same_input_gives_the_same_folder(colour):
    assert tree(colour.pack(colour.adv).out) == tree(colour.pack(colour.adv).out)
