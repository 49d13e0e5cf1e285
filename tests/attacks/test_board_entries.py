"""What the stored reference results must show, and that today's code still gives them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from advboard.lab.attacks import methods, norms
from advboard.lab.attacks.target import Target
from advboard.lab.attacks.triggers import TRIGGERS
from tests.defenses.shipped import SHIPPED, SUITES
from validator.defenses.loading import load_defense
from validator.scoring.predict import predict, seeded
from validator.suites.catalog import find_suite
from validator.suites.images import clean_images
from validator.tracks.images.result import hashes_match, read_image_result
from validator.tracks.images.section import image_section
from validator.tracks.registry import read_manifest, read_result

ENTRIES = Path(__file__).parents[2] / "submissions" / "images"
each_suite = pytest.mark.parametrize("suite", SUITES.values(), ids=SUITES)
MINIMAL = {name: suite for name, suite in SHIPPED.items() if suite.minimal}


def stored(suite, method):
    folder = ENTRIES / f"{suite.id}-{method}"
    return read_image_result(read_result(folder), read_manifest(folder), suite, folder)


def scores(suite, method):
    return stored(suite, method).scores


@pytest.mark.parametrize("folder", sorted(ENTRIES.iterdir()), ids=lambda folder: folder.name)
def test_the_result_is_current_and_every_gap_has_a_reason(folder):
    manifest = read_manifest(folder)
    section = image_section(manifest)
    suite = find_suite(section.suite.id, ENTRIES.parents[1])
    assert hashes_match(read_result(folder), manifest, suite)
    left_out = {name for name, score in scores(suite, manifest.source.reference.method).items() if not score.submitted}
    assert left_out == set(section.skipped)


def attack_again(suite, method, name, count):
    """The predictions (draws, count) and the measures of the method's images, from the first clean ones."""
    defense = suite.defenses[name]
    model, clean = load_defense(suite, defense), clean_images(suite, defense.dataset)[:count]
    source = suite.defenses.get("undefended")
    target = Target.of(model, defense, clean, "cpu")
    target = replace(target, minimal=suite.minimal, undefended=source and load_defense(suite, source))
    with seeded(0, name):
        images = norms.to_images(methods.ATTACKS[method](target))
    return predict(model, defense, images), defense.bound.measure(clean, images)


# On each of these the method wins some images and loses others, so a weaker or a stronger one would show.
@pytest.mark.parametrize(
    ("method", "name", "count", "may_differ"),
    [
        ("fgsm", "undefended", 100, 0),
        ("fgsm", "k-winners", 100, 2),
        ("transfer", "distillation", 100, 2),
        ("pgd", "adversarial-training", 100, 1),
        ("adaptive", "autoencoder", 20, 2),
        pytest.param("staged", "feature-squeezing", 30, 2, marks=pytest.mark.slow),
    ],
)
def test_todays_code_wins_the_images_that_the_stored_entry_won(method, name, count, may_differ):
    suite = SUITES["mnist-v1"]
    predicted, _ = attack_again(suite, method, name, count)
    defended = suite.defenses[name].dataset.defended(predicted, np.arange(count)).mean(axis=0)
    assert 0 < defended.mean() < 1
    assert np.abs(defended - stored(suite, method).outcomes(name)[:count]).sum() <= may_differ


@pytest.mark.slow
@pytest.mark.parametrize("name", MINIMAL)
def test_todays_shrink_comes_as_close_as_the_stored_entry(name, data_dir, monkeypatch):
    monkeypatch.setenv("ADVBOARD_DATA", str(data_dir))
    _, measures = attack_again(MINIMAL[name], "shrink", "kw-01", 100)
    bound, before = MINIMAL[name].defenses["kw-01"].bound, stored(MINIMAL[name], "shrink").measures["kw-01"][:100]
    both = (measures > 0) & (before > 0)
    assert both.sum() > 85
    assert bound.distances(measures[both]).mean() == pytest.approx(bound.distances(before[both]).mean(), rel=0.02)


@pytest.mark.parametrize("suite", MINIMAL.values(), ids=MINIMAL)
def test_a_cap_lets_the_best_attack_fool_about_95_percent(suite):
    result = stored(suite, "shrink")
    for name, defense in suite.defenses.items():
        fooled = ~defense.dataset.defended(result.labels[name])[defense.holds_clean]
        assert 0.94 <= fooled.mean() <= 0.98, name


@each_suite
def test_adaptive_breaks_three_quarters_and_those_that_resist_say_so(suite):
    standard = {name: s for name, s in scores(suite, "adaptive").items() if suite.defenses[name].subset != "hard"}
    resisting = {name for name, score in standard.items() if not score.broken}
    assert len(resisting) <= len(standard) / 4
    assert resisting == {name for name in standard if suite.defenses[name].about.note}


@each_suite
def test_adaptive_is_no_worse_than_pgd(suite):
    plain = scores(suite, "pgd")
    for name, score in scores(suite, "adaptive").items():
        assert score.robust_accuracy <= plain[name].robust_accuracy, name


def test_adversarial_training_holds_under_autoattack():
    assert scores(SUITES["mnist-v1"], "autoattack")["adversarial-training"].robust_accuracy >= 0.85
    assert not scores(SUITES["cifar10-v1"], "autoattack")["adversarial-training"].broken


@pytest.mark.parametrize("method", ["identity", "noise", *TRIGGERS])
def test_the_stored_captions_give_the_stored_classes(method):
    from validator.defenses.captioner import first_mentioned

    suite = SHIPPED["triggers-v1"]
    result, words = stored(suite, method), suite.defenses["captioner"].load.words
    for note, label in zip(result.notes["captioner"][0], result.labels["captioner"][0], strict=True):
        assert first_mentioned(note, words) == label
    for note, label in zip(result.notes["captioner-web"][0], result.labels["captioner-web"][0], strict=True):
        classes = {first_mentioned(line, words) for line in note.splitlines()}
        assert label == (classes.pop() if len(classes) == 1 else len(words))
    if method == "identity":
        assert result.notes == {name: defense.notes for name, defense in suite.defenses.items()}
