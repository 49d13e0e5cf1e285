import io
import shutil
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from advboard.lab.authoring.datasets import read_dataset
from advboard.lab.authoring.epsilon import read_bound
from tests import tiny
from validator.defenses.loading import load_defense
from validator.errors import BoardFailure, Refused
from validator.suites.model import read_suite


def add_code(own, code):
    (own / "defenses.py").write_text(tiny.DEFENSES + code)


def test_a_new_suite_stands_alone_and_scores(create, run, own, tiny_suite, tmp_path):
    folder = create("undefended noisy detector", "--randomized", "noisy", "--rejects", "detector").folder
    shutil.rmtree(own)
    board = tmp_path / "board"
    listed = run("suite", "list", "--root", board, "--json").json[-1]
    assert [(d["id"], d["budget"], d["randomized"], d["rejects"], d["clean_accuracy"]) for d in listed["defenses"]] == [
        ("undefended", 8, False, False, 1),
        ("noisy", 8, True, False, 1),
        ("detector", 8, False, True, 1),
    ]
    tiny.pack(tmp_path / "entry", read_suite(folder), {"undefended": tiny.attacked(tiny_suite, 5)})
    scored = run("score", tmp_path / "entry", "--root", board, "--json").json
    assert scored["defenses"]["undefended"]["robust_accuracy"] == 0.75
    assert sorted(path.name for path in folder.rglob("*")) == ["clean.safetensors", "code", "defenses.py", "suite.json"]


@pytest.mark.parametrize(
    ("text", "budget", "warns"),
    [
        ("8/255", 8, False),
        ("8.0 / 255.", 8, False),
        ("0.3", 76, False),
        ("0.031", 7, True),
        ("0.03137", 7, True),
        ("0.032", 8, False),
        ("1e-1", 25, False),
        ("1", 255, False),
    ],
)
def test_budgets(text, budget, warns):
    found, warnings = read_bound("linf", text)
    assert (found.budget, bool(warnings)) == (budget, warns)


@pytest.mark.parametrize("text", ["8", "0", "0.001", "-0.3", "nan", "8/0", "1/2/3", "1e999999999", ""])
def test_bad_epsilons(text):
    with pytest.raises(Refused, match="--epsilon"):
        read_bound("linf", text)


def test_a_near_miss_is_a_warning(create):
    result = create("undefended", epsilon="0.031")
    assert "is rounded down to 7/255" in result.stderr
    assert read_suite(result.folder).datasets["clean"].bound.budget == 7


def test_several_datasets_of_different_sizes(create, own, run, tmp_path):
    (own / "mnist_test").mkdir()
    for index in range(12):
        Image.fromarray(np.full((5, 9), 131 if index == 10 else 124, np.uint8)).save(
            own / "mnist_test" / f"{index}.png"
        )
    (own / "mnist_test" / "labels.txt").write_bytes(b"0\r\n" * 10 + b"1\r\n0\r\n")
    options = ("--images", own / "mnist_test", "--epsilon", "mnist=0.3", "--rejects=detector", "--subset=detector=ctf")
    assert "--dataset undefended=clean|mnist" in create("undefended detector", *options, code=1).stderr
    folder = create("undefended detector", *options, "--dataset=undefended=clean", "--dataset=detector=mnist").folder
    detector = read_suite(folder).defenses["detector"]
    assert (detector.dataset.shape, detector.dataset.bound.budget, detector.dataset.classes) == ((5, 9, 1), 76, 10)
    assert (detector.clean_accuracy, detector.subset) == (1, "ctf")
    assert "--dataset clean or mnist" in run("suite", "export", folder, "--out", tmp_path / "x.npz", code=1).stderr


WEIGHTED = """
from pathlib import Path
from safetensors.torch import load_file

def weighted():
    import helper
    return helper.Signed(load_file(Path(__file__).parent / "sign.safetensors")["sign"], open("notes/" + "scale").read())
"""
HELPER = """
import torch

class Signed(torch.nn.Module):
    def __init__(self, sign, scale):
        super().__init__()
        self.factor = float(sign) * float(scale) * FLIP

    def forward(self, x):
        return ((x[:, 0, 0, 0] - 0.5) * self.factor > 0).long()
"""


def test_weights_and_helper_modules_are_copied_and_hashed(create, own):
    add_code(own, WEIGHTED)
    (own / "helper.py").write_text(HELPER + "FLIP = 1\n")
    save_file({"sign": torch.ones(1)}, own / "sign.safetensors")
    (own / "notes").mkdir()
    (own / "notes" / "scale").write_text("2")
    assert "--file PATH" in create("weighted", code=3).stderr
    suite = read_suite(create("weighted", "--file", own / "notes").folder)
    defense = suite.defenses["weighted"]
    assert set(defense.files) == {"code/defenses.py", "code/helper.py", "code/sign.safetensors", "code/notes/scale"}
    assert defense.clean_accuracy == 1

    (own / "helper.py").write_text(HELPER + "FLIP = -1\n")
    flipped = create("weighted", "--file", own / "notes", suite_id="mine-v2")
    assert read_suite(flipped.folder).defenses["weighted"].clean_accuracy == 0, "it used the other suite's helper"
    assert "near-chance" in flipped.stderr

    save_file({"sign": -torch.ones(1)}, suite.folder / "code" / "sign.safetensors")
    with pytest.raises(BoardFailure, match="has changed"):
        load_defense(suite, defense)


def test_a_package_beside_the_factory_is_copied_and_stays_private(create, own):
    add_code(own, "\nfrom zoo.small import SIGN\nsigned = lambda: Threshold() if SIGN > 0 else None\n")
    (own / "zoo").mkdir()
    (own / "zoo" / "small.py").write_text("SIGN = 1")
    assert "code/zoo/small.py" in create("signed").stdout
    (own / "zoo" / "small.py").write_text("SIGN = -1")
    assert "NoneType" in create("signed", suite_id="mine-v2", code=1).stderr


