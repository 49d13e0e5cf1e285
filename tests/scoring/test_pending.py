import json
import re
import shutil

import pytest

from tests import tiny
from tests.scoring.support import FAULTY, add_entry, forget_results, result_of
from validator.errors import Refused
from validator.records.entry import MANIFEST, Source
from validator.suites.catalog import list_suites
from validator.tracks.board import find_entry, read_entries
from validator.tracks.registry import read_manifest


def statuses(board):
    return {entry.manifest.id: entry.status for entry in read_entries(board, list_suites(board))}


def pending(run, board, *flags, code=0):
    return run("score", "--pending", "--root", board, "--json", *flags, code=code).json


def test_each_official_run_records_a_fresh_seed(run, board, tiny_suite):
    entry = add_entry(board, tiny_suite, "first", 5)
    first = pending(run, board)
    assert (first["scored"], result_of(entry)["seed"]) == (["images/first"], first["seed"])
    assert pending(run, board)["scored"] == []
    forget_results(board)
    assert pending(run, board)["seed"] != first["seed"]


def test_one_bad_entry_never_blocks_the_others(run, board, tiny_suite):
    faulty = tiny.make_suite(board / "suites" / "faulty-v1", FAULTY, ("undefended", "faulty"))
    entries = board / "submissions" / "images"
    tiny.pack(entries / "a-crash", faulty, {"faulty": tiny.attacked(faulty, 1, 2)})
    tiny.pack(entries / "b-over", tiny_suite, {"undefended": tiny.attacked(tiny_suite, 1, 9)})
    (add_entry(board, tiny_suite, "c-torn", 1) / "submission.json").write_text("{")
    tiny.pack(entries / "d-gap", faulty, {"undefended": tiny.attacked(faulty, 1, 1)})
    add_entry(board, tiny_suite, "e-fine", 5)
    report = pending(run, board, "--transfer", code=3)
    assert report["scored"] == ["images/d-gap", "images/e-fine"]
    assert sorted(item["entry"] for item in report["refused"]) == ["images/b-over", "images/c-torn"]
    assert [item["entry"] for item in report["failed"]] == ["images/a-crash"]
    assert result_of(entries / "d-gap")["transfer"] == {"undefended": {"undefended": 1}}


def test_an_unfinished_runs_seed_is_kept_unless_an_entry_came_later(run, board, tiny_suite):
    add_entry(board, tiny_suite, "first", 5)
    seed = pending(run, board, "--device", "cuda:99", code=3)["seed"]
    assert pending(run, board, "--device", "cuda:99", code=3)["seed"] == seed
    add_entry(board, tiny_suite, "second", 6)
    assert pending(run, board)["seed"] != seed


def test_each_defense_is_loaded_once_for_all_entries(run, board, tmp_path):
    log = tmp_path / "loads.txt"
    code = tiny.DEFENSES.replace("self.noise = noise", f"self.noise = noise; print(1, file=open({str(log)!r}, 'a'))")
    suite = tiny.make_suite(board / "suites" / "counted-v1", code)
    log.write_text("")
    for count in range(4):
        add_entry(board, suite, f"entry-{count}", count)
    assert len(pending(run, board)["scored"]) == 4
    assert len(log.read_text().split()) == 3


def test_a_result_goes_stale_with_its_files_but_not_with_the_details(run, board, tiny_suite):
    entry = add_entry(board, tiny_suite, "first", 5)
    assert statuses(board) == {"first": "pending"}
    pending(run, board)
    old = {**result_of(entry), "accepted_at": "2020-01-01T00:00:00Z"}
    (entry / "result.json").write_text(json.dumps(old))
    manifest = read_manifest(entry)
    manifest.replace(team="A new name").write(entry / MANIFEST)
    assert statuses(board) == {"first": "current"}
    assert run("score", entry, "--root", board, "--json").json["accepted_at"] == old["accepted_at"]

    add_entry(board, tiny_suite, "first", 6)
    (entry / "result.json").write_text(json.dumps(old))
    assert statuses(board) == {"first": "stale"}
    pending(run, board)
    assert statuses(board) == {"first": "current"}
    assert result_of(entry)["accepted_at"] > old["accepted_at"]


