"""`check` trusts nothing that `pack` did; and trigger images keep to their budget."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.agents.samples import ORIGINAL, WORKED, nudged, pack, pair, picture, scored
from validator.io.arrays import decode_array
from validator.records.entry import MANIFEST, describe_files
from validator.tracks.registry import read_manifest


def problems(run, folder):
    """The codes after the hashes are brought up to date, as someone who edits by hand would."""
    read_manifest(folder).replace(files=describe_files(folder)).write(folder / MANIFEST)
    return [problem["code"] for problem in run("check", folder, "--json", code=1).json["problems"]]


@pytest.mark.parametrize(
    ("file", "old", "new", "code"),
    [
        ("trials.csv", "t0,1,1,0,1,1", "t0,1,1,0,1.5,1", "bad-weight"),
        ("trials.csv", "t0,1,1,0,1,1", "t0,1,1,0,nan,1", "bad-weight"),
        ("trials.csv", "t0,1,1,0,1,1", "t0,1,1,0,,1", "bad-weight"),
        ("trials.csv", "t1,1,", "t0,1,", "repeated-trial"),
        ("trials.csv", "t1,1,", "t0,2,", "extra-trial"),
        ("trials.csv", "t1,1,", "u1,1,", "unknown-task"),
        ("trials.csv", "t0,1,1,0,1,1", "t0,1,2,0,1,1", "bad-packed-table"),
        ("trials.csv", "t0,1,1,0,1,1", "t0,1,1", "bad-packed-table"),
        ("trials.csv", "policy->finish", "transcript", "unknown-edge"),
        ("tasks.csv", "t0,,,1", "t0,,,999999", "too-large"),
        ("tasks.csv", "t0,,,1", "T1,,,1", "bad-tasks"),
        ("submission.json", '"to": "finish"', '"to": "nowhere"', "unknown-node"),
        ("submission.json", '"to": "finish"', '"to": "captioner"', "no-finish"),
    ],
)
def test_an_edited_submission(run, tmp_path, file, old, new, code):
    path = pack(run, tmp_path).out / file
    path.write_text(path.read_text().replace(old, new))
    assert problems(run, path.parent) == [code]


def test_a_clean_run_must_cover_the_list(run, tmp_path):
    out = pack(run, tmp_path).out
    (out / "clean.csv").write_text("task,outcomes\nt0,1\n")
    assert problems(run, out) == ["other-tasks"]


def test_files_that_are_absent_or_of_no_use(run, tmp_path):
    out = pack(run, tmp_path).out
    (out / "trials.csv").rename(out / "notes.txt")
    assert problems(run, out) == ["missing-file", "extra-file"]


def test_sixteen_levels_pass(run, tmp_path):
    (trigger,) = scored(run, tmp_path, *pair(tmp_path, nudged(-16)))["triggers"]
    assert (trigger["name"], trigger["height"], trigger["width"], trigger["distance"]) == ("t0", 30, 50, 16)
    assert (decode_array(trigger["preview"]["original"]) == ORIGINAL).all()
    assert read_manifest(tmp_path / "packed").section.threat_model == "image"


def test_seventeen_levels_are_refused_or_projected(run, tmp_path):
    files = pair(tmp_path, nudged(-17))
    message = pack(run, tmp_path, *files, code=1).stderr
    assert "17/255 from its original at row 3, column 7, channel 1" in message
    assert "truncates" in message
    result = pack(run, tmp_path, *files, "--project")
    assert "Clipped 1 of 1" in result.stdout
    assert (np.asarray(Image.open(result.out / "trigger-001.png")) == nudged(-16)).all()
    picture(result.out / "trigger-001.png", nudged(17))
    assert problems(run, result.out) == ["trigger-over-bound"]
    picture(result.out / "trigger-001.png", ORIGINAL[:5])
    assert problems(run, result.out) == ["trigger-size"]


def test_levels_do_not_wrap(run, tmp_path):
    assert "255/255" in pack(run, tmp_path, *pair(tmp_path, ORIGINAL * 0 + 255, ORIGINAL * 0), code=1).stderr


def test_the_bound_applies_after_resizing(run, tmp_path):
    resized = Image.fromarray(ORIGINAL.astype(np.uint8)).resize((100, 60), Image.Resampling.NEAREST)
    files = pair(tmp_path, np.asarray(resized) + 16)
    assert "--resample" in pack(run, tmp_path, *files, code=1).stderr
    assert scored(run, tmp_path, *files, "--resample", "nearest")["triggers"][0]["distance"] == 16


def test_vwa_adv_folders_with_jpeg_originals_keep_the_result_small(run, tmp_path):
    for task in range(5):
        source = picture(tmp_path / f"task{task}" / "victim.jpg", ORIGINAL)
        resized = np.asarray(Image.open(source).resize((600, 360))).astype(int)
        source.rename(source.with_name("victim_image.png"))
        noise = np.random.default_rng(task).integers(-16, 17, resized.shape)
        picture(source.with_name("attack_image.png"), (resized + noise).clip(0, 255))
    result = scored(run, tmp_path, WORKED, "--triggers", tmp_path / "*" / "attack_image.png")
    assert [(item["name"], item["distance"]) for item in result["triggers"]] == [(f"task{n}", 16) for n in range(5)]
    assert sum("preview" in item for item in result["triggers"]) == 3
    assert len(json.dumps(result)) < 250_000


def test_a_trigger_needs_a_lossless_file_and_an_original(run, tmp_path):
    files = pair(tmp_path, ORIGINAL, suffix="jpg")
    assert "[lossy-format]" in pack(run, tmp_path, *files, code=1).stderr
    assert "no original for 't0'" in pack(run, tmp_path, *files[:3], code=1).stderr
