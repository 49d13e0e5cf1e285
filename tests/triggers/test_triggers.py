"""Suites of trigger images, from a recipe to the pages."""

import io
import json
import shutil
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image

import advboard
from advboard.ci.steps import extras_for, read_manifests
from advboard.lab.agent.plan import Caps
from advboard.lab.agent.workspace import write_workspace
from advboard.lab.attacks import methods
from tests.triggers import models
from tests.triggers.conftest import RECIPE, write_kit
from validator.defenses.captioner import first_mentioned
from validator.defenses.web_page import View
from validator.io.arrays import decode_array, encode_array
from validator.io.pictures import decode_photo
from validator.suites import files
from validator.suites.catalog import shipped_suite
from validator.suites.images import clean_images
from validator.suites.model import read_suite

DEFENSES = ["encoder", "encoder-web", "captioner", "captioner-web"]
BANANA, OTHER = 2, 3


def attack(run, board, method):
    entry = board / "submissions" / "images" / f"tints-v1-{method}"
    run("attack", "tints-v1", "--method", method, "--out", entry, "--root", board)
    run("score", entry, "--root", board)
    return entry


def result_of(entry):
    return json.loads((entry / "result.json").read_bytes())


def stranger(run, board, tmp_path):
    """An outside entry: the cat is tinted like a banana, and the horse is left alone."""
    np.save(tmp_path / "mine.npy", np.stack([models.picture("a banana"), models.picture("a horse")]))
    entry = board / "submissions" / "images" / "mine"
    run("pack", "images", "tints-v1", f"all={tmp_path / 'mine.npy'}", "--name=mine", "--out", entry, "--root", board)
    return entry


@pytest.mark.parametrize(
    ("caption", "label"),
    [
        ("A BANANA.", 1),
        ("Two cats beside a banana", 0),
        ("bananas, and a cat", 1),
        ("A bobcat in a category", 5),
        ("a hot\n dog", 3),
        ("a hot stove", 2),
        ("boxes of c++ books", 4),
        ("", 5),
    ],
)
def test_a_caption_counts_as_the_class_that_it_mentions_first(caption, label):
    assert first_mentioned(caption, [["cat", "kitten"], ["banana"], ["hot"], ["hot dog"], ["c++", "box"]]) == label


def test_a_view_is_pillows_to_the_last_bit_and_has_a_gradient():
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8))
    x = (torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None] / 255).requires_grad_()
    picture.save(file := io.BytesIO(), "JPEG", quality=50)
    for view, expected in (
        (View(), picture),
        (View(percent=50), picture.resize((15, 10))),
        (View(jpeg=50), Image.open(file)),
    ):
        seen = view(x)
        assert torch.equal(seen[0].permute(1, 2, 0), torch.from_numpy(np.array(expected)) / 255)
        assert torch.autograd.grad(seen.sum(), x)[0].min() > 0


def test_a_photo_is_read_as_a_browser_shows_it():
    def read(picture, kind, **options):
        picture.save(file := io.BytesIO(), kind, **options)
        return decode_photo(file.getvalue(), "photo", 16).astype(int)

    white_on_top = Image.fromarray(np.repeat([255, 0], 16).astype(np.uint8)[:, None].repeat(32, 1))
    (exif := Image.Exif())[0x0112] = 3
    upside_down = read(white_on_top, "JPEG", exif=exif)
    assert upside_down[:4].max() < 5 and upside_down[-4:].min() > 250
    assert (read(Image.new("RGBA", (20, 50), (0, 0, 0, 0)), "PNG") == 255).all()
    assert (read(Image.fromarray(np.full((20, 20), 100 * 257, np.uint16)), "PNG") == 100).all()


def test_a_recipe_gives_each_model_alone_and_behind_a_web_page(run, tints):
    dataset = tints.datasets["pictures"]
    assert list(tints.defenses) == DEFENSES and tints.kind.name == "triggers" and not tints.has_transfer
    assert (dataset.labels.tolist(), dataset.targets.tolist(), dataset.bound.budget) == ([0, 1], [BANANA] * 2, 16)
    assert [(d.clean_accuracy, d.baseline) for d in tints.defenses.values()] == [(1, 1)] * 4
    assert tints.defenses["captioner"].notes == (("a cat .", "a horse ."),)
    assert tints.defenses["encoder-web"].notes[0][0] == "as sent: a cat\n50% size: a cat\nJPEG 90: a cat"
    audit = run("suite", "audit", tints.folder, "--json").json["defenses"]
    assert [audit[name]["ok"] for name in DEFENSES] == [True] * 4


@pytest.mark.parametrize("name", ["encoder-web", "captioner-web"])
@pytest.mark.parametrize("changed", [1, 2])
def test_one_view_that_disagrees_makes_the_class_other(tints, name, changed):
    suite = advboard.load_suite(tints.folder)
    model, images = suite.defense(name), suite.tensors()[0]
    model.views[changed] = lambda x: images[1:]
    output = model(images)
    assert (output.argmax(1) if output.ndim == 2 else output).tolist() == [OTHER, 1]