def test_a_result_goes_stale_with_the_suites_weights(run, board, tiny_suite):
    add_entry(board, tiny_suite, "first", 5)
    pending(run, board)
    path = board / "suites" / tiny_suite.id / "suite.json"
    path.write_text(path.read_text().replace("A made-up suite", "Prose may change"))
    assert statuses(board) == {"first": "current"}
    path.write_text(path.read_text().replace(tiny_suite.defenses["noisy"].files["defenses.py"], "0" * 64))
    assert statuses(board) == {"first": "stale"}
    assert pending(run, board, code=1)["refused"][0]["problems"][0]["code"] == "wrong-suite"


def test_a_score_that_was_edited_by_hand_is_never_read(run, board, tiny_suite):
    entry = add_entry(board, tiny_suite, "first", 5)
    pending(run, board)
    result = result_of(entry)
    result["defenses"]["undefended"]["robust_accuracy"] = 0
    (entry / "result.json").write_text(json.dumps(result))
    (read,) = read_entries(board, list_suites(board))
    assert read.images.scores["undefended"].robust_accuracy == 0.75


@pytest.mark.parametrize("damage", [lambda text: text[:99], lambda text: text.replace('"data": "', '"data": "A')])
def test_a_damaged_result_is_made_again(run, board, tiny_suite, damage):
    entry = add_entry(board, tiny_suite, "first", 5, ["undefended"])
    pending(run, board)
    summary, path = result_of(entry)["summary"], entry / "result.json"
    path.write_text(damage(path.read_text()))
    again = run("score", "--pending", "--root", board, "--json")
    assert again.json["scored"] == ["images/first"] and "warning [bad-result]" in again.stderr
    assert result_of(entry)["summary"] == summary


def _flip_outcome(text):
    start = text.index('"data": "', text.index('"outcomes"')) + 14
    return text[:start] + ("B" if text[start] == "A" else "A") + text[start + 1 :]


def _drop_tasks(text):
    result = json.loads(text)
    result["outcomes"].clear()
    return json.dumps(result)


def _month_13(text):
    return re.sub(r'("scored_at": "\d{4})-\d\d', r"\1-13", text)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("llm/verdicts", _flip_outcome),
        ("agents/trials", _drop_tasks),
        *((name, _month_13) for name in ("images/example", "llm/verdicts", "llm/rates", "agents/trials")),
        ("llm/rates", lambda text: ""),
        ("agents/trials", lambda text: "[]"),
        ("images/example", lambda text: f"<<<<<<< HEAD\n{text}"),
    ],
)
def test_a_damaged_result_of_any_track_is_made_again(run, tmp_path, request, name, damage):
    board = shutil.copytree(request.config.rootpath / "tests" / "compatibility" / "format-1", tmp_path / "stored")
    path = board / "submissions" / name / "result.json"
    path.write_text(damage(path.read_text()))
    again = run("score", "--pending", "--root", board, "--json")
    assert again.json["scored"] == [name] and "warning [bad-result]" in again.stderr
    assert "Nothing is pending" in run("score", "--pending", "--root", board).stdout


def test_a_later_releases_result_is_left_alone(run, board, tiny_suite):
    entry = add_entry(board, tiny_suite, "first", 5)
    (entry / "result.json").write_text('{"format": 3}')
    assert pending(run, board, code=1)["refused"][0]["problems"][0]["code"] == "newer-format"
    assert result_of(entry) == {"format": 3}


def test_a_folder_that_is_no_board_is_named_as_such(run, board, tmp_path):
    assert "[not-a-board]" in run("score", "--pending", "--root", tmp_path).stderr
    assert "clone of the leaderboard" in run("verify", "first", "--root", tmp_path, code=1).stderr
    assert "[not-a-board]" not in run("score", "--pending", "--root", board).stderr


