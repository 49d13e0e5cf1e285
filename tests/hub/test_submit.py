import json

import pytest

from advboard.pack.upload import upload_files
from tests import tiny
from tests.hub.fake_hub import REPO, flipped
from tests.hub.support import edit
from validator.hub.fetch import fetch_files
from validator.records.entry import describe_files
from validator.tracks.registry import read_manifest

FILE = "submissions/images/first/undefended.safetensors"


def test_submit_opens_one_hub_pull_request_and_pins_its_commit(board, hub):
    packed = board.pack("first")
    result = board.submit(packed, "--link", "code=https://example.org/code")
    head = hub.pulls[1].head
    assert board.source("first") == {
        "repo": REPO,
        "commit": head,
        "path": "submissions/images/first",
        "pull_request": 1,
    }
    assert hub.commits[head].files[FILE] == (packed / "undefended.safetensors").read_bytes()
    assert FILE not in hub.commits[hub.main].files
    assert [path.name for path in board.manifest("first").parent.iterdir()] == ["submission.json"]
    assert read_manifest(board.manifest("first").parent).links == {"code": "https://example.org/code"}
    assert "add submissions/images/first/submission.json" in result.stdout


def test_a_second_run_uploads_nothing_and_keeps_the_details(board, hub):
    packed = board.pack("first")
    board.submit(packed, "--team", "Lab B")
    before = board.manifest("first").read_bytes()
    assert "Nothing new to upload" in board.submit(packed).stdout
    assert board.manifest("first").read_bytes() == before
    assert hub.count("POST .*/commit/") == 1


def test_a_lost_answer_opens_no_second_pull_request(board, hub):
    packed = board.pack("first")
    hub.fail("POST .*/commit/", 504, times=1, late=True)
    assert "HTTP 504" in board.submit(packed, code=3).stderr
    assert not board.manifest("first").parent.exists()
    board.submit(packed)
    assert list(hub.pulls) == [1]
    assert board.source("first")["commit"] == hub.pulls[1].head


def test_another_users_pull_request_is_not_taken_over(board, hub, monkeypatch):
    packed = board.pack("first")
    board.submit(packed)
    board.manifest("first").unlink()
    monkeypatch.setenv("HF_TOKEN", "hf_bob")
    board.submit(packed)
    assert hub.pulls[board.source("first")["pull_request"]].author == "bob"


@pytest.mark.parametrize("route", ["whoami", "/discussions", "/tree/", "/preupload/", "PUT", "/commit/"])
def test_a_429_is_waited_out(board, hub, route):
    hub.fail(route, 429, times=2)
    board.submit(board.pack("first"))
    assert hub.faults[0].times == 0
    assert list(hub.pulls) == [1]


@pytest.mark.parametrize("route", [".", "/discussions", "PUT", "/commit/"])
def test_a_lasting_503_is_exit_3_and_the_next_run_completes(board, hub, route):
    packed = board.pack("first")
    hub.fail(route, 503)
    board.submit(packed, code=3)
    assert not board.manifest("first").parent.exists()
    hub.faults.clear()
    board.submit(packed)
    assert list(hub.pulls) == [1]


@pytest.mark.parametrize("token", ["", "hf_expired"])
def test_a_missing_or_bad_token_says_how_to_log_in(board, hub, monkeypatch, token):
    monkeypatch.setenv("HF_TOKEN", token)
    result = board.submit(board.pack("first"), code=1)
    assert "[no-token]" in result.stderr and "hf auth login" in result.stderr
    assert not hub.pulls and not board.manifest("first").parent.exists()


def test_an_unknown_dataset_is_refused(board):
    assert "[unknown-dataset]" in board.run("submit", board.pack("first"), "--repo", "board/typo", code=1).stderr