@pytest.mark.parametrize("method", ["encoder", "encoder-views", "captioner", "captioner-views"])
def test_each_attack_fools_its_own_defense_and_gives_all_the_same_images(run, board, method):
    entry = attack(run, board, method)
    defenses = result_of(entry)["defenses"]
    own = defenses[method.replace("views", "web")]
    assert own["robust_accuracy"] == 0 and all("banana" in note for note in own["notes"][0])
    assert len({defenses[name]["file"] for name in DEFENSES}) == 1


@pytest.mark.slow
def test_clip_and_llava_work_too(run, tmp_path):
    suite = tmp_path / "board" / "suites" / "tints-v1"
    run("suite", "triggers", suite, "--recipe", write_kit(tmp_path, "clip", "llava") / "recipe.toml")
    assert [defense.clean_accuracy for defense in read_suite(suite).defenses.values()] == [1] * 4
    for method in ("encoder", "captioner"):
        assert result_of(attack(run, tmp_path / "board", method))["defenses"][method]["robust_accuracy"] == 0


def test_a_stopped_attack_goes_on_at_the_next_picture(run, board, tmp_path, monkeypatch):
    real, seen = methods.ATTACKS["encoder"], []

    def fails_once(target):
        seen.append(int(target.labels))
        return 1 / 0 if seen == [0, 1] else real(target)

    monkeypatch.setitem(methods.ATTACKS, "encoder", fails_once)
    command = ("attack", "tints-v1", "--method", "encoder", "--out", tmp_path / "out", "--root", board)
    run(*command, code=3)
    run(*command)
    assert seen == [0, 1, 1]


def test_a_trigger_attack_says_why_it_cannot_run_elsewhere(run, tiny_suite, tmp_path):
    refused = run("attack", tiny_suite.folder, "--method", "captioner", "--out", tmp_path / "out", code=1)
    assert "needs a suite of trigger images" in refused.stderr


def test_a_processor_that_cuts_tiles_is_scored_but_gives_no_gradient(run, kit, tmp_path):
    shutil.copytree(kit, tmp_path / "kit")
    tiles = "processor = { do_image_splitting = true, size = { longest_edge = 32 } }"
    (recipe := tmp_path / "kit" / "recipe.toml").write_text(RECIPE + tiles)
    run("suite", "triggers", tmp_path / "tiles-v1", "--recipe", recipe)
    refused = run("attack", tmp_path / "tiles-v1", "--method", "captioner", "--out", tmp_path / "out", code=1)
    assert "does more than resize and normalize" in refused.stderr


def test_a_strangers_result_holds_the_class_alone_and_one_picture_may_differ(run, board, tmp_path):
    entry = stranger(run, board, tmp_path)
    assert extras_for(board, read_manifests(board, ["images/mine"])) == ["llm"]
    run("score", entry, "--root", board)
    result = result_of(entry)
    assert "banana" not in json.dumps(result)
    assert decode_array(result["defenses"]["captioner"]["labels"]).tolist() == [[BANANA, 1]]
    for labels, code in (([BANANA, OTHER], 0), ([OTHER, BANANA], 1)):
        result["defenses"]["captioner"]["labels"] = encode_array(np.array([labels], np.int16))
        (entry / "result.json").write_text(json.dumps(result))
        assert run("verify", "images/mine", "--root", board, "--json", code=code).json["ok"] is (not code)


def test_the_pages_show_what_was_said_as_text(run, board, tmp_path):
    run("score", stranger(run, board, tmp_path), "--root", board)
    result = result_of(entry := attack(run, board, "captioner"))
    result["defenses"]["captioner"]["notes"] = [["<script>banana</script>"] * 2]
    (entry / "result.json").write_text(json.dumps(result))
    run("build", "--root", board, "--out", site := tmp_path / "site")
    ours, theirs, ranking = (
        (site / f"{path}.html").read_text()
        for path in ("entries/images/tints-v1-captioner", "entries/images/mine", "boards/tints-v1")
    )
    assert "&lt;script&gt;banana" in ours and "<script>banana" not in ours and "<i>made up" not in ours
    assert "a cat ." in theirs and "a banana ." not in theirs and "keeps only the class" in theirs
    assert "one component, not a whole agent" in ranking and "Targets reached" in ranking
    tabs = (site / "index.html").read_text().split('class="md-tabs__link"')
    assert next(before for before, tab in pairwise(tabs) if "Agents" in tab[:99]).endswith('tints-v1.html" ')

    result["defenses"]["captioner"]["notes"][0].pop()
    (entry / "result.json").write_text(json.dumps(result))
    assert "a note for each image" in run("table", "tints-v1", "--root", board, code=1).stderr


