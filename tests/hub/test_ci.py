"""The steps that only the workflows use."""

import json

import pytest

from advboard.ci.git import Git
from advboard.ci.pulls import MARKER
from advboard.ci.steps import shard_names
from tests import tiny
from tests.hub.fake_hub import REPO
from tests.hub.support import edit, git
from validator.suites.catalog import shipped_suite
from validator.tracks.images.section import SuitePin

RESULT = "submissions/images/first/result.json"


@pytest.fixture
def artifact(tmp_path):
    return tmp_path / "report.json"


@pytest.fixture
def head(board, github, artifact):
    """The commit of pull request 1, which has been reviewed."""
    board.submit(board.pack("first"))
    head = board.open_pull(github, 1)
    board.run("ci", "review", 1, "--no-score", "--out", artifact)
    return head


def test_a_pull_request_is_never_checked_out(board, head, artifact):
    assert json.loads(artifact.read_text())["entries"][0]["checked"]
    assert not board.manifest("first").exists() and board.git("rev-parse", "HEAD") != head


def test_one_comment_updates_itself_and_nobody_elses(board, github, head, artifact):
    for _ in range(120):
        github.comment(1, "bob", f"{MARKER} typed by hand")
    github.fail("GET .*/comments", 503, times=1)
    for _ in range(2):
        board.run("ci", "comment", artifact, "--head", head)
    assert ["the checks pass" in comment["body"] for comment in github.comments] == [False] * 120 + [True]
    assert github.count("PATCH") == 1


def test_a_report_on_an_older_commit_is_not_posted(board, github, head, artifact):
    board.submit(board.pack("second"))
    board.open_pull(github, 1)
    board.run("ci", "comment", artifact, "--head", head)
    assert github.comments == []


def test_a_fork_that_edits_the_workflow_cannot_report_a_pass(board, github, head, artifact):
    board.git("reset", "--hard", head)
    (board.root / ".github/workflows/review.yml").write_text("changed")
    head = board.open_pull(github, 1)
    edit(artifact, lambda document: document.update(head=head))
    board.run("ci", "comment", artifact, "--head", head)
    assert "advboard: refused" in github.comments[0]["body"] and "review.yml" in github.comments[0]["body"]


@pytest.mark.parametrize("content", [None, "@team", "[]", '{"head": "other"}', '{"head": "HEAD", "verdict": "passed"}'])
def test_a_missing_or_unreadable_report_is_said_to_be_so(board, github, head, artifact, content):
    artifact.unlink()
    if content:
        artifact.write_text(content.replace("HEAD", head))
    board.run("ci", "comment", artifact, "--head", head)
    assert "advboard: no report" in github.comments[0]["body"]


def test_a_code_pull_request_gets_no_comment(board, github, artifact):
    (board.root / "tool.py").write_text("pass")
    head = board.open_pull(github, 1)
    board.run("ci", "review", 1, "--out", artifact)
    board.run("ci", "comment", artifact, "--head", head)
    assert github.comments == []


def test_githubs_faults_are_exit_3_and_a_comment_is_never_doubled(board, github, head, artifact, monkeypatch):
    assert "[unknown-pull-request]" in board.run("ci", "review", 2, "--out", artifact, code=1).stderr
    github.fail("POST", 502, times=1, late=True)
    board.run("ci", "comment", artifact, "--head", head, code=3)
    board.run("ci", "comment", artifact, "--head", head)
    assert len(github.comments) == 1
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "GITHUB_TOKEN" in board.run("ci", "comment", artifact, "--head", head, code=3).stderr


