import numpy as np
import pytest

from tests import tiny
from validator.records.entry import MANIFEST, HubSource, Reference, Source
from validator.suites.model import read_suite
from validator.tracks.registry import read_manifest


@pytest.fixture
def board(create, tiny_suite, tmp_path):
    """mine-v1 has undefended and detector, and the entry `first` flips five images of each."""
    old = read_suite(create("undefended detector", "--rejects", "detector").folder)
    sets = dict.fromkeys(old.defenses, tiny.attacked(tiny_suite, 5))
    tiny.pack(tmp_path / "board/submissions/images/first", old, sets, claimed={"undefended": 0.75})
    return tmp_path / "board"


def change(board, **fields):
    folder = board / "submissions/images/first"
    read_manifest(folder).replace(**fields).write(folder / MANIFEST)


def carry(run, board, *more, suites=("mine-v1", "mine-v2"), code=0):
    return run("suite", "carry", *suites, *more, "--root", board, "--json", code=code)


def test_a_carried_entry_is_scored_afresh(create, run, board):
    create("undefended noisy", "--randomized", "noisy", suite_id="mine-v2", epsilon="9/255")
    original = read_manifest(board / "submissions/images/first")
    planned = carry(run, board, "--dry-run").json
    assert not (folder := board / "submissions/images/first-mine-v2").exists()
    assert carry(run, board).json == planned
    assert planned[0]["remarks"] == ["The images for detector are not carried over: mine-v2 has no such defense."]
    assert read_manifest(board / "submissions/images/first") == original
    assert read_manifest(folder).claimed == {}
    assert "made for mine-v1" in read_manifest(folder).notes[0]
    assert run("score", folder, "--root", board, "--json").json["summary"]["mean_robust_accuracy"] == (0.75 + 1) / 2
    assert carry(run, board).json[0]["new_id"] is None

    create("undefended", suite_id="mine-v3", epsilon="9/255")
    assert carry(run, board, suites=("mine-v2", "mine-v3")).json[0]["new_id"] == "first-mine-v3"


def test_an_uploaded_entry_keeps_its_commit(create, run, board):
    create("undefended", suite_id="mine-v2")
    source = HubSource(repo="made/up", commit="a" * 40, path="submissions/images/first", pull_request=3)
    change(board, source=Source(hub=source))
    carry(run, board, "first")
    folder = board / "submissions/images/first-mine-v2"
    assert read_manifest(folder).source.hub == source.replace(pull_request=None)
    assert [path.name for path in folder.iterdir()] == ["submission.json"]


@pytest.mark.parametrize("said", ["shrunk", "clean images", "withdrawn", "advboard attack", "missing"])
def test_what_is_left_behind(create, run, board, own, tiny_suite, said):
    if said == "clean images":
        np.savez(own / "clean.npz", images=tiny.attacked(tiny_suite, 1, levels=1), labels=np.arange(20) % 2)
    create("undefended", suite_id="mine-v2", epsilon="7/255" if said == "shrunk" else "8/255")
    change(board, withdrawn="A slip." if said == "withdrawn" else None)
    change(board, source=Source(reference=Reference(method="pgd", seed=0) if said == "advboard attack" else None))
    if said == "missing":
        (board / "submissions/images/first/undefended.safetensors").unlink()
    (entry,) = carry(run, board).json
    assert (entry["new_id"], said in entry["remarks"][0]) == (None, True)
    assert [path.name for path in (board / "submissions/images").iterdir()] == ["first"]


def test_refusals(create, run, board, tiny_suite):
    create("undefended", suite_id="mine-v2")
    assert "needs a new id" in carry(run, board, suites=("mine-v1", "mine-v1"), code=1).stderr
    assert "not on this leaderboard" in carry(run, board, suites=("mine-v1", tiny_suite.folder), code=1).stderr
    assert "not made for mine-v2" in carry(run, board, "first", suites=("mine-v2", "mine-v1"), code=1).stderr
