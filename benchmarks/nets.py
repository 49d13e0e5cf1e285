"""Architectures that defenses use, with random weights. The tests export small ones of these too."""

from torch import Tensor, nn
from torch.nn import functional as F


class _Block(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.BatchNorm2d(before), nn.BatchNorm2d(after)])
        self.first = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.second = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.shortcut = nn.Conv2d(before, after, 1, stride, bias=False) if before != after else None

    def forward(self, x: Tensor) -> Tensor:
        active = F.silu(self.norms[0](x))
        residual: Tensor = self.second(F.silu(self.norms[1](self.first(active))))
        return residual.add(self.shortcut(active) if self.shortcut else x)


def wide_resnet(depth: int, width: int) -> nn.Module:
    """Zagoruyko and Komodakis (2016) for CIFAR-10, with SiLU, as the strongest defenses on RobustBench have it."""
    layers: list[nn.Module] = [nn.Conv2d(3, before := 16, 3, 1, 1, bias=False)]
    for stage, after in enumerate((16 * width, 32 * width, 64 * width)):
        for block in range((depth - 4) // 6):
            layers.append(_Block(before, after, 2 if stage and not block else 1))
            before = after
    head = [nn.BatchNorm2d(before), nn.SiLU(), nn.AvgPool2d(8), nn.Flatten(), nn.Linear(before, 10)]
    return nn.Sequential(*layers, *head).eval().requires_grad_(False)
