"""Tiny nets with every supported kind of layer, and ways to ask the prover about them."""

import torch
from torch import nn

from validator.defenses.zoo import Block, Normalize
from validator.proofs.crown import Region
from validator.proofs.search import Search

SHAPE = (6, 6, 3)


def normalize():
    """Each channel is stretched by another factor, and one is mirrored."""
    return Normalize([0.5, 0.4, 0.3], [0.1, -0.5, 2.0])


def batch_norm(channels, kind=nn.BatchNorm2d):
    layer = kind(channels)
    for tensor in (layer.weight, layer.bias, layer.running_mean):
        nn.init.normal_(tensor)
    nn.init.uniform_(layer.running_var, 0.5, 2)
    return layer


class Branches(nn.Module):
    """Its branches' windows overlap, and neither holds the other."""

    def __init__(self):
        super().__init__()
        self.first, self.wide = nn.Conv2d(3, 2, 1), nn.Conv2d(2, 2, (1, 3), padding=(0, 1))
        self.tall, self.head = nn.Conv2d(2, 2, (3, 1), stride=(1, 1), padding=(1, 0)), nn.Linear(2, 3)

    def forward(self, x):
        x = self.first(1 - x).relu()
        x = torch.sub(self.wide(x), self.tall(x), alpha=0.5).relu_()
        return -self.head(x.mean((2, 3))) * 3


def _head(features):
    return nn.Flatten(), nn.Linear(features, 3)


NETS = {
    "dense": lambda: nn.Sequential(
        normalize(), nn.Flatten(), nn.Linear(108, 8), nn.ReLU(), nn.Linear(8, 8, bias=False),
        batch_norm(8, nn.BatchNorm1d), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3),
    ),
    "strided": lambda: nn.Sequential(
        normalize(), nn.Conv2d(3, 2, 2, 1, 1), nn.ReLU(), nn.Conv2d(2, 2, 2, 2), batch_norm(2), nn.ReLU(), *_head(18)
    ),
    "residual": lambda: nn.Sequential(
        normalize(), nn.Conv2d(3, 1, 1), nn.ReLU(), Block(1, 2, 2), Block(2, 2, 1), nn.AdaptiveAvgPool2d(1), *_head(2)
    ),
    "padded": lambda: nn.Sequential(
        normalize(), nn.ZeroPad2d((0, 1, 2, 0)), nn.Conv2d(3, 3, 2, (2, 1), 1, 2, groups=3), nn.Conv2d(3, 2, 1, 1, 1),
        nn.ReLU(), nn.AvgPool2d(2, padding=1), nn.ReLU(), *_head(40),
    ),
    "branches": Branches,
}  # fmt: skip


def seeded_net(name, seed=0):
    torch.manual_seed(seed)
    return NETS[name]().eval().requires_grad_(False)


def random_image(seed, shape=SHAPE):
    """A third of its values are at an end of the range."""
    values = torch.randint(-64, 320, shape, generator=torch.Generator().manual_seed(seed))
    return values.clamp(0, 255).to(torch.uint8)


def logits_of(net, images):
    """`images` are (N, H, W, C), in [0, 1]."""
    return net(images.float().permute(0, 3, 1, 2))


def leads(graph, image, bound, winner=0, rival=1):
    """Each lower bound on the winner's lead that a thorough search finds, until one is positive."""
    return list(Search(graph, Region.around(image, bound), winner, [rival], thorough=True).attempts())
