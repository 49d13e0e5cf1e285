"""ONNX files that the tests build by hand."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def model(nodes, weights=None, *, shape=("N", 3, 8, 8), opset=18):
    """Its input is `x` and its output `y`."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(_array(value), name) for name, value in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def _array(value):
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def linear(before=(), weights=None, *, source="x", size=192, classes=10, **more):
    """`before` computes `source`, which then goes through one linear layer."""
    nodes = [*before, node("Flatten", [source], ["flat"]), node("MatMul", ["flat", "matrix"], ["y"])]
    return model(nodes, {"matrix": normal(size, classes), **(weights or {})}, **more)


def saved(built, folder, name="model.onnx"):
    (path := folder / name).write_bytes(built.SerializeToString())
    return path


def by_onnxruntime(source, batch):
    """One image at a time, since many files have a fixed batch."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    given = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    session = onnxruntime.InferenceSession(given, options)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: np.ascontiguousarray(image[None])})[0] for image in batch])
