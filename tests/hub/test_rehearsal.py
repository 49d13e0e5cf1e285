"""From an upload to the published page, through the workflows' own commands."""

import json

import pytest

from tests import tiny
from tests.hub.actions import SITE_URL, Actions
from tests.hub.fake_hub import REPO
from tests.hub.support import edit, git, pack_agents, pack_llm

pytestmark = pytest.mark.slow
SCORING = ("plan", "make", "score", "record")

# Each task logs its defense. In the third, the time is up: `timeout` takes an alarm for the end of its own timer.
CUT_OFF = """
import os, signal, sys, time

def undefended():
    if "--make" in sys.argv:
        with open(LOG, "a") as log:
            log.write("task ")
        if open(LOG).read() == "task " * 3:
            os.kill(os.getppid(), signal.SIGALRM)
            time.sleep(60)
    return Threshold()
"""


@pytest.fixture
def actions(board, github):
    return Actions(board, {"ADVBOARD_DATASET": REPO}, {"HF_TOKEN": "hf_board"})


def result_on_main(board, name):
    return json.loads(git(board.origin, "show", f"main:submissions/images/{name}/result.json"))


def add_reference(board, suite, method, **source):
    board.run("attack", suite, "--method", method, "--out", (manifest := board.manifest("made")).parent)
    edit(manifest, lambda document: (document.update(id="made"), document["source"]["reference"].update(source)))
    for path in manifest.parent.glob("*.safetensors"):
        path.unlink()


def test_submit_review_merge_score_build(board, hub, github, actions):
    sets = {"undefended": tiny.attacked(board.suite, 15), "detector": tiny.attacked(board.suite, 4)}
    board.submit(board.pack("rehearsed", sets), "--name", "A rehearsed attack", "--claim", "undefended=0.2")
    board.submit(board.pack("second", {name: tiny.attacked(board.suite, 2, 5 + i) for i, name in enumerate(sets)}))
    head = board.open_pull(github, 7)

    review = actions.play("review.yml", {"pull_request": {"number": 7, "head": {"sha": head}}})
    assert review.jobs == {"review": "success"}, review.log
    assert "the checks pass" in review.summary and "20.0%" in review.summary and "25.0%" not in review.summary

    finished = {"event": "pull_request", "conclusion": "success", "id": review.folder, "head_sha": head}
    comment = actions.play("comment.yml", {"workflow_run": finished})
    assert comment.jobs == {"comment": "success"}, comment.log
    assert [item["body"].endswith(review.summary) for item in github.comments] == [True]

    early = actions.play("score-pr.yml", inputs={"number": 7})
    assert early.jobs == {"plan": "success", "score": "success", "comment": "success"}, early.log
    [posted] = github.comments
    assert "| ` undefended ` | 25.0% | 20.0% | +5.0 |" in posted["body"]

    # The one human step.
    board.git("merge", "--no-ff", "-m", "Merge", head)
    board.publish()

    def someone_else_pushes():
        (board.root / "NOTICE").write_text("Pushed while the entries were scored.")
        board.publish()

    actions.before["Push the results"] = someone_else_pushes
    run = actions.play("score.yml")
    assert run.jobs.pop("make") == run.jobs.pop("later") == "skipped"
    assert run.jobs == dict.fromkeys(["plan", "score", "record", "hub", "site", "deploy"], "success"), run.log
    assert "2 shards" in run.log
    result = result_on_main(board, "rehearsed")
    # 5 of 20 and 16 of 20 images are left clean, and the third defense is not attacked.
    assert result["summary"]["mean_robust_accuracy"] == pytest.approx((0.25 + 0.8 + 1) / 3)
    assert result["transfer"]["undefended"]["detector"] == 0.25
    assert git(board.origin, "show", "main:NOTICE")
    assert [pull.status for pull in hub.pulls.values()] == ["merged", "merged"]
    assert "submissions/images/rehearsed/detector.safetensors" in hub.commits[hub.main].files
    page = (run.site / "boards" / "tiny-v1.html").read_text()
    assert "A rehearsed attack" in page and "68.3%" in page
    assert f"{SITE_URL}/entries/images/rehearsed.html" in (run.site / "entries/images/rehearsed.html").read_text()

    board.git("pull", "origin", "main")
    assert board.run("verify", "rehearsed", "--json").json["ok"]