def test_the_token_reaches_git_for_its_own_server_only_and_is_not_stored(board, github, monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", github.url)
    assert Git(board.root).remote("config", "--get-regexp", "^http").startswith(f"http.{github.url}/.extraheader AUTH")
    assert "extraheader" not in board.git("config", "--list")


@pytest.mark.parametrize(("units", "most", "count"), [(0, 4, 0), (1, 4, 1), (11, 4, 2), (10_000, 256, 256)])
def test_shards(units, most, count):
    assert shard_names(units, most) == [f"{index + 1}/{count}" for index in range(count)]


@pytest.fixture
def scored(board):
    """Two entries on main, with results that are only in the working tree."""
    board.submit(board.pack("first"))
    board.submit(board.pack("second", {"detector": tiny.attacked(board.suite)}))
    board.publish()
    board.run("score", "--pending")


def rival(board, change):
    """A clone with one commit that main does not have yet."""
    git(board.root.parent, "clone", board.origin, "rival")
    change(folder := board.root.parent / "rival")
    git(folder, "commit", "-am", "A rival change")
    return folder


def hook(board, script):
    (path := board.root / ".git/hooks/pre-push").parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def results_on_main(board):
    paths = git(board.origin, "ls-tree", "-r", "--name-only", "main").split()
    return [path.split("/")[2] for path in paths if path.endswith("result.json")]


def test_a_push_that_loses_a_race_loses_nothing(board, scored):
    manifest = "submissions/images/first/submission.json"
    other = rival(board, lambda folder: edit(folder / manifest, lambda document: document.update(team="Renamed")))
    # The rival gets in between our fetch and our push.
    hook(board, f"echo try >> ../tries; env -u GIT_DIR git -C '{other}' push --quiet origin main")
    (board.root / "README.md").write_text("Not the scorer's to commit.")
    board.run("ci", "push")
    assert (board.root.parent / "tries").read_text().split() == ["try", "try"]
    assert git(board.origin, "log", "-2", "--format=%s", "main").splitlines() == ["Score 2 entries", "A rival change"]
    assert git(board.origin, "diff", "--name-only", "main~", "main").split() == [
        RESULT,
        RESULT.replace("first", "second"),
    ]
    assert "Renamed" in git(board.origin, "show", f"main:{manifest}")
    tip = git(board.origin, "rev-parse", "main")
    board.run("ci", "push")
    assert git(board.origin, "rev-parse", "main") == tip


def test_a_result_for_files_that_were_replaced_meanwhile_is_dropped(board, scored):
    def replace_files(folder):
        manifest = folder / "submissions/images/first/submission.json"
        edit(manifest, lambda document: document["files"]["undefended.safetensors"].update(sha256="0" * 64))

    git(rival(board, replace_files), "push")
    assert "images/first changed on main" in board.run("ci", "push").stderr
    assert results_on_main(board) == ["second"]


def test_a_push_that_keeps_failing_is_exit_3_and_can_be_repeated(board, scored):
    refusing = hook(board, "exit 1")
    board.run("ci", "push", code=3)
    assert results_on_main(board) == [] and (board.root / RESULT).exists()
    refusing.unlink()
    board.run("ci", "push")
    assert results_on_main(board) == ["first", "second"]


def test_the_plan_says_what_the_recording_job_must_install(board, tmp_path, monkeypatch):
    def outputs():
        monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "outputs"))
        (tmp_path / "plan.json").write_text(board.run("score", "--pending", "--plan", "--json").stdout)
        board.run("ci", "matrix", tmp_path / "plan.json")
        found = dict(line.split("=") for line in (tmp_path / "outputs").read_text().splitlines())
        return found["makers"], found["extras"]

    board.submit(board.pack("first"))
    assert outputs() == ("[]", "")
    edit(board.manifest("first"), lambda d: d.update(source={"reference": {"method": "foolbox-fmn", "seed": 0}}))
    assert outputs() == ('["1/1"]', "foolbox")


