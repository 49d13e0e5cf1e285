"""A stopped `attack` keeps its finished defenses only while every file that the function read is unchanged."""

import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save

from tests.images.linear import CLEAN, linear_suite
from validator.bounds import Bound

ATTACK = """
import os
from pathlib import Path

import safetensors.numpy

HERE = Path(__file__).parent
{top}

def attack(model, x, labels, bound):
    print("budget", bound.budget)
    if bound.budget == 3 and "STOP" in os.environ:
        raise KeyboardInterrupt
    {inside}
    return x + step / 255
"""
MODULE = ("code/deep_helper.py", lambda step: f"step = {step}{' ' * step}".encode())
CASES = {
    "helper of a helper": ("from first_helper import step", "pass", *MODULE),
    "late import": ("", "from deep_helper import step", *MODULE),
    "outside the folder": ("", "from far_helper import step", "library/far_helper.py", MODULE[1]),
    "text": ("step = int((HERE / 'step.txt').read_text())", "pass", "code/step.txt", lambda step: b"%d" % step),
    "weights": (
        "",
        "step = int(safetensors.numpy.load_file(HERE / 'weights' / 'net.safetensors')['step'][0])",
        "code/weights/net.safetensors",
        lambda step: save({"step": np.array([step])}),
    ),
}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    bounds = {"narrow": Bound("linf", 1), "wide": Bound("linf", 3)}
    return linear_suite(tmp_path_factory.mktemp("suites") / "linear-v1", bounds)


@pytest.mark.parametrize("case", CASES)
def test_a_changed_file_is_noticed_and_an_unrelated_one_is_not(run, suite, tmp_path, monkeypatch, case):
    top, inside, name, contents = CASES[case]
    for folder in ("code/weights", "library"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "library")
    (tmp_path / "code/mine.py").write_text(ATTACK.format(top=top, inside=inside))
    (tmp_path / "code/first_helper.py").write_text("from deep_helper import step")
    (tmp_path / name).write_bytes(contents(1))
    out = tmp_path / "code/out"

    def budgets(code):
        try:
            ran = run(
                "attack", suite.folder, "--method", f"python:{tmp_path}/code/mine.py:attack", "--out", out, code=code
            )
        finally:  # A user's next command is a new process.
            for module in ("first_helper", "deep_helper", "far_helper"):
                sys.modules.pop(module, None)
        return [line.split()[1] for line in ran.stderr.splitlines() if line.startswith("budget")]

    monkeypatch.setenv("STOP", "1")
    assert budgets(130) == ["1", "3"]
    (tmp_path / "code/notes.py").write_text("unrelated = True")
    assert budgets(130) == ["3"]
    (tmp_path / name).write_bytes(contents(0))
    monkeypatch.delenv("STOP")
    assert budgets(0) == ["1", "3"]
    assert (load_file(out / "narrow.safetensors")["images"] == CLEAN).all()


def test_a_failed_run_lets_the_next_replace_only_its_own_incomplete_entry(run, suite, tmp_path):
    source, out = tmp_path / "mine.py", tmp_path / "out"
    source.write_text("def attack(model, x, labels, bound):\n    assert bound.budget == 1\n    return x\n")
    mine = ("attack", suite.folder, "--method", f"python:{source}:attack", "--out", out)
    other = ("attack", suite.folder, "--method", "fgsm", "--out", out)
    assert "attack-failed" in run(*mine, code=1).stderr
    assert "output-exists" in run(*other, code=1).stderr
    assert "attack-failed" in run(*mine, code=1).stderr
    (out / "submission.json").unlink()
    (out / "narrow.safetensors").unlink()
    np.save(tmp_path / "clean.npy", CLEAN)
    run("pack", "images", suite.folder, f"wide={tmp_path / 'clean.npy'}", "--name", "Another", "--out", out)
    assert "output-exists" in run(*mine, code=1).stderr
    assert (out / "wide.safetensors").exists()
