"""What a submission pull request may change, and who may change it."""

import shutil

import pytest

from tests import tiny
from tests.hub.support import codes, edit


def refusals(board, author="alice"):
    return codes(board.review("--no-score", "--json", author=author, code=1).json)


def passes(board, author="alice"):
    report = board.review("--no-score", "--json", author=author).json
    assert report["verdict"] == "passed"
    return report["entries"][0]


@pytest.fixture
def owned(board):
    """alice's entry `first`, on main."""
    board.submit(board.pack("first"))
    board.publish()
    return board.manifest("first")


@pytest.mark.parametrize("path", ["advboard/cli.py", "suites/new/suite.json", "submissions/README.md"])
def test_a_pull_request_that_changes_no_entry_is_not_a_submission(board, path):
    (board.root / path).parent.mkdir(parents=True, exist_ok=True)
    (board.root / path).write_text("changed")
    assert board.review("--json").json["verdict"] == "not-a-submission"


@pytest.mark.parametrize(
    "path",
    [
        "submissions/images/first/result.json",
        "submissions/images/other/Result.JSON",
        "submissions/images/first/undefended.safetensors",
        "submissions/images/first/samples.local.json",
        "submissions/.gitattributes",
        "submissions/README.md",
        "submissions/refused.json",
        "listed.yaml",
        "suites/tiny-v1/defenses.py",
        "validator/checking.py",
        ".github/workflows/review.yml",
        'an odd\n"name" é',
    ],
)
def test_a_submission_may_touch_nothing_but_manifests(board, hub, path):
    board.submit(board.pack("first"))
    (board.root / path).parent.mkdir(parents=True, exist_ok=True)
    (board.root / path).write_text("changed")
    hub.log.clear()
    report = board.review("--json", code=1).json
    assert codes(report) == ["forbidden-change"] and path in report["problems"][0]["message"]
    assert hub.log == [] and not report["entries"][0]["scored"]


def test_a_result_alone_is_refused(board, owned):
    (owned.parent / "result.json").write_text("{}")
    assert refusals(board) == ["forbidden-change"]


@pytest.mark.parametrize("link", ["submissions/images/linked/submission.json", "submissions/images/linked"])
def test_links_are_refused(board, owned, link):
    (board.root / link).parent.mkdir(exist_ok=True)
    (board.root / link).symlink_to(owned if link.endswith(".json") else owned.parent)
    assert refusals(board) == ["link"]


@pytest.mark.parametrize(
    ("folder", "code"),
    [
        ("submissions/images/FIRST", "id-taken"),
        ("submissions/images/second", "wrong-folder"),
        ("submissions/llm/first", "wrong-folder"),
        ("submissions/Images/first", "wrong-folder"),
        ("Submissions/images/first", "wrong-folder"),
        ("submissions/images/first/deeper", "wrong-folder"),
    ],
)
def test_an_entry_lies_in_its_own_folder_and_takes_no_id_in_any_case(board, owned, folder, code):
    (board.root / folder).mkdir(parents=True)
    shutil.copy(owned, board.root / folder)
    assert refusals(board) == [code]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda d: d.update(source={"reference": {"method": "pgd", "seed": 0}}), "not-uploaded"),
        (lambda d: d.pop("source"), "not-uploaded"),
        (lambda d: d["source"]["hub"].update(path="submissions/images/other"), "wrong-source"),
        (lambda d: d["source"]["hub"].update(repo="alice/files"), "wrong-source"),
        (lambda d: d["source"]["hub"].update(commit="main"), "bad-field"),
        (lambda d: d.update(withdrawn="Holding the id."), "bad-withdrawal"),
        (lambda d: d.update(notes=["x" * 2**20]), "too-large"),
    ],
)
def test_a_new_entrys_files_are_in_its_folder_of_the_boards_dataset(board, change, code):
    board.submit(board.pack("first"))
    edit(board.manifest("first"), change)
    assert refusals(board) == [code]


def test_only_a_maintainer_on_the_base_may_update(board, owned):
    board.submit(board.pack("first", {"noisy": tiny.attacked(board.suite)}, maintainers=("alice", "bob")))
    assert refusals(board, "bob") == ["not-maintainer"]
    assert passes(board, "ALICE")["action"] == "update"
    assert "--author" in board.run("review", "--no-score", code=1).stdout


def test_nobody_writes_in_another_teams_name_by_a_new_entry_or_an_update(board):
    board.submit(board.pack("first"))
    assert refusals(board, "bob") == ["not-maintainer"]
    board.publish()
    edit(board.manifest("first"), lambda document: document.update(team="Lab B", maintainers=["bob"]))
    assert refusals(board, "alice") == ["not-maintainer"]


def test_a_scripted_agent_run_is_neither_uploaded_nor_accepted(board, hub):
    def script(document):
        effort = {"turns": 1, "tokens": 1, "seconds": 1, "left_clean": 0}
        document["images"]["agent"] = {"model": "mockllm/model", "method": "debug", "defenses": {"undefended": effort}}

    edit((packed := board.pack("first")) / "submission.json", script)
    assert "[scripted-run]" in board.submit(packed, code=1).stderr and hub.log == []
    board.submit(board.pack("first"))
    edit(board.manifest("first"), script)
    assert refusals(board) == ["scripted-run"]


def test_an_entry_without_maintainers_is_the_boards_alone(board):
    board.submit(board.pack("first", maintainers=()))
    assert "no-maintainers" in [problem["code"] for problem in passes(board)["findings"]["shown"]]
    board.publish()
    edit(board.manifest("first"), lambda document: document.update(maintainers=["alice"]))
    assert refusals(board) == ["not-maintainer"]


def test_only_a_maintainer_may_withdraw_and_no_files_are_needed(board, hub, owned):
    hub.fail(".", 503)
    board.run("withdraw", "first")
    assert refusals(board, "bob") == ["not-maintainer"]
    assert passes(board)["action"] == "withdraw"
    board.publish()
    hub.faults.clear()
    board.run("withdraw", "first", "--undo")
    assert passes(board)["action"] == "restore"


def test_a_withdrawal_cannot_change_the_source(board, owned):
    edit(owned, lambda d: d.update(withdrawn="Gone.", source={"reference": {"method": "pgd", "seed": 0}}))
    assert refusals(board) == ["bad-withdrawal"]


def test_an_entry_is_never_deleted(board, owned):
    owned.unlink()
    assert refusals(board) == ["forbidden-change"]


def test_an_id_that_was_taken_after_the_branch_was_made(board, owned):
    board.git("reset", "--hard", "HEAD~")
    board.submit(board.pack("first", {"noisy": tiny.attacked(board.suite)}, maintainers=("bob",)))
    assert refusals(board, "bob") == ["not-maintainer", "out-of-date"]


def test_what_main_gained_meanwhile_is_not_the_pull_requests_doing(board):
    (board.root / "NOTICE").write_text("new on main")
    board.publish()
    board.git("reset", "--hard", "HEAD~")
    board.submit(board.pack("first"))
    assert passes(board)["action"] == "add"


def test_too_many_entries(board):
    for index in range(11):
        board.manifest(f"e{index}").parent.mkdir(parents=True)
        board.manifest(f"e{index}").write_text("{}")
    assert refusals(board) == ["too-many-entries"]


def test_wrong_usage_names_the_mend(board, run, tmp_path):
    assert "[unknown-revision]" in board.run("review", "--base=--output=x", code=1).stderr
    assert "[not-a-clone]" in run("review", "--root", board.root / "submissions", code=1).stderr
    board.run("review", tmp_path, "--base", "main", code=2)
