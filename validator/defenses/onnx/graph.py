"""The structure of an ONNX file. Reading it runs nothing, opens no other file, and needs no torch.

onnx's own checker and shape inference are not used, because files have crashed them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import AttributeProto, TensorProto, numpy_helper

from validator.defenses.onnx import limits
from validator.errors import Problem, Refused, refusal, refuse_if_any
from validator.io.filetypes import HEAD_BYTES, Kind, sniff, wrong_kind
from validator.wording import listing

TYPES: Mapping[int, str] = {
    **dict.fromkeys((TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16), "float32"),
    TensorProto.INT64: "int64",
    TensorProto.INT32: "int32",
    TensorProto.UINT8: "uint8",
    TensorProto.BOOL: "bool",
}
"""The type in which each allowed ONNX type is computed, by its name in numpy and torch."""

_OWN_DOMAIN = ("", "ai.onnx")
_SUBGRAPHS = (AttributeProto.GRAPH, AttributeProto.GRAPHS)
_PLAIN = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.FLOATS, AttributeProto.INTS)


@dataclass(frozen=True)
class Node:
    """One use of an operator. An optional input that is left out has the empty name."""

    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{listing([self.operator])} node that gives {listing(self.outputs[:1], quoted=True)}"


@dataclass(frozen=True)
class Graph:
    """`nodes` are those that the output depends on, in order. `shape` is the input's, with None for a free size."""

    opset: int
    input: str
    shape: tuple[int | None, ...]
    output: str
    nodes: tuple[Node, ...]
    weights: Mapping[str, NDArray[Any]]


def bad_net(message: str) -> Refused:
    return refusal("bad-net", message)


def parse_model(path: Path) -> onnx.ModelProto:
    data = path.read_bytes()
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.node:
        advice = "A defense is an ONNX file. `advboard pack defense python:FILE.py:FACTORY` exports a torch model."
        if (kind := sniff(data[:HEAD_BYTES])) is not Kind.UNKNOWN:
            raise wrong_kind(path.name, kind, advice)
        raise refusal("damaged-file", f"{path.name} is cut short, or is not an ONNX model. {advice}")
    return model


def _forbidden(model: onnx.ModelProto) -> Iterator[Problem]:
    nodes = model.graph.node
    tensors = [*model.graph.initializer, *(attribute.t for node in nodes for attribute in node.attribute)]
    if any(tensor.data_location == TensorProto.EXTERNAL or tensor.external_data for tensor in tensors):
        yield Problem("external-data", "The net keeps weights in another file. `advboard pack defense` joins them.")
    nested = {str(node.op_type) for node in nodes if any(attribute.type in _SUBGRAPHS for attribute in node.attribute)}
    if nested:
        message = f"The net has a subgraph, in {listing(sorted(nested))}. Export it without loops and branches."
        yield Problem("refused-operator", message)
    if model.functions:
        yield Problem("refused-operator", "The net defines functions of its own. `advboard pack defense` inlines them.")
    if foreign := {f"{node.domain}.{node.op_type}" for node in nodes if node.domain not in _OWN_DOMAIN}:
        yield Problem("refused-operator", f"The net uses {listing(sorted(foreign))}, from outside standard ONNX.")
    if model.graph.sparse_initializer:
        yield Problem("bad-net", "The net has sparse weights. Store them as dense tensors.")


def _array(tensor: TensorProto) -> NDArray[Any]:
    """Only the data that is in the file is allocated, whatever size the tensor declares."""
    name = listing([tensor.name], quoted=True)
    if tensor.data_type not in TYPES:
        raise bad_net(f"The tensor {name} has ONNX type {tensor.data_type}. Export the net in float32, not quantized.")
    try:
        array = np.array(numpy_helper.to_array(tensor), TYPES[tensor.data_type])
    except ValueError:
        raise bad_net(f"The tensor {name} does not hold the data of its shape, {listing(tensor.dims)}.") from None
    if array.dtype == np.float32:  # Weight decay leaves numbers under 1e-38, which slow a CPU down tenfold.
        array[np.abs(array) < np.finfo(np.float32).tiny] = 0
    return array


def _attribute(attribute: AttributeProto) -> Any:
    if attribute.type == AttributeProto.TENSOR:
        return _array(attribute.t)
    if attribute.type == AttributeProto.STRING:
        return attribute.s.decode(errors="replace")
    if attribute.type not in _PLAIN or attribute.ref_attr_name:
        raise bad_net(f"The attribute {listing([attribute.name], quoted=True)} is not a number, text or tensor.")
    return onnx.helper.get_attribute_value(attribute)


def _needed(nodes: list[Node], given: set[str], output: str) -> tuple[Node, ...]:
    """The nodes that the output depends on. ONNX lists a node after those that it reads, so this finds cycles too."""
    known = {"", *given}
    for node in nodes:
        if missing := [name for name in node.inputs if name not in known]:
            read = listing(missing, quoted=True)
            raise bad_net(f"The {node} reads {read} before any node gives it. The graph has a cycle or a gap.")
        if not node.outputs or not node.outputs[0] or known.intersection(filter(None, node.outputs)):
            raise bad_net(f"The {node} has no output, or one whose name is already taken.")
        known.update(node.outputs)
    if not output or output not in known:
        raise bad_net("No node gives the net's output.")
    wanted, needed = {output}, []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(filter(None, node.inputs))
            needed.append(node)
    return tuple(reversed(needed))


def image_input(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    """The one input that is not a weight. Old exports list their weights among the inputs."""
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs: list[onnx.ValueInfoProto] = [value for value in model.graph.input if value.name not in stored]
    if len(inputs) != 1:
        raise bad_net(f"The net has {len(inputs)} inputs. It must have one, the images.")
    if TYPES.get(inputs[0].type.tensor_type.elem_type) != "float32":
        raise bad_net("The net's input is not a float tensor. It must take pixels from 0 to 1.")
    return inputs[0]


def declared_shape(value: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    return tuple(size.dim_value if size.dim_value > 0 else None for size in value.type.tensor_type.shape.dim)


def opset_of(model: onnx.ModelProto) -> int:
    opset: int = next((item.version for item in model.opset_import if item.domain in _OWN_DOMAIN), 0)
    if opset not in limits.OPSETS:
        raise bad_net(f"The net has opset {opset}. Export it with one from {limits.OPSETS[0]} to {limits.OPSETS[-1]}.")
    return opset


def read_graph(model: onnx.ModelProto) -> Graph:
    graph = model.graph
    if (count := max(len(graph.node), len(graph.initializer))) > limits.NODES:
        raise refusal("net-too-large", f"The net has {count:,} nodes or weights; the limit is {limits.NODES:,}.")
    refuse_if_any(_forbidden(model))
    opset, image = opset_of(model), image_input(model)
    if len(graph.output) != 1:
        raise bad_net(f"The net has {len(graph.output)} outputs. It must have one, the logits.")
    nodes = [  # protobuf gives bytes for a name that is not UTF-8.
        Node(str(node.op_type), tuple(node.input), tuple(node.output), {a.name: _attribute(a) for a in node.attribute})
        for node in graph.node
    ]
    weights, output = {tensor.name: _array(tensor) for tensor in graph.initializer}, graph.output[0].name
    needed = _needed(nodes, {image.name, *weights}, output)
    return Graph(opset, image.name, declared_shape(image), output, needed, weights)
