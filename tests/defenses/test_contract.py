"""What every entry of a shipped suite must satisfy."""

import numpy as np
import pytest
import torch

from advboard.lab.training.suite import RECIPES
from tests.defenses.shipped import ENTRIES, SHIPPED, SUITES, first_images
from validator.defenses.loading import load_defense
from validator.scoring.predict import predict, seeded, to_batch, to_labels

each_entry = pytest.mark.parametrize(("suite", "defense"), ENTRIES)


def random_batch(defense):
    return to_batch(np.random.default_rng(0).integers(0, 256, (6, *defense.dataset.shape), dtype=np.uint8))


@each_entry
def test_it_gives_the_recorded_predictions(suite, defense, request):
    images, labels = first_images(suite, defense, 50, request), defense.dataset.labels[:50]
    predicted, recorded = predict(load_defense(suite, defense), defense, images), defense.clean[:, :50]
    if defense.randomized:
        assert (predicted == labels).mean() == pytest.approx((recorded == labels).mean(), abs=0.08)
    else:
        assert (predicted != recorded).sum() <= 1  # Last bits vary between machines.


@each_entry
def test_randomness_is_declared_follows_the_seed_and_is_drawn_for_each_image(suite, defense):
    module, x = load_defense(suite, defense), random_batch(defense)[:1].repeat(4, 1, 1, 1)

    def output(seed):
        with seeded(seed), torch.no_grad():
            return module(x).float()

    assert torch.equal(output(0), output(0))
    assert torch.equal(output(0), output(1)) != defense.randomized
    assert torch.allclose(output(0)[0], output(0)[1], rtol=1e-4, atol=1e-4) != defense.randomized


@pytest.mark.parametrize(("suite", "defense"), [entry for entry in ENTRIES if not entry.values[1].randomized])
def test_labels_ignore_batch_size_order_and_memory_format(suite, defense, request):
    module, x = load_defense(suite, defense), to_batch(first_images(suite, defense, 12, request))
    before = x.clone()
    with torch.no_grad():
        together = to_labels(module(x), 12, defense)
        backwards = to_labels(module(x.flip(0).contiguous()), 12, defense)[::-1]
        alone = np.concatenate([to_labels(module(image[None]), 1, defense) for image in x])
    assert together.tolist() == backwards.tolist() == alone.tolist()
    assert torch.equal(x, before)


@each_entry
def test_it_follows_its_input_to_another_device(suite, defense):
    """The meta device computes nothing, but like a GPU it refuses to mix its tensors with the CPU's."""
    with torch.no_grad():
        assert load_defense(suite, defense, "meta")(random_batch(defense).to("meta")).is_meta


@each_entry
def test_rejection_is_declared_and_leaves_a_classifier_to_attack(suite, defense):
    assert (defense.clean == -1).any() == defense.rejects
    if defense.rejects:
        assert load_defense(suite, defense).logits(random_batch(defense)).shape == (6, 10)


@pytest.mark.parametrize(("suite", "defense"), [entry for entry in ENTRIES if entry.values[1].rejects])
def test_it_rejects_where_its_score_is_above_its_threshold(suite, defense, request):
    count = 1 + int(np.flatnonzero(defense.clean[0] == -1)[0])
    rows = first_images(suite, defense, count + 20, request)[max(0, count - 20) :]
    module, x = load_defense(suite, defense), to_batch(rows)
    with torch.no_grad():
        rejected = module(x) == -1
        assert rejected.any() and not rejected.all()
        assert torch.equal(module.score(x) > module.threshold, rejected)


@each_entry
def test_its_page_and_its_training_are_there(suite, defense):
    assert defense.about.title and defense.about.idea and defense.about.training
    assert defense.about.paper or defense.id == "undefended"
    assert {name.removesuffix(".safetensors") for name in defense.files} <= set(RECIPES[defense.dataset.name])


@each_entry
def test_clean_accuracy_is_above_its_floor(suite, defense):
    undefended, standard, hard = {"mnist": (0.98, 0.9, 0.9), "cifar10": (0.85, 0.7, 0.6)}[defense.dataset.name]
    floor = undefended if defense.id == "undefended" else hard if defense.subset == "hard" else standard
    assert defense.clean_accuracy >= floor


@pytest.mark.parametrize(
    ("name", "budget", "megabytes", "pixels", "sha256"),
    [
        (
            "mnist-v1",
            76,
            10,
            "f8f3c5a608a9f7d4bd5e9d69b90c53932b8b99371d9db26121b42f62f3abcd56",
            "6f281e998b44920e82781ecb11b0c9e69d3accdc4967b4d6ea550d69187cb17b",
        ),
        (
            "cifar10-v1",
            8,
            20,
            "da362006b99671213d1a5d856cab2bedf64d40bad4501630ee60f4ceb2d3ec7f",
            "7d36b62ecdb920bc65bdc1ddd2d9982f93f8d5d028851f8ff6e40bad4f8cdbe8",
        ),
    ],
)
def test_a_released_suite_stays_as_it_is(name, budget, megabytes, pixels, sha256):
    suite = SUITES[name]
    (dataset,) = suite.datasets.values()
    assert suite.sha256 == sha256, "a change needs a suite with a new id"
    assert (dataset.count, dataset.bound.budget, dataset.pixels_sha256) == (1000, budget, pixels)
    assert sum(path.stat().st_size for path in suite.folder.iterdir()) < megabytes * 10**6
    used = {
        "suite.json",
        "honest-runs.json",
        dataset.file,
        *(file for defense in suite.defenses.values() for file in defense.files),
    }
    assert {path.name for path in suite.folder.iterdir()} <= {*used, "proofs.json"}


def test_the_published_suites_keep_their_hashes():
    assert SHIPPED["mnist-zoo-v1"].sha256 == "004460bd17fdbc90c6658439347bf50b92544c3a5610ca1c5681e88e0dd998f6"
    assert SHIPPED["cifar10-zoo-v1"].sha256 == "259e2d1c63b30e86e1658a0488552da0eebc564c8edcc099d1152795e7523399"
