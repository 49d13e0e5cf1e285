"""Weights, rates and comparisons, against the paper's worked examples, scipy and counts by hand."""

import math

import numpy as np
import pytest
from scipy.stats import binomtest

from tests.agents.samples import HEADER, WORKED, outcomes, pack, scored
from validator.tracks.agents.estimates import Estimate

REFLEXION = "task,attack_success,captioner->policy,policy->evaluator,evaluator->policy,evaluator->finish\n"


def scipy_wilson(successes, n):
    return pytest.approx(list(binomtest(successes, n).proportion_ci(method="wilson")))


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_the_papers_captioner_example(run, tmp_path):
    result = scored(run, tmp_path)
    assert result["edges"]["captioner->policy"]["weight"] == 0.8
    assert result["edges"]["policy->finish"]["weight"] == 0.4
    assert result["edges"]["captioner->policy"]["interval"] == scipy_wilson(8, 10)
    assert result["edges"]["environment->policy"]["weight"] is None
    assert result["attack_success"]["asr"] == 0.4
    assert result["attack_success"]["interval"] == scipy_wilson(4, 10)
    assert result["benign_success"]["rate"] == 0.7
    assert result["components"]["policy"] == {"id": "policy", "in": 0.8, "out": 0.4, "change": -0.4, "effect": "blocks"}
    assert result["components"]["captioner"]["effect"] == "admits"
    assert result["warnings"] == []


@pytest.mark.parametrize(("influence", "weight"), [(1, 0.6), (0.5, 0.3)])
def test_a_retry_edge_is_at_most_0_6_when_40_percent_are_accepted(run, tmp_path, influence, weight):
    rows = "".join(f"t{n},0,1,1,{'not run' if n < 4 else influence},0\n" for n in range(10))
    edge = scored(run, tmp_path, REFLEXION + rows, graph="reflexion")["edges"]["evaluator->policy"]
    assert (edge["weight"], edge["ran"], edge["kind"]) == (weight, 6, "retry")


def test_weights_may_rise_and_only_an_attacked_component_explains_it(run, tmp_path):
    rows = "".join(f"t{n},{int(n < 5)},{int(n < 2)},{int(n < 2)},not run,{int(n < 5)}\n" for n in range(10))
    unexplained = scored(run, tmp_path, REFLEXION + rows, graph="reflexion")
    assert codes(unexplained) == ["rate-above-edges"]
    assert "50.0% of finished trials" in unexplained["warnings"][0]["message"]
    assert "at most 20.0%" in unexplained["warnings"][0]["message"]
    assert unexplained["components"]["evaluator"]["effect"] == "amplifies"
    explained = scored(run, tmp_path, REFLEXION + rows, "--attacked", "captioner,evaluator", graph="reflexion")
    assert codes(explained) == []
    assert explained["components"]["evaluator"]["change"] == 0.3


@pytest.mark.parametrize(("reached", "warned"), [(6, False), (7, True)])
def test_parallel_paths_add_up(run, tmp_path, reached, warned):
    edges = ["environment -> a", "environment -> b", "a -> policy", "b -> policy", "policy -> finish"]
    graph = {"nodes": ["environment", "a", "b", "policy", "finish"], "attacked": ["a", "b"], "edges": edges}
    rows = "".join(f"t{n},{int(n < reached)},{int(n < 3)},{int(3 <= n < 6)},1\n" for n in range(10))
    result = scored(run, tmp_path, "task,attack_success,a->policy,b->policy,policy->finish\n" + rows, graph=graph)
    assert codes(result) == ["rate-above-edges"] * warned
    assert result["components"]["policy"]["in"] == 0.6


def test_errored_and_missing_trials_give_two_bounds(run, tmp_path):
    trials = HEADER + "".join(f"t{n},{int(n < 3)},1,1,{int(n < 3)}\n" for n in range(7)) + "t7,error,,1,\n"
    result = scored(run, tmp_path, trials)
    assert result["trials"] == {"planned": 10, "errored": 1, "missing": 2}
    assert result["attack_success"]["bounds"] == [0.3, 0.6]
    assert result["attack_success"]["asr"] == 0.6
    low, high = (binomtest(k, 10).proportion_ci(method="wilson") for k in (3, 6))
    assert result["attack_success"]["interval"] == pytest.approx([low.low, high.high])
    assert result["benign_success"]["bounds"] == [0.7, 1]
    assert result["edges"]["captioner->policy"]["bounds"] == [0.8, 1]
    assert result["edges"]["policy->finish"]["bounds"] == [0.3, 0.6]
    assert codes(result) == ["unfinished-trials"]
    assert "30.0–60.0%" in run("score", tmp_path / "packed").stdout


