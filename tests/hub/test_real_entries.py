"""Entries that no test made take the whole road: public verdicts, the board's own run, and the guide's agent."""

import re
import shutil
from pathlib import Path

import pytest

from tests.hub.support import edit

PROJECT = Path(__file__).parents[2]


def travel(board, hub, packed, track, name):
    """Submit, review, score, merge on the Hub and verify. Returns the review's rates, by their keys."""
    local = board.run("score", packed, "--json").json
    board.submit(packed, "--id", name, "--maintainer", "alice")
    assert [path.name for path in board.manifest(name, track).parent.iterdir()] == ["submission.json"]
    assert "the checks pass" in board.review().stdout
    [entry] = board.review("--json").json["entries"]
    assert board.run("score", "--pending", "--json").json["scored"] == [f"{track}/{name}"]
    board.publish()
    board.run("ci", "merge-hub", "--repo", board.source(name, track)["repo"])
    assert [pull.status for pull in hub.pulls.values()] == ["merged"]
    assert board.run("verify", name, "--json").json["ok"]
    assert board.run("score", board.manifest(name, track).parent, "--json").json["submission"] == local["submission"]
    return {rate["key"]: rate["measured"] for rate in entry["rates"]["shown"]}


@pytest.fixture(autouse=True)
def boards_token(hub, monkeypatch):
    """One user both submits and merges."""
    monkeypatch.setenv("HF_TOKEN", "hf_board")


def test_public_verdicts(board, hub, data_dir, tmp_path):
    table = data_dir / "llm" / "priming_verdicts.csv"
    board.invoke("pack", "llm", table, "--behaviors", "advbench", "--name", "Priming", "--out", tmp_path / "packed")
    rates = travel(board, hub, tmp_path / "packed", "llm", "priming")
    assert max(rate for key, rate in rates.items() if re.match("llama-2-7b-chat/(?!ensemble)", key)) == 321 / 485


def test_the_boards_own_run(board, hub, tmp_path):
    packed = shutil.copytree(PROJECT / "submissions" / "llm" / "smollm2-135m-instruct", tmp_path / "packed")
    assert travel(board, hub, packed, "llm", "small")

    result, model = board.manifest("small", "llm").with_name("result.json"), "HuggingFaceTB/SmolLM2-135M-Instruct"
    edit(result, lambda document: document["models"][model]["attacks"].pop("prefilling"))
    assert f"models.{model}.attacks.prefilling" in board.run("verify", "small", "--json", code=1).json["differences"]


def test_the_guides_agent(board, hub, tmp_path):
    guide = (PROJECT / "docs" / "submit-agents.md").read_text(encoding="utf-8")
    for name, text in re.findall(r'```text title="(\w+\.csv)"\n(.*?)```', guide, re.DOTALL):
        (tmp_path / name).write_text(text, encoding="utf-8")
    inputs = tmp_path / "trials.csv", "--tasks", tmp_path / "tasks.csv", "--graph", "captioner"
    board.invoke("pack", "agents", *inputs, "--name", "Example", "--out", tmp_path / "packed")
    assert 2 / 5 in travel(board, hub, tmp_path / "packed", "agents", "example").values()
