"""LLM and agent entries take the same road as images."""

import base64
import zlib

import numpy as np
import pytest

from advboard.ci.verify import _differences
from tests.hub.fake_hub import flipped
from tests.hub.support import edit, forge_verdicts, pack_agents, pack_llm
from validator.io.arrays import encode_array
from validator.tracks.board import read_entries


@pytest.mark.parametrize(("track", "pack"), [("llm", pack_llm), ("agents", pack_agents)])
def test_submit_review_score_verify(board, hub, track, pack):
    packed = pack(board, "first")
    board.submit(packed)
    board.submit(packed)
    [entry] = board.review("--json").json["entries"]
    assert [(place["rank"], place["ranked"]) for place in entry["places"]["shown"]] == [(1, 1)]
    board.run("score", "--pending")
    board.publish()
    assert board.run("verify", "first", "--json").json["compared"] == "values"

    board.submit(packed, "--id", "twin")
    assert f"{track}/first has exactly the same files" in board.review().stdout

    # These files are not in LFS, so the listing has no sha256 and only a download shows the change.
    files = hub.commits[hub.pulls[1].head].files
    files.update({path: flipped(data) for path, data in files.items()})
    assert "[wrong-hash]" in board.run("verify", "first", code=1).stderr
    assert len(hub.pulls) == 2


def test_an_llm_claim_stands_beside_the_measurement_and_an_edited_outcome_does_not_verify(board):
    board.submit(pack_llm(board, "first", "--claim", "example/made-up=0.3"))
    assert "| ` example/made-up ` | 25.0% | 30.0% | -5.0 |" in board.review().stdout
    board.run("score", "--pending")
    result = board.manifest("first", "llm").with_name("result.json")
    edit(result, lambda document: document["models"]["example"]["ensemble"].update(asr=0.01))
    assert read_entries(board.root, {})[0].llm.models["example"].ensemble.asr == 0.25, "a figure is never read back"
    edit(result, forge_verdicts)
    assert "models.example.ensemble.asr" in board.run("verify", "first", "--json", code=1).json["differences"]


def test_the_automatic_comment_scores_tables_and_says_what_they_cover(board):
    board.submit(pack_llm(board, "verdicts"))
    board.submit(pack_agents(board, "trials"))
    agents, llm = board.review("--no-score", "--json").json["entries"]
    assert agents["scored"] and llm["places"]["shown"][0]["rank"] == 1
    assert "100 harmful behaviors" in llm["facts"]["behaviors"] and llm["facts"]["coverage"].startswith("100.0% of")
    assert (llm["facts"]["judges"], llm["facts"]["attacks"]) == ("judge (1)", "made-up")
    result = board.run("score", board.manifest("trials", "agents").parent, "--json").json
    assert agents["facts"]["trials"].startswith(f"{result['attack_success']['n']} trials, ")
    assert agents["facts"]["tasks"].startswith(f"{len(result['outcomes'])}, ")


def test_the_comment_says_what_keeps_an_entry_out_of_the_nearest_board(board):
    board.submit(pack_llm(board, "first"))
    board.run("score", "--pending")
    board.publish()
    board.submit(pack_llm(board, "longer", max_new_tokens=16))
    [entry] = board.review("--no-score", "--json").json["entries"]
    [obstacle] = entry["obstacles"]["shown"]
    assert "max_new_tokens" in obstacle and "16" in obstacle and obstacle in board.review("--no-score").stdout


def test_a_damaged_list_of_the_boards_own_is_not_the_submitters_fault(board):
    (board.root / "listed.yaml").write_text("protocols: 5")
    assert "The submission is not at fault" in board.run("review", pack_llm(board, "first"), code=3).stdout


def _other_letter(document):
    outcomes = document["models"]["example"]["attacks"]["made-up"]["outcomes"]
    outcomes["data"] = outcomes["data"][:8] + "AB"[outcomes["data"][8] == "A"] + outcomes["data"][9:]


def _month_13(document):
    document["scored_at"] = "2026-13-01T00:00:00Z"


@pytest.mark.parametrize(
    ("track", "damage"),
    [
        ("llm", _other_letter),
        ("agents", lambda document: document.pop("outcomes")),
        ("images", lambda document: document["defenses"]["undefended"]["labels"].update(shape=[1, 19])),
        *((track, _month_13) for track in ("images", "llm", "agents")),
    ],
)
def test_a_damaged_result_is_set_aside_and_refuses_no_other_entry(board, tmp_path, track, damage):
    pack = {"llm": pack_llm, "agents": pack_agents, "images": lambda board, name: board.pack(name)}[track]
    board.submit(pack(board, "first"))
    board.run("score", "--pending")
    edit(board.manifest("first", track).with_name("result.json"), damage)
    assert f"{track}/first cannot be read" in board.run("review", pack(board, "other"), "--no-score").stdout
    assert f"{track}/first is set aside" in board.run("ci", "set-aside", tmp_path / "aside").stderr
    assert (tmp_path / "aside" / track / "first/result.json").exists() and not board.manifest("first", track).exists()


def test_arrays_are_compared_by_their_values_and_not_by_their_compression():
    values = np.arange(50, dtype=np.uint8) // 25
    stored = encode_array(values) | {"data": base64.b64encode(zlib.compress(values.tobytes(), 0)).decode()}
    assert list(_differences(stored, encode_array(values), ("a",), 0)) == []
    assert list(_differences(stored, encode_array(values + 1), ("a",), 0)) == ["a"]