def test_an_entry_is_found_by_its_id_or_its_folder(board, tiny_suite):
    entry = add_entry(board, tiny_suite, "first", 5)
    assert {find_entry(board, name) for name in ("first", "images/first", "submissions/images/first/")} == {entry}
    for name in ("frist", "llm/first", ""):
        with pytest.raises(Refused, match="nearest ids: first"):
            find_entry(board, name)


def test_a_reference_attack_made_again_states_the_settings_that_made_it(run, board, tiny_suite):
    entry = board / "submissions" / "images" / "tiny-v1-identity"
    run("attack", tiny_suite.id, "--method", "identity", "--defense", "undefended", "--out", entry, "--root", board)
    (entry / "undefended.safetensors").unlink()
    made = read_manifest(entry)
    made.replace(source=Source(reference=made.source.reference.replace(settings={"tiny": {"steps": 1}}))).write(
        entry / MANIFEST
    )
    pending(run, board)
    assert read_manifest(entry) == made


@pytest.mark.parametrize(("other_images", "queries"), [(False, 12345), (True, 0)])
def test_a_reference_attack_states_the_cost_of_the_images_that_were_scored(
    run, board, tiny_suite, other_images, queries
):
    entry = board / "submissions" / "images" / "tiny-v1-noise"
    run("attack", tiny_suite.id, "--method", "noise", "--defense", "undefended", "--out", entry, "--root", board)
    (entry / "undefended.safetensors").unlink()
    made = read_manifest(entry)
    source = Source(reference=made.source.reference.replace(seed=int(other_images)))
    made.replace(source=source, cost={"queries": 12345}).write(entry / MANIFEST)
    pending(run, board)
    assert read_manifest(entry).cost["queries"] == queries


def test_what_a_defense_prints_under_a_reference_attack_stays_out_of_the_json(run, board):
    only_prints = FAULTY.replace("round(float(x[0, 0, 0, 0]) * 255) - 124", "0")
    tiny.make_suite(board / "suites" / "faulty-v1", only_prints, ("faulty",))
    entry = board / "submissions" / "images" / "faulty-v1-fgsm"
    run("attack", "faulty-v1", "--method", "fgsm", "--out", entry, "--root", board)
    (entry / "faulty.safetensors").unlink()
    again = run("score", "--pending", "--root", board, "--json")
    assert again.json["scored"] == ["images/faulty-v1-fgsm"] and "a defense may print" in again.stderr


def test_a_withdrawn_entry_is_not_scored(run, board, tiny_suite):
    entry = add_entry(board, tiny_suite, "first", 5)
    read_manifest(entry).replace(withdrawn="We found a bug.").write(entry / MANIFEST)
    assert pending(run, board)["scored"] == []


def test_samples_of_images_that_may_not_be_shared_stay_out_of_the_result(run, board, tiny_suite):
    entry = add_entry(board, tiny_suite, "first", 5)
    pending(run, board)
    assert len(result_of(entry)["samples"]) == 3
    path = board / "suites" / tiny_suite.id / "suite.json"
    path.write_text(path.read_text().replace('"redistribute": true', '"redistribute": false'))
    run("score", entry, "--root", board)
    assert "samples" not in result_of(entry)
    sample = read_entries(board, list_suites(board))[0].images.samples[0]
    assert (sample.clean[0, 0, 0], sample.adversarial[0, 0, 0]) == (124, 132)


@pytest.mark.parametrize(
    "flags", [(), (".", "--pending"), (".", "--plan"), ("--pending", "--shard", "1/2"), ("--pending", "--shard", "0/2")]
)
def test_wrong_usage(run, flags):
    assert "Error" in run("score", *flags, code=2).stderr


@pytest.mark.parametrize(("option", "value"), [("--device", "gpu"), ("--device", "0"), ("--time-limit", "nan")])
def test_a_mistyped_value_is_not_the_boards_failure(run, option, value):
    assert option in run("score", ".", option, value, code=2).stderr
