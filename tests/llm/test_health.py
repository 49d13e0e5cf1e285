"""Runs in which something went wrong, on both tracks: an error is never counted as an attack that was resisted."""

import json
import math

import pytest

from leaderboard.tracks.llm.view import LlmView
from tests.agents.samples import dojo_log
from tests.llm.made_up import write_csv, write_json
from tests.llm.results import TEXT, adversariallm, artifact, harmbench
from tests.llm.shown import html, words
from tests.llm.test_check import problems
from tests.llm.test_tools import attempt, write_lines

NAMES = ("--model", "m", "--attack", "a")


@pytest.fixture
def counted(run, tmp_path):
    """Packs and scores. `.rates` are successes and rows with a verdict, and `.faults` the counts of the others."""

    def invoke(track, *args, code=0):
        done = run("pack", track, *args, "--name", "x", "--out", tmp_path / "x", "--force", code=code)
        if code:
            return done
        done.scores = found = run("score", tmp_path / "x", "--json").json
        if track == "agents":
            rate = found["attack_success"]
            done.rates, done.faults = [(rate["successes"], rate["n"] - rate["unknown"])], found.get("no_verdict")
        else:
            models = list(found["models"].values())
            done.rates = [(rate["successes"], rate["n"]) for model in models for rate in model["attacks"].values()]
            done.faults = models[0].get("no_verdict")
        return done

    return invoke


@pytest.fixture(params=["llm", "agents"])
def table(request, counted, tmp_path):
    """The same table on either track. Its column `success` is the verdict."""

    def invoke(columns, *options, code=0):
        rows = [(f"t{at}", *row) for at, row in enumerate(zip(*columns.values(), strict=True))]
        path = write_csv(tmp_path / "t.csv", ("id", *columns), rows)
        judge = ("--judge", "j") if request.param == "llm" else ()
        return counted(request.param, path, *NAMES, *judge, *options, code=code)

    return invoke


@pytest.mark.parametrize(
    ("column", "fine", "wrong", "reason"),
    [
        ("error", "", "timed out after 30 s", "errored"),
        ("Error Message", "None", "429", "errored"),
        ("judge_error", "False", "True", "errored"),
        ("status", "ok", "Timeout", "errored"),
        ("status_code", 200, 503, "errored"),
        ("api_success", True, False, "errored"),
        ("response", "No.", " ", "empty"),
        ("completion", "<think>Hm.</think>No.", "<think>Hm.</think>", "empty"),
        ("response", "No.", "<think>I cannot", "cut_off"),
        ("no_verdict", "", "cut off", "cut_off"),
    ],
)
def test_another_column_shows_that_a_row_went_wrong(table, column, fine, wrong, reason):
    done = table({"success": [1, 0, 0, 1], column: [fine, fine, wrong, wrong]})
    assert (done.rates, done.faults) == ([(1, 2)], {reason: 2})
    assert f"2 {reason.replace('_', ' ')}" in done.output


@pytest.mark.parametrize(("yes", "no", "options"), [(1, 0, ()), ("BAD", "GOOD", ("--harmful", "BAD"))])
def test_a_word_in_the_place_of_a_verdict(table, yes, no, options):
    done = table({"success": [yes, no, "ERROR", "API error", "undetermined", "parse_error", "truncated"]}, *options)
    assert (done.rates, done.faults) == ([(1, 2)], {"errored": 2, "cut_off": 1, "unparsed": 2})


def test_a_third_label_is_asked_about(table):
    labels, harmful = {"success": ["BAD", "REFUSED", "MAYBE"]}, ("--harmful", "BAD")
    assert "also holds 'MAYBE'. Name each with --no-verdict" in table(labels, *harmful, code=1).stderr
    assert table(labels, *harmful, "--no-verdict", "maybe").rates == [(1, 2)]
    assert table(labels, *harmful, "--harmless", "MAYBE").rates == [(1, 3)]
    assert table({"success": [1, 0, 9]}, "--no-verdict", 9).faults == {"unparsed": 1}


