"""A plain `pack` restores the successes that rounding undoes, against a linear model whose answers are known."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.images.kit import unit
from tests.images.linear import CLEAN, MARGINS, WEIGHTS, nearest_change
from validator.bounds import Bound

BOUND = Bound("linf", 5)
# A level buys 72 of margin. Each image passes its boundary by a hair, but the last needs 5.6 levels and gets 0.9.
LEVELS = np.append(1.001 * MARGINS[:7] / 72, 0.9)
FLOATS = unit(CLEAN + LEVELS[:, None, None, None] * np.sign(WEIGHTS))
ROUNDED = [0, 0, 0, 1, 2, 4, 5, 1]
REPAIRED = [1, 1, 1, 2, 3, 4, 5, 1]


def levels(outcome, defense="plain"):
    return BOUND.measure(CLEAN, outcome.images(defense)).tolist()


def fooled(images):
    return ((images.astype(int) - CLEAN) * WEIGHTS).sum(axis=(1, 2, 3)) > MARGINS


@pytest.mark.parametrize("flags", [(), ("--best",)])
def test_lost_successes_are_restored_and_counted(linear, flags):
    outcome = linear({"plain": BOUND}).pack(FLOATS, *flags)
    assert levels(outcome) == REPAIRED and fooled(outcome.images()).tolist() == [True] * 7 + [False]
    assert "defeated the attack on 5 images; the repair restored 5 of them" in outcome.manifest["notes"][0]


def test_a_success_that_no_image_within_the_bound_repeats_is_counted_as_lost(linear):
    floats = unit(CLEAN + np.array([1, 1, 1, 2, 2.4, 2, 2, 2])[:, None, None, None] * np.sign(WEIGHTS))
    outcome = linear({"plain": Bound("linf", 2)}).pack(floats)
    assert "defeated the attack on 1 image; the repair restored 0 of them" in outcome.text


def test_at_a_fixed_budget_only_best_turns_a_near_miss_into_a_success(linear):
    bench, floats = linear({"plain": BOUND}), unit(CLEAN + 2.05 * np.sign(WEIGHTS))  # The fifth margin needs 2.104.
    plain, best = bench.pack(floats), bench.pack(floats, "--best")
    assert fooled(plain.images()).sum() == 4 and "lost no success" in plain.text
    assert fooled(best.images()).sum() == 5 and "made 1 image succeed that had narrowly failed" in best.text


def test_a_shared_set_is_repaired_for_each_defense_that_is_not_randomized(linear):
    bench = linear({"plain": BOUND, "noisy": BOUND})
    outcome = bench.call(f"all={bench.npy(FLOATS)}")
    assert (levels(outcome), levels(outcome, "noisy")) == (REPAIRED, ROUNDED)
    assert "unknown, because the defense is randomized" in outcome.manifest["notes"][1]


def test_a_partial_set_is_repaired_in_its_own_rows(linear):
    bench = linear({"plain": BOUND}, minimal=True)
    np.savez(path := bench.path("some.npz"), images=FLOATS[[4, 1]], indices=[4, 1])
    assert levels(bench.pack(path, "--partial")) == [0, 1, 0, 0, 3, 0, 0, 0]


@pytest.mark.parametrize("access", ["transfer", "none"])
def test_a_defense_that_must_not_be_queried_is_not_even_loaded(linear, access):
    bench = linear({"plain": BOUND})
    (bench.suite / "linear.py").unlink()
    outcome = bench.pack(FLOATS, "--access", access)
    assert levels(outcome) == ROUNDED and not outcome.warnings
    assert f"unknown, because an attack with --access {access} must not query" in outcome.text


def test_a_defense_that_cannot_be_run_stops_nothing_and_publishes_no_path(linear):
    bench = linear({"plain": BOUND})
    (bench.suite / "linear.py").unlink()
    outcome = bench.pack(FLOATS)
    assert levels(outcome) == ROUNDED and outcome.warnings == ["not-repaired"] and "linear.py" in outcome.text
    (note,) = outcome.manifest["notes"]
    assert note.endswith("is unknown, because the defense could not be run.") and "linear.py" not in note


def test_only_best_runs_a_slow_defense(linear, monkeypatch):
    monkeypatch.setattr("advboard.lab.best.SLOW_SECONDS", -1)
    bench = linear({"plain": BOUND})
    outcome = bench.pack(FLOATS)
    assert levels(outcome) == ROUNDED and "unknown, because the defense is slow" in outcome.text
    assert levels(bench.pack(FLOATS, "--best")) == REPAIRED


def test_floats_on_the_grid_are_packed_as_they_are(linear):
    near_miss = (CLEAN + 2 * np.sign(WEIGHTS)).astype(np.uint8)
    outcome = linear({"plain": BOUND}).pack(unit(near_miss))
    assert np.array_equal(outcome.images(), near_miss) and "rounding" not in outcome.text


ATTACK = """
import numpy as np
import torch


def attack(model, x, labels, bound):
    for _ in range(3):
        model(x)
    return torch.from_numpy(np.load({path!r}))
"""


@pytest.fixture
def attack(run, linear, tmp_path):
    """Run an attack that takes 3 queries an image. Gives its images, its notes and the queries for each image."""
    from torch.nn.modules.module import register_module_forward_pre_hook

    def invoke(*options, floats=FLOATS, bound=BOUND):
        bench, queries = linear({"plain": bound}, minimal=True), np.zeros(len(CLEAN), int)
        (script := tmp_path / "mine.py").write_text(ATTACK.format(path=str(bench.npy(floats))))

        def count(module, given):
            if type(module).__name__ == "Linear":
                distances = np.square(given[0].numpy()[:, None] - unit(CLEAN)).sum(axis=(2, 3, 4))
                np.add.at(queries, distances.argmin(axis=1), 1)

        with register_module_forward_pre_hook(count):
            done = run("attack", bench.suite, "--method", f"python:{script}:attack", "--out", tmp_path / "a", *options)
        assert f" {queries.sum()} queries" in done.stdout
        return load_file(tmp_path / "a" / "plain.safetensors")["images"], done.stderr, queries

    return invoke


@pytest.mark.parametrize("options", [(), ("--max-queries", 100)])
def test_attack_repairs_alike_with_a_generous_limit_and_with_none(attack, options):
    images, notes, _ = attack(*options)
    assert BOUND.measure(CLEAN, images).tolist() == [*REPAIRED[:7], 0]
    assert "defeated the attack on 5 images; the repair restored 5 of them" in notes


@pytest.mark.parametrize("limit", [3, 4, 5, 6, 9, 14])
def test_the_repair_spends_the_leftover_queries_and_no_more(attack, limit):
    change, bound = 1.001 * nearest_change("l2"), Bound("l2", 5000)
    images, notes, queries = attack("--max-queries", limit, floats=unit(CLEAN + change), bound=bound)
    assert queries.max() == limit if limit < 14 else queries.max() < limit  # With enough, the repair ends by itself.
    assert (fooled(images) >= fooled(CLEAN + np.rint(change))).all()
    assert ("is unknown" in notes) == (limit < 5)  # One query tests the rounded image, and one the unrounded.
    if limit == 14:
        assert fooled(images).all()


def test_attack_makes_no_query_of_its_own_for_a_transfer_attack(attack):
    images, notes, queries = attack("--access", "transfer")
    assert BOUND.measure(CLEAN, images).tolist() == ROUNDED and queries.tolist() == [3] * 8
    assert "unknown, because an attack with --access transfer" in notes
