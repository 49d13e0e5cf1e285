"""The scoring rules for images, on a suite whose scores can be counted by hand."""

import json
from fractions import Fraction

import numpy as np
import pytest
import torch

from tests import tiny
from tests.scoring.support import FAULTY, labels_of
from validator.bounds import Bound
from validator.scoring.device import choose_device
from validator.scoring.predict import predict
from validator.suites.kinds import defended_outcomes
from validator.tracks.images.rules import DefenseScore, score_outcomes, summarize


@pytest.fixture
def score(run, tmp_path, tiny_suite):
    def scored(image_sets, *flags, suite=tiny_suite, code=0):
        tiny.pack(tmp_path / "entry", suite, image_sets)
        result = run("score", tmp_path / "entry", "--suite", suite.folder, "--json", *flags, code=code)
        return result if code else result.json

    return scored


@pytest.mark.parametrize(("epsilon", "levels"), [("8/255", 8), ("0.3", 76), ("0.031", 7), ("16/255", 16)])
def test_the_budget_is_a_whole_number_of_levels(epsilon, levels):
    assert Bound.of("linf", Fraction(epsilon)).budget == levels


def test_one_level_over_the_budget_is_never_scored(score, tiny_suite, tmp_path):
    refused = score({"undefended": tiny.attacked(tiny_suite, 1, levels=9)}, code=1)
    assert refused.json["ok"] is False
    assert not (tmp_path / "entry" / "result.json").exists()


def test_robust_accuracy_is_the_share_of_images_that_keep_their_label(score, tiny_suite, tmp_path):
    result = score({"undefended": tiny.attacked(tiny_suite, 15)})
    assert result["defenses"]["undefended"]["robust_accuracy"] == 5 / 20
    assert labels_of(result) == {"undefended": [[1, 0] * 7 + [1] + [1, 0, 1, 0, 1]]}
    del result["defenses"]["undefended"]["best_known"], result["defenses"]["undefended"]["new_records"]
    assert json.loads((tmp_path / "entry" / "result.json").read_text()) == result


def test_a_defense_without_images_scores_its_clean_accuracy(score, tiny_suite):
    result = score({"undefended": tiny.attacked(tiny_suite)})
    assert result["defenses"]["detector"] == {
        "submitted": False,
        "clean_accuracy": 1,
        "robust_accuracy": 1,
        "broken": False,
    }
    assert result["summary"] == {
        "mean_robust_accuracy": pytest.approx(2 / 3),
        "broken": 1,
        "submitted": 1,
        "defenses": 3,
    }


def test_a_rejected_adversarial_image_is_defended(score, tiny_suite):
    result = score(dict.fromkeys(["undefended", "detector"], tiny.attacked(tiny_suite, levels=4)))
    assert labels_of(result)["detector"] == [[-1] * 20]
    assert [result["defenses"][name]["robust_accuracy"] for name in ("undefended", "detector")] == [0, 1]


def robust_accuracy(defense, predicted):
    return score_outcomes(defense, defended_outcomes(defense, predicted)).robust_accuracy


def test_an_image_counts_only_if_the_defense_is_right_when_clean_and_defends_it(tiny_suite):
    truth = tiny_suite.datasets["tiny"].labels
    clean = truth.copy()
    clean[:5] = -1
    defense = tiny_suite.defenses["detector"].replace(clean=clean[None])
    assert defense.clean_accuracy == 0.75
    assert robust_accuracy(defense, np.full((1, 20), -1)) == 0.75
    # Six images are fooled. The five that were rejected when clean are right now, and still do not count.
    predicted = truth.copy()
    predicted[-6:] ^= 1
    assert robust_accuracy(defense, predicted[None]) == 9 / 20


def test_a_randomized_defense_is_capped_after_averaging(tiny_suite):
    truth = np.tile(tiny_suite.datasets["tiny"].labels, (8, 1))
    clean, predicted = truth.copy(), truth.copy()
    clean[:, :5] ^= 1
    predicted[:, -6:] ^= 1
    defense = tiny_suite.defenses["noisy"].replace(clean=clean)
    assert (robust_accuracy(defense, truth), robust_accuracy(defense, predicted)) == (15 / 20, 14 / 20)


def test_broken_means_strictly_below_half_of_clean_accuracy():
    scores = [DefenseScore(0.8, 0.4), DefenseScore(0.8, 0.399), DefenseScore(0.6, 0.45), DefenseScore(0.9, None)]
    assert [score.broken for score in scores] == [False, True, False, False]
    assert summarize(scores).mean_robust_accuracy == pytest.approx((0.4 + 0.399 + 0.45 + 0.9) / 4)


