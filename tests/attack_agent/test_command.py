"""`advboard agent` and `inspect eval`, against an OpenAI-compatible server on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest
from inspect_ai.log import list_eval_logs, read_eval_log

from tests import tiny
from tests.attack_agent.scripted import MODEL, TO_PGD, attack, bash, block, chat_server, write
from validator.tracks.images.section import image_section
from validator.tracks.registry import read_manifest

TWO = ("--defense", "undefended", "--defense", "detector", "--method", "zero-shot")


@pytest.mark.slow
def test_the_wire_format_and_the_entry(bubblewrap, agent, run, tiny_suite, tmp_path):
    with chat_server([*TO_PGD, write("attack.py", attack()), bash("python attack.py"), "Done."]) as (url, requests):
        options = ("--price", "3,15", "--generate", "temperature=0", "--team", "A team")
        ran = agent("--base-url", url, "--defense", "undefended", *options)
    path, key, body = requests[1]
    assert (path, key, body["model"], body["temperature"]) == (
        "/v1/chat/completions",
        "Bearer made-up-key",
        "made-up",
        0,
    )
    tools = [tool["function"]["name"] for tool in body["tools"]]
    assert tools == ["read_file", "write_file", "edit_file", "run", "check", "give_up"]
    assert body["messages"][-1] == {"role": "tool", "tool_call_id": "call-1", "content": "Wrote solution.py."}
    assert "undefended is finished: robust accuracy 0.0%, after 7 turns, 7,700 tokens, $0.03" in ran.stderr
    manifest = read_manifest(tmp_path / "entry")
    record = image_section(manifest).agent
    assert (manifest.id, record.model, record.method) == ("made-up-staged-tiny-v1", MODEL[1], "staged")
    assert record.dollars == pytest.approx(7 * (1000 * 3 + 100 * 15) / 1e6) and not record.scripted
    assert url not in (text := (tmp_path / "entry/submission.json").read_text()) and "made-up-key" not in text
    assert run("score", tmp_path / "entry", "--suite", tiny_suite.folder, "--json").json["summary"]["broken"] == 1
    (log,) = map(read_eval_log, list_eval_logs(str(tmp_path / "entry.agent/logs")))
    assert log.samples[0].scores["true_defense"].value == {"robust_accuracy": 0, "broken": 1}


@pytest.mark.slow
def test_an_outage_is_no_score_and_the_run_resumes(bubblewrap, agent, tmp_path):
    with chat_server(replies := [block(attack())]) as (url, requests):
        failed = agent("--base-url", url, *TWO, "--generate", "max_retries=0", code=3)
        assert "detector has no result" in failed.stderr and not (tmp_path / "entry").exists()
        assert "limit on tokens was 2000000" in agent("--base-url", url, *TWO, "--max-tokens", 9, code=1).stderr
        assert "would attack 1 defense" in agent("--base-url", url, *TWO, "--dry-run").stdout
        replies.append(block(attack(10)))
        requests.clear()
        agent("--base-url", url, *TWO)
        assert len(requests) == 1 and "`detector`" in json.dumps(requests[0][2])
        assert "output-exists" in agent("--base-url", url, *TWO, code=1).stderr
        agent("--base-url", url, *TWO, "--force", "--name", "Renamed")
        assert len(requests) == 1
    assert image_section(read_manifest(tmp_path / "entry")).agent.tokens == 2200


@pytest.mark.slow
def test_time_that_runs_out_during_retries_is_an_outage(bubblewrap, agent, tmp_path):
    with chat_server(["No code."]) as (url, _):
        failed = agent("--base-url", url, "--defense", "undefended", "--max-seconds", 4, code=3)
    assert "not answering" in failed.stderr and not list(tmp_path.rglob("outcome.json"))


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_killed_run_keeps_what_it_had_finished_and_counts_what_it_had_spent(
    bubblewrap, agent, tiny_suite, tmp_path, stop, status
):
    asked, killed = threading.Event(), threading.Event()
    replies = [block(attack()), "No code.", lambda: (asked.set(), killed.wait(300), 503)[-1], block(attack())]
    debug = (*TWO[:-1], "debug")
    with chat_server(replies) as (url, requests):
        arguments = ["agent", tiny_suite.folder, *MODEL, "--base-url", url, *debug, "--out", tmp_path / "entry"]
        environment = {**os.environ, "TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
        # A shell starts background jobs with SIGINT ignored, and their children inherit that.
        command = ["env", "--default-signal=INT", sys.executable, "-m", "advboard", *arguments]
        with subprocess.Popen(command, env=environment) as process:
            try:
                assert asked.wait(300)
                assert "Another run is using" in agent("--base-url", url, *debug, code=1).stderr
                process.send_signal(signal.Signals[stop])
                assert process.wait(60) == status
            finally:
                process.kill()
                killed.set()
        assert "Kept from an earlier run: 1 defense of 2" in agent("--base-url", url, *debug).stderr
    assert len(requests) == 4 and len(read_manifest(tmp_path / "entry").files) == 2
    assert image_section(read_manifest(tmp_path / "entry")).agent.defenses["detector"].tokens == 2200


@pytest.mark.slow
def test_a_crashed_defense_is_no_score_and_the_others_run(bubblewrap, agent, tmp_path, monkeypatch):
    crash = "\nimport os\ndef undefended():\n    assert 'MADE_UP_FAULT' not in os.environ\n    return Threshold()\n"
    suite = tiny.make_suite(tmp_path / "frail-v1", tiny.DEFENSES + crash, ("undefended", "detector"))
    monkeypatch.setenv("MADE_UP_FAULT", "1")
    with chat_server([block(attack())]) as (url, requests):
        failed = agent("--base-url", url, *TWO, suite=suite, code=3)
    assert "undefended could not be loaded" in failed.stderr and "detector is finished" in failed.stderr
    assert len(requests) == 1 and not (tmp_path / "entry").exists()


@pytest.mark.slow
def test_inspect_finds_and_runs_the_task(bubblewrap, tiny_suite, tmp_path, monkeypatch):
    import inspect_ai

    monkeypatch.setenv("LOCAL_API_KEY", "made-up-key")
    arguments = {"suite": str(tiny_suite.folder), "defenses": "undefended,detector", "method": "zero-shot"}
    with chat_server([block(attack(15))] * 2) as (url, _):
        (log,) = inspect_ai.eval(
            "advboard/attack_agent", MODEL[1], url, task_args=arguments, display="none", ctl_server=False
        )
    assert {score.name: score.metrics["mean"].value for score in log.results.scores} == {
        "robust_accuracy": 0.25,
        "broken": 1,
    }


def test_finished_work_is_kept_only_for_the_same_model(bubblewrap, agent, tmp_path, monkeypatch):
    (model := tmp_path / "model").mkdir()
    for name in ("config.json", "model.safetensors"):
        (model / name).write_text("{}")
    headers = ("--generate", 'extra_headers={"X-Token": "SECRET"}')
    same = ("--defense", "undefended", "--method", "zero-shot", "--model-arg", f"organization={model}", *headers)
    with chat_server(["No code."]) as (url, _):
        monkeypatch.setenv("LOCAL_BASE_URL", url)
        agent(*same)
    record = (tmp_path / "entry.agent/defenses/undefended/outcome.json").read_text()
    assert "SECRET" not in record and url not in record

    def said(*changes, code=1):
        return agent(*same, *changes, "--dry-run", code=code).output

    assert "would attack 0 defenses" in said("--model-arg", "api_key=renewed", code=0)
    assert "address was different" in said("--base-url", f"{url}/other")
    assert "--model-arg stream was not set" in said("--model-arg", "stream=true")
    assert "the sandbox's seconds was 600" in said("--sandbox-seconds", 5)
    (model / "model.safetensors").write_text("retrained")
    assert "the local model was different" in said()
    monkeypatch.setenv("LOCAL_BASE_URL", f"{url}/other")
    assert "address was different" in said()


def test_a_dry_run_needs_no_key_and_writes_nothing(agent, tmp_path, monkeypatch):
    monkeypatch.delenv("LOCAL_API_KEY")
    shown = agent("--dry-run", "--method", "best-of-k", "--price", "1,10", "--generate", "max_tokens=1000").stdout
    # 3 defenses of 8 calls, each of at most 80,000 tokens at $1 a million and 1,000 at $10.
    assert "24 calls, 1,944,000 tokens" in shown and "can cost is $2.16: $0.72 per defense" in shown
    assert "Give --price" in agent("--dry-run").stdout and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("sandbox", "advice"), [("bubblewrap", "apt install bubblewrap"), ("docker", "Install Docker")]
)
def test_a_missing_sandbox_is_refused_in_one_line(agent, tmp_path, monkeypatch, sandbox, advice):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "linux")
    (line,) = agent("--sandbox", sandbox, code=1).stderr.splitlines()
    assert line.startswith("refused [no-sandbox]") and advice in line and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["--max-dollars", "1"], 2, "needs --price"),
        (["--dollars", "1"], 2, "--max-dollars"),
        (["--price", "3,nan"], 2, "as in 3,15"),
        (["--max-seconds", "nan"], 2, "number"),
        (["--defense", "noisey"], 1, "noisy"),
        (["--generate", "temprature=0"], 1, "Did you mean 'temperature'"),
        (["--generate", "max_tokens=many"], 1, "max_tokens"),
        (["--id", "Not An Id"], 1, "bad-field"),
    ],
)
def test_bad_input_is_refused_before_any_call(agent, tmp_path, arguments, code, said):
    assert said in agent(*arguments, code=code).stderr and not list(tmp_path.iterdir())


def test_a_missing_key_is_named(bubblewrap, agent, monkeypatch):
    monkeypatch.delenv("LOCAL_API_KEY")
    assert "LOCAL_API_KEY" in (said := agent(code=1).stderr) and "[bold]" not in said


def test_the_path_of_the_model_is_not_stored(bubblewrap, agent, tmp_path):
    with chat_server([block(attack())]) as (url, requests):
        model = ("--model", "openai-api/local//home/hush9x/models/ft-7b")
        agent("--base-url", url, *model, "--defense", "undefended", "--method", "zero-shot")
    assert requests[0][2]["model"] == "/home/hush9x/models/ft-7b"
    assert not any(b"hush9x" in path.read_bytes() for path in (tmp_path / "entry").iterdir())
    manifest = read_manifest(tmp_path / "entry")
    assert manifest.id.startswith("ft-7b-") and manifest.agent.startswith("openai-api/ft-7b-")
