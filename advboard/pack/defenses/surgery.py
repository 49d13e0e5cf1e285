"""Making an ONNX file, as an exporter wrote it, into the one file that the leaderboard takes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import Message
from onnx import helper, numpy_helper

from validator.defenses.onnx.graph import declared_shape, image_input, parse_model
from validator.defenses.onnx.plan import shape_text
from validator.errors import refusal

Layout = Literal["nchw", "nhwc", "flat"]

_NOTES = ("doc_string", "metadata_props", "value_info", "training_info")


def whole_model(path: Path) -> onnx.ModelProto:
    """Read the model, with any weights that lie in a second file, and inline the functions that it defines."""
    model = parse_model(path)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        message = f"{path.name} keeps its weights in another file, which must lie beside it: {error}"
        raise refusal("external-data", message) from None
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _without_notes(message: Message) -> None:
    for field in message.DESCRIPTOR.fields:  # Not ListFields, which would copy every weight.
        if field.name in _NOTES:
            message.ClearField(field.name)
        elif field.message_type and field.is_repeated:
            for part in getattr(message, field.name):
                _without_notes(part)
        elif field.message_type and message.HasField(field.name):
            _without_notes(getattr(message, field.name))


def strip_paths(model: onnx.ModelProto) -> None:
    """Remove the notes and the graph's name, where exporters keep stack traces and the author's folders."""
    _without_notes(model)
    model.graph.name = "defense"


def drop_final_softmax(model: onnx.ModelProto) -> bool:
    """Remove a last Softmax, and return whether there was one. Logits give the same labels and better gradients."""
    outputs = [value.name for value in model.graph.output]
    for node in model.graph.node:
        over_classes = all(attribute.i in (1, -1) for attribute in node.attribute)
        if node.op_type == "Softmax" and list(node.output) == outputs and over_classes:
            node.op_type = "Identity"
            node.ClearField("attribute")
            return True
    return False


def fits(declared: Sequence[int | None], layout: Layout, image_shape: Sequence[int]) -> bool:
    """Whether an input of this shape can hold images (H, W, C) in this layout. `nhwc` may be flattened too."""
    height, width, channels = image_shape
    if len(declared) != 4:
        return layout != "nchw" and math.prod(size or 0 for size in declared[1:]) == height * width * channels
    wanted = (height, width, channels) if layout == "nhwc" else (channels, height, width)
    return layout != "flat" and all(size in (None, own) for size, own in zip(declared[1:], wanted, strict=True))


def choose_layout(declared: Sequence[int | None], given: Layout | None, image_shape: Sequence[int]) -> Layout:
    """The given layout, or the only one that the input's shape allows."""
    possible: list[Layout] = [layout for layout in get_args(Layout) if fits(declared, layout, image_shape)]
    takes = f"The net takes {shape_text(declared)}"
    if not possible:
        images = f"{shape_text(image_shape)} (height, width, channels)"
        raise refusal("wrong-shape", f"{takes}, but the suite's images are {images}. Check --on.")
    if given and given not in possible:
        raise refusal("wrong-shape", f"{takes}, which does not fit --layout {given}. Pass --layout {possible[-1]}.")
    if not given and len(declared) != 4 and image_shape[2] > 1:
        choices = "Pass --layout flat if they go channel by channel, or --layout nhwc if they go pixel by pixel."
        raise refusal("wrong-shape", f"{takes}, which does not show the order of the values. {choices}")
    return given or (possible[0] if len(declared) == 4 else "flat")


def fold_input(
    model: onnx.ModelProto, image_shape: Sequence[int], layout: Layout, mean: Sequence[float], std: Sequence[float]
) -> None:
    """Put nodes in front, so that the net takes NCHW pixels in [0, 1]. `mean` and `std` may be empty."""
    image, graph, added = image_input(model), model.graph, list[onnx.NodeProto]()
    declared, pixels = declared_shape(image), f"{image.name}/pixels"

    def add(operator: str, constant: np.ndarray | None = None, perm: Sequence[int] | None = None) -> None:
        inputs, output = [added[-1].output[0] if added else pixels], f"{pixels}/{operator}"
        if constant is not None:
            inputs.append(f"{output}/by")
            graph.initializer.append(numpy_helper.from_array(constant, inputs[-1]))
        added.append(helper.make_node(operator, inputs, [output], perm=perm))

    for operator, values in (("Sub", mean), ("Div", std)):
        if values:
            add(operator, np.array(values, np.float32).reshape(1, -1, 1, 1))
    if layout == "nhwc":
        add("Transpose", perm=(0, 2, 3, 1))
    if len(declared) != 4:
        add("Reshape", np.array([-1, *declared[1:]], np.int64))
    if not added:
        return
    added[-1].output[0] = image.name
    for place, node in enumerate(added):
        graph.node.insert(place, node)
    shape = [declared[0] or "batch", image_shape[2], *image_shape[:2]]
    image.CopyFrom(helper.make_tensor_value_info(pixels, onnx.TensorProto.FLOAT, shape))
    model.ir_version = max(model.ir_version, 4)  # Before that, every weight had to be listed as an input too.
