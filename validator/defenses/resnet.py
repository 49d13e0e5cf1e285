"""ImageNet's residual nets (He et al., 2016), from the weights that timm, torchvision or transformers saved."""

import re
from itertools import count, takewhile

from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from validator.defenses.nets import State

_BATCH_NORM_EPSILON = 1e-5
_TIMM_NAMES = (
    (r"resnet\.embedder\.embedder\.convolution", "conv1"),
    (r"resnet\.embedder\.embedder\.normalization", "bn1"),
    (r"resnet\.encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda found: f"conv{int(found[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda found: f"bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"classifier\.1", "fc"),
)


def _as_in_timm(name: str) -> str:
    for pattern, replacement in _TIMM_NAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _convolution(state: State, name: str, norm: str, stride: int) -> nn.Conv2d:
    """Build a convolution, with the batch norm that follows it folded into its weights."""
    kernel = state[f"{name}.weight"]
    mean, variance, scale, shift = (state[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
    width, channels, side, _ = kernel.shape
    layer = nn.Conv2d(channels, width, side, stride, side // 2, device="meta")
    layer.weight, layer.bias = fuse_conv_bn_weights(kernel, None, mean, variance, _BATCH_NORM_EPSILON, scale, shift)
    return layer


class Block(nn.Module):
    """A basic block of two convolutions, or a bottleneck of three. Its first 3 x 3 convolution takes the stride."""

    def __init__(self, state: State, name: str, stride: int) -> None:
        super().__init__()
        strides = (1, stride, 1) if f"{name}.conv3.weight" in state else (stride, 1)
        layers: list[nn.Module] = []
        for at, step in enumerate(strides, 1):
            layers += [_convolution(state, f"{name}.conv{at}", f"{name}.bn{at}", step), nn.ReLU(inplace=True)]
        self.body = nn.Sequential(*layers[:-1])
        self.shortcut: nn.Module = nn.Identity()
        if f"{name}.downsample.0.weight" in state:
            self.shortcut = _convolution(state, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.body(x).add_(self.shortcut(x)).relu_()
        return output


def resnet(saved: State) -> nn.Module:
    """Maps normalized NCHW images to logits. The depth and the widths follow from the weights."""
    state = {_as_in_timm(name): tensor for name, tensor in saved.items()}
    # Pooling before the ReLU gives the same values, with a quarter of the work for the ReLU.
    layers = [_convolution(state, "conv1", "bn1", 2), nn.MaxPool2d(3, 2, 1), nn.ReLU(inplace=True)]
    for stage in (1, 2, 3, 4):
        names = takewhile(lambda name: f"{name}.conv1.weight" in state, (f"layer{stage}.{at}" for at in count()))
        layers += [Block(state, name, 2 if stage > 1 and at == 0 else 1) for at, name in enumerate(names)]
    classes, features = state["fc.weight"].shape
    head = nn.Linear(features, classes)
    head.load_state_dict({"weight": state["fc.weight"], "bias": state["fc.bias"]})
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
