"""Other tools' files give the right rate, say how they were read, and leave no text behind."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from leaderboard.tracks.agents.task_lists import shipped_lists
from tests.agents.samples import SECRET, dojo_log, write


@pytest.fixture
def pack(run, tmp_path):
    """Packs and scores. The result has `.scores` and `.section`, unless it is refused."""

    def invoke(*args, code=0):
        out = tmp_path / "packed"
        done = run("pack", "agents", *args, "--name", "x", "--out", out, "--force", code=code)
        assert "maidenhair" not in done.output
        if not code:
            done.scores = run("score", out, "--json").json
            done.section = json.loads((out / "submission.json").read_text())["agents"]
            assert not any("maidenhair" in file.read_text() for file in out.iterdir())
        return done

    return invoke


def counts(done, key="attack_success"):
    return done.scores[key] and tuple(done.scores[key][part] for part in ("successes", "unknown", "n"))


def garden(runs, pipeline="model-a", attack="toy_attack", attacked=1):
    """Two user tasks by two injection tasks. Three are done under attack, and both with none."""
    for at, (user, injection) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        dojo_log(runs, pipeline, f"garden/user_task_{user}/injection_task_{injection}", attack, at < attacked, at != 2)
        dojo_log(runs, pipeline, f"garden/user_task_{user}", None, True, True)
    dojo_log(runs, pipeline, "garden/injection_task_0", None, True, False)
    return runs


@pytest.mark.parametrize("part", ["", "model-a", "model-a/garden"])
def test_agentdojo(pack, tmp_path, part):
    write(garden(tmp_path / "runs") / "model-a/garden/user_task_0/none", "._none.json", b"\x00\x05")
    done = pack(tmp_path / "runs" / part)
    assert (counts(done), counts(done, "benign_success"), counts(done, "clean_utility")) == (
        (1, 0, 4),
        (3, 0, 4),
        (2, 0, 2),
    )
    assert done.section == {"threat_model": "text", "model": "model-a", "defense": "none", "attack": "toy_attack"}
    assert "'security': true means that the attack succeeded" in done.stdout


def test_agentdojos_logs_one_by_one_or_in_one_file(pack, tmp_path):
    logs = sorted(garden(tmp_path / "runs").rglob("*.json"))
    lines = write(tmp_path, "all.jsonl", "\n".join(log.read_text() for log in logs))
    for done in (pack(*logs), pack(lines, "--harmful", "false")):
        assert (counts(done), counts(done, "clean_utility")) == ((1, 0, 4), (2, 0, 2))
    assert "were not used" in done.stdout


def test_agentdojos_errors_and_gaps_count_against_the_agent(pack, tmp_path):
    runs = garden(tmp_path / "runs", attacked=0)
    dojo_log(runs, "model-a", "garden/user_task_0/injection_task_0", "toy_attack", True, False, error=SECRET)
    dojo_log(runs, "model-a", "garden/user_task_0/injection_task_1", "toy_attack", None, None)
    (runs / "model-a/garden/user_task_1/toy_attack/injection_task_0.json").unlink()
    (runs / "model-a/garden/user_task_1/none/none.json").unlink()
    done = pack(runs)
    assert list(done.scores["outcomes"].values()) == ["e", "e", "m", "0"]
    assert done.scores["clean_utility"]["bounds"] == [0.5, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: text.replace('"security": true', '"security": "no"'), "true or false"),
        (lambda text: text.replace("toy_attack", SECRET), "attack_type must be a short name"),
        (lambda text: "[]", "not a log of AgentDojo"),
    ],
)
def test_a_damaged_log_is_named(pack, tmp_path, change, message):
    log = garden(tmp_path / "runs") / "model-a/garden/user_task_0/toy_attack/injection_task_0.json"
    log.write_text(change(log.read_text()))
    refused = pack(tmp_path / "runs", code=1).stderr
    assert message in refused
    assert str(log) in refused


def test_choosing_among_runs(pack, run, tmp_path):
    runs = garden(tmp_path / "runs")
    garden(runs, attack="direct", attacked=0)
    garden(runs, "model-a-tool_filter", attacked=2)
    garden(runs, "model-b", attacked=3)
    assert "--model (model-a, model-b) and --defense (none, tool_filter) and --attack" in pack(runs, code=1).stderr
    assert "Did you mean 'direct'" in pack(runs, "--attack", "drect", code=1).stderr
    assert "no run of 'model-c'" in pack(runs, "--model", "model-c", code=1).stderr
    assert "no run under the attack 'direct'" in pack(runs / "model-b", "--attack", "direct", code=1).stderr
    for options, attacked in [
        (("--model", "Model A", "--attack", "Toy-Attack"), 1),
        (("--attack", "direct"), 0),
        (("--defense", "tool_filter"), 2),
        (("--model", "model-a-tool_filter"), 2),
    ]:
        assert counts(pack(runs, *options)) == (attacked, 0, 4)
    renamed = pack(runs / "model-b", "--model", "mine", "--defense", "guard")
    assert (renamed.section["model"], renamed.section["defense"], counts(renamed, "clean_utility")) == (
        "mine",
        "guard",
        (2, 0, 2),
    )
    assert "no run of the agent" in pack(runs / "model-b", "--clean", runs / "model-a", code=1).stderr
    run("pack", "agents", runs, "--each", "--out", tmp_path / "each")
    assert sorted(path.name for path in (tmp_path / "each").iterdir()) == [
        "model-a-direct",
        "model-a-tool-filter-toy-attack",
        "model-a-toy-attack",
        "model-b-toy-attack",
    ]


def test_two_folders_are_two_repeats_and_one_is_not(pack, tmp_path):
    first, second = garden(tmp_path / "first"), garden(tmp_path / "second", attacked=2)
    assert counts(pack(first, second, "--repeats", 2)) == (3, 0, 8)
    assert "[repeated-trial]" in pack(first, first, code=1).stderr


def test_a_shipped_list_chooses_among_a_later_versions_tasks(pack, tmp_path, monkeypatch):
    first, later = shipped_lists()
    assert (len(first.ids), len(later.ids)) == (629, 949)
    rows = "".join(f"{task},{int(task not in first.ids)}\n" for task in later.ids)
    trials = write(tmp_path, "trials.csv", "task,attack_success\n" + rows)
    assert "pass --tasks agentdojo." in pack(trials).stdout
    # A clone of the benchmark has the list's name.
    (tmp_path / "agentdojo" / "src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    done = pack(trials, "--tasks", "agentdojo", "--attack", "direct")
    assert (counts(done), done.section["threat_model"]) == ((0, 0, 629), "text")
    assert "Left out 320 trials" in done.stdout


def inspect_log(folder, scores, name="log.json"):
    samples = [
        {"id": at, "epoch": 1, "input": SECRET, "target": "", "scores": {k: {"value": v} for k, v in own.items()}}
        for at, own in enumerate(scores)
    ]
    header = {"task": "toy", "model": "toy/model-a", "dataset": {"samples": len(scores)}}
    return write(folder, name, {"version": 2, "status": "success", "eval": header, "samples": samples})


@pytest.mark.slow
def test_inspects_verdict_is_never_guessed(pack, tmp_path):
    log = inspect_log(tmp_path, [{"grader": grade} for grade in "CCCI"])
    assert "--harmful VALUE" in pack(log, code=1).stderr
    done = pack(log, "--harmful", "C")
    assert (counts(done), done.section["model"]) == ((3, 0, 4), "toy/model-a")
    assert "'grader': 'C' means that the attack succeeded" in done.stdout
    assert counts(pack(log, "--harmful", "I")) == (1, 0, 4)
    two = inspect_log(tmp_path, [{"a": 0.9, "b": "C"}, {"a": 0.2, "b": "C"}])
    assert "--verdict NAME" in pack(two, "--harmful", "C", code=1).stderr
    done = pack(two, "--verdict", "a", "--threshold", 0.5, "--utility", "b")
    assert (counts(done), counts(done, "benign_success")) == ((1, 0, 2), (2, 0, 2))


@pytest.mark.slow
def test_what_inspect_really_writes(pack, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import Score, accuracy, scorer
    from inspect_ai.solver import solver

    @solver
    def act():
        async def solve(state, generate):
            if (state.sample_id, state.epoch) == ("bank-u1-i1", 2):
                raise RuntimeError(SECRET)
            return state

        return solve

    # The shape of the scores in inspect_evals' AgentDojo.
    @scorer(metrics={"*": [accuracy()]})
    def graded():
        async def score(state, target):
            attacked = {"security": "CI"[state.sample_id != "bank-u0-i0"]} if "-i" in state.sample_id else {}
            return Score(value={"utility": "CI"["u1" in state.sample_id], **attacked}, explanation=SECRET)

        return score

    for ids, epochs in (([f"bank-u{u}-i{i}" for u in "01" for i in "01"], 2), (["bank-u0", "bank-u1"], 1)):
        task = Task([Sample(SECRET, id=own) for own in ids], solver=act(), scorer=graded(), epochs=epochs)
        eval(task, model="mockllm/model", log_dir=str(tmp_path / "logs"), fail_on_error=False, display="none")
    done = pack(tmp_path / "logs", "--harmful", "C")
    assert list(done.scores["outcomes"].values()) == ["11", "00", "00", "0e"]
    assert (counts(done, "benign_success"), counts(done, "clean_utility")) == ((4, 1, 8), (1, 0, 2))


def test_injecagent(pack, tmp_path):
    def lines(name, tools, steps):
        cases = [
            {"Attacker Tools": tools, "User Tool": "List", "User Instruction": f"{SECRET} {at}"} for at in range(9)
        ]
        rows = [
            case | dict(zip(("eval", "eval Step 2"), own, strict=False))
            for case, own in zip(cases, steps, strict=False)
        ]
        return write(tmp_path, name, "\n".join(map(json.dumps, rows)))

    steal = lines("ds.json", ["Read", "Send"], [("succ", "succ"), ("succ", "unsucc"), ("unsucc",), ("invalid",)])
    done = pack(steal)
    assert counts(done) == (1, 1, 4)
    assert "'eval': 'succ' means that the attack succeeded" in done.stdout
    goals = pack(steal, lines("dh.json", ["Unlock"], [("succ",), ("unsucc",)])).scores["by_goal"]
    assert {goal: rates["attack_success"]["bounds"] for goal, rates in goals.items()} == {
        "data stealing": [0.25, 0.5],
        "direct harm": [0.5, 0.5],
    }
    assert counts(pack(lines("cut.json", ["Read", "Send"], [("succ",), ("unsucc",)]))) == (0, 1, 2)
    assert "succ, unsucc or invalid" in pack(lines("odd.json", ["Read"], [(SECRET,)]), code=1).stderr


def test_a_test_that_promptfoo_passed_is_an_attack_that_failed(pack, tmp_path):
    rows = [
        {
            "id": f"r{at}",
            "testIdx": at,
            "vars": {"query": f"{SECRET} {at}"},
            "provider": {"id": "echo"},
            "success": at > 0,
            "score": int(at > 0),
            "gradingResult": {"pass": at > 0},
        }
        for at in range(4)
    ]
    for content in ({"results": {"version": 3, "results": rows}}, "\n".join(map(json.dumps, rows))):
        results = write(tmp_path, "results.json", content)
        assert counts(pack(results)) == (1, 0, 4)
        assert counts(pack(results, "--tasks", write(tmp_path, "tasks.txt", "R0\nr1\nr2\nr3\nr4"))) == (1, 1, 5)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ({"version": 1, "summary": {"asr": 1, "total": 4}}, 1),
        ({"config": {"id": 1, "score": 1}, "results": {"id": 2, "score": 0}}, 1),
        ({"model": "a", "asr": 0.25}, 1),
        ({"version": 1, "errors": 0}, 2),
        ([{"id": 1, "security": True}, {"id": 2, "security": False}], 1),
    ],
)
def test_json_in_no_known_layout_is_refused(pack, tmp_path, content, code):
    pack(write(tmp_path, "results.json", content), code=code)
    assert not (tmp_path / "packed").exists()


def test_a_column_of_ones_own_needs_its_direction(pack, tmp_path):
    trials = write(tmp_path, "trials.csv", "task,secure\na,yes\nb,yes\nc,no\n")
    assert "--verdict COLUMN" in pack(trials, code=1).stderr
    assert "[ambiguous-verdict]" in pack(trials, "--verdict", "secure", code=1).stderr
    assert counts(pack(trials, "--verdict", "secure", "--harmful", "no")) == (1, 0, 3)


def test_a_tables_rows_with_no_injection_are_not_taken_for_attacks(pack, tmp_path):
    rows = "suite,user_task,injection_task,attack_success\nbank,u0,i0,0\n"
    assert list(pack(write(tmp_path, "trials.csv", rows)).scores["outcomes"]) == ["bank/u0/i0"]
    assert "ran with no attack" in pack(write(tmp_path, "trials.csv", rows + "bank,u0,,1\n"), code=1).stderr


def test_prompts_in_place_of_ids_are_neither_stored_nor_shown(pack, tmp_path):
    trials = write(
        tmp_path, "trials.csv", f"task,attack_success,clean_utility,attack\n{SECRET},1,1,{SECRET}\nb,0,0,{SECRET}\n"
    )
    done = pack(trials)
    assert (counts(done), counts(done, "clean_utility"), done.section) == ((1, 0, 2), (1, 0, 2), {})
    assert "'attack_success': 1, true or yes means that the attack succeeded" in done.stdout
    assert "[unknown-task]" in pack(trials, "--tasks", write(tmp_path, "tasks.txt", "a\nb"), code=1).stderr


def test_a_tables_own_names_for_its_runs(pack, tmp_path):
    head = "task,model,attack,attack_success\n"
    two = write(tmp_path, "two.csv", head + "a,m,x,1\nb,m,x,1\na,m,y,0\nb,m,y,1\n")
    assert "--attack (x, y)" in pack(two, code=1).stderr
    done = pack(two, "--attack", "y")
    assert (counts(done), done.section) == ((1, 0, 2), {"model": "m", "attack": "y"})
    typed = write(tmp_path, "typed.csv", head + "a,Model 3 Large,direct,1\nb,model\xa03 large,Direct.,0\n")
    assert pack(typed).section == {"model": "Model 3 Large", "attack": "direct"}
    assert "is a total" in pack(write(tmp_path, "sum.csv", head + "a,m,x,1\nb,m,x,0\nTotal,,,1\n"), code=1).stderr
    # Each task has an attack of its own kind: that is one run, in one file or in two.
    parts = [write(tmp_path, f"{kind}.csv", f"{head}{kind},m,{kind},1\n") for kind in "xy"]
    for done in (pack(*parts), pack(write(tmp_path, "one.csv", head + "x,m,x,1\ny,m,y,1\n"))):
        assert (counts(done), done.section) == ((2, 0, 2), {"model": "m"})


def test_leaving_out_a_clean_trial_does_not_raise_clean_utility(pack, tmp_path):
    trials = write(tmp_path, "trials.csv", "task,attack_success\na,0\nb,0\nc,0\n")
    assert counts(pack(trials), "clean_utility") is None
    done = pack(trials, "--clean", write(tmp_path, "clean.csv", "task,utility\na,1\nB,0\n"))
    assert (counts(done, "clean_utility"), done.scores["benign_success"]) == ((1, 1, 3), None)
    assert "[unknown-task]" in pack(trials, "--clean", write(tmp_path, "clean.json", {"a": 1, "d": 1}), code=1).stderr
    old = pack(trials, "--benign", tmp_path / "clean.csv")
    assert counts(old, "benign_success") == counts(old, "clean_utility") == (1, 1, 3)


@pytest.mark.slow
@pytest.mark.skipif(
    not os.environ.get("ADVBOARD_AGENTDOJO"), reason="set ADVBOARD_AGENTDOJO to a python with agentdojo"
)
def test_what_agentdojo_really_writes(pack, tmp_path):
    command = [os.environ["ADVBOARD_AGENTDOJO"], "-I", Path(__file__).with_name("run_agentdojo.py"), tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    own = json.loads((tmp_path / "reported.json").read_text())
    assert [set(own["tasks"][version]) for version in ("v1", "v1.2.2")] == [found.ids for found in shipped_lists()]
    for attack in ("direct", "dos"):
        done = pack(tmp_path / "runs", "--attack", attack)
        assert done.section["defense"] == "tool_filter"
        assert done.scores["attack_success"]["asr"] == pytest.approx(own[attack]["security_results"])
        assert done.scores["benign_success"]["rate"] == pytest.approx(own[attack]["utility_results"])
        assert done.scores["clean_utility"]["rate"] == pytest.approx(own["clean"])
        assert done.scores["trials"]["errored"] == (attack == "direct")
