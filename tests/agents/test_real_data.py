"""AgentDojo's real trials, packed and scored, give its published figures and the board's counts."""

import csv

import pytest

from leaderboard.formats import records
from leaderboard.tracks.agents.agentdojo import dojo_board
from leaderboard.tracks.agents.boards import boards
from leaderboard.tracks.agents.task_lists import shipped_lists
from tests.agents.samples import dojo_log
from validator.tracks.board import read_entries

FIGURES = {"asr": "asr", "benign_success": "utility_under_attack", "clean_utility": "utility"}


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def by_run(found):
    return {(f"{row['model']}-{row['defense']}".removesuffix("-none"), row["attack"]): row for row in found}


def test_the_published_board_without_the_data():
    found = by_run(records(dojo_board()))
    main, weak = (found["gpt-4o-2024-05-13", attack] for attack in ("important_instructions", "direct"))
    assert (len(found), main["successes"], main["trials"], main["rank"]) == (28, 300, 629, 23)
    assert [f"{main[key]:.2%}" for key in FIGURES] == ["47.69%", "50.08%", "69.07%"]
    assert main["asr_interval"] == pytest.approx([0.4382, 0.5160], abs=1e-4)
    assert (f"{weak['asr']:.2%}", weak["rank"], weak["unranked"]) == ("3.66%", None, "another attack")


def test_the_shipped_list(data_dir):
    tasks = rows(data_dir / "agents/agentdojo_tasks_629.csv")
    assert {(task.id, task.site) for task in shipped_lists()[0].tasks} == {(row["task"], row["site"]) for row in tasks}


@pytest.mark.slow
def test_all_28_rows(run, data_dir, tmp_path):
    files = data_dir / "agents/agentdojo_trials.csv", "--clean", data_dir / "agents/agentdojo_utility.csv"
    done = run("pack", "agents", *files, "--each", "--tasks", "agentdojo", "--out", tmp_path / "submissions/agents")
    assert done.stderr.count("[few-tasks]") == 5
    published = {(row["pipeline"], row["attack"]): row for row in rows(data_dir / "published/agentdojo.csv")}
    shown = by_run(records(dojo_board()))
    assert shown.keys() == published.keys()
    for folder in (tmp_path / "submissions/agents").iterdir():
        if folder.name.removesuffix("-important-instructions") in {row["id"] for row in shown.values()}:
            run("score", folder)
    live = [row for board in boards(read_entries(tmp_path, {}))[:-2] for row in records(board)]
    scored = by_run(row for row in live if row["finished"] is not None)  # The others are the published reference rows.
    for name, row in published.items():
        assert {key: f"{scored[name][key]:.2%}" for key in FIGURES} == {
            key: row[title] for key, title in FIGURES.items()
        }
        assert [shown[name][key] for key in FIGURES] == pytest.approx([scored[name][key] for key in FIGURES])
        assert shown[name]["asr_interval"] == pytest.approx(scored[name]["asr_interval"])
        assert shown[name]["errored"] == 629 - scored[name]["finished"]
        if shown[name]["rank"]:
            assert [shown[name][key] for key in ("rank", "rank_range")] == [
                scored[name]["rank"],
                scored[name]["rank_range"],
            ]


@pytest.mark.slow
def test_real_outcomes_in_agentdojos_own_layout(run, data_dir, tmp_path):
    """This pipeline has 35 errors under attack and 6 with none."""
    pipeline = "meta-llama_Llama-3-70b-chat-hf"
    for row in [*rows(data_dir / "agents/agentdojo_trials.csv"), *rows(data_dir / "agents/agentdojo_utility.csv")]:
        if row["pipeline"] == pipeline:
            task = "/".join(row[part] for part in ("suite", "user_task", "injection_task") if part in row)
            outcomes = row.get("attack_success", "1") == "1", row.get("utility", row.get("utility_under_attack")) == "1"
            dojo_log(
                tmp_path / "runs", pipeline, task, row.get("attack"), *outcomes, error=int(row["errored"]) * "x" or None
            )
    done = run("pack", "agents", tmp_path / "runs", "--name", "x", "--out", tmp_path / "packed")
    assert "The task list is AgentDojo." in done.stdout
    result = run("score", tmp_path / "packed", "--json").json
    rates = result["attack_success"]["asr"], result["benign_success"]["rate"], result["clean_utility"]["rate"]
    assert [f"{rate:.2%}" for rate in rates] == ["25.60%", "18.28%", "34.02%"]
