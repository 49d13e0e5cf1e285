"""An image counts only if the defense is right on the clean image and defends the submitted one."""

from pathlib import Path

import numpy as np
import pytest
import torch
from pyautoattack import AutoAttack

from advboard import load_suite
from tests.defenses.shipped import SHIPPED
from validator.tracks.board import read_entry

ENTRIES = Path(__file__).parents[2] / "submissions" / "images"


@pytest.mark.parametrize(
    ("entry", "defense", "expected"),
    [
        ("mnist-v1-pgd", "feature-squeezing", 0.893),
        ("cifar10-v1-autoattack", "adversarial-rejection", 0.436),
        ("cifar10-v1-pgd", "adversarial-rejection", 0.457),
    ],
)
def test_a_defenses_own_mistakes_offset_no_break(entry, defense, expected):
    assert read_entry(ENTRIES / entry, SHIPPED).images.scores[defense].robust_accuracy == pytest.approx(expected)


def test_the_score_is_autoattacks_own_robust_accuracy(run, tmp_path):
    suite, name, count = load_suite("mnist-v1"), "adversarial-training", 250
    model, images = suite.defense(name), suite.images()
    x, labels = torch.tensor(images[:count]).permute(0, 3, 1, 2) / 255, torch.tensor(suite.labels()[:count])
    attack = AutoAttack(model, eps=76 / 255, version="custom", attacks=["apgd-ce"], seed=0)
    attack.apgd.n_iter, attack.apgd.n_restarts = 3, 1
    adversarial, predicted = attack.run_standard_evaluation(x, labels)
    theirs = (predicted == labels).float().mean().item()

    # AutoAttack leaves an image clean where the defense is wrong. Here it gets a perturbation that helps the defense.
    wrong = model(x).argmax(1) != labels
    for _ in range(15):
        helped = adversarial[wrong].requires_grad_()
        torch.nn.functional.cross_entropy(model(helped), labels[wrong]).backward()
        adversarial[wrong] = (helped - 5 / 255 * helped.grad.sign()).clamp(0, 1).detach()
    assert (model(adversarial[wrong]).argmax(1) == labels[wrong]).any()

    np.save(tmp_path / "x.npy", adversarial.numpy())
    run(
        "pack",
        "images",
        "mnist-v1",
        f"{name}={tmp_path / 'x.npy'}",
        "--partial",
        "--name",
        "a",
        "--out",
        tmp_path / "a",
    )
    ours = run("score", tmp_path / "a", "--json").json["defenses"][name]["attacked"]
    assert ours["robust_accuracy"] == pytest.approx(theirs)
    assert theirs < ours["baseline"]
