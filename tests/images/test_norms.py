"""`pack`, `check` and `score` under each norm, a bound for each defense, and targets."""

import numpy as np
import pytest
import safetensors.numpy

from tests.images.kit import signs, smooth_images, unit, with_file
from tests.images.linear import CLEAN, MARGINS, nearest_change
from validator.bounds import Bound

# Under each of these the linear model can be moved by 200 to 260, which fools the five margins up to 151.5.
BOUNDS = {"linf": Bound("linf", 3), "l2": Bound("l2", 480), "l1": Bound("l1", 100), "l0": Bound("l0", 1)}
REACHED = {"linf": 216, "l2": 240, "l1": 200, "l0": 200}
OTHERS = {"l2": Bound("l2", 16256), "l1": Bound("l1", 2040), "l0": Bound("l0", 5)}


def whole_budget(norm):
    return (CLEAN + nearest_change(norm, np.full(len(CLEAN), REACHED[norm]))).astype(np.uint8)


@pytest.mark.parametrize(
    ("norm", "said"),
    [
        (
            "l2",
            "Image 6 is at an L2 distance of 0.08672 from clean (on the scale of 0 to 255, the sum of squared "
            "changes is 489, against 480)",
        ),
        (
            "l1",
            "Image 6 is at an L1 distance of 0.3961 from clean (on the scale of 0 to 255, the sum of changes is 101, "
            "against 100)",
        ),
        ("l0", "Image 6 is at an L0 distance of 2 pixels from clean. The bound is L0 1 pixel"),
    ],
)
def test_the_whole_budget_passes_and_one_level_more_does_not(linear, norm, said):
    bench, images = linear({"plain": BOUNDS[norm]}), whole_budget(norm)
    packed = bench.pack(unit(images))
    assert np.array_equal(packed.images(), images) and bench.check(packed.out)["ok"]
    assert bench.score(packed.out, "--json").json["defenses"]["plain"]["robust_accuracy"] == 3 / 8
    images[(6, 0, 0, 0) if norm == "l2" else (6, 3, 3, 0)] += 1
    assert said in bench.refuse(unit(images), "over-budget")
    (problem,) = bench.check(with_file(packed.out, safetensors.numpy.save({"images": images})), code=1)["problems"]
    assert said.split(". The bound")[0] in problem["message"] and "in 1 image." in problem["message"]
    clipped = bench.pack(images, "--project")
    assert f"--project clipped 1 image to {BOUNDS[norm]}" in clipped.text and bench.check(clipped.out)["ok"]
    assert np.abs(clipped.images().astype(int) - images).sum() == 1


@pytest.fixture(scope="module")
def benches(bench_for):
    return {norm: bench_for(smooth_images(20, 12, 12), bound) for norm, bound in OTHERS.items()}


def attack(bench, share=1.0):
    """Levels that spend this share of the bound, or less where the pixel range ends."""
    bound, pixels = bench.budget, np.arange(144).reshape(12, 12, 1)
    change = signs(bench.clean) * np.random.default_rng(0).uniform(0.5, 1, bench.clean.shape)
    if bound.norm == "l0":
        return (bench.clean + 255 * change * (pixels * 37 % 144 < share * bound.budget)).clip(0, 255)
    change = np.where((bench.clean + 40 * change).clip(0, 255) == bench.clean + 40 * change, change, -change)
    change *= pixels % 2
    norms = np.linalg.norm(change.reshape(20, -1), {"l2": 2, "l1": 1}[bound.norm], axis=1)
    return bench.clean + change * (share * 255 * bound.epsilon / norms)[:, None, None, None]


