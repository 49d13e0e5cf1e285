"""The ONNX operators that move a window over an image: convolution, pooling, padding and resizing."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

Ints = list[int] | tuple[int, ...]


def require(holds: bool, what: str) -> None:
    """Refuse a form of an operator that is not implemented, so that it is never computed as another."""
    if not holds:
        raise ValueError(f"{what} is not supported")


def _torch_order(pads: Ints) -> list[int]:
    """ONNX lists all the starts and then all the ends. torch lists pairs, from the last axis backward."""
    half = len(pads) // 2
    return [pads[axis + end] for axis in reversed(range(half)) for end in (0, half)]


def _pads(x: Tensor, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str) -> list[int]:
    if auto_pad in ("NOTSET", "VALID"):
        return list(pads) or [0] * 2 * len(kernel)
    require(auto_pad in ("SAME_UPPER", "SAME_LOWER"), "this auto_pad")
    totals = [
        max(0, (math.ceil(size / stride) - 1) * stride + (side - 1) * dilation + 1 - size)
        for size, side, stride, dilation in zip(x.shape[2:], kernel, strides, dilations, strict=True)
    ]
    small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return small + large if auto_pad == "SAME_UPPER" else large + small


def _evenly(x: Tensor, pads: list[int], value: float) -> tuple[Tensor, list[int]]:
    """torch's windows pad both ends alike, so any other padding is applied first."""
    starts, ends = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    return (x, starts) if starts == ends else (F.pad(x, _torch_order(pads), value=value), [0] * len(starts))


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Tensor:
    require(x.dim() in (3, 4), "a convolution over more than two axes")
    ones = [1] * (x.dim() - 2)
    strides, dilations = strides or ones, dilations or ones
    x, padding = _evenly(x, _pads(x, weight.shape[2:], strides, dilations, pads, auto_pad), 0.0)
    return (F.conv2d if x.dim() == 4 else F.conv1d)(x, weight, bias, strides, padding, dilations, group)


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (1, 1),
    dilations: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    output_padding: Ints = (0, 0),
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Tensor:
    require(auto_pad == "NOTSET" and pads[:2] == pads[2:], "uneven padding")
    return F.conv_transpose2d(x, weight, bias, strides, pads[:2], output_padding, group, dilations)


def max_pool(
    x: Tensor,
    /,
    *,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    dilations: Ints = (1, 1),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Tensor:
    padded, padding = _evenly(x, _pads(x, kernel_shape, strides, dilations, pads, auto_pad), -math.inf)
    require(padded is x or not ceil_mode, "ceil_mode with uneven padding")
    return F.max_pool2d(padded, kernel_shape, strides, padding, dilations, ceil_mode=bool(ceil_mode))


def average_pool(
    x: Tensor,
    /,
    *,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    pads = _pads(x, kernel_shape, strides, (1, 1), pads, auto_pad)
    padded, padding = _evenly(x, pads, 0.0)
    require(padded is x or not ceil_mode, "ceil_mode with uneven padding")
    means = F.avg_pool2d(padded, kernel_shape, strides, padding, bool(ceil_mode), bool(count_include_pad))
    if padded is x or count_include_pad:
        return means
    return means / F.avg_pool2d(F.pad(torch.ones_like(x), _torch_order(pads)), kernel_shape, strides)


def pad(x: Tensor, /, *, pads: Ints, value: float | list[float] = 0.0, mode: str = "constant") -> Tensor:
    require(len(pads) == 2 * x.dim(), "padding that leaves out axes")
    pairs = _torch_order(pads)
    if mode == "constant":
        return F.pad(x, pairs, value=value[0] if isinstance(value, list) else value)
    require(x.dim() == 4 and not any(pairs[4:]), f"{mode} padding of anything but height and width")
    return F.pad(x, pairs[:4], {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}[mode])


def resize(
    x: Tensor,
    /,
    *,
    roi: Sequence[float] = (),
    scales: Sequence[float] = (),
    sizes: Ints = (),
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:
    """The forms that `torch.nn.functional.interpolate` is exported as, without antialiasing."""
    wanted: Sequence[float] = sizes or [size * scale for size, scale in zip(x.shape, scales, strict=True)]
    require(x.dim() == 4 and list(wanted[:2]) == list(x.shape[:2]), "resizing anything but height and width")
    require(all(side == int(side) for side in wanted), "a scale that gives no whole number of pixels")
    require(not antialias and not exclude_outside and keep_aspect_ratio_policy == "stretch", "this kind of resizing")
    size, grid = [int(side) for side in wanted[2:]], coordinate_transformation_mode
    if mode == "nearest":
        require((grid, nearest_mode) == ("asymmetric", "floor"), "this choice of the nearest pixel")
        return F.interpolate(x, size)
    require(grid in ("half_pixel", "align_corners") or (grid == "pytorch_half_pixel" and min(size) > 1), "this grid")
    require(mode == "linear" or (mode, cubic_coeff_a) == ("cubic", -0.75), "this interpolation")
    return F.interpolate(x, size, mode=f"bi{mode}", align_corners=grid == "align_corners")
