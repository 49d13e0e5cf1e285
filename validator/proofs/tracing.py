"""Convert a torch module to the prover's graph. `torch.export` lists the operations, whatever their classes.

It runs the module on a tensor without values, so a net that looks at its input to choose a branch cannot be traced.
"""

import io
import logging
import math
import operator
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from validator.proofs.graph import Convolution, Dense, Graph, Layer, Relu, Scale, Sum
from validator.proofs.rows import Shape

MAX_WEIGHTS = 20_000_000
MAX_VALUES = 2_000_000
"""The most values in all layers together, for one image. With `MAX_WEIGHTS`, it keeps the prover under 2 GB."""

_MOVES = {"view", "permute", "clone", "alias", "squeeze", "unsqueeze", "slice", "select", "expand", "flip"}
_SOFTMAX = {"_softmax", "_log_softmax"}
_WORDS = {"max_pool2d_with_indices": "max pooling", "sigmoid": "a sigmoid or SiLU", "_to_copy": "a change of type"}


class Unsupported(Exception):
    """The message ends the sentence "This defense has no proofs, because ..."."""

    @staticmethod
    def operation(name: str) -> "Unsupported":
        return Unsupported(
            f"it uses {_WORDS.get(name, f'the operation {name}')}. "
            "Proofs pass only through linear layers, convolutions, average pooling, batch norm, sums and ReLU"
        )


@dataclass(frozen=True)
class _Value:
    """A tensor that depends on the image. Each of its elements is the layer's value at that element of `index`."""

    layer: Layer
    index: Tensor

    @staticmethod
    def nchw(layer: Layer) -> "_Value":
        height, width, channels = layer.shape
        return _Value(layer, torch.arange(height * width * channels).view(1, *layer.shape).permute(0, 3, 1, 2))

    def spread(self, constant: Tensor | float) -> Tensor:
        """Broadcast a constant against this tensor, and return it in the layer's own layout."""
        values = torch.as_tensor(constant, dtype=torch.float64)
        if np.broadcast_shapes(values.shape, self.index.shape) != self.index.shape:
            raise Unsupported("it repeats values by broadcasting")
        return values.expand_as(self.index).flatten()[self.index.flatten().argsort()].view(self.layer.shape)


def _pair(values: Sequence[int]) -> tuple[int, int]:
    return values[0], values[-1]


def _is_same_view(node: fx.Node) -> bool:
    """Return whether a node changes only the strides of axes of length 1, as torch does after channels-last pooling."""
    old, new = node.all_input_nodes[0].meta["val"], node.meta["val"]
    if (old.shape, old.storage_offset()) != (new.shape, new.storage_offset()):
        return False
    return all(size == 1 or old.stride(axis) == new.stride(axis) for axis, size in enumerate(old.shape))


