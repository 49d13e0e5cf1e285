"""From `suite create` and `suite export`, through TransferAttack's output folder, to a score."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import advboard
from tests.transfer.conftest import BUDGET, COUNT, IDS, LABELS, attacked, clean, write_pictures
from validator.suites.model import read_suite
from validator.tracks.images.store import read_checked

ENTRY = "submissions/images/mine"
SURROGATE = ("--surrogate", "source")


def manifest(board):
    return json.loads((board / ENTRY / "submission.json").read_text())


def stored_images(board):
    ((name, info),) = manifest(board)["files"].items()
    return read_checked(board / ENTRY / name, info["sha256"])


def test_the_export_is_what_transferattack_reads(board, run, suite):
    run("suite", "export", suite.id, "--out", "data")
    table = pd.read_csv("data/labels.csv")
    assert list(table) == ["filename", "label", "targeted_label"]
    assert list(table.filename) == [f"{name}.png" for name in IDS]
    assert list(table.label) == list(LABELS) and list(table.targeted_label) == list(1 - LABELS)
    assert np.array_equal([np.asarray(Image.open(board / "data/images" / name)) for name in table.filename], clean())


def test_an_export_replaces_itself_and_never_attacked_images(board, run, suite):
    run("suite", "export", suite.id, "--out", "data")
    run("suite", "export", suite.id, "--out", "data", "--force")
    Image.fromarray(attacked()[0]).save(board / f"data/images/{IDS[0]}.png")
    assert "not replaced" in run("suite", "export", suite.id, "--out", "data", "--force", code=1).output


def test_one_set_is_stored_and_the_surrogate_is_not_counted(board, pack, run):
    pack(attacked(first=45, second=15), *SURROGATE)
    assert list(manifest(board)["files"]) == ["all.safetensors"]
    assert np.array_equal(stored_images(board), attacked(45, 15))
    result = run("score", ENTRY, "--json").json
    robust = {name: defense["robust_accuracy"] for name, defense in result["defenses"].items()}
    assert robust == {"source": 0.25, "twin": 0.25, "other": 0.75}
    assert result["summary"] == {"mean_robust_accuracy": 0.5, "broken": 1, "submitted": 2, "defenses": 2}
    assert "samples" not in result
    assert "source surrogate 100.0% 25.0% 75.0%" in " ".join(run("score", ENTRY).output.split())
    run("verify", "mine", "--defense", "other")


@pytest.mark.parametrize("argument", ["{}", "all={}", "source={}"])
def test_a_folder_may_have_a_defenses_name(board, pack, argument):
    pack(argument.format(write_pictures(board / "twin", attacked())), *SURROGATE)
    assert np.array_equal(stored_images(board), attacked())


def test_numbered_pictures_are_read_in_the_suites_order(board, pack):
    pack(write_pictures(board / "out", attacked(), range(COUNT)), *SURROGATE)
    assert np.array_equal(stored_images(board), attacked())


def test_a_missing_picture_is_named_by_its_id(board, pack):
    folder = write_pictures(board / "out", attacked())
    (folder / f"{IDS[7]}.png").unlink()
    assert IDS[7] in pack(folder, *SURROGATE, code=1).output
    pack(folder, *SURROGATE, "--partial")
    expected = attacked()
    expected[7] = clean()[7]
    assert np.array_equal(stored_images(board), expected)


def test_truncated_pictures_get_the_option_that_packs_them(board, pack):
    x = clean().astype(np.float32) / 255
    change = np.random.default_rng(0).choice(np.float32([-BUDGET / 255, BUDGET / 255]), x.shape)
    folder = write_pictures(board / "out", ((x + change).clip(0, 1) * 255).astype(np.uint8))
    message = pack(folder, *SURROGATE, code=1).output
    assert "[truncated]" in message and "--project" in message
    pack(folder, *SURROGATE, "--project")
    assert np.abs(stored_images(board).astype(int) - clean()).max() == BUDGET


def test_pictures_of_another_size_are_sent_to_the_export(pack, suite):
    message = " ".join(pack(np.zeros((COUNT, 11, 11, 3), np.uint8), *SURROGATE, code=1).output.split())
    assert "again on the 8 x 8 images" in message and f"advboard suite export {suite.id} --out data" in message


def test_pack_runs_no_defense(board, pack, suite):
    (board / "suites" / suite.id / "code/nets.py").write_text("raise SystemExit")
    np.save("floats.npy", (clean() + 0.4).clip(0, 255) / 255)
    pack("floats.npy", *SURROGATE)
    assert np.array_equal(stored_images(board), clean())
    assert "must not query" in pack("floats.npy", *SURROGATE, "--best", name="best", code=1).output
    assert "one image set" in pack("twin=floats.npy", *SURROGATE, name="own", code=1).output


def test_an_entry_must_name_its_surrogates(board, pack, run):
    assert "--surrogate source" in pack(attacked(), name="nameless", code=1).output
    pack(attacked(), "--surrogate", "Source, vgg16", "--surrogate", "inception_v3")
    document = manifest(board)
    assert document["images"].pop("surrogates") == ["source", "vgg16", "inception_v3"]
    (board / ENTRY / "submission.json").write_text(json.dumps(document))
    assert "[no-surrogate]" in run("check", ENTRY, code=1).output


@pytest.mark.parametrize("name", ["twin", "TWIN", "someone/twin_net@main", "source,twin"])
def test_naming_a_target_gives_a_warning(pack, name):
    assert "without a rank" in " ".join(pack(attacked(), "--surrogate", name).output.split())


def test_other_suites_take_no_surrogate(run, tiny_suite, tmp_path):
    options = ("--name", "x", "--out", tmp_path / "out", *SURROGATE)
    assert "is not one" in run("pack", "images", tiny_suite.folder, "all=x.npy", *options, code=1).output


def test_the_surrogate_is_part_of_the_suites_hash(suite):
    assert len({suite.replace(surrogate=name).sha256 for name in ("source", "twin", None)}) == 3
    assert read_suite(suite.folder).surrogate == advboard.load_suite(suite.folder).surrogate == "source"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--surrogate", "nobody"), "'nobody'"),
        ((*SURROGATE, "--minimal"), "fixed budget"),
        ((*SURROGATE, "--epsilon", "twin=4/255"), "one bound"),
    ],
)
def test_create_refuses_what_is_no_transfer_suite(run, ingredients, tmp_path, options, message):
    assert message in " ".join(run("suite", "create", tmp_path / "s", *ingredients, *options, code=1).output.split())