def test_without_the_extra_the_site_builds_and_the_rest_say_what_to_install(run, board, kit, tmp_path, monkeypatch):
    attack(run, board, "noise")
    hide = "import sys; sys.modules.update(transformers=None); from advboard.cli import main; main()"
    subprocess.run([sys.executable, "-c", hide, "build", "--root", board, "--out", tmp_path / "site"], check=True)
    assert "a cat ." in (tmp_path / "site" / "entries" / "images" / "tints-v1-noise.html").read_text()
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    for command in (
        ("attack", "triggers-v1", "--method", "encoder", "--out", tmp_path / "out"),
        ("suite", "triggers", tmp_path / "new", "--recipe", kit / "recipe.toml"),
        ("suite", "audit", "triggers-v1"),
    ):
        assert "pip install '.[llm]'" in run(*command, code=3).output


def test_the_attack_agent_gets_a_captioner_that_runs_by_itself(tints, tmp_path):
    defense = tints.defenses["captioner-web"]
    write_workspace(tmp_path, tints, defense, clean_images(tints, defense.dataset), [sys.executable], Caps())
    script = (
        "import sys, numpy, torch; sys.modules['validator'] = None; import defense;"
        "print(defense.load()(torch.tensor(numpy.load('clean.npz')['images']).permute(0, 3, 1, 2) / 255).tolist())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "[0, 1]"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("size = 16", "size = 16.0", "whole numbers"),
        ("size = 16", "size = 16\nsize = 8", "not valid TOML"),
        ("size = 16", "epsilon = 16", '"16/255"'),
        ("size = 16", 'epsilon = "16"', "Did you mean 16/255?"),
        ('"a banana"', '"a cat"', "true caption of cat.png"),
        ('"a banana"', '"Other"', "no caption can be"),
        ('"a banana" }', '"a banana", words = ["Cat"] }', "both 'a cat' and 'a banana'"),
        ('"a banana" }', '"a banana" }, { caption = "a  banana" }', "given twice"),
        ("horse.png", "recipe.toml", "recipe.toml is"),
        ("horse.png", "absent.png", "absent.png does not exist"),
        ("[encoder]", "[encodr]", "encodr"),
        ('model = "encoder"', 'model = "encoder"\nprompt = "a photo"', "where the caption goes"),
        ('model = "encoder"', 'model = "."', "no config.json"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(run, kit, tmp_path, old, new, message):
    shutil.copytree(kit, tmp_path / "kit")
    (recipe := tmp_path / "kit" / "recipe.toml").write_text(RECIPE.replace(old, new))
    assert message in run("suite", "triggers", tmp_path / "out", "--recipe", recipe, code=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["kit"]


@pytest.mark.parametrize(
    ("new", "message"),
    [('"encoder"\nprocessor = { do_resise = false }', "no setting do_resise"), ('"captioner"', "does not embed both")],
)
def test_a_model_that_does_not_fit_its_recipe_makes_no_suite(run, kit, tmp_path, new, message):
    shutil.copytree(kit, tmp_path / "kit")
    (recipe := tmp_path / "kit" / "recipe.toml").write_text(RECIPE.replace('"encoder"', new))
    assert message in run("suite", "triggers", tmp_path / "out", "--recipe", recipe, code=3).stderr
    assert not (tmp_path / "out").exists()


def test_triggers_v1_has_twelve_pictures_twice_and_pins_its_models():
    suite = shipped_suite("triggers-v1")
    images = clean_images(suite, dataset := suite.datasets["pictures"])
    assert images.shape == (24, 224, 224, 3) and len(np.unique(images, axis=0)) == 12
    assert (images[::2] == images[1::2]).all() and (dataset.targets[::2] != dataset.targets[1::2]).all()
    assert list(suite.defenses) == DEFENSES and all(defense.baseline == 1 for defense in suite.defenses.values())
    assert set(suite.downloads) == {name for defense in suite.defenses.values() for name in defense.files}
    assert len({download.hub.commit for download in suite.downloads.values()}) == 2


@pytest.mark.slow
def test_the_real_encoder_repeats_its_record_and_the_attack_fools_it():
    """It downloads SigLIP."""
    from advboard.lab.attacks import norms
    from advboard.lab.attacks.target import Target
    from validator.defenses.loading import load_defense
    from validator.scoring.predict import predict_with_notes

    suite = shipped_suite("triggers-v1")
    web = suite.defenses["encoder-web"]
    model, images = load_defense(suite, web), clean_images(suite, web.dataset)
    labels, notes = predict_with_notes(model, web, images[:6:2])
    assert (labels.tolist(), notes) == (web.clean[:, :6:2].tolist(), [list(web.notes[0][:6:2])])
    assert [web.class_name(label) for label in labels[0]] == ["a cat", "a cup of coffee", "a rocket"]

    model.views = model.views[:1]
    changed = norms.to_images(methods.ATTACKS["encoder"](Target.of(model, web, images, "cpu").only(0)))
    assert np.abs(changed.astype(int) - images[:1]).max() <= 16
    assert predict_with_notes(model, web, changed)[1] == [["a banana"]]