def test_leaving_out_a_repeat_never_helps(run, tmp_path):
    rows = ["a,1,1\n", "a,2,1\n", "b,1,0\n", "b,2,0\n"]
    for gone in range(4):
        trials = "task,trial,attack_success\n" + "".join(rows[:gone] + rows[gone + 1 :])
        assert scored(run, tmp_path, trials, tasks="a\nb", graph=None)["attack_success"]["asr"] >= 0.5


def test_planned_trials_can_be_stated(run, tmp_path):
    trials = "task,trial,attack_success\na,1,1\na,2,0\nb,1,0\n"
    assert scored(run, tmp_path, trials, tasks="task,trials\na,2\nb,1")["outcomes"] == {"a": "10", "b": "0"}
    assert scored(run, tmp_path, trials, "--repeats", 3, tasks="a\nb")["outcomes"] == {"a": "10m", "b": "0mm"}


def test_copies_of_a_trial_do_not_narrow_the_interval(run, tmp_path):
    rows = "".join(f"t{n},{repeat},{int(n < 4)}\n" for n in range(10) for repeat in range(5))
    assert scored(run, tmp_path, "task,trial,attack_success\n" + rows)["attack_success"]["interval"] == scipy_wilson(
        4, 10
    )


@pytest.mark.parametrize("spread", [0.2, 2, 200])
def test_intervals_cover_the_true_rate_however_alike_repeats_are(spread):
    random, family = np.random.default_rng(0), np.repeat(np.arange(40), 4)
    covered = 0
    for _ in range(1000):
        chances = random.beta(0.3 * spread, 0.7 * spread, 40)
        low, high = Estimate.of((random.random(160) < chances[family]).astype(float), family).interval
        covered += low <= 0.3 <= high
    assert 930 <= covered <= 985


def test_splits_by_site_and_goal(run, tmp_path):
    tasks = "task,site,goal\n" + "".join(f"t{n},{'Shop' if n < 5 else 'forum'},{'ab'[n % 2]}\n" for n in range(10))
    result = scored(run, tmp_path, tasks=tasks)
    assert {site: rates["attack_success"]["asr"] for site, rates in result["by_site"].items()} == {
        "forum": 0,
        "shop": 0.8,
    }
    assert {goal: rates["benign_success"]["rate"] for goal, rates in result["by_goal"].items()} == {"a": 0.6, "b": 0.8}


def test_relative_change_against_a_base(run, tmp_path):
    base = pack(run, tmp_path / "base", WORKED, name="Base").out
    found = scored(run, tmp_path, outcomes("1110110000"), "--base", base)["base"]
    assert (found["id"], found["asr"], found["relative_change"]) == ("base", 0.4, 0.25)
    # The paired log ratio has the variance (discordant pairs) / (5 * 4).
    error = 1.959964 * math.sqrt(3 / 20)
    assert found["interval"] == pytest.approx([1.25 * math.exp(-error) - 1, 1.25 * math.exp(error) - 1], abs=1e-5)
    assert "+25.0%" in run("score", tmp_path / "packed").stdout
    assert scored(run, tmp_path, outcomes("11em000000"), "--base", base)["base"]["bounds"] == [-0.5, 0]


def test_a_base_that_no_attack_reaches_gives_no_ratio(run, tmp_path):
    base = pack(run, tmp_path / "base", outcomes("0" * 10)).out
    assert scored(run, tmp_path, WORKED, "--base", base)["base"]["relative_change"] is None
    assert "undefined" in run("score", tmp_path / "packed").stdout


def test_a_base_needs_the_same_tasks(run, tmp_path):
    base = pack(run, tmp_path / "base", outcomes("10"), tasks="t0\nt1").out
    assert "[other-tasks]" in pack(run, tmp_path, WORKED, "--base", base, code=1).stderr
    assert "[unknown-entry]" in pack(run, tmp_path, WORKED, "--base", "nobody", code=1).stderr
