"""The reference attacks against models whose answers are known in closed form."""

from dataclasses import replace

import pytest
import torch

from advboard.lab.attacks import METHODS
from advboard.lab.attacks.adaptive import adaptive
from advboard.lab.attacks.autoattack import autoattack
from advboard.lab.attacks.methods import ATTACKS
from advboard.lab.attacks.search import Best
from advboard.lab.attacks.simple import fgsm, identity, noise, pgd, transfer
from advboard.lab.attacks.target import CannotRun
from tests.attacks.linear import BUDGET, Linear, breakable, make_target, misclassified, worst_margin
from validator.defenses.confidence_rejection import ConfidenceRejection


class LabelsOnly(Linear):
    def forward(self, x):
        return super().forward(x).argmax(1)


class Detached(Linear):
    def forward(self, x):
        return super().forward(x.detach())


class Rounded(Linear):
    def forward(self, x):
        return super().forward((255 * x).round() / 255)


class Noisy(Linear):
    """Its gradient on any one draw is half noise."""

    def forward(self, x):
        return super().forward(x) + (torch.randn(len(x), 2, 48) * (x - x.detach()).flatten(1)[:, None]).sum(2)


def test_every_listed_method_has_an_attack():
    assert list(METHODS) == list(ATTACKS)


@pytest.mark.parametrize("attack", [fgsm, pgd, transfer, autoattack, adaptive])
def test_two_classes_break_exactly_where_the_closed_form_says(attack):
    model = Linear()
    target = make_target(model, undefended=model)
    assert torch.equal(misclassified(model, target, attack(target)), breakable(model, target))


@pytest.mark.parametrize("attack", [autoattack, adaptive])
def test_targeted_rounds_find_the_rival_that_is_not_the_likeliest(attack):
    model = Linear(classes=4)
    target = make_target(model)
    assert torch.equal(misclassified(model, target, attack(target)), breakable(model, target))


def test_identity_changes_nothing_and_noise_goes_to_a_corner():
    target = make_target(Linear())
    assert torch.equal(identity(target), target.clean)
    inside = (target.clean >= BUDGET) & (target.clean <= 255 - BUDGET)
    assert set((noise(target) - target.clean)[inside].tolist()) == {-BUDGET, BUDGET}
    assert torch.equal(noise(target), noise(target))
    assert not torch.equal(noise(target), noise(replace(target, seed=1)))
    assert target.meter.queries == 0


def test_saturated_logits_stop_pgd_but_not_the_adaptive_attack():
    model = Linear(scale=1e6)
    target = make_target(model)
    expected = breakable(model, target)
    assert misclassified(model, target, pgd(target)).sum() < expected.sum() / 2
    assert torch.equal(misclassified(model, target, adaptive(target)), expected)


def test_autoattack_does_not_flood_the_terminal_when_gradients_vanish(caplog):
    autoattack(make_target(Rounded()))
    assert not caplog.records


def test_adaptive_evades_a_detector_wherever_that_is_possible():
    net = Linear()
    target = make_target(ConfidenceRejection(net, [-0.5]), truth=net)
    assert torch.equal(target.fooled(adaptive(target), target.everything()), worst_margin(net, target) < -0.5)


def test_adaptive_averages_over_noisy_gradients():
    torch.manual_seed(0)
    net = Linear()
    target = make_target(Noisy(), truth=net, randomized=True)
    found = {attack: misclassified(net, target, attack(target)).sum() for attack in (fgsm, adaptive)}
    assert found[fgsm] < 0.9 * breakable(net, target).sum() <= found[adaptive]


@pytest.mark.parametrize("model", [LabelsOnly(), Detached()])
def test_without_gradients_adaptive_falls_back_on_transfer(model):
    net = Linear()
    target = make_target(model, truth=net, undefended=net)
    assert torch.equal(misclassified(net, target, adaptive(target)), breakable(net, target))


@pytest.mark.parametrize("attack", [autoattack, adaptive])
def test_with_scores_alone_square_beats_noise(attack):
    net = Linear()
    target = make_target(Detached(), truth=net)
    assert misclassified(net, target, attack(target)).sum() > misclassified(net, target, noise(target)).sum() + 5


@pytest.mark.parametrize(
    ("attack", "model", "options", "reason"),
    [
        (fgsm, LabelsOnly(), {}, "no scores"),
        (pgd, Detached(), {}, "no gradient"),
        (autoattack, LabelsOnly(), {}, "no scores"),
        (autoattack, Linear(), {"randomized": True}, "randomized"),
        (transfer, Linear(), {}, "undefended"),
    ],
)
def test_an_attack_that_does_not_apply_says_why(attack, model, options, reason):
    with pytest.raises(CannotRun, match=reason):
        attack(make_target(model, truth=Linear(), **options))


def test_a_worse_candidate_never_replaces_a_better_one():
    model = Linear()
    target = make_target(model)
    best = Best(target)
    best.offer(fgsm(target), target.everything())
    best.offer(target.clean, target.everything())
    assert torch.equal(misclassified(model, target, best.images), breakable(model, target))


class SometimesRight(Linear):
    """On one draw in ten it answers as for the clean image."""

    def forward(self, x):
        clean = make_target(Linear()).clean / 255
        nearest = clean[torch.cdist(x.flatten(1), clean.flatten(1)).argmin(1)]
        return super().forward(torch.where(torch.rand(len(x), 1, 1, 1) < 0.1, nearest, x))


def test_a_lucky_run_of_draws_does_not_end_the_search():
    torch.manual_seed(0)
    net = Linear()
    plain = make_target(net)
    unsure = breakable(net, plain) & ~misclassified(net, plain, plain.clean)
    settled = {}
    for more in (0, 40):
        best = Best(make_target(SometimesRight(), truth=net, randomized=True), more)
        best.offer(fgsm(plain), plain.everything())
        settled[more] = (best.success[unsure] == 1).float().mean()
    assert settled[0] > 0.25 and settled[40] < 0.05  # 0.9 ** 8 and 0.9 ** 48


def test_queries_are_counted_and_broken_images_cost_no_more():
    target = make_target(Linear())
    fgsm(target)
    assert target.meter.queries == 200
    wrong = replace(make_target(Linear()), labels=1 - target.labels)
    pgd(wrong)
    assert wrong.meter.queries == 200


def test_pgd_gives_up_at_once_where_the_gradient_is_zero():
    target = make_target(Rounded())
    pgd(target)
    assert target.meter.queries == 3 * 200  # The clean image, one gradient, and the random start.
