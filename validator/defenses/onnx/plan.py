"""Turning a graph into the steps that classify one image, with every size known and within the limits.

Each node is first run on tensors that have a shape and no data, so nothing is allocated before its cost is counted.
What does not depend on the image is then computed, once.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from validator.defenses.onnx import limits
from validator.defenses.onnx.graph import Graph, Node, bad_net
from validator.defenses.onnx.operators import Function, Operator, operators_of
from validator.errors import Refused, refusal
from validator.wording import listing

_LONGEST_SETTING = 256


@dataclass(frozen=True)
class Step:
    function: Function
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """The steps of a net. `multiply_adds` and `memory`, in bytes, are for one image."""

    input: str
    output: str
    steps: Sequence[Step]
    constants: Mapping[str, Tensor]
    randomized: bool
    multiply_adds: int
    memory: int


def as_tuple(result: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else tuple(result)


def _multiply_adds(name: str, arguments: Sequence[Any], output: Tensor) -> int:
    """Count the multiply-adds of one of torch's basic operations. For those not listed, only memory is counted."""
    match name:
        case "convolution":
            transposed = arguments[6]
            return int((arguments[0] if transposed else output).numel() * math.prod(arguments[1].shape[1:]))
        case "mm" | "bmm" | "mv" | "dot":
            return int(output.numel() * arguments[0].shape[-1])
        case "avg_pool2d" | "max_pool2d_with_indices":
            return int(output.numel() * math.prod(arguments[1]))
    return 0


class _Meter(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Adds up the cost of the operations in its block, an operator's temporary tensors included."""

    multiply_adds = 0
    memory = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        if not func.is_view or name == "expand":
            self.memory += sum(tensor.numel() * tensor.element_size() for tensor in as_tuple(result))
            self.multiply_adds += _multiply_adds(name, args, as_tuple(result)[0])
        return result


def _require_within(node: Node, used: int, limit: int, what: str) -> None:
    if used > limit:
        raise refusal("net-too-large", f"The net needs {used:,} {what} up to its {node}; the limit is {limit:,}.")


@dataclass
class _Planner:
    """`values` holds a constant as it is, and anything that varies as a tensor without data."""

    image: str
    values: dict[str, Tensor]
    room_for_constants: int
    steps: list[Step] = field(default_factory=list)
    multiply_adds: int = 0
    memory: int = 0
    constant_memory: int = 0

    def _bound(self, node: Node, operator: Operator) -> tuple[Callable[..., Any], tuple[str, ...]]:
        """The operator's function with its attributes and settings filled in, and the inputs that it still takes."""
        keywords, inputs = dict(node.attributes), node.inputs
        if node.operator == "Split":
            keywords["num_outputs"] = len(node.outputs)
        if operator.settings:
            inputs, given = inputs[: operator.tensors], inputs[operator.tensors :]
            if len(given) > len(operator.settings):
                raise ValueError(f"it has {len(node.inputs)} inputs, which is too many")
            for keyword, name in zip(operator.settings, given, strict=False):
                if name and (self.values[name].is_meta or self.values[name].numel() > _LONGEST_SETTING):
                    raise ValueError(f"its input {keyword!r} must be a short constant that is the same for all images")
                if name:
                    keywords[keyword] = self.values[name].tolist()
        while inputs and not inputs[-1]:
            inputs = inputs[:-1]
        if operator.random and not inputs:
            inputs = (self.image,)  # It tells the device.
        return partial(operator.function, **keywords), inputs

    def add(self, node: Node, operator: Operator) -> None:
        function, inputs = self._bound(node, operator)
        tensors = [self.values[name] for name in inputs]
        without_data = [tensor.to("meta") for tensor in tensors]
        with torch.device("meta"), _Meter() as meter:  # type: ignore[no-untyped-call]
            results = as_tuple(function(*without_data))
        _require_within(node, max(result.dim() for result in results), limits.DIMENSIONS, "axes in one tensor")
        self.multiply_adds += meter.multiply_adds
        _require_within(node, self.multiply_adds, limits.MULTIPLY_ADDS, "multiply-adds for one image")
        if operator.random or (node.operator != "Shape" and any(tensor.is_meta for tensor in tensors)):
            self.memory += meter.memory
            _require_within(node, self.memory, limits.MEMORY, "bytes of memory for one image")
            self.steps.append(Step(function, inputs, node.outputs[: len(results)]))
        else:
            self.constant_memory += meter.memory
            _require_within(node, self.constant_memory, self.room_for_constants, "bytes of computed constants")
            results = as_tuple(function(*tensors))
        self.values.update(zip(node.outputs, results, strict=False))


def _failure(node: Node, error: Exception) -> Refused:
    cause = f"it needs {error}, which is not supported" if isinstance(error, KeyError) else str(error)
    return bad_net(f"The {node} cannot be run: {' '.join(cause.split())[:300].rstrip('.')}.")


def shape_text(shape: Sequence[int | None]) -> str:
    return " x ".join("N" if size is None else str(size) for size in shape[:9]) or "no shape"


def make_plan(graph: Graph, image_shape: Sequence[int], classes: int) -> Plan:
    """`image_shape` is (H, W, C). The graph must give logits (1, classes) for a batch (1, C, H, W)."""
    operators, shape = operators_of(graph.opset), (1, image_shape[2], *image_shape[:2])
    if refused := sorted({node.operator for node in graph.nodes} - set(operators)):
        advice = 'The manual lists the allowed operators under "Scoring defenses".'
        raise refusal("refused-operator", f"The net uses {listing(refused)}, which advboard does not run. {advice}")
    if len(graph.shape) != 4 or any(size not in (None, own) for size, own in zip(graph.shape, shape, strict=True)):
        wanted = f"{shape_text((None, *shape[1:]))}, where N is free or 1"
        raise refusal("wrong-shape", f"The net takes {shape_text(graph.shape)}. It must take {wanted}.")
    values = {name: torch.from_numpy(array) for name, array in graph.weights.items()}
    stored = sum(array.nbytes for array in graph.weights.values())
    stored += sum(getattr(node.attributes.get("value"), "nbytes", 0) for node in graph.nodes)
    values[graph.input] = torch.empty(shape, device="meta")
    planner = _Planner(graph.input, values, 2 * stored + limits.COMPUTED_CONSTANTS)
    for node in graph.nodes:
        try:
            planner.add(node, operators[node.operator])
        except Refused:
            raise
        except Exception as error:  # torch has many kinds of error for arguments that do not fit.
            raise _failure(node, error) from None
    logits = values.get(graph.output)
    if logits is None or not logits.is_meta or not logits.is_floating_point():
        raise bad_net("The net's output must be float logits that depend on the image.")
    if logits.shape != (1, classes):
        gives = f"For one image the net gives {shape_text(logits.shape)}"
        raise refusal("wrong-shape", f"{gives}. It must give 1 x {classes}: one logit for each class.")
    constants = {name: values[name] for step in planner.steps for name in step.inputs if not values[name].is_meta}
    randomized = any(operators[node.operator].random for node in graph.nodes)
    return Plan(graph.input, graph.output, planner.steps, constants, randomized, planner.multiply_adds, planner.memory)