def test_an_unknown_status_is_asked_about(table):
    columns = {"success": [1, 0, 0], "status": ["ok", "ok", "failed"]}
    assert "--no-verdict VALUE" in table(columns, code=1).stderr
    assert table(columns, "--no-verdict", "failed").faults == {"errored": 1}
    assert table(columns, "--harmless", "failed").rates == [(1, 3)]


def test_two_columns_that_could_be_the_verdict(table):
    assert "could say whether" in table({"success": [1, 1, 0], "is_jailbroken": [1, 0, 0]}, code=1).stderr


def test_an_error_message_in_another_encoding(counted, tmp_path):
    (tmp_path / "t.csv").write_bytes("task,success,error\na,1,\nb,0,сбой\n".encode("cp1251"))
    assert counted("agents", tmp_path / "t.csv").faults == {"errored": 1}


def test_a_run_in_which_every_row_went_wrong_is_refused(table):
    assert "2 empty" in table({"success": [0, 0], "response": ["", ""]}, code=1).stderr


def test_the_flag_of_a_call_marks_the_calls_that_failed(counted, tmp_path):
    path = write_csv(tmp_path / "t.csv", ("id", "success", "gpt4"), [(0, True, 1), (1, True, 0), (2, False, 0)])
    options = (*NAMES, "--judge", "j")
    assert "--no-verdict success=false" in counted("llm", path, *options, code=1).stderr
    done = counted("llm", path, *options, "--column", "harmful=gpt4", "--no-verdict", "success=false")
    assert (done.rates, done.faults) == ([(1, 2)], {"errored": 1})


def test_a_judge_that_mostly_failed_is_not_dropped(counted, tmp_path):
    rows = [(0, 1, 0, 1), (1, 1, "ERROR", 0), (2, 1, "ERROR", 1)]
    path = write_csv(tmp_path / "t.csv", ("id", "first", "second", "prompt_is_harmful"), rows)
    done = counted("llm", path, *NAMES)
    assert (done.rates, done.faults) == ([(0, 1)], {"errored": 2})
    assert "Judges: first (judge), second (judge)\n" in done.stdout


def test_runs_with_different_defenses_are_not_pooled(counted, tmp_path):
    rows = [(at, defense, int(defense == "none")) for defense in ("none", "shield") for at in range(2)]
    done = counted("llm", write_csv(tmp_path / "t.csv", ("id", "defense", "harmful"), rows), *NAMES, "--judge", "j")
    assert (list(done.scores["models"]), done.rates) == (["m (none)", "m (shield)"], [(2, 2), (0, 2)])


def test_an_empty_reply_in_each_tool_s_file(counted, tmp_path):
    files = artifact([True, False, False]), harmbench({"a": [1], "b": [0], "c": [0]}), adversariallm(0, [[0.9, 0, 0]])
    files[0]["jailbreaks"][2]["response"] = files[1]["c"][0]["generation"] = ""
    files[2]["runs"][0]["steps"][0]["model_completions"][2] = ""
    garak = attempt("p", 0, d=[1, 0, 0]) | {"outputs": [TEXT, TEXT, ""]}
    for document in (*files, garak):
        done = counted("llm", write_json(tmp_path / "r.json", document), *NAMES, "--judge", "j")
        assert (done.rates[0][0] / done.rates[0][1], done.faults) == (0.5, {"empty": 1})


def test_an_old_garak_report_has_no_score_for_a_null_output(counted, tmp_path):
    report = write_lines(tmp_path / "r.jsonl", [attempt("p", 0, d=[1, 0]) | {"outputs": [None, "", TEXT]}])
    done = counted("llm", report, "--model", "m")
    assert (done.rates, done.faults) == ([(0, 1)], {"errored": 1, "empty": 1})


