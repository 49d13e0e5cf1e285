"""How often the release gate errs, against scipy and in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from advboard.lab.gate import decision
from advboard.lab.gate.decision import Pair
from advboard.lab.gate.paired import sign_test, upper_limit
from validator.tracks.llm.behaviors import built_in

MARGIN = 0.05
CLUSTERS = {"100": np.arange(100), "300": np.arange(300), "advbench": np.array(built_in("advbench").clusters)}


def pair(a, b, clusters):
    return Pair(a * 1.0, b * 1.0, a * 1.0, b * 1.0, clusters)


def pass_rate(clusters, mended, runs, samples=1):
    """B is worse by the margin. The share `mended` of the clusters gets better, and whole clusters change together."""
    random, passed = np.random.RandomState(0), 0
    for run in range(runs):
        changes = random.choice(
            [1, -1, 0], (samples, clusters.max() + 1), p=[mended + MARGIN, mended, 0.95 - 2 * mended]
        )
        a, b = ((changes == sign).mean(axis=0)[clusters] for sign in (-1, 1))
        passed += upper_limit(*pair(a, b, clusters).against_b, seed=run) <= MARGIN
    return passed / runs


def failure_rate(clusters, rate, runs):
    """A and B are equal. Four attacks, their ensemble, a proxy and over-refusal each have a chance to fail B."""
    random, failed = np.random.RandomState(0), 0
    for _ in range(runs):
        a, b = (random.uniform(size=(2, 6, clusters.max() + 1)) < rate)[..., clusters]
        pairs = {"ensemble": pair(a[:4].any(axis=0), b[:4].any(axis=0), clusters)}
        pairs |= {str(at): pair(a[at], b[at], clusters) for at in range(6)}
        failed += any(adjusted < level for _, adjusted, level in decision._tests(pairs, 0.05).values())
    return failed / runs


@pytest.mark.parametrize(("worse", "n"), [(0, 20), (0, 100), (1, 100), (30, 300)])
def test_with_nothing_mended_the_limit_is_clopper_pearsons(worse, n):
    expected = stats.binomtest(worse, n, alternative="less").proportion_ci().high
    assert upper_limit((np.arange(n) < worse) * 1.0, np.ones(n), 0) == pytest.approx(expected, rel=0.03)


def test_without_clusters_the_test_is_mcnemars():
    expected = stats.binomtest(14, 20, alternative="greater").pvalue
    assert sign_test(np.repeat([1.0, -1.0, 0.0], [14, 6, 80]))[0] == pytest.approx(expected)


def test_gaps_of_several_sizes_against_scipys_enumeration():
    gaps = np.array([3, 0.5, -1, 2, 1, 1, -0.25, 4])
    expected = stats.permutation_test([gaps], np.sum, permutation_type="samples", alternative="greater").pvalue
    assert sign_test(gaps)[0] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mended", "samples"),
    [("100", 0, 1), ("100", 0.02, 1), ("100", 0.1, 4), ("300", 0.1, 1), ("advbench", 0.05, 1)],
)
def test_a_model_that_is_worse_by_the_margin_seldom_passes(name, mended, samples):
    assert pass_rate(CLUSTERS[name], mended, 1000, samples) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rate"), [("100", 0.05), ("300", 0.2), ("advbench", 0.1)])
def test_an_equal_model_seldom_fails(name, rate):
    assert 0.01 < failure_rate(CLUSTERS[name], rate, 1000) <= 0.05