class _Reader(fx.Interpreter):
    """Computes the constants, and adds a layer for each operation on a value that depends on the image."""

    def __init__(self, module: fx.GraphModule, shape: Shape) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.layers = [Layer(shape)]
        self.size: tuple[int, ...] = ()
        """The shape of the result of the operation that is being read."""

    def run_node(self, node: fx.Node) -> Any:
        if node.op != "call_function" or node.target is operator.getitem:
            return super().run_node(node)
        name = str(getattr(node.target, "__name__", node.target)).partition(".")[0]
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            raise Unsupported("it draws random numbers")
        if not any(self._varies(self.env[source]) for source in node.all_input_nodes):
            return super().run_node(node)
        if name == "_assert_tensor_metadata":
            return None
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if name == "as_strided" and _is_same_view(node):
            return args[0]
        is_last = all(user.op == "output" for user in node.users)
        if name in _SOFTMAX and is_last and args[1] in (1, -1):  # It does not change which logit is largest.
            return args[0]
        read = getattr(self, f"read_{name.lstrip('_')}", None)
        if not read and name not in _MOVES:
            raise Unsupported.operation(name)
        result = node.meta["val"][0] if isinstance(node.meta["val"], tuple | list) else node.meta["val"]
        if result.dtype != torch.float32:
            raise Unsupported("it does not compute in float32")
        self.size = tuple(result.shape)
        if sum(math.prod(layer.shape) for layer in self.layers) + result.numel() > MAX_VALUES:
            raise Unsupported(f"its layers have more than {MAX_VALUES:,} values in all")
        if read:
            return read(*args, **kwargs)
        if result.numel() != args[0].index.numel():
            raise Unsupported("it picks out or repeats some of a layer's values")
        return _Value(args[0].layer, node.target(args[0].index.contiguous(), *args[1:]))  # type: ignore[operator]

    @staticmethod
    def _varies(value: Any) -> bool:
        return isinstance(value[0] if isinstance(value, tuple) else value, _Value)

    @staticmethod
    def _require_linear(x: Any, *constants: Any) -> None:
        if not isinstance(x, _Value) or any(isinstance(constant, _Value) for constant in constants):
            raise Unsupported("it multiplies or divides by values that depend on the image")

    def _added(self, layer: Layer) -> Layer:
        self.layers.append(layer)
        return layer

    def _scale(self, x: _Value, factor: Tensor | float, shift: Tensor | float = 0.0) -> _Value:
        return _Value(self._added(Scale(x.layer.shape, x.layer, x.spread(factor), x.spread(shift))), x.index)

    def _convolve(self, x: _Value, weight: Tensor, bias: Tensor | None, size: Sequence[int], *rest: Any) -> _Value:
        """Add a convolution. `size` is the result's NCHW shape, and `rest` holds the other fields of `Convolution`."""
        if not torch.equal(x.index, _Value.nchw(x.layer).index):
            raise Unsupported("it convolves or pools values that it has rearranged")
        shape = size[2], size[3], size[1]
        shift = (torch.zeros(()) if bias is None else bias).double().expand(shape).contiguous()
        return _Value.nchw(self._added(Convolution(shape, x.layer, weight.double().contiguous(), shift, *rest)))

    def _average(self, x: _Value, size: Sequence[int], kernel: tuple[int, int], *rest: Any) -> _Value:
        channels = x.layer.shape[2]
        weight = torch.ones(channels, 1, *kernel, dtype=torch.float64) / (kernel[0] * kernel[1])
        return self._convolve(x, weight, None, size, *rest, (1, 1), channels)

    # Each method below is named after an operation of torch's Core ATen, and has its arguments.

    def read_relu(self, x: _Value) -> _Value:
        return _Value(self._added(Relu(x.layer.shape, x.layer)), x.index)

    def read_add(self, x: Any, y: Any, alpha: float = 1) -> _Value:
        if not isinstance(x, _Value):
            return self._scale(y, alpha, x)
        if not isinstance(y, _Value):
            return self._scale(x, 1.0, torch.as_tensor(y, dtype=torch.float64) * alpha)
        if x.layer.shape != y.layer.shape or not torch.equal(x.index, y.index):
            raise Unsupported("it adds two layers that differ in shape or layout")
        second = y if alpha == 1 else self._scale(y, alpha)
        return _Value(self._added(Sum(x.layer.shape, x.layer, second.layer)), x.index)

    def read_sub(self, x: Any, y: Any, alpha: float = 1) -> _Value:
        return self.read_add(x, y, -alpha)

    def read_neg(self, x: _Value) -> _Value:
        return self._scale(x, -1.0)

    def read_mul(self, x: Any, y: Any) -> _Value:
        x, y = (x, y) if isinstance(x, _Value) else (y, x)
        self._require_linear(x, y)
        return self._scale(x, y)

    def read_div(self, x: Any, y: Any, rounding_mode: str | None = None) -> _Value:
        self._require_linear(x, y)
        if rounding_mode:
            raise Unsupported("it rounds a quotient")
        return self._scale(x, 1 / torch.as_tensor(y, dtype=torch.float64))

    def read_native_batch_norm_legit_no_training(
        self, x: Any, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
    ) -> tuple[_Value]:
        """Add batch norm as two layers, so that the rounding of a large mean counts even where the bias cancels it."""
        self._require_linear(x, weight, bias, mean, variance)
        by_channel = (-1, *[1] * (x.index.dim() - 2))
        factor = (1 if weight is None else weight.double()) / (variance.double() + eps).sqrt()
        centered = self._scale(x, 1.0, -mean.view(by_channel))
        return (self._scale(centered, factor.view(by_channel), 0.0 if bias is None else bias.view(by_channel)),)

    def read_mm(self, x: Any, weight: Any) -> _Value:
        return self.read_addmm(torch.zeros(()), x, weight)

    def read_addmm(self, bias: Any, x: Any, weight: Any, beta: float = 1, alpha: float = 1) -> _Value:
        self._require_linear(x, weight, bias)
        if len(x.index) != 1:
            raise Unsupported("it applies a linear layer to parts of a layer")
        shape = 1, 1, weight.shape[1]
        matrix = alpha * weight.T.double()[:, x.index[0].argsort()]
        layer = Dense(shape, x.layer, matrix.contiguous(), (beta * bias.double()).expand(shape).contiguous())
        return _Value(self._added(layer), torch.arange(shape[2])[None])

    def read_convolution(
        self,
        x: Any,
        weight: Any,
        bias: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        transposed: bool,
        _: Any,
        groups: int,
    ) -> _Value:
        self._require_linear(x, weight, bias)
        if transposed or weight.dim() != 4:
            raise Unsupported("it uses a convolution that is transposed, or is not two-dimensional")
        return self._convolve(x, weight, bias, self.size, _pair(stride), _pair(padding), _pair(dilation), groups)

    def read_constant_pad_nd(self, x: _Value, pads: Sequence[int], value: float = 0) -> _Value:
        left, _, top, _, *others = *pads, 0, 0
        if value or any(others):
            raise Unsupported("it pads with something other than zeros around the image")
        return self._average(x, self.size, (1, 1), (1, 1), (top, left))

    def read_avg_pool2d(
        self, x: _Value, kernel: Any, stride: Any = (), padding: Any = (0,), ceil: bool = False,
        counts_padding: bool = True, divisor: int | None = None,
    ) -> _Value:  # fmt: skip
        if ceil or divisor or (any(padding) and not counts_padding):
            raise Unsupported("its average pooling does not always divide by the kernel's size")
        return self._average(x, self.size, _pair(kernel), _pair(stride or kernel), _pair(padding))

    def read_mean(
        self, x: _Value, dim: Sequence[int] | None = None, keepdim: bool = False, dtype: Any = None
    ) -> _Value:
        if sorted(axis % 4 for axis in dim or ()) != [2, 3]:
            raise Unsupported("it takes a mean that is not over the height and width")
        height, width, channels = x.layer.shape
        pooled = self._average(x, (1, channels, 1, 1), (height, width), (1, 1), (0, 0))
        return _Value(pooled.layer, pooled.index.reshape(self.size))