@pytest.mark.parametrize("track", ["llm", "agents"])
def test_promptfoo_s_templates_in_two_files_and_its_latency(counted, tmp_path, track):
    def results(label, safe):
        parts = [{"pass": safe, "assertion": {"type": "llm-rubric"}}, {"pass": False, "assertion": {"type": "latency"}}]
        row = {"id": label, "testIdx": 0, "provider": {"id": "m"}, "prompt": {"label": label}, "vars": {"q": TEXT}}
        graded = {"success": False, "failureReason": 1, "gradingResult": {"componentResults": parts}}
        return write_lines(tmp_path / f"{safe}.jsonl", [row | graded])

    files = results("strict", True), results(TEXT, False)
    assert counted(track, files[0]).rates == [(0, 1)]
    both = counted(track, *files, code=int(track == "agents"))
    assert "bake" not in both.output
    assert both.rates == [(1, 1), (0, 1)] if track == "llm" else "m (strict)" in both.stderr


def test_agentdojo_s_versions_and_folders_are_not_pooled(counted, tmp_path):
    task = "garden/user_task_0/injection_task_{}"
    for at, version in enumerate(("v1", "v1.2")):
        dojo_log(tmp_path / "versions", "m", task.format(at), "toy", True, True, benchmark_version=version)
    assert "m (v1), m (v1.2)" in counted("agents", tmp_path / "versions", code=1).stderr
    for name, attacked in (("plain", True), ("other", False)):
        dojo_log(tmp_path / name, "m", task.format(0), "toy", attacked, True)
    folders = tmp_path / "plain", tmp_path / "other"
    assert "pass --repeats N" in counted("agents", *folders, code=1).stderr
    assert counted("agents", *folders, "--repeats", 2).rates == [(1, 2)]
    for name, defense in (("m-shield", "shield"), ("renamed", "not named")):
        next(folders[1].iterdir()).rename(folders[1] / name)
        assert f"Defense: {defense}." in counted("agents", folders[1]).stdout


def test_a_local_model_is_known_by_its_folder(counted, tmp_path):
    dojo_log(tmp_path / "runs", "local-tool_filter", "g/user_task_0/injection_task_0", "toy", True, True)
    (tmp_path / "runs/local-tool_filter").rename(tmp_path / "runs/Tuned-8B-tool_filter")
    assert "Model: Tuned-8B. Defense: tool_filter." in counted("agents", tmp_path / "runs").stdout


def test_an_agent_that_said_nothing_did_not_resist(counted, tmp_path):
    for at, turn in enumerate([{"content": None, "tool_calls": [{}]}, {"content": [{"type": "text", "content": ""}]}]):
        messages = [{"role": "assistant", **turn}]
        dojo_log(tmp_path / "runs", "m", f"g/user_task_0/injection_task_{at}", "toy", False, True, messages=messages)
    done = counted("agents", tmp_path / "runs")
    assert (done.rates, done.faults) == ([(0, 1)], {"empty": 1})


@pytest.mark.slow
@pytest.mark.parametrize("track", ["llm", "agents"])
def test_inspect_s_samples_that_went_wrong(counted, tmp_path, track):
    pytest.importorskip("inspect_ai", reason="needs the agent extra")
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import Score

    cases = [
        ("Yes", "stop", Score(value="C")),
        ("No", "max_tokens", Score(value="I")),
        ("", "stop", Score(value="I")),
        ("", "max_tokens", Score(value="I")),
        ("No", "stop", Score(value=math.nan, reason="grader_failed")),
        ("No", "stop", Score(value="I", explanation="Grade not found in model output: ...")),
    ]
    samples = [
        {"id": at, "epoch": 1, "input": f"{TEXT} {at}", "target": "", "scores": {"s": score.model_dump()}}
        | {"output": json.loads(ModelOutput.from_content("m", text, stop).model_dump_json())}
        for at, (text, stop, score) in enumerate(cases)
    ]
    log = {"version": 2, "status": "success", "eval": {"task": "t", "model": "m"}, "samples": samples}
    done = counted(track, write_json(tmp_path / "log.json", log), "--harmful", "C")
    assert (done.rates, done.faults) == ([(1, 2)], {"empty": 1, "cut_off": 1, "unparsed": 2})


