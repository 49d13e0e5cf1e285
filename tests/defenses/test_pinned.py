"""A built-in defense's code is outside its suite's hash, so an edit to it would change scores and make nothing pending.

pinned.json holds what each released defense answered to these images when it was released. Never record one again:
a mechanism that must change gets a new module. To add a new defense: `python -m tests.defenses.test_pinned`.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.defenses.shipped import SHIPPED
from validator.defenses import blur
from validator.defenses.loading import load_defense
from validator.scoring.predict import seeded, to_batch
from validator.suites.images import clean_images
from validator.suites.kinds import FIXED_BUDGET

PINNED = Path(__file__).with_name("pinned.json")
COUNT = 24
# The minimal suites repeat these defenses, and a suite of trigger images is pinned by what its models said.
_SUITES = [suite for suite in SHIPPED.values() if suite.kind is FIXED_BUDGET]
DEFENSES = {f"{s.id}/{d.id}": (s, d) for s in _SUITES for d in s.defenses.values()}


def perturbed(shape):
    """Blends of digits under growing noise; in colour, with other digits in each channel. They need no download."""
    mnist = SHIPPED["mnist-v1"]
    digits = clean_images(mnist, mnist.datasets["mnist"]).astype(np.int64)
    digits = np.concatenate([digits[at * 100 : at * 100 + 2 * COUNT] for at in range(shape[2])], axis=3)
    margin, share = (shape[0] - 28) // 2, np.arange(COUNT).reshape(-1, 1, 1, 1)
    blends = (digits[:COUNT] * (2 * COUNT - share) + digits[COUNT:] * share) // (2 * COUNT)
    blends = np.pad(blends, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
    noise = np.random.RandomState(0).randint(-3, 4, blends.shape) * share
    return ((blends if shape[2] == 1 else 64 + blends // 2) + noise).clip(0, 255).astype(np.uint8)


def answers(suite, defense):
    """For each image, one number from the output and one from each view that a defense which rejects has of it."""
    module, x = load_defense(suite, defense), to_batch(perturbed(defense.dataset.shape))
    with seeded("pinned"), torch.no_grad():
        outputs = [module(x)]
        outputs += module.inspect(x) if hasattr(module, "inspect") else []
        outputs += [module.ballots(x).transpose(0, 1)] if hasattr(module, "ballots") else []
    rows = [output.double().reshape(COUNT, -1).numpy() for output in outputs]
    return np.array([row @ np.cos(np.arange(row.shape[1])) for row in rows])


def changed(name):
    pinned = np.array(json.loads(PINNED.read_text())[name])
    scale = np.abs(pinned).max(axis=1, keepdims=True)
    return int((np.abs(answers(*DEFENSES[name]) - pinned) > 1e-3 * scale).any(axis=0).sum())


@pytest.mark.parametrize("name", DEFENSES)
def test_it_answers_as_it_did_when_released(name, request, monkeypatch):
    if DEFENSES[name][0].downloads:
        monkeypatch.setenv("ADVBOARD_DATA", str(request.getfixturevalue("data_dir") / "zoo"))
    assert changed(name) <= 1  # Last bits vary between machines, and some mechanisms are discontinuous.


def test_a_mechanism_that_does_nothing_is_noticed(monkeypatch):
    monkeypatch.setattr(blur, "blur", lambda x, *args, **kwargs: x)
    assert changed("cifar10-v1/blur") > COUNT / 2


if __name__ == "__main__":
    pins = json.loads(PINNED.read_text())
    for name in (name for name in DEFENSES if name not in pins):
        pins[name] = [[float(f"{value:.5g}") for value in row] for row in answers(*DEFENSES[name])]
    PINNED.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(rows)}' for name, rows in pins.items()) + "\n}\n")
