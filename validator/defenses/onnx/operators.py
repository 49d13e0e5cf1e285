"""The allowed ONNX operators, each as a torch function.

A function takes a node's tensors by position and its attributes by keyword. An attribute that it does not name refuses
the node, so a variant is never computed as if it were the plain operator.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from validator.defenses.onnx import windows
from validator.defenses.onnx.graph import TYPES
from validator.defenses.onnx.windows import Ints, require

Function = Callable[..., Any]


@dataclass(frozen=True)
class Operator:
    """Inputs after the first `tensors` are `settings`, such as a shape, which may not depend on the image.

    They are passed as Python values, under the names that earlier opsets gave them as attributes.
    """

    function: Function
    settings: tuple[str, ...] = ()
    tensors: int = 1
    random: bool = False


def _unary(function: Function) -> Operator:
    return Operator(lambda x, /: function(x))


def _binary(function: Function) -> Operator:
    return Operator(lambda a, b, /: function(a, b))


def _variadic(function: Function) -> Operator:
    return Operator(lambda *tensors: reduce(function, tensors))


def _reduction(function: Function) -> Operator:
    def reduced(x: Tensor, /, *, axes: Ints = (), keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        require(bool(axes) or not noop_with_empty_axes, "a reduction over no axis")
        result: Tensor = function(x, dim=list(axes or range(x.dim())), keepdim=bool(keepdims))
        return result

    return Operator(reduced, ("axes",))


def _noise(x: Tensor, draw: Function, shape: Ints | None) -> Tensor:
    """The file's own seed is ignored. The scorer seeds each draw, so that no attack can know the noise."""
    noise: Tensor = draw(x.shape if shape is None else shape, device=x.device)
    return noise


def _normal(
    x: Tensor, /, *, shape: Ints | None = None, mean: float = 0, scale: float = 1, dtype: int = 1, seed: float = 0
) -> Tensor:
    return mean + scale * _noise(x, torch.randn, shape)


def _uniform(
    x: Tensor, /, *, shape: Ints | None = None, low: float = 0, high: float = 1, dtype: int = 1, seed: float = 0
) -> Tensor:
    return low + (high - low) * _noise(x, torch.rand, shape)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc")


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    /,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = (a.T if transA else a) @ (b.T if transB else b)
    if alpha != 1:
        product = alpha * product
    return product if c is None else product + (c if beta == 1 else beta * c)


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    /,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    require(bool(spatial) and not training_mode, "training mode (call .eval() before the export)")
    factor, channels = scale / (variance + epsilon).sqrt(), (-1, *[1] * (x.dim() - 2))
    return x * factor.reshape(channels) + (bias - mean * factor).reshape(channels)


def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    return F.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, /, *, epsilon: float = 1e-5) -> Tensor:
    channels = (-1, *[1] * (x.dim() - 2))
    return F.layer_norm(x, x.shape[2:], eps=epsilon) * scale.reshape(channels) + bias.reshape(channels)


def _dropout(x: Tensor, /, *, ratio: float = 0.5, training_mode: bool = False, seed: int = 0) -> Tensor:
    require(not training_mode, "training mode (call .eval() before the export)")
    return x


def _clip(x: Tensor, /, *, min: float = -math.inf, max: float = math.inf) -> Tensor:
    return x.clamp(min, max).to(x.dtype)


def _flatten(x: Tensor, /, *, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _reshape(x: Tensor, /, *, shape: Ints, allowzero: int = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in enumerate(shape)])


def _unsqueeze(x: Tensor, /, *, axes: Ints) -> Tensor:
    return reduce(torch.unsqueeze, sorted(axis % (x.dim() + len(axes)) for axis in axes), x)


def _gather(x: Tensor, indices: Tensor, /, *, axis: int = 0) -> Tensor:
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis:][1:]
    places = torch.where(indices < 0, indices + size, indices).reshape(-1)
    return x.index_select(axis, places).reshape([*before, *indices.shape, *after])


def _slice(x: Tensor, /, *, starts: Ints, ends: Ints, axes: Ints = (), steps: Ints = ()) -> Tensor:
    for start, end, axis, step in zip(starts, ends, axes or range(len(starts)), steps or [1] * len(ends), strict=True):
        places = range(x.shape[axis])[max(start, -x.shape[axis]) : end : step]
        first = places.start
        if step < 0:
            x, first = x.flip(axis), x.shape[axis] - 1 - first
        x = x[(*[slice(None)] * (axis % x.dim()), slice(first, first + len(places) * abs(step), abs(step)))]
    return x


def _split(x: Tensor, /, *, num_outputs: int, split: Ints = (), axis: int = 0) -> Sequence[Tensor]:
    require(len(split) in (0, num_outputs), "a split into other parts than the node's outputs")
    return torch.split(x, list(split) or math.ceil(x.shape[axis] / num_outputs), axis)


def _constant(**given: Any) -> Tensor:
    """Its one attribute is `value`, `value_int`, `value_floats` or the like."""
    (value,) = given.values()
    return torch.as_tensor(value)


def _constant_of_shape(*, shape: Ints, value: NDArray[Any] | None = None) -> Tensor:
    if value is None:
        return torch.zeros(shape)
    return torch.full(shape, value.item(), dtype=getattr(torch, value.dtype.name))


def _cast(x: Tensor, /, *, to: int, saturate: int = 1) -> Tensor:
    require(to in TYPES, f"ONNX type {to}")
    return x.to(dtype=getattr(torch, TYPES[to]))


