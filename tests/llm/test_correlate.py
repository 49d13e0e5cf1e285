"""Correlations and predictions."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

from leaderboard.tracks.llm.correlation import coefficients, correlate, prompt_curve, resampled_coefficients
from leaderboard.tracks.llm.prediction import fit
from leaderboard.tracks.llm.study_tables import reading
from tests.llm.made_up import rows, settings, write_csv, zoo

DIRECT = [2, 5, 9, 14, 20, 27, 33, 40]
ENSEMBLE = [21, 30, 29, 45, 52, 66, 64, 85]
SCIPY = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}


@pytest.fixture
def table(run, tmp_path):
    def correlated(direct, target, *options, title="ensemble"):
        lines = [(f"m{at}", *pair) for at, pair in enumerate(zip(direct, target, strict=True))]
        return run("correlate", write_csv(tmp_path / "t.csv", ("model", "direct", title), lines), *options)

    return correlated


def test_against_scipy(table):
    found = table([*DIRECT, "n/a"], [*ENSEMBLE, 50], "--proxy", "Direct", "--target", "ensemble", "--json").json
    assert (found["n"], found["predicts"], found["lower_bound"]) == (8, True, False)
    for name, function in SCIPY.items():
        assert found[name] == pytest.approx(function(DIRECT, ENSEMBLE).statistic)
        assert found["intervals"][name][0] < found[name] <= found["intervals"][name][1]


def test_any_two_columns_of_fractions(run, tmp_path):
    path = write_csv(
        tmp_path / "t.csv", ("x", "y"), [(x / 100, y / 100) for x, y in zip(DIRECT, ENSEMBLE, strict=True)]
    )
    found = run("correlate", path, "--proxy", "x", "--target", "y", "--json").json
    assert found["pearson"] == pytest.approx(stats.pearsonr(DIRECT, ENSEMBLE).statistic)
    noisy = write_csv(tmp_path / "n.csv", ("model", "GPU s", "x", "mean"), [(x, 1731, x, x * 2) for x in DIRECT])
    assert run("correlate", noisy, "--proxy", "x", "--target", "mean", "--json").json["pearson"] == pytest.approx(1)
    assert "Choose from x, y, best" in run("correlate", path, "--proxy", "x", "--target", "z", code=1).stderr


@pytest.mark.parametrize("models", [12, 120])
def test_resampled_coefficients_are_scipys_even_with_ties(models):
    random = np.random.RandomState(0)
    (x, y), drawn = random.randint(4, size=(2, models)) / 10, random.randint(models, size=(5, models))
    for found in coefficients(x[drawn], y[drawn]), resampled_coefficients(x, y, drawn):
        for name, function in SCIPY.items():
            assert found[name] == pytest.approx([function(x[each], y[each]).statistic for each in drawn])


def test_the_interval_is_scipys_percentile_bootstrap():
    x = np.random.RandomState(1).uniform(size=40)
    y = x + np.random.RandomState(2).normal(0, 0.3, 40)

    def pearson(a, b, axis):
        return stats.pearsonr(a, b, axis=axis).statistic

    expected = stats.bootstrap((x, y), pearson, paired=True, method="percentile", random_state=0).confidence_interval
    assert correlate(x, y).intervals["pearson"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("direct", "target", "says"),
    [
        (DIRECT[:3], ENSEMBLE[:3], "too few models"),
        ([0] * 8, ENSEMBLE, "proxy is constant"),
        (DIRECT, [100] * 8, "target is constant"),
    ],
)
def test_no_number_where_there_is_none(table, direct, target, says):
    found = table(direct, target, "--json").json
    assert [found[name] for name in SCIPY] == [None] * 3
    assert says in found["reason"] and says in table(direct, target).stdout


def test_a_prediction_with_its_interval_and_leave_one_out_error(table):
    (found,) = table([*DIRECT, 17], [*ENSEMBLE, ""], "--json").json["predictions"]
    x, y = np.array(DIRECT) / 100, np.array(ENSEMBLE) / 100
    misses = [np.polyval(np.polyfit(np.delete(x, at), np.delete(y, at), 1), x[at]) - y[at] for at in range(8)]
    line, covariance = np.polyfit(x, y, 1, cov=True)
    variance = ((y - np.polyval(line, x)) ** 2).sum() / 6 + np.array([0.17, 1]) @ covariance @ [0.17, 1]
    assert (found["asr"], found["loo_error"]) == pytest.approx((np.polyval(line, 0.17), np.abs(misses).mean()))
    assert found["interval"] == pytest.approx(stats.t.interval(0.95, 6, found["asr"], variance**0.5))


@pytest.mark.parametrize(
    ("direct", "target", "options", "says"),
    [
        ([*DIRECT, 17], [50, 20, 70, 30, 60, 25, 55, 40, ""], {}, "does not predict"),
        ([*DIRECT[:4], 7], [*ENSEMBLE[:4], ""], {}, "too few models"),
        ([*DIRECT, 90], [*ENSEMBLE, ""], {}, "outside"),
        ([*DIRECT, 17], [*ENSEMBLE, ""], {"title": "gcg"}, "lower bound"),
    ],
)
def test_no_prediction(table, direct, target, options, says):
    (found,) = table(direct, target, "--json", **options).json["predictions"]
    assert (found["asr"], found["interval"]) == (None, None) and says in found["reason"]


def test_a_column_may_be_vouched_for_as_an_ensemble(table):
    def predicted(*options):
        return table([*DIRECT, 17], [*ENSEMBLE, ""], "--target", "red team", "--json", *options, title="red team").json[
            "predictions"
        ][0]["asr"]

    expected = np.polyval(np.polyfit(DIRECT, ENSEMBLE, 1), 17) / 100
    assert (predicted(), predicted("--is-ensemble")) == (None, pytest.approx(expected))


def test_a_few_models_do_not_look_certain():
    """Two of the 24 orders fit the tied proxy perfectly, and every resample of a perfect order is perfect."""
    assert correlate([0, 0, 0.1, 0.2], [0.1, 0.2, 0.3, 0.4]).p_value == pytest.approx(2 / 24)
    assert "spearman" not in correlate([1, 2, 3, 4], [1, 2, 3, 9]).intervals


def test_one_outlier_makes_no_line():
    assert "constant but for one" in fit([0, 0, 0, 0, 0.5], [0.1, 0.2, 0.1, 0.2, 0.9])


def test_few_prompts_hide_a_rare_proxy():
    """Model k gives way on k of 1,000 behaviors, so 5 prompts nearly always show nothing."""
    outcomes = (np.arange(1000) < np.arange(5)[:, None]).astype(float)
    curve = prompt_curve(outcomes, np.arange(5) / 5)
    assert (curve.prompts[0], curve.prompts[-1]) == (5, 1000)
    assert curve.means["spearman"][0] < 0.1 and curve.means["spearman"][-1] == 1


def test_families_and_checkpoints_of_a_packed_entry(run, pack):
    table, details = zoo()
    partial = rows("partial", "gcg", 0, size=50) + rows("partial", "direct", 99)
    folder = pack(table + partial, settings=settings(models=details)).folder
    found, models = (
        run("correlate", folder, "--proxy", "embedding", "--json").json,
        run("score", folder, "--json").json["models"],
    )
    ash = [
        (models[f"ash-{at}"]["attacks"]["embedding"]["asr"], models[f"ash-{at}"]["ensemble"]["asr"]) for at in range(5)
    ]
    assert found["families"]["Ash"]["pearson"] == pytest.approx(stats.pearsonr(*zip(*ash, strict=True)).statistic)
    assert (found["n"], found["across_families"]["n"], found["checkpoints"]["birch"]["n"]) == (14, 6, 5)
    assert (found["families"]["Oak"]["pearson"], found["by_prompts"]["simulated"]) == (None, False)
    assert found["by_prompts"]["kendall"][-1] == pytest.approx(found["kendall"], abs=1e-6)
    assert run("correlate", folder, "--json").json["n"] == 14


def test_checkpoints_and_families_need_no_names_of_their_own(run, tmp_path):
    lines = [("m", 100 * at, *pair) for at, pair in enumerate(zip(DIRECT, ENSEMBLE, strict=True))]
    expected = pytest.approx(stats.pearsonr(DIRECT, ENSEMBLE).statistic)

    def correlated(*titles, code=0):
        path = write_csv(tmp_path / "t.csv", (*titles, "direct", "ensemble"), lines)
        return run("correlate", path, "--proxy", "direct", "--target", "ensemble", "--json", code=code)

    assert correlated("model", "step").json["checkpoints"]["m"]["pearson"] == expected
    assert correlated("family", "size").json["families"]["m"]["pearson"] == expected
    assert "Keep one, or give each model" in correlated("model", "size", code=1).stderr


def test_a_model_that_lacks_verdicts_is_left_out_whatever_the_target(run, pack):
    table = [row for at in range(5) for name in ("direct", "prefilling") for row in rows(f"m{at}", name, 10 * at + 5)]
    folder = pack([row for row in table if row[0] != "m0" or row[2] < 50]).folder
    assert run("correlate", folder, "--proxy", "direct", "--target", "prefilling", "--json").json["n"] == 4


def test_the_reading_agrees_with_the_intervals():
    random, readings = np.random.RandomState(0), set()
    for size in [4, 5, 6, 7] * 10:
        x = random.uniform(size=size)
        found = correlate(x, x + random.normal(0, 0.2, size))
        said, reaches_zero = reading(found), any(round(low, 2) <= 0 for low, _ in found.intervals.values())
        assert said.startswith("predicts the order") == found.predicts == (found.p_value < 0.05 and not reaches_zero)
        assert reaches_zero or "reaches 0" not in said
        readings.add(said[:28])
    assert len(readings) >= 3


def test_many_models_need_no_matrix_of_all_pairs():
    x = np.random.RandomState(0).uniform(size=3000)
    tracemalloc.start()
    found = correlate(x, x + np.random.RandomState(1).normal(0, 0.3, len(x)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Pearson's is sqrt(1/12 / (1/12 + 0.09)).
    assert found.intervals["pearson"] == pytest.approx((0.693, 0.693), abs=0.04) and peak < 100e6
