"""A published ImageNet classifier, behind its own normalization."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from validator.defenses.nets import Weights
from validator.defenses.resnet import resnet
from validator.defenses.vision_transformer import ViT, ZeroShotSiglip
from validator.defenses.zoo import Normalize

CPU_BATCH = 20
"""On one thread, torch uses oneDNN for 1 x 1 convolutions only from 16 images up. Many more only take more memory."""

NETS: Mapping[str, Callable[[Weights], nn.Module]] = {
    "resnet": lambda weights: resnet(weights["net"]),
    "vit": lambda weights: ViT(weights["net"]),
    "siglip": lambda weights: ZeroShotSiglip(weights["net"], weights["captions"]["embeddings"]),
}


class Published(nn.Module):
    """Maps NCHW images in [0, 1] to logits. It neither crops nor resizes them."""

    def __init__(self, net: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.net = nn.Sequential(Normalize(mean, std), net)

    def forward(self, x: Tensor) -> Tensor:
        parts = torch.split(x, CPU_BATCH) if x.device.type == "cpu" else [x]
        return torch.cat([self.net(part.contiguous(memory_format=torch.channels_last)) for part in parts])


def build(weights: Weights, net: str, mean: Sequence[float], std: Sequence[float]) -> nn.Module:
    return Published(NETS[net](weights), mean, std)
