"""`submit --pull-request` and `withdraw --pull-request`, from a folder that is no clone."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests import tiny
from tests.hub.fake_github import REPOSITORY
from tests.hub.fake_hub import REPO

PATH = "submissions/images/first/submission.json"


@pytest.fixture
def submit(board, run, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")

    def call(*args, count=12, to=REPOSITORY, code=0):
        packed = board.pack("first", {"undefended": tiny.attacked(board.suite, count)}, maintainers=())
        options = "--repo", REPO, "--pull-request", to, "--suite", board.suite.folder
        return run("submit", packed, *options, *args, code=code)

    yield call
    assert not list((tmp_path / "elsewhere").iterdir())


def proposed(forge):
    return json.loads(forge.git("show", f"{forge.refs[forge.pulls[-1]['head']]}:{PATH}"))


def test_it_says_its_plan_opens_one_pull_request_and_that_passes_the_review(board, hub, forge, submit):
    assert "Fork board/site as alice" in submit("--dry-run").stdout
    assert forge.count("POST|PATCH") == 0 and hub.log == []
    forge.fail("GET /repos/alice/site-1/git/commits/", 409, times=2)
    said = submit("--team", "Zürich").stdout
    assert (
        said.index("This will:") < said.index("The files are in") < said.index("Opened https://git.example.org/pull/1")
    )
    assert (proposed(forge)["team"], proposed(forge)["maintainers"]) == ("Zürich", ["alice"])
    forge.git("update-ref", "refs/pull/1/head", forge.refs["alice:advboard/images/first"])
    board.git("fetch", "origin", "refs/pull/1/head")
    board.run("review", "--head", "FETCH_HEAD", "--author", "alice", "--repo", REPO, "--no-score")

    forge.log.clear()
    assert "Nothing has changed" in submit("--team", "Zürich").stdout and forge.count("POST|PATCH") == 0
    assert "Updated https://git.example.org/pull/1" in submit("--description", "Now with words.").stdout
    assert (len(forge.pulls), len(hub.pulls), proposed(forge)["description"]) == (1, 1, "Now with words.")


@pytest.mark.slow
@pytest.mark.parametrize("step", ["git/refs", "pulls"])
def test_a_lost_answer_doubles_nothing(hub, forge, submit, step):
    forge.fail(f"POST .*/{step}", 502, times=1, late=True)
    assert "same command again" in submit(code=3).stderr
    submit()
    assert (len(forge.pulls), len(hub.pulls)) == (1, 1)


@pytest.mark.slow
def test_only_its_maintainer_updates_or_withdraws_a_merged_entry(hub, forge, submit, run, monkeypatch):
    submit()
    forge.merge()
    assert "Nothing has changed" in submit().stdout
    submit(count=13)
    forge.merge()
    run("withdraw", "first", "--pull-request", REPOSITORY, "--reason", "A bug.")
    assert [pull["title"].split()[0] for pull in forge.pulls] == ["Add", "Update", "Withdraw"]
    assert proposed(forge)["withdrawn"] == "A bug."
    monkeypatch.setenv("GH_TOKEN", "bob")
    assert "[id-taken]" in submit("--update", count=14, code=1).stderr
    assert "[not-maintainer]" in run("withdraw", "images/first", "--pull-request", REPOSITORY, code=1).stderr
    assert "[unknown-entry]" in run("withdraw", "llm/first", "--pull-request", REPOSITORY, code=1).stderr
    assert (len(forge.pulls), len(hub.pulls)) == (3, 2)


def test_the_boards_owner_needs_no_fork(forge, submit, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "board")
    assert "Fork" not in submit().stdout and forge.pulls[0]["head"] == "board:advboard/images/first"


def test_nothing_is_uploaded_for_a_pull_request_that_cannot_be_opened(hub, forge, submit, monkeypatch):
    assert "[unknown-repository]" in submit(to="board/typo", code=1).stderr
    assert "[not-maintainer]" in submit("--maintainer", "bob", code=1).stderr
    submit(to="https://git.example.org/board/site", code=2)
    forge.fail("/user", 401)
    assert "gh auth login" in submit(code=1).stderr
    monkeypatch.delenv("GH_TOKEN")
    monkeypatch.setenv("PATH", "")
    assert "is not installed" in submit(code=1).stderr
    assert hub.log == []


@pytest.mark.skipif(not shutil.which("gh"), reason="needs GitHub's gh on the PATH")
def test_the_login_of_gh_is_used_and_only_for_its_own_server(forge, submit, monkeypatch):
    monkeypatch.delenv("GH_TOKEN")
    hosts = Path(os.environ["GH_CONFIG_DIR"], "hosts.yml")
    hosts.with_name("config.yml").write_text('version: "1"\n')
    hosts.write_text("git.example.org:\n  oauth_token: bob\n")
    assert "gh auth login" in submit("--dry-run", code=1).stderr and forge.log == []
    hosts.write_text("127.0.0.1:\n  oauth_token: carol\n")
    assert "Fork board/site as carol" in submit("--dry-run").stdout
