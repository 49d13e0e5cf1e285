"""Choosing and lengthening candidates, against a linear model whose nearest adversarial points are known."""

import numpy as np
import pytest

from advboard.lab.best import best_images
from tests.images.linear import CLEAN, MARGINS, least_measure, linear_suite, nearest_change
from validator.bounds import NORMS, Bound
from validator.defenses.loading import load_defense

CAPS = {"linf": 20, "l2": 5000, "l1": 500, "l0": 3}


def choose(tmp_path, bound, candidates, *, name="plain", rows=None, **kind):
    suite = linear_suite(tmp_path / "linear-v1", {name: bound}, **kind)
    module, seen = load_defense(suite, suite.defenses[name]), []
    module.register_forward_hook(lambda _, given, __: seen.append(len(given[0])))
    clean = CLEAN if rows is None else CLEAN[rows]
    chosen = best_images(module, suite.defenses[name], clean, candidates, minimal=suite.minimal, rows=rows)
    assert chosen.passes == sum(seen) and bound.holds(clean, chosen.images).all()
    return chosen


@pytest.mark.parametrize("norm", NORMS)
def test_a_point_on_the_boundary_becomes_the_nearest_of_the_grid(tmp_path, norm):
    bound = Bound(norm, CAPS[norm])
    chosen = choose(tmp_path, bound, [(CLEAN + nearest_change(norm)).astype(np.float32)], minimal=True)
    least = np.array([least_measure(norm, margin) for margin in MARGINS])
    measures = bound.measure(CLEAN, chosen.images)
    assert chosen.fooled.all() and chosen.repairs.enlarged and (measures >= least).all()
    # Under L2 the last step may be one level too long, and a candidate that fools once rounded is not shortened.
    slack = 2 * np.abs(chosen.images.astype(int) - CLEAN).max(axis=(1, 2, 3)) * (norm == "l2")
    assert (measures <= least + slack)[list(chosen.repairs.enlarged)].all()


def test_the_shortest_that_fools_wins_in_any_order(tmp_path):
    levels = [CLEAN + size * np.sign(nearest_change("linf")) for size in (1, 6, 3)]
    for order in (1, -1):
        chosen = choose(tmp_path / str(order), Bound("linf", 8), levels[::order], minimal=True)
        assert Bound("linf", 8).measure(CLEAN, chosen.images).tolist() == [1, 1, 1, 3, 3, 6, 6, 6]


def test_beyond_the_cap_not_finite_or_far_from_fooling_is_left_clean(tmp_path):
    levels = CLEAN + 1.01 * nearest_change("l1")
    levels[2], levels[3] = np.nan, CLEAN[3] + nearest_change("l1")[3] / 2
    chosen = choose(tmp_path, Bound("l1", 100), [levels], minimal=True)
    assert np.flatnonzero(chosen.fooled).tolist() == [0, 1, 4]
    assert np.flatnonzero(chosen.beyond).tolist() == [5, 6, 7]
    assert np.array_equal(chosen.images[~chosen.fooled], CLEAN[~chosen.fooled])


def test_at_a_fixed_budget_a_failed_attempt_is_kept(tmp_path):
    attempt = (CLEAN + np.sign(nearest_change("linf"))).astype(np.uint8)
    chosen = choose(tmp_path, Bound("linf", 8), [attempt])
    assert np.array_equal(chosen.images, attempt) and chosen.fooled.tolist() == list(MARGINS < 72)


def test_only_the_target_counts_and_rows_say_whose_it_is(tmp_path):
    rows, targets = np.array([5, 2, 3]), np.array([1, 1, 2, 1, 2, 1, 2, 2])
    chosen = choose(tmp_path, Bound("l2", 5000), [(CLEAN + nearest_change("l2"))[rows]], rows=rows, target=targets)
    assert chosen.fooled.tolist() == [True, False, True]


def test_against_noise_the_candidate_that_fools_most_often_wins(tmp_path):
    weak, strong = (CLEAN + size * np.sign(nearest_change("linf")) for size in (1, 8))
    chosen = choose(tmp_path, Bound("linf", 8), [weak, strong], name="noisy")
    assert chosen.fooled.all() and np.array_equal(chosen.images[3:], strong[3:])
