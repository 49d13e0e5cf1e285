"""A record goes to whoever's file reached the Hub first, whatever the order of merging and scoring."""

from collections import Counter

import pytest

from tests import tiny
from tests.hub.support import edit


@pytest.fixture
def submit(board, monkeypatch):
    def submitted(name, user, image_sets):
        monkeypatch.setenv("HF_TOKEN", f"hf_{user}")
        board.submit(board.pack(name, image_sets, team=user, maintainers=(user,)))

    return submitted


def holders(board):
    rows = board.run("records", board.suite.id, "--defense", "undefended", "--json").json
    return Counter(row["holder"] for row in rows if row["holder"])


def ranks(board):
    return {row["id"]: row["rank"] or row["unranked"] for row in board.run("table", board.suite.id, "--json").json}


def test_a_copy_that_is_scored_first_gets_no_record(board, submit):
    submit("original", "alice", {"undefended": tiny.attacked(board.suite)})
    submit("aaa-copy", "bob", {"undefended": tiny.attacked(board.suite)})
    board.run("score", "--pending")
    assert holders(board) == {"original": 20}
    assert ranks(board) == {"original": 1, "aaa-copy": "combined from the images of original"}


@pytest.mark.parametrize("scored_before", [True, False])
def test_a_file_that_an_update_leaves_unchanged_keeps_its_time(board, submit, scored_before):
    first = {"undefended": tiny.attacked(board.suite, 12)}
    submit("original", "alice", first)
    if scored_before:
        board.run("score", "--pending")
    submit("copy", "bob", first)
    board.run("score", board.manifest("copy").parent)
    board.publish()
    submit("original", "alice", {**first, "detector": tiny.attacked(board.suite, 3, levels=7)})

    entry = board.review("--json").json["entries"][0]
    assert {copy["first"] for copy in entry["copies"]["shown"] if copy["defense"] == "undefended"} == {"this"}
    assert ["undefended", 12, "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11"] in entry["records"]["defenses"]
    board.run("score", "--pending")
    assert holders(board) == {"original": 12}


def test_the_best_of_two_teams_files_is_listed_as_combined(board, submit, monkeypatch, tmp_path):
    left, right = tiny.attacked(board.suite, 10), tiny.attacked(board.suite, 16, levels=7)
    right[:10] = tiny.clean(board.suite)[:10]
    submit("left", "alice", {"undefended": left})
    submit("right", "bob", {"undefended": right})
    board.run("score", "--pending")
    board.publish()
    files = [f"undefended={tmp_path / 'packed' / name / 'undefended.safetensors'}" for name in ("left", "right")]
    board.run("pack", "images", board.suite.id, *files, "--best", "--name", "both", "--out", tmp_path / "both")
    monkeypatch.setenv("HF_TOKEN", "hf_carol")
    board.submit(tmp_path / "both", "--maintainer", "carol")
    assert "combined from the images of left, right" in board.review(author="carol").stdout
    board.run("score", "--pending")
    assert ranks(board) == {"left": 1, "right": 2, "both": "combined from the images of left, right"}
    assert holders(board) == {"left": 10, "right": 6}


@pytest.mark.parametrize("number", [1, 99])
def test_naming_another_pull_request_gains_no_earlier_time(board, submit, number):
    submit("original", "alice", {"undefended": tiny.attacked(board.suite)})
    submit("copy", "bob", {"undefended": tiny.attacked(board.suite)})
    edit(board.manifest("copy"), lambda document: document["source"]["hub"].update(pull_request=number))
    board.run("score", "--pending")
    assert holders(board) == {"original": 20}


def test_an_entry_waits_if_the_hub_cannot_say_when_it_came(board, submit, hub):
    submit("original", "alice", {"undefended": tiny.attacked(board.suite)})
    hub.fail("/discussions/1$", 503)
    assert [item["entry"] for item in board.run("score", "--pending", "--json", code=3).json["failed"]] == [
        "images/original"
    ]
