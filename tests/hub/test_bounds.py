"""The review and `verify` under each norm, and on targeted and minimal suites."""

from importlib import metadata

import numpy as np
import pytest

from advboard.pack.upload import upload_files
from tests.hub.fake_hub import REPO
from tests.hub.support import codes, edit
from tests.images.linear import CLEAN, MARGINS, WEIGHTS, linear_suite
from validator.bounds import Bound
from validator.records.entry import MANIFEST, Source
from validator.tracks.registry import read_manifest

# Each lets the first two values move by 30 levels, which crosses the four margins below 2 * 2 * 30.
BOUNDS = {"linf": Bound("linf", 30), "l2": Bound("l2", 1800), "l1": Bound("l1", 60), "l0": Bound("l0", 1)}


def moved(levels, values=2):
    """`levels` is one number, or one for each image."""
    direction = np.where(np.arange(WEIGHTS.size).reshape(WEIGHTS.shape) < values, np.sign(WEIGHTS), 0)
    return (CLEAN + np.reshape(levels, (-1, 1, 1, 1)) * direction).astype(np.uint8)


def use(board, bounds=BOUNDS, **kind):
    board.suite = linear_suite(board.root / "suites/linear-v1", bounds, **kind)
    board.publish()


def test_each_defense_is_reviewed_and_verified_under_its_own_bound(board):
    use(board)
    board.submit(board.pack("first", dict.fromkeys(BOUNDS, moved(30))))
    [entry] = board.review("--json").json["entries"]
    assert entry["facts"]["bounds"] == "L∞ 30/255, L2 0.1664, L1 0.2353, L0 1 pixel"
    assert {rate["measured"] for rate in entry["rates"]["shown"]} == {4 / 8} and entry["breaks"]["own"] == 16
    board.run("score", "--pending")
    assert [item["differing"] for item in board.run("verify", "first", "--json").json["defenses"]] == [0] * 4


@pytest.mark.parametrize("norm", BOUNDS)
def test_an_image_over_its_bound_is_refused_and_cropped_only_under_linf(board, norm):
    use(board, dict(reversed(BOUNDS.items())))
    manifest = read_manifest(packed := board.pack("first", {norm: moved(31, 4)}))
    manifest.replace(source=Source(hub=upload_files(manifest, packed, REPO))).write(
        board.manifest("first").parent / MANIFEST
    )
    report = board.review("--json", code=1).json
    crop = report["entries"][0]["crop"]
    assert codes(report) == ["over-budget"] and (crop and crop["budget"]) == (30 if norm == "linf" else None)


@pytest.mark.parametrize(("target", "rate", "own"), [(1, 0.5, 4), (2, 1.0, 0)])
def test_on_a_targeted_suite_only_the_target_counts(board, target, rate, own):
    use(board, {"l2": BOUNDS["l2"]}, target=target)
    board.submit(board.pack("first", {"l2": moved(30)}))
    [entry] = board.review("--json").json["entries"]
    assert (entry["rates"]["shown"][0]["measured"], entry["breaks"]["own"]) == (rate, own)
    assert "target" in entry["facts"]["goal"]
    board.run("score", "--pending")
    board.run("verify", "first")


def test_on_a_minimal_suite_the_review_counts_records(board):
    use(board, {"l1": BOUNDS["l1"]}, minimal=True)
    # The least levels are 1, 2, 8 and 26. A tie leaves the record with the earlier entry.
    board.accept("earlier", {"l1": moved([1, 5, 9, 0, 0, 0, 0, 0])})
    board.submit(board.pack("later", {"l1": moved(np.where(MARGINS < 120, MARGINS // 4 + 1, 0))}))
    text = board.review().stdout
    assert "the record for 3 of 8 images" in text and "| ` l1 ` | 3 |" in text and "broken" not in text
    board.run("score", "--pending")
    assert board.run("verify", "later", "--json").json["ok"]


@pytest.mark.slow
def test_a_foolbox_attack_is_verified_with_the_extra_and_names_it_without(board, monkeypatch):
    pytest.importorskip("foolbox")
    use(board, {"l2": BOUNDS["l2"]}, minimal=True)
    board.run("attack", "linear-v1", "--method", "foolbox-deepfool", "--out", folder := board.manifest("made").parent)
    edit(board.manifest("made"), lambda document: document.update(id="made"))
    board.run("score", folder)
    (folder / "l2.safetensors").unlink()
    [item] = board.run("verify", "made", "--json").json["defenses"]
    assert item["stored"] == item["repeated"] < 1

    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr("advboard.lab.attacks.library.version", absent)
    assert "[foolbox]" in board.run("verify", "made", code=3).stderr
