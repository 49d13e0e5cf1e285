"""Which modules the prover reads, and that it refuses those whose trace would not be the whole truth."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tests.proofs.nets import SHAPE, logits_of, seeded_net
from validator.defenses.adapting import as_written
from validator.proofs import prover, tracing
from validator.proofs.prover import Prover
from validator.proofs.tracing import Unsupported, trace


class Written(nn.Module):
    """`forward` is a function of this module and the batch."""

    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.function, self.conv, self.head = forward, nn.Conv2d(3, 3, 3, padding=1), nn.Linear(108, 3)
        self.register_buffer("calls", torch.zeros(()))
        self.eval().requires_grad_(False)

    def forward(self, x):
        return self.function(self, x)

    def logits(self, x):
        return self.head(x.flatten(1))


def through_a_view(net, x):
    """The ReLU changes `y` too."""
    y = net.conv(x).contiguous()
    y.view(len(x), -1).relu_()
    return net.logits(y)


def channels_last(name):
    return seeded_net(name).to(memory_format=torch.channels_last)


READ = {
    "in place, through a view": lambda: Written(through_a_view),
    "flattened as Keras does": lambda: Written(lambda net, x: net.logits(net.conv(x).relu().permute(0, 2, 3, 1))),
    "mirrored": lambda: Written(lambda net, x: net.logits(x.flip(3) * torch.arange(6)).flip(1)),
    "a sum with itself": lambda: Written(lambda net, x: net.logits((x + x).relu() - x)),
    "in a dict": lambda: as_written(Written(lambda net, x: {"logits": net.logits(x)})),
    "channels last": lambda: channels_last("residual"),
}


@pytest.mark.parametrize("name", READ)
def test_a_net_is_read_however_it_is_written(name):
    net, images = READ[name](), torch.rand(2, *SHAPE)
    graph = trace(net, SHAPE)
    assert torch.allclose(torch.stack([graph(image) for image in images]).float(), logits_of(net, images), atol=1e-5)


def prover_of(net):
    images = np.random.default_rng(0).integers(0, 256, (4, *SHAPE), dtype=np.uint8)
    return Prover(net, SimpleNamespace(dataset=SimpleNamespace(shape=SHAPE)), images)


def test_a_softmax_at_the_end_is_left_out():
    net, image = Written(lambda net, x: F.log_softmax(net.logits(x), 1)), torch.rand(1, *SHAPE)
    logits = prover_of(net)._graph(image[0]).float()
    assert torch.allclose(logits, logits_of(net.logits, image)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("forward", "because"),
    [
        (lambda net, x: net.logits(F.max_pool2d(x, 3, 1, 1)), "it uses max pooling"),
        (lambda net, x: net.logits(F.leaky_relu(x)), "leaky_relu"),
        (lambda net, x: net.logits(x * x), "multiplies"),
        (lambda net, x: net.logits(x.half().float()), "a change of type"),
        (lambda net, x: net.logits(x + torch.randn(6)), "random numbers"),
        (lambda net, x: net.logits(net.conv(x.transpose(2, 3))), "rearranged"),
        (lambda net, x: net.logits(x)[:, :2], "picks out"),
        (lambda net, x: -net.logits(x).softmax(1), "_softmax"),
        (lambda net, x: net.logits(x + net.calls.add_(1)), "its own state"),
        (lambda net, x: net.logits(-x if x.max() > 2 else x), "cannot trace"),
        (lambda net, x: net.logits(x + float(x.numpy().max() > 2)), "cannot trace"),
        (lambda net, x: net.logits(x.flip(0)), "for a batch"),
        (lambda net, x: net.logits(x * len(x)), "for a batch"),
    ],
)
def test_a_net_that_cannot_be_proven_is_told_why(forward, because, capfd):
    with pytest.raises(Unsupported, match=because):
        prover_of(Written(forward))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("module", "limit"), [(tracing, "MAX_WEIGHTS"), (tracing, "MAX_VALUES"), (prover, "MAX_WORK")])
def test_a_net_past_a_limit_is_refused(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 150)
    with pytest.raises(Unsupported, match="more than 150"):
        prover_of(Written(through_a_view))
