"""FMN finds the nearest adversarial images of a linear model, which foolbox 3.3.4 alone does not."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from advboard.lab.attacks.library import CORRECTED
from tests.images import linear
from tests.images.linear import CLEAN, MARGINS, least_measure, linear_suite
from validator.bounds import Bound

CAPS = {"linf": Bound("linf", 64), "l2": Bound("l2", 255**2), "l1": Bound("l1", 2550), "l0": Bound("l0", 16)}


def test_every_norm_comes_close_to_the_least_distance(run, tmp_path, monkeypatch):
    pytest.importorskip("foolbox")
    # On a flat score, FMN can stop exactly on the boundary and never cross it. This curve keeps the same boundary.
    monkeypatch.setattr(linear, "CODE", linear.CODE.replace("score, score,", "score, (score / 500).tanh(),"))
    suite = linear_suite(tmp_path / "linear-v1", CAPS, minimal=True)
    run("attack", suite.folder, "--method", "foolbox-fmn", "--out", tmp_path / "out")
    for norm, cap in CAPS.items():
        found = cap.measure(CLEAN, load_file(tmp_path / "out" / f"{norm}.safetensors")["images"])
        least = np.array([least_measure(norm, margin) for margin in MARGINS])
        # Under L0 foolbox counts values, not pixels, and the three largest margins need two values each.
        rows = slice(0, 5) if norm == "l0" else slice(3, 8)
        assert cap.distances(found[rows]) == pytest.approx(cap.distances(least[rows]), rel=0.15), norm


def test_the_projections_keep_to_each_radius():
    changes, radii = torch.tensor([[3.0, 0, -4], [0.3, 0.4, 0.4], [0, 0, 0]]), torch.tensor([[1.0], [2], [0]])
    assert torch.allclose(
        CORRECTED["L2FMNAttack"](changes, radii), torch.tensor([[0.6, 0, -0.8], *changes[1:].tolist()])
    )
    assert torch.equal(CORRECTED["L0FMNAttack"](changes, radii), torch.tensor([[0, 0, -4], [0, 0.4, 0.4], [0, 0, 0]]))
