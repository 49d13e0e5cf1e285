"""`advboard attack --method python:FILE.py:FUNCTION`, on the linear model."""

import re
import shlex
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.images.linear import CLEAN, linear_suite
from validator.bounds import Bound
from validator.tracks.registry import read_manifest

BOUNDS = {"narrow": Bound("linf", 1), "wide": Bound("linf", 3)}
FGSM = """
import torch


def attack(model, x, labels, bound):
    {first}
    x.requires_grad_()
    (slope,) = torch.autograd.grad(torch.nn.functional.cross_entropy(model(x) / 100, labels), x)
    return {result}
"""
STEP = "x + bound.epsilon * slope.sign()"


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return linear_suite(tmp_path_factory.mktemp("suites") / "linear-v1", BOUNDS)


@pytest.fixture
def attack(run, suite, tmp_path):
    def invoke(source, *options, code=0):
        (tmp_path / "mine.py").write_text(source)
        method = f"python:{tmp_path / 'mine.py'}:attack"
        return run("attack", suite.folder, "--method", method, "--out", tmp_path / "out", *options, code=code)

    return invoke


def fgsm(first="pass", result=STEP):
    return FGSM.format(first=first, result=result)


def robust(run, suite, out):
    scores = run("score", out, "--suite", suite.folder, "--json").json["defenses"]
    return [scores[name]["robust_accuracy"] for name in BOUNDS]


def test_it_gets_each_bound_and_is_packed_with_its_cost(run, suite, attack, tmp_path):
    printed = attack(fgsm("print('hello')"), "--name", "Mine", "--team", "Us")
    assert "hello" not in printed.stdout
    manifest = read_manifest(tmp_path / "out")
    assert (manifest.name, manifest.team, manifest.source.reference) == ("Mine", "Us", None)
    assert manifest.cost["backward"] == 16 <= manifest.cost["queries"]
    assert robust(run, suite, tmp_path / "out") == [5 / 8, 3 / 8]  # A level buys 72 of margin.


def test_images_over_the_bound_are_projected_and_counted(run, suite, attack, tmp_path):
    assert "wide: 8 images over L∞ 3/255" in attack(fgsm(result="x + 0.1 * slope.sign()")).stderr
    assert robust(run, suite, tmp_path / "out") == [5 / 8, 3 / 8]


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("1 / 0", "crashed at line 9: ZeroDivisionError"),
        ("x[:, 0]", "the shape (8, 4, 4), not the batch's (8, 3, 4, 4)"),
        ("(x, x)", "a tuple"),
        ("255 * x", "not floats in [0, 1]"),
        ("x * torch.nan", "NaN"),
    ],
)
def test_a_fault_is_named_and_the_finished_defense_is_kept(attack, tmp_path, result, words):
    refused = attack(fgsm(result=f"({STEP}) if bound.budget == 1 else {result}"), code=1).stderr
    assert "mine.py:attack" in refused and words in refused and "wide" in refused
    assert list(read_manifest(tmp_path / "out").files) == ["narrow.safetensors"]


def test_a_killed_run_goes_on_without_repeating_a_defense(attack, tmp_path):
    calls, alive = tmp_path / "calls", tmp_path / "alive"
    source = fgsm(
        f"print(bound.budget, file=open({str(calls)!r}, 'a'), flush=True)\n"
        f"    if bound.budget == 3 and not __import__('os').path.exists({str(alive)!r}): raise KeyboardInterrupt"
    )
    attack(source, code=130)
    assert not (tmp_path / "out").exists()
    alive.touch()
    attack(source)
    assert calls.read_text().split() == ["1", "3", "3"]
    assert read_manifest(tmp_path / "out").cost["backward"] == 16


def test_an_edited_function_does_not_resume_from_the_old_ones_images(attack, tmp_path):
    attack(fgsm("assert bound.budget == 1"), code=1)
    attack(fgsm(result="x"))
    assert (load_file(tmp_path / "out" / "narrow.safetensors")["images"] == CLEAN).all()


def test_a_limit_on_queries_stops_an_endless_attack_and_keeps_its_wins(run, suite, attack, tmp_path):
    endless = fgsm(result=f"[model({STEP}) for _ in iter(int, 1)]")
    attack(endless, "--max-queries", 5)
    assert read_manifest(tmp_path / "out").cost["queries"] <= 2 * 8 * 5
    assert robust(run, suite, tmp_path / "out") == [5 / 8, 3 / 8]


@pytest.mark.parametrize(
    ("source", "words"), [("def atack(): pass", "atack"), ("import no_such_library", "could not be imported at line 1")]
)
def test_a_file_that_cannot_be_used_is_refused_at_once(attack, tmp_path, source, words):
    assert words in attack(source, code=1).stderr
    assert not (tmp_path / "out").exists()


def test_the_manuals_foolbox_example_runs_as_written(run, tmp_path, monkeypatch):
    pytest.importorskip("foolbox")
    page = (Path(__file__).parents[2] / "docs" / "reference-attacks.md").read_text()
    section = page[page.index("## Your own attack") :]
    script, commands = (re.search(rf"(?s)```{language}\n(.*?)```", section)[1] for language in ("python", "sh"))
    assert len(script.splitlines()) <= 10
    monkeypatch.chdir(tmp_path)
    Path("ddn.py").write_text(script)
    linear_suite(tmp_path / "suites" / "linear-v1", {"l2": Bound("l2", 3000)}, minimal=True)
    for line in commands.replace("zoo-l2-v1", "linear-v1").splitlines():
        run(*shlex.split(line)[1:])
    scored = run("score", "my-ddn", "--json").json["defenses"]["l2"]
    assert 1 <= scored["median_distance"] / (126 / 120**0.5 / 255) < 1.2  # The median margin over the norm of w.


def test_no_path_is_stored(attack, tmp_path):
    attack(fgsm("assert bound.budget == 1, __file__"), "--name", tmp_path / "mine.py", code=1)
    assert read_manifest(tmp_path / "out").name.startswith("mine.py-")
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in (tmp_path / "out").iterdir())
