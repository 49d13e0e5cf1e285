"""`check` and `score` on a manifest whose files are on the Hub."""

import socket
import threading

import pytest

from tests import tiny
from tests.hub.fake_hub import FakeHub, flipped
from tests.hub.support import edit
from validator.hub.fetch import fetch_files
from validator.tracks.registry import read_manifest

FILE = "submissions/images/first/undefended.safetensors"


@pytest.fixture
def entry(board, hub, monkeypatch):
    board.submit(board.pack("first"))
    monkeypatch.delenv("HF_TOKEN")
    hub.log.clear()
    return board.manifest("first").parent


@pytest.fixture
def stored(entry, hub):
    return hub.commits[hub.pulls[1].head].files


def refusals(board, entry):
    return [problem["code"] for problem in board.run("check", entry, "--json", code=1).json["problems"]]


def test_files_are_fetched_once_without_a_token_and_scored(board, hub, entry):
    board.run("check", entry)
    assert board.run("score", entry, "--json").json["defenses"]["undefended"]["robust_accuracy"] == 8 / 20
    assert hub.count("GET .*/resolve/") == 1
    assert [path.is_symlink() for path in fetch_files(read_manifest(entry)).iterdir()] == [False]


def test_a_paged_listing_is_read_to_its_end(board, hub):
    board.submit(board.pack("first", dict.fromkeys(board.suite.defenses, tiny.attacked(board.suite))))
    hub.page_size = 1
    hub.log.clear()
    board.run("check", board.manifest("first"))
    assert hub.count("/tree/") == 3


@pytest.mark.parametrize(
    ("change", "code"),
    [(flipped, "wrong-hash"), (lambda data: data + b"more", "wrong-size"), (None, "missing-file")],
)
def test_an_altered_or_missing_file_is_refused_before_any_download(board, hub, entry, stored, change, code):
    data = stored.pop(FILE)
    if change:
        stored[FILE] = change(data)
    assert refusals(board, entry) == [code]
    assert hub.count("/resolve/") == 0


def test_a_bit_flipped_on_the_way_costs_one_more_download(board, hub, entry):
    hub.flips = [-1]
    board.run("check", entry)
    assert hub.count("GET .*/resolve/") == 2


def test_damage_twice_on_the_way_is_not_the_submitters_fault(board, hub, entry):
    hub.flips = [-1, -2]
    board.run("check", entry, code=3)
    board.run("check", entry)


def test_the_same_wrong_bytes_twice_are_an_altered_file_and_are_not_cached(board, hub, entry):
    hub.flips = [-1, -1]
    assert refusals(board, entry) == ["wrong-hash"]
    board.run("check", entry)


def test_a_damaged_cache_is_fetched_again(board, entry, stored):
    cached = fetch_files(read_manifest(entry)) / "undefended.safetensors"
    cached.write_bytes(flipped(cached.read_bytes()))
    board.run("check", entry)
    assert cached.read_bytes() == stored[FILE]


def test_a_vanished_commit_is_refused_even_with_its_files_in_the_cache(board, hub, entry):
    board.run("check", entry)
    del hub.commits[hub.pulls[1].head]
    assert refusals(board, entry) == ["missing-commit"]


def test_a_merged_entry_outlives_its_pinned_commit_while_main_has_its_files(board, hub, entry, stored):
    hub.main = hub.add_commit(hub.main, stored)
    del hub.commits[hub.pulls[1].head]
    assert board.run("score", entry, "--json").json["defenses"]["undefended"]["robust_accuracy"] == 8 / 20
    board.run("verify", "first")
    hub.fail("/tree/main", 503)
    board.run("check", entry, code=3)
    hub.faults.clear()
    hub.main = hub.add_commit(hub.main, {FILE: flipped(stored[FILE])})
    assert refusals(board, entry) == ["missing-commit"]


@pytest.mark.parametrize("repo", ["board/gone", "board/not--a-name"])
def test_an_unknown_dataset_is_refused(board, entry, repo):
    edit(entry / "submission.json", lambda document: document["source"]["hub"].update(repo=repo))
    assert refusals(board, entry) == ["unknown-dataset"]


@pytest.mark.parametrize("route", ["/tree/", "HEAD .*/resolve/", "GET .*/resolve/"])
def test_a_429_is_waited_out(board, hub, entry, route):
    hub.fail(route, 429, times=2)
    board.run("check", entry)
    assert hub.faults[0].times == 0


@pytest.mark.parametrize("route", ["/tree/", "HEAD .*/resolve/", "GET .*/resolve/"])
@pytest.mark.parametrize("status", [403, 429, 503])
def test_a_lasting_outage_is_exit_3_and_the_entry_stays_pending(board, hub, entry, route, status):
    hub.fail(route, status)
    result = board.run("score", "--pending", "--json", code=3)
    assert result.json["refused"] == [] and f"HTTP {status}" in result.json["failed"][0]["message"]
    assert ("token" in result.json["failed"][0]["message"]) == (status == 403)
    assert not (entry / "result.json").exists()
    hub.faults.clear()
    assert board.run("score", "--pending", "--json").json["scored"] == ["images/first"]


def test_a_listing_that_never_answers_is_an_outage(board, hub, entry, monkeypatch):
    release, original = threading.Event(), hub.tree
    monkeypatch.setattr(hub, "tree", lambda *args: release.wait(30) and original(*args))
    monkeypatch.setattr("validator.hub.client.DEADLINE", 0.2)
    try:
        assert "TimeoutError" in board.run("check", entry, code=3).stderr
    finally:
        release.set()


def test_these_tests_reach_only_the_servers_of_their_fixtures():
    other = FakeHub()
    try:
        with pytest.raises(SystemExit, match="tried to reach"):
            socket.create_connection(other.http.server_address)
    finally:
        other.close()
