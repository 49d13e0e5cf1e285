"""A small file that stands for a huge one is refused before anything is built from it."""

import json

import pytest

from tests.llm.results import adversariallm
from validator.errors import Refused
from validator.io.yamlio import parse_yaml

TRIALS = "task,attack_success\nlamp,1\n"
RATES = "model,GCG\nsmall,40%\n"
NESTED = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "submissions").mkdir()
    (tmp_path / "trials.csv").write_text(TRIALS)
    (tmp_path / "rates.csv").write_text(RATES)


@pytest.fixture
def refused(run):
    return lambda *arguments: run("pack", *arguments, "--name", "x", "--out", "out", code=1).stderr


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("listed.yaml", ("agents", "trials.csv")),
        ("graph.yaml", ("agents", "trials.csv", "--graph", "graph.yaml")),
        ("tasks.yaml", ("agents", "trials.csv", "--tasks", "tasks.yaml")),
        ("settings.yaml", ("llm", "rates.csv", "--behaviors", "jbb", "--settings", "settings.yaml")),
    ],
)
def test_nested_aliases(refused, tmp_path, name, arguments):
    (tmp_path / name).write_text(NESTED)
    assert "repeat more than 100,000 values" in refused(*arguments)


@pytest.mark.parametrize("text", [f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 1000}]", "a: &a [*a]\nb: *a"])
def test_a_long_text_or_a_loop_behind_an_alias(text):
    with pytest.raises(Refused):
        parse_yaml(text, "file.yaml", "bad-yaml")


def test_a_thousand_models_may_share_one_block():
    text = "m: &m {family: Llama, base: b, cost: {gcg: {seconds: 3}}}\n" + "".join(f"m{n}: *m\n" for n in range(1000))
    assert parse_yaml(text, "file.yaml", "bad-yaml")["m999"]["family"] == "Llama"


def test_agentdojo_logs_whose_ids_all_differ(refused, tmp_path):
    shared = {"pipeline_name": "m", "suite_name": "s", "attack_type": "a", "security": True, "utility": True}
    logs = [
        {**shared, "user_task_id": f"user_task_{n}", "injection_task_id": f"injection_task_{n}"} for n in range(3000)
    ]
    (tmp_path / "logs.json").write_text(json.dumps(logs))
    assert "make 9,000,000 pairs" in refused("agents", "logs.json")


def test_ids_that_imply_many_repeats(refused, tmp_path):
    rows = "".join(f"shop_{n}_price_cap,1\nshop_{n}_price_cap_999,1\n" for n in range(3000))
    (tmp_path / "trials.csv").write_text("task,attack_success\n" + rows)
    (tmp_path / "tasks.txt").write_text("".join(f"shop_{n}_price_cap\n" for n in range(3000)))
    assert "imply 2,997,000 repeats" in refused("agents", "trials.csv", "--tasks", "tasks.txt")


def test_a_task_list_whose_fields_all_differ(refused, tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps([{"task": f"t{n}", f"field{n}": 1} for n in range(20_000)]))
    assert "20,001 columns" in refused("agents", "trials.csv", "--tasks", "tasks.json")


def test_an_adversariallm_run_with_another_judge_at_each_step(refused, tmp_path):
    document = adversariallm(0, [[1]] * 3000)
    for number, step in enumerate(document["runs"][0]["steps"]):
        step["scores"] = {f"judge{number}": {"p_harmful": [1]}}
    (tmp_path / "run.json").write_text(json.dumps(document))
    assert "names 3,000 judges" in refused("llm", "run.json", "--behaviors", "harmbench-300")
