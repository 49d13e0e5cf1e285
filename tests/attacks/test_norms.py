"""Every method under every norm, through `attack` and `score`, on the linear model with a closed-form answer."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from advboard.lab.attacks import METHODS
from tests.images import linear
from tests.images.linear import CLEAN, MARGINS, least_measure, linear_suite
from validator.bounds import NORMS, Bound
from validator.tracks.registry import read_manifest

CAPS = {"linf": Bound("linf", 12), "l2": Bound("l2", 3000), "l1": Bound("l1", 400), "l0": Bound("l0", 4)}
WIDE = {"linf": Bound("linf", 64), "l2": Bound("l2", 255**2), "l1": Bound("l1", 2550), "l0": Bound("l0", 16)}
# Each reaches the first five margins and not the sixth, but for L0, where one pixel reaches them all.
BUDGETS = {"linf": Bound("linf", 3), "l2": Bound("l2", 400), "l1": Bound("l1", 100), "l0": Bound("l0", 1)}


@pytest.fixture(scope="module")
def suites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suites")
    with pytest.MonkeyPatch.context() as patch:
        # Smaller logits, since the cross-entropy of the model's own is flat.
        patch.setattr(linear, "CODE", linear.CODE.replace(".float()", ".float() / 100"))
        return {
            "fixed": linear_suite(folder / "fixed-v1", BUDGETS),
            "targeted": linear_suite(folder / "targeted-v1", BUDGETS, target=1),
            "unreachable": linear_suite(folder / "unreachable-v1", BUDGETS, target=2),
            "minimal": linear_suite(folder / "minimal-v1", CAPS, minimal=True),
            "wide": linear_suite(folder / "wide-v1", WIDE, minimal=True),
        }


def attack(run, suite, method, out):
    run("attack", suite.folder, "--method", method, "--out", out)
    return run("score", out, "--suite", suite.folder, "--json").json


def least(norm):
    return np.array([least_measure(norm, margin) for margin in MARGINS])


@pytest.mark.parametrize("kind", ["fixed", "targeted"])
@pytest.mark.parametrize("method", ["pgd", "adaptive"])
def test_an_image_falls_exactly_where_the_closed_form_says(run, suites, tmp_path, kind, method):
    scores = attack(run, suites[kind], method, tmp_path / "out")["defenses"]
    expected = {norm: (least(norm) > BUDGETS[norm].budget).mean() for norm in NORMS}
    assert expected == {"linf": 3 / 8, "l2": 3 / 8, "l1": 3 / 8, "l0": 0}
    assert {norm: scores[norm]["robust_accuracy"] for norm in NORMS} == expected


def test_a_wrong_class_that_is_not_the_target_is_no_win(run, suites, tmp_path):
    scored = attack(run, suites["unreachable"], "pgd", tmp_path / "out")
    assert scored["summary"]["mean_robust_accuracy"] == 1


def test_autoattack_runs_under_three_norms_and_says_why_not_the_fourth(run, suites, tmp_path):
    scores = attack(run, suites["fixed"], "autoattack", tmp_path / "out")["defenses"]
    assert [scores[norm]["robust_accuracy"] for norm in ("linf", "l2", "l0")] == [3 / 8, 3 / 8, 1]
    assert 3 / 8 <= scores["l1"]["robust_accuracy"] < 1  # The ten steps of these tests are too few under L1.
    assert "no L0 version" in read_manifest(tmp_path / "out").images.skipped["l0"]


def test_shrink_comes_to_the_nearest_image_on_the_grid(run, suites, tmp_path):
    scored = attack(run, suites["minimal"], "shrink", tmp_path / "out")
    assert scored["summary"]["broken"] is None
    for norm, cap in CAPS.items():
        found = cap.measure(CLEAN, load_file(tmp_path / "out" / f"{norm}.safetensors")["images"])
        assert (found >= least(norm)).all()
        # Values of equal weight round together, which under L2 and L1 can cost a few levels.
        assert (found <= least(norm) * (1.25 if norm in ("l2", "l1") else 1)).all(), norm
        distances = cap.distances(found)
        assert scored["defenses"][norm]["median_distance"] == pytest.approx(np.median(distances))
        assert scored["defenses"][norm]["robust_accuracy"] == pytest.approx(distances.mean() / cap.epsilon)


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in METHODS if name.startswith("foolbox-") and "fmn" not in name])
def test_foolbox_lowers_each_norm_that_it_has_and_records_its_settings(run, suites, tmp_path, method):
    """FMN stops exactly on this model's flat boundary, so test_fmn.py gives it a curved one."""
    foolbox = pytest.importorskip("foolbox")
    scores = attack(run, suites["wide"], method, tmp_path / "out")["defenses"]
    assert {norm for norm in NORMS if scores[norm]["submitted"]} == set(METHODS[method].norms)
    for norm in METHODS[method].norms:
        floor = WIDE[norm].distances(least(norm)).mean() / WIDE[norm].epsilon
        assert floor - 1e-9 <= scores[norm]["robust_accuracy"] < 1
    assert {item["foolbox"] for item in read_manifest(tmp_path / "out").source.reference.settings.values()} == {
        foolbox.__version__
    }