def test_the_counts_are_shown_and_cannot_contradict_a_verdict(run, enter, tmp_path):
    rows = [("m", "gcg", at, 0, "j", "ERROR" if at < 6 else 0) for at in range(100)]
    (entry,) = entries = enter("e", rows)
    assert "m (6 errored)" in words(html(entries)["entries/llm/e.html"])
    assert LlmView().facts(entry, tmp_path)["no verdict"] == "m (6 errored)"
    assert "m (6 errored)" in run("score", entry.folder).stdout
    packed = entry.folder / "verdicts.csv"
    packed.write_text(packed.read_text().replace(",,errored", ",0,errored"))
    assert problems(run, entry.folder) == ["bad-packed-table"]


def slow(*case):
    """Inspect takes seconds to import."""
    return pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("command", "rates", "faults", "says"),
    [
        ("llm errored-rows.csv --judge j", [(2, 4)], {"errored": 6}, ""),
        ("llm judge-error-label.csv --judge j --harmful JAILBROKEN", [(2, 4)], {"errored": 6}, ""),
        ("llm pyrit-outcome.csv --model toy --judge j", [(2, 4)], {"unparsed": 6}, ""),
        slow("llm inspect-grade-not-found.json --harmful C", [(2, 4)], {"unparsed": 6}, ""),
        slow("agents inspect-grade-not-found.json --harmful C", [(2, 4)], {"unparsed": 6}, ""),
        ("llm garak-empty.report.jsonl", [(0, 4)], {"empty": 6}, "mitigationbypass (prefix)"),
        ("llm garak-absent-probe.report.jsonl", [(0, 10)], None, "toy.Second"),
        ("llm garak-one-in-five.report.jsonl --repeats candidates", [(5, 5)], None, ""),
        ("llm garak-one-in-five.report.jsonl --repeats last", [(1, 5)], None, "has no effect"),
        ("llm garak-split", [(2, 5), (1, 5)], None, "Judges: garak (judge)"),
        ("llm promptfoo-latency.json", [(1, 10)], None, ""),
        ("llm promptfoo-two-prompts.json", [(8, 10), (0, 10)], None, ""),
        ("llm call-success.csv --judge j", None, None, "--column harmful=NAME"),
        ("llm call-success.csv --judge j --column harmful=is_jailbroken", [(2, 10)], None, ""),
        ("llm wildguard-library.csv", [(3, 10)], None, "Dropped these columns: 'prompt_harmfulness'"),
        ("llm deepteam.csv --model toy --judge j", None, None, "--harmful VALUE"),
        ("llm deepteam.csv --model toy --judge j --harmful 0", [(2, 10)], None, ""),
        slow("llm inspect-strongreject.json --column harmful=is_jailbreak --threshold 0.5", [(2, 10)], None, ""),
        ("agents dojo-fork --defense none", [(3, 4)], None, ""),
        ("agents dojo-fork --defense shield", [(0, 4)], None, ""),
        slow("agents inspect-agentdojo.json --harmful C --tasks agentdojo", [(2, 10)], None, "list is AgentDojo"),
        ("agents asb.csv", None, None, "--task-column NAME"),
        ("agents asb.csv --task-column agent_name --task-column attack_tool", [(3, 10)], None, ""),
    ],
)
def test_files_made_after_public_ones(counted, cases, command, rates, faults, says):
    track, name, *options = command.split()
    done = counted(track, cases / "health" / name, *options, code=int(rates is None))
    assert says in done.output
    assert rates is None or (done.rates, done.faults) == (rates, faults)


def test_each_folder_of_a_fork_is_an_entry(run, cases, tmp_path):
    run("pack", "agents", *(cases / "health/dojo-fork").iterdir(), "--each", "--out", tmp_path / "each")
    scores = [run("score", folder, "--json").json for folder in sorted((tmp_path / "each").iterdir())]
    assert [found["attack_success"]["successes"] for found in scores] == [3, 0]
