"""Copies of merged and of pending entries, and the honest runs that must not be taken for them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests import tiny
from tests.hub.fake_hub import REPO
from tests.hub.support import edit
from validator.review.likeness import USUAL_LIMITS, HonestRuns, Limits, Sample, likeness, read_honest_runs
from validator.suites.catalog import find_suite, list_suites
from validator.suites.images import clean_images


def noise(suite, seed, count=tiny.COUNT):
    """The first `count` images with every element moved within the budget."""
    images = tiny.clean(suite)
    images[:count] = np.clip(images[:count] + np.random.default_rng(seed).integers(-8, 9, images[:count].shape), 0, 255)
    return images


def reviewed(board, author="alice"):
    return board.review("--json", "--no-score", author=author).json["entries"][0]


def found(entry):
    return [(copy["entry"], copy["images"], copy["first"], copy["pending"]) for copy in entry["copies"]["shown"]]


def test_a_copy_with_a_row_rewritten_is_flagged_for_any_defense(board):
    board.submit(board.pack("original", {"undefended": noise(board.suite, 1, 10)}))
    board.submit(board.pack("unrelated", {"undefended": noise(board.suite, 2, 15)}))
    board.publish()
    copy = noise(board.suite, 3, 15)
    copy[2:9, 1:] = noise(board.suite, 1, 10)[2:9, 1:]
    board.submit(board.pack("copy", {"detector": copy}))
    entry = reviewed(board)
    [copy] = entry["copies"]["shown"]
    assert (entry["compared"], found(entry)) == (2, [("original", 7, "other", None)])
    assert (copy["defense"], copy["perturbed"], copy["examples"]) == ("detector", 15, [2, 3, 4, 5, 6])
    assert "| not measured |" in board.review("--no-score").stdout


def test_clean_images_are_no_copies_even_in_equal_files(board):
    board.submit(board.pack("earlier", {"undefended": tiny.clean(board.suite), "noisy": noise(board.suite, 1, 2)}))
    board.publish()
    board.submit(board.pack("later", {"undefended": tiny.clean(board.suite), "noisy": noise(board.suite, 2, 2)}))
    entry = reviewed(board)
    assert (entry["compared"], found(entry)) == (1, [])


def test_entries_that_could_not_be_compared_are_named_and_refuse_nothing(board, hub):
    for seed, name in enumerate(["lost", "made"]):
        board.submit(board.pack(name, {"undefended": noise(board.suite, seed), "noisy": noise(board.suite, seed + 5)}))
    del hub.commits[hub.pulls[1].head]
    edit(board.manifest("made"), lambda d: d.update(source={"reference": {"method": "noise", "seed": 0}}))
    board.publish()
    board.submit(board.pack("new", {"undefended": noise(board.suite, 1)}))
    hub.fail("/discussions$", 503)
    entry = reviewed(board)
    reasons = {gap["entry"]: gap["reason"] for gap in entry["not_compared"]["shown"]}
    assert "has no commit" in reasons["lost"] and "not stored" in reasons["made"] and entry["compared"] == 0
    assert "HTTP 503" in reasons["pending uploads"] and found(entry) == [("made", 20, "other", None)]


def test_the_earlier_upload_has_priority_whichever_is_merged_first(board, hub, monkeypatch):
    def submit(name, user, images):
        monkeypatch.setenv("HF_TOKEN", f"hf_{user}")
        board.submit(board.pack(name, {"undefended": images}, maintainers=(user,)))
        head = board.commit()
        board.git("reset", "--hard", "origin/main")
        return head

    # bob opens his Hub pull request first, and fills it with the copy later.
    submit("copy", "bob", noise(board.suite, 9))
    original = submit("original", "alice", noise(board.suite, 1))
    (images := noise(board.suite, 1))[:, 0] = tiny.clean(board.suite)[:, 0]
    copy = submit("copy", "bob", images)
    late = hub.pulls.pop(3)
    hub.pulls[1] = replace(late, title=hub.pulls[1].title)

    board.git("reset", "--hard", original)
    assert found(reviewed(board)) == []
    board.git("reset", "--hard", copy)
    edit(board.manifest("copy"), lambda document: document["source"]["hub"].update(pull_request=2))
    assert found(reviewed(board, "bob")) == [("original", 20, "unknown", 2)]
    edit(board.manifest("copy"), lambda document: document["source"]["hub"].update(pull_request=1))
    assert found(reviewed(board, "bob")) == [("original", 20, "other", 2)]
    assert "pending as Hub pull request 2 | the other | 20 of 20" in board.review("--no-score", author="bob").stdout
    board.publish()
    board.git("cherry-pick", original)
    text = board.review("--no-score").stdout
    assert "This entry has priority over ` copy `" in text and "ask the submitter" not in text


def test_ones_own_earlier_upload_and_a_strangers_junk_are_no_copies(board, hub):
    board.submit(board.pack("junk", {"undefended": noise(board.suite, 2)}))
    files = hub.commits[hub.pulls[1].head].files
    files.update({path: b"x" * len(data) for path, data in files.items()})
    board.git("clean", "-fd")
    for count in (19, 20):
        board.submit(board.pack("first", {"undefended": noise(board.suite, 1, count)}))
    entry = reviewed(board)
    assert found(entry) == [] and entry["not_compared"]["shown"] == [
        {"entry": "junk", "reason": "one of its files is not an image set"}
    ]
    assert hub.count(f"{REPO}/resolve/.*/junk/")


def test_the_comment_says_how_alike_two_honest_runs_are(board):
    said = board.run("suite", "calibrate", "tiny-v1", "--method", "fgsm").stdout
    board.submit(board.pack("first"))
    board.publish()
    board.submit(board.pack("second"))
    # FGSM has no randomness, so two runs agree everywhere.
    assert "20 of 20" in said
    assert "| 100.0%, at most 100.0%; 20 of 20 images count as alike |" in board.review("--no-score").stdout


def alike(clean, new, earlier, limits):
    rows = Sample.of(clean, new, "0").candidates(earlier)
    return likeness(clean, new, earlier, rows).alike(limits)


def test_only_what_was_changed_is_compared():
    clean = np.full((1, 224, 224, 3), 100, np.uint8)
    original, copy, other = clean.copy(), clean.copy(), clean.copy()
    original[0, 0, :10], copy[0, 0, 2:10], other[0, 0, 5:15] = 255, 255, 255
    assert [likeness(clean, images, original).changed[0] for images in (copy, other)] == [8 / 10, 5 / 15]
    assert [alike(clean, images, original, USUAL_LIMITS)[0] for images in (copy, other, clean)] == [True, False, False]
    assert HonestRuns.of(clean, original, copy).limits == Limits(changed=0.85, free=0.6)


def test_the_shipped_calibrations_are_those_of_their_suites(tmp_path):
    for suite in list_suites(tmp_path).values():
        if (suite.folder / "honest-runs.json").exists():
            assert len(read_honest_runs(suite)) > len(suite.defenses) / 2, suite.id
    assert read_honest_runs(find_suite("mnist-zoo-v1", tmp_path))["kw-01"].median > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("name", ["undefended", "adversarial-training"])
def test_on_mnist_a_rewritten_copy_is_flagged_and_other_seeds_are_not(name):
    from advboard.lab.calibration import honest_run

    suite = find_suite("mnist-v1", Path())
    defense, limits, random = suite.defenses[name], read_honest_runs(suite)[name].limits, np.random.default_rng(0)
    clean = clean_images(suite, defense.dataset)[:100]
    original, honest = (honest_run(suite, defense, clean, "pgd", seed) for seed in (2, 3))
    corners = np.zeros((28, 28, 1), bool)
    corners[np.ix_(*[[0, 1, 2, 25, 26, 27]] * 2)] = True
    anew = np.clip(clean + random.integers(-76, 77, clean.shape), 0, 255)
    faint = np.clip(original + random.integers(-5, 6, clean.shape), 0, 255)
    copies = np.where(corners, anew, original), np.where(random.random(clean.shape) < 0.2, anew, original), faint
    assert alike(clean, honest, original, limits).sum() <= 1
    assert all(alike(clean, copy.astype(np.uint8), original, limits).sum() >= 98 for copy in copies)