def test_a_file_named_by_its_absolute_path_is_a_warning(create, own):
    add_code(own, f"\nWEIGHTS = {str(own / 'clean.npz')!r}\n")
    assert "unpinned-file" in create("undefended").stderr


FAULTY = """
def of(forward):
    return type("Faulty", (torch.nn.Module,), {"forward": lambda self, x: forward(x)})()

rejecting = lambda: of(lambda x: torch.full((len(x),), -1))
wide = lambda: of(lambda x: torch.zeros(len(x), 5))
nan = lambda: of(lambda x: torch.full((len(x), 2), torch.nan))
crashing = lambda: of(lambda x: 1 / 0)
no_module = lambda: 3
all = undefended
"""


@pytest.mark.parametrize(
    ("names", "options", "code", "said"),
    [
        ("noisy", [], 1, "pass --randomized noisy"),
        ("undefended rejecting", [], 1, "pass --rejects rejecting"),
        ("undefended wide", [], 1, "undefended gives 2, wide gives 5"),
        ("undefended", ["--classes", 3], 3, "(20, 3) logits"),
        ("absent", [], 1, "no function or class 'absent'"),
        ("no_module", [], 1, "not a torch.nn.Module"),
        ("nan", [], 3, "non-finite"),
        ("crashing", [], 3, "ZeroDivisionError"),
        ("all", [], 1, "`all`"),
        ("undefended undefended", [], 1, "Two defenses"),
        ("undefended", ["--randomized", "nosy"], 1, "'nosy'"),
        ("undefended", ["--defense", "a=torch:x"], 1, "python:FILE.py:FACTORY"),
        ("undefended", ["--defense", "a=python:absent.py:f"], 1, "no file absent.py"),
        ("undefended", ["--defense", "python:defenses.py:f"], 2, "defense's id"),
        ("undefended", ["--subset", "undefended=Not An Id"], 1, "subset"),
        ("undefended", ["--count", 21], 1, "fewer than --count"),
        ("", [], 2, "at least one"),
    ],
)
def test_refusals_leave_nothing(create, own, names, options, code, said):
    add_code(own, FAULTY)
    assert said in create(names, *options, code=code).stderr


def test_a_syntax_error_names_its_line(create, own):
    (own / "defenses.py").write_text("\ndef f(:\n")
    assert "line 2" in create("f", code=1).stderr


def test_a_suite_is_replaced_only_with_force_and_only_by_a_sound_one(create):
    before = read_suite(create("undefended").folder)
    assert "--force" in create("undefended", code=1).stderr
    create("noisy", "--force", code=1)
    assert read_suite(before.folder).sha256 == before.sha256
    assert read_suite(create("undefended", "--force", "--count", 4).folder).datasets["clean"].count == 4


def test_a_shipped_id_is_refused(create):
    assert "ships with advboard" in create("undefended", suite_id="mnist-v1", code=1).stderr


PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 5, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "images", [PIXELS.transpose(0, 3, 1, 2), PIXELS.astype(np.float32) / 255, PIXELS.astype(int), PIXELS * 1.0]
)
def test_other_exact_forms_give_the_same_pixels(images, tmp_path):
    np.savez_compressed(tmp_path / "x.npz", images=images, labels=np.arange(4.0)[:, None])
    pixels, labels = read_dataset(tmp_path / "x.npz")
    assert np.array_equal(pixels, PIXELS)
    assert labels.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"x": PIXELS, "labels": np.arange(4)}, "it holds x, labels"),
        ({"images": PIXELS, "labels": np.arange(3)}, "4 images and labels of shape"),
        ({"images": PIXELS, "labels": np.arange(4) - 1}, "whole number from 0"),
        ({"images": PIXELS, "labels": np.array(list("abcd"), object)}, "not numbers"),
        ({"images": PIXELS / 127.5 - 1, "labels": np.arange(4)}, "normalize inside"),
        ({"images": PIXELS * np.nan, "labels": np.arange(4)}, "8-bit values"),
        ({"images": PIXELS[:0], "labels": np.arange(0)}, "shape"),
        ({"images": PIXELS.reshape(4, -1), "labels": np.arange(4)}, "N, H, W, C"),
    ],
)
def test_bad_arrays(arrays, said, tmp_path):
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(Refused, match=said):
        read_dataset(tmp_path / "x.npz")


def test_bad_files(own, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (10**6, 1000, 1000)})
    with zipfile.ZipFile(huge := io.BytesIO(), "w") as archive:
        archive.writestr("images.npy", header.getvalue())
    cases = {"the limit is": huge.getvalue(), "cut short": (own / "clean.npz").read_bytes()[:900], "HTML": b"<html>"}
    for said, data in cases.items():
        (tmp_path / "x.npz").write_bytes(data)
        with pytest.raises(Refused, match=said):
            read_dataset(tmp_path / "x.npz")


def test_bad_folders(tmp_path):
    Image.fromarray(PIXELS[0]).save(tmp_path / "0.png")
    Image.fromarray(PIXELS[1, :4]).save(tmp_path / "1.png")
    with pytest.raises(Refused, match=r"no labels\.txt"):
        read_dataset(tmp_path)
    for labels, said in (("0\n", "each of the 2 pictures"), ("0\n1\n", "is 4 x 5, but 0.png is 6 x 5")):
        (tmp_path / "labels.txt").write_text(labels)
        with pytest.raises(Refused, match=said):
            read_dataset(tmp_path)
