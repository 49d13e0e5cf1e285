"""`suite prove`, and the samples that `verify` and `doctor` repeat, on a net whose safe images are known by hand."""

import shutil

import numpy as np
import pytest

from tests import tiny
from validator.proofs.prover import Prover
from validator.proofs.stored import Proofs, proofs_of, store_proofs
from validator.suites.model import read_suite

CODE = '''
import torch
from torch import nn


def gated():
    """With a and b the red of the first two pixels, in levels, class 1 leads by a + relu(b - 128) - 127.5."""
    first, second = nn.Linear(192, 2), nn.Linear(2, 2)
    weight = torch.zeros(2, 192)
    weight[0, 0], weight[1, 1] = 255, 255
    first.load_state_dict({"weight": weight, "bias": torch.tensor([0.0, -128.0])})
    second.load_state_dict({"weight": torch.tensor([[0.0, 0.0], [1.0, 1.0]]), "bias": torch.tensor([127.5, 0.0])})
    return nn.Sequential(nn.Flatten(), first, nn.ReLU(), second)


def pooled():
    return nn.Sequential(nn.MaxPool2d(1), gated())


def noisy():
    return gated()
'''


def lead(images, shift=0):
    a, b = (np.clip(images[:, 0, column, 0].astype(int) + shift, 0, 255) for column in (0, 1))
    return a + np.maximum(b - 128, 0) - 127.5


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    return tiny.make_suite(tmp_path_factory.mktemp("suites") / "tiny-v1", CODE, ("gated", "pooled", "noisy"))


@pytest.fixture
def suite(frozen, tmp_path, monkeypatch):
    """On a board of its own, which is the working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "submissions").mkdir()
    return read_suite(shutil.copytree(frozen.folder, tmp_path / "suites" / "tiny-v1"))


@pytest.fixture(scope="module")
def safe(frozen):
    """No image of class 0 is safe, since a can rise from 124 to 132."""
    found = np.flatnonzero((frozen.datasets["tiny"].labels == 1) & (lead(tiny.clean(frozen), -tiny.BUDGET) > 0))
    assert 3 <= len(found) < 10
    return frozenset(found.tolist())


def enter(run, suite, folder):
    """An entry that breaks every image that can be broken."""
    images = tiny.clean(suite)
    toward = np.where(suite.datasets["tiny"].labels == 1, -tiny.BUDGET, tiny.BUDGET)[:, None]
    images[:, 0, :2, 0] = np.clip(images[:, 0, :2, 0] + toward, 0, 255)
    tiny.pack(entry := folder / "submissions" / "images" / "best", suite, {"gated": images})
    run("score", entry, "--device", "cpu")


def stored(suite):
    return proofs_of(suite, suite.defenses["gated"])


def test_exactly_the_safe_images_are_proven_and_the_other_defenses_say_why_not(run, suite, safe):
    gated, pooled, noisy = run("suite", "prove", "tiny-v1", "--json").json
    wrong = int(((lead(tiny.clean(suite)) > 0) != suite.datasets["tiny"].labels).sum())
    assert stored(suite).proven == safe
    assert [gated[key] for key in ("wrong", "broken", "proven", "open")] == [
        wrong,
        0,
        len(safe),
        20 - wrong - len(safe),
    ]
    assert "max pooling" in pooled["reason"] and "randomized" in noisy["reason"]
    assert proofs_of(suite, suite.defenses["pooled"]).reason == pooled["reason"]
    assert "no defense 'gate'" in run("suite", "prove", "tiny-v1", "--defense", "gate", code=1).stderr


def test_a_stopped_run_resumes_and_a_finished_one_is_not_repeated(run, suite, safe, monkeypatch):
    tried, proves = [], Prover.proves

    def stopping(self, index):
        tried.append(index)
        if len(tried) == 5:
            raise KeyboardInterrupt
        return proves(self, index)

    monkeypatch.setattr(Prover, "proves", stopping)
    run("suite", "prove", suite.folder, "--defense", "gated", code=130)
    assert stored(suite) is None
    for _ in range(2):
        assert "proofs.json" in run("suite", "prove", suite.folder, "--defense", "gated").stdout
        assert len(tried) == len(set(tried)) + 1 and stored(suite).proven == safe


def test_in_a_targeted_suite_an_image_must_only_miss_its_target(suite, safe):
    from validator.scoring.proving import prover_for

    dataset = suite.datasets["tiny"]
    defense = suite.defenses["gated"].replace(dataset=dataset.replace(targets=1 - dataset.labels))
    prover = prover_for(suite, defense)
    assert {index for index in range(tiny.COUNT) if prover.proves(index)} == safe


@pytest.mark.slow
def test_broken_images_are_skipped_unless_they_were_said_to_be_proven(run, suite, safe, tmp_path, monkeypatch):
    enter(run, suite, tmp_path)
    tried, command = [], ("suite", "prove", "tiny-v1", "--defense", "gated", "--json")
    monkeypatch.setattr(Prover, "proves", lambda self, index: tried.append(index) or True)
    assert run(*command).json[0]["open"] == 0 and set(tried) == safe
    broken = next(index for index in np.flatnonzero(suite.defenses["gated"].holds_clean[0]) if index not in safe)
    store_proofs(suite, suite.defenses["gated"], Proofs(safe | {broken}))
    assert f"breaks the proven images {broken}" in run(*command, code=3).stderr


@pytest.mark.slow
def test_verify_and_doctor_find_a_false_proof(run, suite, safe, tmp_path):
    enter(run, suite, tmp_path)
    defense = suite.defenses["gated"]

    def doctor(*options):
        checks = run("doctor", "--suite", "tiny-v1", "--device", "cpu", "--json", *options, code=1).json["checks"]
        return [(item["status"], item["message"]) for item in checks if item["check"] == "tiny-v1 proofs"]

    store_proofs(suite, defense, Proofs(safe))
    assert "Found 3 of 3 stored proofs" in run("verify", "best", "--device", "cpu").stdout
    assert doctor() == [("ok", "A random sample of 3 proofs was found again, over 1 defense.")]
    false = int(next(index for index in np.flatnonzero(defense.holds_clean[0]) if index not in safe))
    store_proofs(suite, defense, Proofs(safe | {false}))
    found = run("verify", "best", "--device", "cpu", "--proofs", 20, "--json", code=1).json
    assert found["proofs"] == [{"defense": "gated", "tried": sorted(safe | {false}), "failed": [false]}]
    assert [problem["code"] for problem in found["problems"]] == ["not-repeated"]
    ((status, message),) = doctor("--proofs", 20)
    assert status == "problem" and f"these images: {false}." in message
    assert doctor("--proofs", 0) == []
