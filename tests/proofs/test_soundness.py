"""No bound may ever be wrong. The true values come from closed forms, an exact MILP, and the nets themselves."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds as Limits
from scipy.optimize import LinearConstraint, milp
from torch import nn

from tests.proofs.nets import NETS, SHAPE, leads, logits_of, normalize, random_image, seeded_net
from validator.bounds import Bound
from validator.defenses.zoo import Normalize
from validator.proofs.crown import Region
from validator.proofs.graph import Relu
from validator.proofs.rows import Rows
from validator.proofs.search import Search
from validator.proofs.tracing import trace

BOUNDS = [Bound("linf", 20), Bound("l2", 150**2)]


@cache
def traced(name):
    net = seeded_net(name)
    return net, trace(net, SHAPE)


@cache
def linear():
    torch.manual_seed(0)
    net = nn.Sequential(normalize(), nn.Conv2d(3, 2, 3, 2, 1), nn.Flatten(), nn.Linear(18, 2)).requires_grad_(False)
    return net, trace(net, SHAPE)


def box(image, bound):
    return (image / 255 - bound.epsilon).clamp(min=0), (image / 255 + bound.epsilon).clamp(max=1)


@pytest.mark.parametrize("bound", BOUNDS, ids=str)
def test_a_linear_net_behind_a_normalization_gets_its_closed_form(bound):
    net, graph = linear()
    image = random_image(0)
    x = (image / 255).requires_grad_()
    lead = -logits_of(net, x[None]).diff()[0, 0]
    (slope,) = torch.autograd.grad(lead, x)
    if bound.norm == "l2":
        exact = lead - bound.epsilon * slope.norm()
    else:
        exact = lead + (slope * (torch.where(slope > 0, *box(image, bound)) - x)).sum()
    assert exact.item() - 1e-3 < leads(graph, image, bound)[0] < exact.item()


def dense_net(*layers):
    """From (weight, bias) pairs, with ReLUs between them."""
    modules = []
    for weight, bias in layers:
        modules += [nn.ReLU() if modules else nn.Flatten(), nn.Linear(len(weight[0]), len(weight))]
        modules[-1].load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return nn.Sequential(*modules).requires_grad_(False)


def is_proven(graph, pixels, bound):
    image = torch.tensor(pixels, dtype=torch.uint8).view(1, 1, -1)
    return Search(graph, Region.around(image, bound), 0, [1]).succeeds()


def test_a_proof_reaches_to_the_last_level_before_the_decision_changes():
    """The lead is 3a + 4b - 650.5/255, behind a normalization that the weights undo. At (100, 100) it is 49.5/255."""
    layer = dense_net(([[0.3, 8.0], [0.0, 0.0]], [-650.5 / 255, 0.0]))
    graph = trace(nn.Sequential(Normalize([0.0, 0.0], [0.1, 2.0]), layer), (1, 1, 2))
    assert [is_proven(graph, [100, 100], Bound("linf", budget)) for budget in (7, 8)] == [True, False]  # 49.5 / 7
    assert [is_proven(graph, [100, 100], Bound("l2", budget)) for budget in (97, 99)] == [True, False]  # (49.5 / 5)²


def test_optimized_slopes_prove_what_plain_crown_cannot():
    """The lead is relu(x - 0.4) + 0.05. CROWN's line under the ReLU is x - 0.4, which gives -0.35 at x = 0."""
    graph = trace(dense_net(([[1.0]], [-0.4]), ([[1.0], [0.0]], [0.05, 0.0])), (1, 1, 1))
    plain, better = leads(graph, torch.tensor([[[128]]], dtype=torch.uint8), Bound("linf", 255))
    assert plain == pytest.approx(-0.35, abs=1e-5)
    assert 0 < better < 0.05


def test_a_lead_that_float32_rounds_away_is_not_proven():
    """In exact arithmetic the logits are x and 0.25. In float32, adding 2²⁶ and taking it off again leaves 0."""
    net = dense_net(([[1.0]], [2.0**26]), ([[1.0], [0.0]], [-(2.0**26), 0.25]))
    graph = trace(net, (1, 1, 1))
    assert graph(torch.ones(1, 1, 1)).argmax() == 0 and net(torch.ones(1, 1, 1, 1)).argmax() == 1
    assert not is_proven(graph, [255], Bound("linf", 1))


@pytest.mark.parametrize("weight", [1e30, float("nan"), float("inf")])
def test_a_net_that_overflows_is_not_proven(weight):
    graph = trace(dense_net(([[weight]], [0.0]), ([[1e30], [0.0]], [1.0, 0.0])), (1, 1, 1))
    assert not is_proven(graph, [255], Bound("linf", 1))