def test_a_dry_run_needs_no_token_and_touches_nothing(board, hub, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    assert "undefended.safetensors" in board.submit(board.pack("first"), "--dry-run").stdout
    assert hub.log == [] and board.git("status", "--porcelain", "submissions") == ""


@pytest.mark.parametrize(
    "args",
    [
        ("--repo", "no-owner"),
        ("--link", "paper=ftp://example.org"),
        ("--id", "../../outside"),
        ("--id", "Upper"),
        ("--maintainer", "two words"),
        ("--claim", "undefended=45"),
        ("--seconds", "inf"),
    ],
)
def test_bad_details_are_refused_before_any_upload(board, hub, args):
    board.submit(board.pack("first"), *args, code=1)
    assert hub.log == [] and board.git("status", "--porcelain", "submissions") == ""


def test_images_over_the_bound_are_not_uploaded(board, hub):
    board.submit(board.pack("first", {"undefended": tiny.attacked(board.suite, levels=9)}), code=1)
    assert hub.log == []


def test_a_terminal_is_asked_for_what_is_missing_until_it_is_valid(board, monkeypatch):
    monkeypatch.setattr("advboard.cli.submit._on_terminal", lambda: True)
    answers = ["Lab C", "@alice, bob", "not a link", "https://example.org/paper", "", "all", "white-box", "nan", "12"]
    board.submit(board.pack("first", team=None, maintainers=()), input="\n".join(answers) + "\n")
    details = read_manifest(board.manifest("first").parent)
    assert (details.team, details.maintainers, details.access) == ("Lab C", ("alice", "bob"), "white-box")
    assert (details.links, details.cost) == ({"paper": "https://example.org/paper"}, {"seconds": 12})


def test_without_a_terminal_missing_details_are_warnings(board):
    result = board.submit(board.pack("first", team=None, maintainers=()))
    assert "warning [no-maintainers]" in result.stderr and "--team" in result.stderr


def test_another_teams_entry_is_not_overwritten(board):
    board.submit(board.pack("first"))
    before = board.manifest("first").read_bytes()
    other = board.pack("first", {"noisy": tiny.attacked(board.suite)}, team="Lab B", maintainers=("bob",))
    assert "[id-taken]" in board.submit(other, code=1).stderr
    assert board.manifest("first").read_bytes() == before
    board.submit(other, "--id", "second")
    assert board.source("second")["path"] == "submissions/images/second"


def test_an_update_replaces_the_files_and_drops_the_old_claims(board, hub):
    board.submit(board.pack("first", claimed={"undefended": 0.4}, description="Kept."))
    hub.main, hub.pulls[1].status = hub.pulls[1].head, "merged"
    board.submit(board.pack("first", {"noisy": tiny.attacked(board.suite)}))
    assert sorted(hub.commits[hub.pulls[2].head].files) == ["README.md", "submissions/images/first/noisy.safetensors"]
    details = read_manifest(board.manifest("first").parent)
    assert (details.claimed, details.description) == ({}, "Kept.")


def test_files_that_main_already_has_pin_main(board, hub):
    packed = board.pack("first")
    hub.main = hub.add_commit(hub.main, {FILE: (packed / "undefended.safetensors").read_bytes()})
    board.submit(packed)
    assert board.source("first") == {"repo": REPO, "commit": hub.main, "path": "submissions/images/first"}


def test_a_reference_attacks_output_becomes_an_ordinary_entry(board):
    packed = board.pack("first")
    edit(packed / "submission.json", lambda d: d.update(source={"reference": {"method": "pgd", "seed": 0}}))
    board.submit(packed)
    assert list(json.loads(board.manifest("first").read_text())["source"]) == ["hub"]


def test_many_small_files_go_in_short_commits_to_one_pull_request_even_if_cut_off(board, hub, tmp_path):
    files = tmp_path / "many"
    files.mkdir()
    for index in range(120):
        (files / f"{index}.txt").write_text(f"file {index}")
    manifest = read_manifest(board.pack("first")).replace(files=describe_files(files))
    hub.fail("/commit/refs", 503, times=1)
    with pytest.raises(Exception, match="HTTP 503"):
        upload_files(manifest, files, REPO)
    source = upload_files(manifest, files, REPO)
    assert (list(hub.pulls), source.commit) == ([1], hub.pulls[1].head)
    assert len(hub.commits[source.commit].files) == 121
    assert hub.count("/commit/") == 3


def test_submitting_again_mends_a_vanished_commit_or_an_altered_file(board, hub):
    packed = board.pack("first")
    board.submit(packed)
    del hub.commits[hub.pulls[1].head]
    board.submit(packed)
    files = hub.commits[hub.pulls[2].head].files
    files[FILE] = flipped(files[FILE])
    board.submit(packed)
    fetched = fetch_files(read_manifest(board.manifest("first").parent))
    assert (fetched / "undefended.safetensors").read_bytes() == (packed / "undefended.safetensors").read_bytes()


def test_withdraw_and_undo(board):
    board.submit(board.pack("first"))
    before = board.manifest("first").read_bytes()
    board.run("withdraw", "first", "--reason", "A bug in our attack.")
    assert read_manifest(board.manifest("first").parent).withdrawn == "A bug in our attack."
    board.run("withdraw", "images/first", "--undo")
    assert board.manifest("first").read_bytes() == before
    assert "[unknown-entry]" in board.run("withdraw", "nobody", code=1).stderr
    board.run("withdraw", "first", "--reason", "two\nlines", code=1)
    assert board.manifest("first").read_bytes() == before