@pytest.mark.parametrize("norm", ["l2", "l1"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_floats_that_only_rounding_takes_over_are_brought_back(benches, norm, dtype):
    bench = benches[norm]
    levels = attack(bench)
    assert "save the floats" in bench.refuse(np.rint(levels).astype(np.uint8), "over-budget")
    outcome = bench.pack(unit(levels, dtype))
    assert "as rounding broke the bound" in outcome.text and bench.check(outcome.out)["ok"]
    assert np.abs(outcome.images() - levels).max() < 1
    bench.refuse(unit(attack(bench, 1.02), dtype), "over-budget")


MISTAKES = {
    "channel-order": lambda x, clean: x[..., ::-1],
    "wrong-layout": lambda x, clean: x.transpose(0, 3, 1, 2).reshape(x.shape),
    "reordered": lambda x, clean: x[[0, 1, 5, 3, 4, 2, *range(6, 20)]],
    "normalized": lambda x, clean: (x / 255 - 0.45) / 0.25,
    "perturbation-only": lambda x, clean: (x - clean) / 255,
    "wrong-images": lambda x, clean: smooth_images(20, 12, 12, seed=9),
}


@pytest.mark.parametrize("norm", OTHERS)
@pytest.mark.parametrize("code", MISTAKES)
def test_each_mistake_is_named_under_each_norm(benches, norm, code):
    bench = benches[norm]
    bench.refuse(MISTAKES[code](attack(bench), bench.clean), code)


@pytest.mark.parametrize("norm", OTHERS)
@pytest.mark.parametrize("share", [1.5, 3])
def test_a_larger_epsilon_is_over_budget_and_nothing_else(benches, norm, share):
    benches[norm].refuse(unit(attack(benches[norm], share)), "over-budget")


def test_three_pixels_are_not_blamed_on_wrapping(grey):
    images = grey.clean.copy()
    images[:, 0, :3] = 255
    text = grey.refuse(images, "over-budget")
    assert "a distance of 255/255" in text and "L∞ 76/255" in text and "only 3 pixels" in text and "wrap" not in text


def test_all_goes_to_the_defenses_whose_bound_it_keeps(linear):
    bench = linear({"wide": Bound("linf", 60), **BOUNDS})
    sparse, dense = (f"all={bench.npy(whole_budget(norm))}" for norm in ("l1", "l2"))
    outcome = bench.call(sparse)
    assert outcome.ids == {"wide", "l1", "l0"} and outcome.warnings == ["left-out"] * 2
    assert "not packed for linf. It is over their bound, L∞ 3/255" in outcome.text and "for l2." in outcome.text
    assert bench.call(sparse, dense, code=1).codes == ["repeated-defense"]
    assert bench.call(sparse, dense, f"wide={bench.npy(CLEAN)}").ids == {"wide", "l2", "l1", "l0"}
    assert bench.call(sparse, dense, "--best").ids == {"wide", "l2", "l1", "l0"}
    assert set(bench.call(f"all={bench.npy(CLEAN + np.uint8(61))}", code=1).codes) == {"over-budget"}
    assert bench.call(f"l2={bench.npy(whole_budget('l1'))}", code=1).codes == ["over-budget"]
    assert bench.check(bench.call(dense, "--project").out)["ok"]
    assert ["l1", "L1", "0.3922", "100.0%", "37.5%", "broken"] in map(
        str.split, bench.score(outcome.out).stdout.splitlines()
    )


def test_a_targeted_suite_is_packed_alike_and_printed_against_its_baseline(linear):
    targets = np.array([1, 2, 1, 2, 1, 1, 1, 1])
    bench = linear({"plain": BOUNDS["l2"], "other": BOUNDS["l2"]}, target=targets)
    outcome = bench.pack(whole_budget("l2"), "--best")
    assert ((REACHED["l2"] > MARGINS) & (targets == 1)).sum() == 3
    assert "3 of 8 images reach their target" in outcome.text and "score their baseline: other" in outcome.text
    lines = [line.split() for line in bench.score(outcome.out).stdout.splitlines()]
    assert ["defense", "baseline", "robust"] in lines and ["plain", "100.0%", "62.5%"] in lines