def _exported(module: nn.Module, shape: Shape) -> torch.export.ExportedProgram:
    """Export the module without in-place operations. torch's own reports on a failure are hidden from the user."""
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            example = torch.zeros(1, shape[2], *shape[:2])
            program: torch.export.ExportedProgram = torch.export.export(module, (example,)).run_decompositions()
            return program
    except Exception as error:
        raise Unsupported("torch.export cannot trace it as one fixed list of operations") from error
    finally:
        logging.disable(logging.NOTSET)


def trace(module: nn.Module, shape: Shape) -> Graph:
    """Trace a module on the CPU that maps NCHW images of this (H, W, C) to logits, or raise `Unsupported`."""
    if sum(parameter.numel() for parameter in module.parameters()) > MAX_WEIGHTS:
        raise Unsupported(f"it has more than {MAX_WEIGHTS:,} weights")
    program = _exported(module, shape)
    signature = program.graph_signature
    if signature.buffers_to_mutate or signature.parameters_to_mutate:
        raise Unsupported("it changes its own state while it runs")
    stored = {**program.state_dict, **program.constants}
    reader = _Reader(program.graph_module, shape)
    image = _Value.nchw(reader.layers[0])
    with torch.no_grad():
        *_, output = reader.run(
            *(image if spec.target is None else stored[spec.target] for spec in signature.input_specs)
        )
    if len(signature.user_outputs) != 1 or not isinstance(output, _Value) or output.index.shape[:-1] != (1,):
        raise Unsupported("it does not return logits")
    return Graph(tuple(reader.layers[: reader.layers.index(output.layer) + 1]), output.index[0])