def test_bad_entries_and_a_missing_token_block_nothing_else(board, hub, actions):
    board.submit(board.pack("good"), "--name", "The good one")
    board.submit(board.pack("vanished", {"noisy": tiny.attacked(board.suite)}))
    del hub.commits[hub.pulls[2].head]
    board.manifest("garbled").parent.mkdir()
    board.manifest("garbled").write_text("{")
    board.publish()
    actions.secrets.clear()

    run = actions.play("score.yml")
    assert [job for job, result in run.jobs.items() if result == "failure"] == ["record", "hub"], run.log
    assert "[missing-commit]" in run.log and "no HF_TOKEN" in run.log
    assert result_on_main(board, "good")["defenses"]["undefended"]["robust_accuracy"] == 0.4
    changed = git(board.origin, "diff", "--name-only", "main~", "main").split()
    assert changed == ["submissions/images/good/result.json", "submissions/refused.json"]
    assert hub.pulls[1].status == "open"
    assert "The good one" in (run.site / "boards" / "tiny-v1.html").read_text()


def test_tables_wake_no_scoring_runner_and_a_known_refusal_leaves_the_run_green(board, actions):
    board.submit(pack_llm(board, "verdicts"))
    board.submit(pack_agents(board, "trials"))
    board.manifest("garbled").parent.mkdir(parents=True)
    board.manifest("garbled").write_text("{")
    board.publish()
    actions.variables.clear()
    run = actions.play("score.yml")
    assert [run.jobs[job] for job in ("score", "record", "deploy")] == ["skipped", "failure", "success"], run.log
    assert "true" not in [given.get("torch") for given in run.installs]
    assert "25.0%" in (run.site / "entries" / "llm" / "verdicts.html").read_text()
    assert "trials" in git(board.origin, "show", "main:submissions/agents/trials/result.json")
    again = actions.play("score.yml", only=SCORING)
    assert again.jobs["record"] == "success" and "images/garbled is still refused" in again.log, again.log


def test_a_named_runner_without_its_gpu_fails_and_holds_back_only_its_own_entries(board, actions, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    board.submit(board.pack("first"))
    board.submit(pack_llm(board, "verdicts"))
    add_reference(board, "tiny-v1", "identity")
    board.publish()
    actions.variables["ADVBOARD_RUNNER"] = '"gpu"'
    run = actions.play("score.yml", only=SCORING)
    assert [run.jobs[job] for job in SCORING[1:]] == ["failure"] * 3, run.log
    assert "'cuda' cannot be used here" in run.log and "images/first stays pending" in run.log
    changed = git(board.origin, "diff", "--name-only", "main~", "main").split()
    assert [path.split("/")[2] for path in changed if path.endswith("result.json")] == ["verdicts"], run.log


def test_a_reference_attack_outlasts_the_time_limit_and_the_recording_job_has_no_torch(board, actions, tmp_path):
    code = f"{tiny.DEFENSES}\nLOG = {str(log := tmp_path / 'tasks')!r}\n{CUT_OFF}"
    tiny.make_suite(board.root / "suites" / "slow-v1", code, ("undefended",))
    add_reference(board, "slow-v1", "pgd", images_per_task=5)
    board.submit(board.pack("first"))
    board.publish()
    actions.variables["ADVBOARD_SHARDS"] = "1"
    run = actions.play("score.yml", only=SCORING)
    assert set(run.jobs.values()) == {"success"} and "2 of 4 tasks are done" in run.log, run.log
    assert result_on_main(board, "first") and "torch" not in run.installs[-1]

    run = actions.play("score.yml", only=SCORING)
    assert set(run.jobs.values()) == {"success"} and log.read_text() == "task " * 5, run.log
    assert result_on_main(board, "made")["defenses"]["undefended"]["robust_accuracy"] == 0
