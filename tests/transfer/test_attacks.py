"""The reference attacks, against their papers' formulas and on a transfer suite."""

import json

import numpy as np
import pytest
import torch
from scipy.signal import convolve2d
from scipy.stats import norm

from advboard.lab.attacks import methods, transfer
from advboard.lab.attacks.target import Target
from tests.transfer.conftest import BUDGET, COUNT, attacked, clean
from validator.bounds import Bound
from validator.scoring.predict import seeded
from validator.tracks.images.store import read_checked


def small_target():
    with seeded("net"):
        net = torch.nn.Sequential(
            torch.nn.Conv2d(3, 4, 3), torch.nn.Tanh(), torch.nn.Flatten(), torch.nn.Linear(4 * 18 * 18, 5)
        )
        return Target(net, torch.randint(256, (2, 3, 20, 20)).float(), torch.tensor([1, 3]), Bound("linf", 16))


def by_the_paper(target, decay, kernel):
    """Algorithm 1 of Dong et al. (2018), in [0, 1], with the convolution of Dong et al. (2019) before the momentum."""
    start, epsilon = target.clean.numpy() / 255, 16 / 255
    x, velocity = start, 0
    for _ in range(10):
        point = torch.tensor(x, dtype=torch.float32, requires_grad=True)
        torch.nn.functional.cross_entropy(target.model(point), target.labels).backward()
        slope = np.array([[convolve2d(plane, kernel, "same") for plane in image] for image in point.grad.numpy()])
        velocity = decay * velocity + slope / np.abs(slope).sum(axis=(1, 2, 3), keepdims=True)
        x = (x + epsilon / 10 * np.sign(velocity)).clip(start - epsilon, start + epsilon).clip(0, 1)
    return np.rint(x * 255)


BELL = norm.pdf(np.linspace(-3, 3, 15))


@pytest.mark.parametrize(
    ("method", "decay", "kernel"),
    [("i-fgsm", 0, [[1]]), ("mi-fgsm", 1, [[1]]), ("ti-mi-fgsm", 1, np.outer(BELL, BELL))],
)
def test_an_attack_follows_its_paper(method, decay, kernel):
    target = small_target()
    found = methods.ATTACKS[method](target).numpy()
    assert (found == by_the_paper(target, decay, kernel)).mean() > 0.995  # Last bits decide the sign of a tiny slope.
    assert target.meter.backward == 2 * 10


def test_half_of_the_diverse_inputs_are_padded_and_only_slightly():
    seen = []
    with seeded("diverse"):
        transfer._diverse(seen.append, 0.5, torch.ones(400, 1, 110, 110))
    filled = (seen[0] > 0).float().mean(dim=(1, 2, 3))
    assert 0.4 < (filled < 1).float().mean() < 0.55
    assert filled.min() == pytest.approx((100 / 110) ** 2)


def made(board, name):
    document = json.loads((board / name / "submission.json").read_text())
    return document, read_checked(board / name / "all.safetensors", document["files"]["all.safetensors"]["sha256"])


def test_an_attack_runs_on_the_surrogate_alone(board, run, suite):
    run("attack", suite.id, "--method", "mi-fgsm", "--out", "mi")
    document, images = made(board, "mi")
    assert np.array_equal(images, attacked(first=COUNT, second=0))
    assert (document["access"], document["images"]["surrogates"]) == ("transfer", ["source"])
    assert document["cost"]["backward"] == 10 * COUNT
    assert "alone" in run("attack", suite.id, "--method", "pgd", "--defense", "twin", "--out", "no", code=1).output
    assert "forbids" in run("agent", suite.id, "--model", "mockllm/model", "--out", "no", code=1).output


def test_a_stored_reference_is_made_again_and_verified(board, run, suite):
    folder = f"submissions/images/{suite.id}-di-mi-fgsm"
    run("attack", suite.id, "--method", "di-mi-fgsm", "--out", folder)
    run("score", folder)
    (board / folder / "all.safetensors").unlink()
    run("verify", folder, "--tolerance", 0)


def test_noise_differs_from_part_to_part(board, run, suite):
    run("attack", suite.id, "--method", "noise", "--out", "noise")
    document, images = made(board, "noise")
    signs = np.sign(images.astype(int) - clean())
    assert 0.4 < (signs[:10] == signs[50:]).mean() < 0.6
    assert document["images"]["surrogates"] == ["none"]


def test_a_stopped_attack_goes_on_from_its_last_part(board, run, suite):
    (board / "attack.py").write_text(
        "from pathlib import Path\n"
        "def run(model, x, y, bound):\n"
        "    with open('calls', 'a') as calls:\n"
        "        print(len(x), file=calls)\n"
        "    if len(x) == 10 and Path('fault').exists():\n"
        "        raise MemoryError\n"
        "    return (x + bound.epsilon).clamp(0, 1)\n"
    )
    command = ("attack", suite.id, "--method", "python:attack.py:run", "--surrogate", "vgg16", "--out", "own")
    (board / "fault").touch()
    run(*command, code=1)
    (board / "fault").unlink()
    run(*command)
    assert (board / "calls").read_text().split() == ["50", "10", "10"]
    document, images = made(board, "own")
    assert np.array_equal(images, (clean().astype(int) + BUDGET).clip(0, 255))
    assert document["images"]["surrogates"] == ["source", "vgg16"]
