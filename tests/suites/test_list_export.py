import shutil

import numpy as np
import pytest
from PIL import Image

from tests import tiny


def test_list_gives_the_contract_keys(run, tiny_suite, tmp_path):
    shutil.copytree(tiny_suite.folder, tmp_path / "suites" / "tiny-v1")
    listed = run("suite", "list", "--json", "--root", tmp_path).json[-1]
    assert listed["id"] == "tiny-v1"
    keys = ("id", "dataset", "budget", "clean_accuracy", "randomized", "rejects")
    assert [[defense[key] for key in keys] for defense in listed["defenses"]] == [
        ["undefended", "tiny", 8, 1.0, False, False],
        ["noisy", "tiny", 8, 1.0, True, False],
        ["detector", "tiny", 8, 1.0, False, True],
    ]


def test_list_of_one_suite_as_text(run, tiny_suite):
    lines = [" ".join(line.split()) for line in run("suite", "list", tiny_suite.folder).stdout.splitlines()]
    assert "tiny: 20 images of 8 x 8 x 3, 2 classes, bound 8/255" in lines
    assert "noisy tiny standard randomized 100.0%" in lines


def test_export_as_npz(run, tiny_suite, tmp_path):
    run("suite", "export", tiny_suite.folder, "--out", tmp_path / "new" / "clean.npz")
    with np.load(tmp_path / "new" / "clean.npz") as saved:
        assert saved["images"].dtype == np.uint8
        assert np.array_equal(saved["images"], tiny.clean(tiny_suite))
        assert saved["labels"].tolist() == [0, 1] * 10


def test_export_as_pngs(run, tiny_suite, tmp_path):
    run("suite", "export", tiny_suite.folder, "--out", tmp_path / "clean")
    pictures = [np.asarray(Image.open(tmp_path / "clean" / f"{index:04}.png")) for index in range(20)]
    assert np.array_equal(pictures, tiny.clean(tiny_suite))
    assert (tmp_path / "clean" / "labels.txt").read_text() == "0\n1\n" * 10


@pytest.mark.parametrize("name", ["clean.npz", "clean"])
def test_an_export_is_replaced_only_with_force(run, tiny_suite, tmp_path, name):
    command = ("suite", "export", tiny_suite.folder, "--out", tmp_path / name)
    run(*command)
    assert "--force" in run(*command, code=1).stderr
    run(*command, "--force")


def test_force_spares_a_folder_that_is_no_export(run, tiny_suite, tmp_path):
    (tmp_path / "labels.txt").write_text("mine")
    (tmp_path / "notes.md").write_text("mine")
    run("suite", "export", tiny_suite.folder, "--out", tmp_path, "--force", code=1)
    assert (tmp_path / "labels.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [("x.npy", [], ".npz file or a folder"), ("x.npz", ["--dataset", "a"], "--dataset tiny")],
)
def test_export_refusals(run, tiny_suite, tmp_path, name, options, said):
    assert said in run("suite", "export", tiny_suite.folder, "--out", tmp_path / name, *options, code=1).stderr
    assert not list(tmp_path.iterdir())