def _over_flattened(function: Function, x: Tensor, /, *, axis: int = 1) -> Tensor:
    result: Tensor = function(_flatten(x, axis=axis), 1)
    return result.reshape(x.shape)


_ELEMENTWISE = ("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Neg", "Reciprocal", "Relu", "Round", "Sigmoid")

OPERATORS: dict[str, Operator] = {
    **{name: _unary(getattr(torch, name.lower())) for name in (*_ELEMENTWISE, "Sign", "Sin", "Sqrt", "Tanh", "IsNaN")},
    "Identity": Operator(lambda x, /: x),
    "Not": _unary(torch.logical_not),
    "HardSwish": _unary(F.hardswish),
    "Mish": _unary(F.mish),
    "Softplus": _unary(F.softplus),
    "Elu": Operator(lambda x, /, *, alpha=1.0: F.elu(x, alpha)),
    "Gelu": Operator(lambda x, /, *, approximate="none": F.gelu(x, approximate=approximate)),
    "HardSigmoid": Operator(lambda x, /, *, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1)),
    "LeakyRelu": Operator(lambda x, /, *, alpha=0.01: F.leaky_relu(x, alpha)),
    "PRelu": Operator(lambda x, slope, /: torch.where(x < 0, slope * x, x)),
    "Clip": Operator(_clip, ("min", "max")),
    "Softmax": Operator(lambda x, /, *, axis=-1: x.softmax(axis)),
    "LogSoftmax": Operator(lambda x, /, *, axis=-1: x.log_softmax(axis)),
    "Add": _binary(torch.add),
    "Sub": _binary(torch.sub),
    "Mul": _binary(torch.mul),
    "Div": _binary(_divide),
    "Pow": Operator(lambda a, b, /: a.pow(b).to(a.dtype)),
    "Mod": Operator(lambda a, b, /, *, fmod=0: a.fmod(b) if fmod else a.remainder(b)),
    "And": _binary(torch.logical_and),
    "Or": _binary(torch.logical_or),
    "Equal": _binary(torch.eq),
    "Greater": _binary(torch.gt),
    "GreaterOrEqual": _binary(torch.ge),
    "Less": _binary(torch.lt),
    "LessOrEqual": _binary(torch.le),
    "Where": Operator(lambda condition, a, b, /: torch.where(condition, a, b)),
    "Max": _variadic(torch.maximum),
    "Min": _variadic(torch.minimum),
    "Sum": _variadic(torch.add),
    "MatMul": _binary(torch.matmul),
    "Gemm": Operator(_gemm),
    "Conv": Operator(windows.conv),
    "ConvTranspose": Operator(windows.conv_transpose),
    "MaxPool": Operator(windows.max_pool),
    "AveragePool": Operator(windows.average_pool),
    "GlobalAveragePool": Operator(lambda x, /: x.mean(list(range(2, x.dim())), keepdim=True)),
    "GlobalMaxPool": Operator(lambda x, /: x.amax(list(range(2, x.dim())), keepdim=True)),
    "Pad": Operator(windows.pad, ("pads", "value")),
    "Resize": Operator(windows.resize, ("roi", "scales", "sizes")),
    "BatchNormalization": Operator(_batch_norm),
    "InstanceNormalization": Operator(_instance_norm),
    "LayerNormalization": Operator(_layer_norm),
    "Dropout": Operator(_dropout, ("ratio", "training_mode")),
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMin": _reduction(torch.amin),
    "ReduceSum": _reduction(torch.sum),
    "Cast": Operator(_cast),
    "CastLike": Operator(lambda x, like, /: x.to(like.dtype)),
    "Concat": Operator(lambda *tensors, axis: torch.cat(tensors, axis)),
    "Expand": Operator(lambda x, /, *, shape: x.expand(np.broadcast_shapes(x.shape, shape)), ("shape",)),
    "Flatten": Operator(_flatten),
    "Gather": Operator(_gather),
    "Reshape": Operator(_reshape, ("shape",)),
    "Slice": Operator(_slice, ("starts", "ends", "axes", "steps")),
    "Split": Operator(_split, ("split",)),
    "Squeeze": Operator(lambda x, /, *, axes=(): x.squeeze(list(axes or range(x.dim()))), ("axes",)),
    "Tile": Operator(lambda x, /, *, repeats: x.repeat(repeats), ("repeats",)),
    "Transpose": Operator(lambda x, /, *, perm=(): x.permute(perm or list(reversed(range(x.dim()))))),
    "Unsqueeze": Operator(_unsqueeze, ("axes",)),
    "Constant": Operator(_constant),
    "ConstantOfShape": Operator(_constant_of_shape, ("shape",), tensors=0),
    "Range": Operator(lambda *, start, end, step: torch.arange(start, end, step), ("start", "end", "step"), tensors=0),
    "Shape": Operator(lambda x, /, *, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.int64)),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike"), Operator(_normal, random=True)),
    **dict.fromkeys(("RandomUniform", "RandomUniformLike"), Operator(_uniform, random=True)),
}

_BEFORE_OPSET_13 = {
    "Softmax": Operator(partial(_over_flattened, torch.softmax)),
    "LogSoftmax": Operator(partial(_over_flattened, torch.log_softmax)),
}


def operators_of(opset: int) -> dict[str, Operator]:
    return OPERATORS | _BEFORE_OPSET_13 if opset < 13 else OPERATORS