def exact_least_lead(net, image, bound):
    """By a MILP with one binary for each ReLU (Tjeng et al. 2019). It is built from the torch module alone."""
    stages = [[]]
    for layer in net:
        stages.append([]) if isinstance(layer, nn.ReLU) else stages[-1].append(layer)
    low, high = (limit.permute(2, 0, 1).flatten().double().numpy() for limit in box(image, bound))
    x = image.permute(2, 0, 1)[None] / 255
    maps = []
    for stage in map(lambda layers: nn.Sequential(*layers), stages):  # noqa: C417
        bias = stage(torch.zeros_like(x)).flatten(1).double()
        weight = stage(torch.eye(x.numel()).view(-1, *x.shape[1:])).flatten(1).double() - bias
        maps.append((weight.T.numpy(), bias[0].numpy()))
        x = stage(x)
    count = len(low) + 2 * sum(len(bias) for _, bias in maps[:-1])
    pick = np.eye(count)
    inputs, used = pick[: len(low)], len(low)
    lows, highs, is_whole, constraints = [low], [high], [np.zeros(len(low))], []
    for weight, bias in maps[:-1]:
        size, z = len(bias), weight @ inputs
        center, radius = weight @ (high + low) / 2 + bias, abs(weight) @ (high - low) / 2
        least, most = np.minimum(center - radius, 0), np.maximum(center + radius, 0)
        inputs, is_on = pick[used : used + size], pick[used + size : used + 2 * size]
        constraints += [
            LinearConstraint(inputs - z, lb=bias),
            LinearConstraint(inputs - z - least[:, None] * is_on, ub=bias - least),
            LinearConstraint(inputs - most[:, None] * is_on, ub=0),
        ]
        low, high, used = np.zeros(size), most, used + 2 * size
        lows += [low, low]
        highs += [high, np.ones(size)]
        is_whole += [np.zeros(size), np.ones(size)]
    weight, bias = maps[-1]
    found = milp(
        (weight[0] - weight[1]) @ inputs,
        constraints=constraints,
        integrality=np.concatenate(is_whole),
        bounds=Limits(np.concatenate(lows), np.concatenate(highs)),
        options={"mip_rel_gap": 0},
    )
    assert found.success
    return found.fun + bias[0] - bias[1]


def check_against_milp(name, seed, budget):
    """Returns how far the best bound lies below the exact value. The winner's logit is lowered to run every round."""
    net, image, bound = seeded_net(name, seed), random_image(seed), Bound("linf", budget)
    net[-1].bias[0] -= exact_least_lead(net, image, bound) + 1e-4
    found = leads(trace(net, SHAPE), image, bound)
    assert len(found) == 6 and max(found) < -1e-4 + 1e-5
    return -max(found)


@pytest.mark.parametrize("name", ["dense", "strided"])
def test_bounds_lie_just_below_the_exact_minimum(name):
    assert check_against_milp(name, 0, 3) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dense", "strided", "padded"])
def test_no_bound_passes_the_exact_minimum(name):
    for seed, budget in enumerate([2, 5, 8], start=1):
        check_against_milp(name, seed, budget)


def extremes(graph, image, bound, layer):
    """Each neuron's least and greatest value that projected gradient descent finds, each on an image of its own."""
    size = int(np.prod(layer.shape))
    signs = torch.cat([torch.eye(size), -torch.eye(size)]).double()

    def value(x, sign):
        return graph.values(x)[layer].flatten() @ sign

    clean = image.double() / 255
    x = clean.expand(2 * size, *clean.shape)
    for rate in (1, 1, 0.5, 0.25):
        slope = torch.func.vmap(torch.func.grad(value))(x, signs)
        if bound.norm == "l2":
            step = slope / (slope.norm(p=2, dim=(1, 2, 3), keepdim=True) + 1e-12)
            x = clean + (x - clean - rate * bound.epsilon * step).renorm(2, 0, bound.epsilon)
        else:
            x = (x - rate * bound.epsilon * slope.sign()).clamp(*box(image.double(), bound))
    found = torch.func.vmap(value)(x, signs)
    return found[:size].view(layer.shape), -found[size:].view(layer.shape)


@pytest.mark.parametrize("name", NETS)
def test_the_graph_computes_what_the_module_does(name):
    net, graph = traced(name)
    images = torch.rand(3, *SHAPE)
    assert torch.allclose(torch.stack([graph(image) for image in images]).float(), logits_of(net, images), atol=1e-5)


@pytest.mark.parametrize("bound", BOUNDS, ids=str)
@pytest.mark.parametrize("name", NETS)
def test_no_attack_on_a_neuron_leaves_its_bounds(name, bound):
    _, graph = traced(name)
    image = random_image(1)
    loser, *_, winner = graph(image / 255).argsort().tolist()
    search = Search(graph, Region.around(image, bound), loser, [winner], thorough=True)
    assert max(lead for lead, _ in zip(search.attempts(), range(3), strict=False)) < 0
    for layer in [*(relu.source for relu in graph.layers if isinstance(relu, Relu)), graph.layers[-1]]:
        least, most = extremes(graph, image, bound, layer)
        assert (search.bounds.low[layer] <= least).all() and (most <= search.bounds.high[layer]).all()


@pytest.mark.parametrize("name", NETS)
def test_over_a_single_image_each_neuron_s_linear_bound_is_its_value(name):
    """A window that is misplaced, or reaches into the padding, shows here even where the intervals would hide it."""
    _, graph = traced(name)
    image = random_image(2)
    search = Search(graph, Region.around(image, Bound("linf", 0)), 0, [1], thorough=True)
    next(search.attempts())
    for layer, values in graph.values(image.double() / 255).items():
        lowest = search.bounds.lowest(layer, Rows.of_neurons(layer.shape, torch.arange(values.numel()), 1))
        assert (lowest <= values.flatten()).all() and (lowest > values.flatten() - 1e-3).all()