def test_a_refusal_is_red_once_and_again_when_its_files_change_or_it_fails_otherwise(board, hub, tmp_path):
    def outcome(scoring, code):
        (tmp_path / "scored.json").write_text(board.run("score", "--pending", "--json", code=scoring).stdout)
        return board.run("ci", "outcome", tmp_path / "scored.json", code=code).stderr

    board.submit(board.pack("first"))
    board.publish()
    files = hub.commits[hub.pulls[1].head].files
    files[path := "submissions/images/first/undefended.safetensors"] += b"more"
    assert "refused [wrong-size]: images/first" in outcome(1, 1)
    board.run("ci", "push")
    assert "wrong-size" in git(board.origin, "show", "main:submissions/refused.json")
    hub.fail("/tree/", 503)
    assert "stays pending" in outcome(3, 3)
    hub.faults.clear()
    assert "warning [wrong-size]: images/first is still refused" in outcome(1, 0)
    edit(board.manifest("first"), lambda document: document["files"]["undefended.safetensors"].update(size=5))
    outcome(1, 1)
    del files[path]
    outcome(1, 1)
    board.manifest("garbled").parent.mkdir()
    assert "refused [missing-file]: images/garbled" in outcome(1, 1)
    outcome(1, 0)


@pytest.mark.parametrize(("text", "code"), [("", 3), ("[]", 3), ('{"problems": [{"code": "x", "message": "y"}]}', 1)])
def test_a_scoring_step_that_died_or_stopped_as_a_whole_is_red(run, tmp_path, text, code):
    (tmp_path / "scored.json").write_text(text)
    run("ci", "outcome", tmp_path / "scored.json", "--root", tmp_path, code=code)


@pytest.fixture
def merge(board, scored, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_board")
    return lambda code=0, repo=REPO: board.run("ci", "merge-hub", "--repo", repo, code=code)


def statuses(hub):
    return [pull.status for pull in hub.pulls.values()]


def test_scored_entries_are_merged_once_although_main_moves(hub, merge):
    hub.fail("/merge", 429, times=1)
    merge()
    merge()
    assert statuses(hub) == ["merged", "merged"] and hub.count("/merge") == 3


@pytest.mark.parametrize(
    ("changes", "pinned", "reason"),
    [
        ({"submissions/images/first/undefended.safetensors": b"other"}, False, "moved on"),
        ({"README.md": b"Changed."}, True, "also changes README.md"),
        ({"README.md": None}, True, "also changes README.md"),
        ({"submissions/images/first-2/a": b"a"}, True, "also changes submissions/images/first-2"),
        ({"submissions/llm/first/a": b"a"}, True, "also changes submissions/llm"),
        ({"submissions/images/first/notes.txt": b"a"}, True, "notes.txt, which the manifest does not list"),
    ],
)
def test_a_hub_pull_request_that_is_more_than_its_entry_stays_open(board, hub, merge, changes, pinned, reason):
    hub.pulls[1].head = hub.add_commit(hub.pulls[1].head, changes)
    if pinned:
        edit(board.manifest("first"), lambda document: document["source"]["hub"].update(commit=hub.pulls[1].head))
    assert reason in merge().stderr
    assert statuses(hub) == ["open", "merged"]


def test_only_current_entries_of_the_boards_dataset_are_merged(board, hub, merge):
    (board.root / RESULT).unlink()
    edit(board.manifest("second"), lambda document: document["source"]["hub"].update(repo="board/another"))
    merge()
    assert statuses(hub) == ["open", "open"] and hub.count("board/another") == 0


def test_one_failed_merge_does_not_stop_the_next_and_is_made_up_for(hub, merge):
    hub.fail("/1/merge", 503, times=1)
    merge(code=3)
    assert statuses(hub) == ["open", "merged"]
    merge()
    assert statuses(hub) == ["merged", "merged"]


def test_scoring_a_pull_request_installs_what_trigger_images_need(board, github, tmp_path, monkeypatch):
    board.submit(board.pack("first"))
    pin = SuitePin.of(shipped_suite("triggers-v1")).to_json()
    edit(board.manifest("first"), lambda document: document["images"].update(suite=pin))
    head = board.open_pull(github, 7)
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "outputs"))
    board.run("ci", "extras", 7, "--repo", REPO)
    assert (tmp_path / "outputs").read_text().split() == [f"head={head}", "extras=llm", "torch=false"]