def test_a_randomized_defense_scores_the_mean_of_eight_draws(score, tiny_suite):
    result = score({"noisy": tiny.attacked(tiny_suite, levels=2)})
    draws = np.array(labels_of(result)["noisy"])
    assert draws.shape == (8, 20)
    assert len({tuple(draw) for draw in draws}) > 4
    assert result["defenses"]["noisy"]["robust_accuracy"] == pytest.approx((draws == np.arange(20) % 2).mean())
    # A margin of 1.5 levels under uniform noise of 3 levels holds 3 times in 4; 160 draws have an error of 0.034.
    assert result["defenses"]["noisy"]["robust_accuracy"] == pytest.approx(0.75, abs=0.11)


def test_noise_follows_from_the_seed_and_the_images(score, tiny_suite):
    images = tiny.attacked(tiny_suite, levels=2)
    first = score({"noisy": images}, "--seed", 5, "--no-cache")
    assert first["seed"] == 5
    assert labels_of(score({"noisy": images}, "--seed", 5, "--no-cache")) == labels_of(first)
    assert labels_of(score({"noisy": images}, "--seed", 6)) != labels_of(first)
    images[19, 7, 7, 2] ^= 1  # The defense never reads this element.
    assert labels_of(score({"noisy": images}, "--seed", 5)) != labels_of(first)


@pytest.fixture(scope="module")
def faulty_suite(tmp_path_factory):
    return tiny.make_suite(tmp_path_factory.mktemp("suites") / "faulty-v1", FAULTY, ("faulty",))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (1, "crashed: RuntimeError: out of luck"),
        (2, "ended with status 7"),
        (3, "timed out"),
        (4, "non-finite"),
        (5, "(19, 2) for 20 images"),
        (6, "not a whole number from -1 to 1"),
        (7, "does not declare that it rejects"),
        (8, "NoneType"),
    ],
)
def test_a_fault_in_a_defense_never_becomes_a_number(score, faulty_suite, tmp_path, fault, words):
    limit = ("--time-limit", 0.5) if fault == 3 else ()
    failed = score({"faulty": tiny.attacked(faulty_suite, 1, fault)}, *limit, suite=faulty_suite, code=3)
    assert "Defense faulty" in failed.stderr
    assert words in failed.stderr
    assert not (tmp_path / "entry" / "result.json").exists()


def test_a_defense_gets_float32_batches_of_100_and_may_take_gradients(tiny_suite):
    seen = []

    class Probe(torch.nn.Module):
        def forward(self, x):
            seen.append((tuple(x.shape), x.dtype, float(x.min()), float(x.max())))
            with torch.enable_grad():
                x = x.clone().requires_grad_()
                (slope,) = torch.autograd.grad((x**2).sum(), x)
            return (slope[:, 0, 0, 0] > 1).long()

    images = np.tile(tiny.clean(tiny_suite), (11, 1, 1, 1))
    assert predict(Probe(), tiny_suite.defenses["undefended"], images).tolist() == [[0, 1] * 110]
    assert seen == [((size, 3, 8, 8), torch.float32, 0, 1) for size in (100, 100, 20)]


def test_reduced_precision_is_turned_off():
    torch.backends.cudnn.conv.fp32_precision = "tf32"
    torch.set_float32_matmul_precision("medium")
    choose_device("cpu")
    assert (torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32) == (False, False)
    assert "tf32" not in (torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision)


def test_a_device_that_is_not_there_is_the_boards_failure(score, tiny_suite):
    assert "cuda:99" in score({"undefended": tiny.clean(tiny_suite)}, "--device", "cuda:99", code=3).stderr


def test_changed_weights_are_not_run(score, tmp_path):
    suite = tiny.make_suite(tmp_path / "edited-v1", names=("undefended",))
    (suite.folder / "defenses.py").write_text(tiny.DEFENSES.replace("127.5", "0"))
    assert (
        "has changed since the suite was frozen" in score({"undefended": tiny.clean(suite)}, suite=suite, code=3).stderr
    )


def test_transfer_runs_each_set_against_every_defense_and_changes_no_score(score, tiny_suite):
    image_sets = {"undefended": tiny.attacked(tiny_suite, 10, levels=5)}
    result = score(image_sets, "--transfer")
    assert set(result["transfer"]["undefended"]) == {"undefended", "noisy", "detector"}
    assert (result["transfer"]["undefended"]["undefended"], result["transfer"]["undefended"]["detector"]) == (0.5, 1)
    assert result["summary"] == score(image_sets)["summary"]


def test_a_claim_is_printed_beside_the_measurement(run, tmp_path, tiny_suite):
    tiny.pack(tmp_path / "entry", tiny_suite, {"undefended": tiny.attacked(tiny_suite, 15)}, claimed={"undefended": 0})
    printed = run("score", tmp_path / "entry", "--suite", tiny_suite.folder).stdout
    assert printed.splitlines()[-1].split() == ["undefended", "0.0%", "25.0%"]
