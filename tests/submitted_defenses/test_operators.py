"""Each allowed operator gives what onnxruntime gives."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from onnx import TensorProto, numpy_helper

from tests.submitted_defenses.graphs import by_onnxruntime, model, node, normal
from validator.defenses.onnx.graph import read_graph
from validator.defenses.onnx.net import OnnxNet
from validator.defenses.onnx.operators import OPERATORS
from validator.defenses.onnx.plan import make_plan

IMAGES = np.random.default_rng(0).random((3, 3, 8, 8), np.float32)
LAST = -(2**63) + 1


def op(operator, *inputs, opset=20, **attributes):
    """An input is a name, a constant, or another `op`. `x` is the image, and `z` is 4 x - 2."""
    return operator, inputs, attributes, opset


def chosen(condition):
    return op("Where", condition, "x", "z")


def floats(values):
    return op("Add", op("Cast", values, to=TensorProto.FLOAT), op("ReduceMax", "x", keepdims=0))


SIGNED = "Abs Ceil Cos Erf Exp Floor Neg Relu Round Sigmoid Sign Sin Tanh Identity HardSwish Mish Softplus Elu Gelu"
MORE = "HardSigmoid LeakyRelu Softmax LogSoftmax GlobalAveragePool GlobalMaxPool Dropout Transpose Flatten"
ABOVE, BELOW = op("Greater", "x", 0.3), op("Less", "x", 0.6)
CASES = [
    *(op(name, "z") for name in f"{SIGNED} {MORE}".split()),
    *(op(name, "x") for name in ("Log", "Reciprocal", "Sqrt")),
    *(op(name, "x", normal(3, 1, 1)) for name in ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min")),
    *(op(name, "z", [1, -1], keepdims=0) for name in OPERATORS if name.startswith("Reduce")),
    *(chosen(op(name, op("Round", "z"), 1.0)) for name in ("Equal", "GreaterOrEqual", "LessOrEqual")),
    *(chosen(op(name, ABOVE, BELOW)) for name in ("And", "Or")),
    chosen(op("Not", op("IsNaN", op("Sqrt", "z")))),
    op("ReduceMean", "z", axes=[2], opset=11),
    op("Sum", "x", "z", "z"),
    op("Gelu", "z", approximate="tanh"),
    op("Elu", "z", alpha=0.3),
    op("PRelu", "z", normal(3, 1, 1)),
    op("Clip", "z", "", 0.5),
    op("Clip", "z", min=-1.0, max=0.5, opset=9),
    op("Softmax", "z", axis=1),
    op("Softmax", "z", opset=11),
    op("LogSoftmax", "z", axis=2, opset=11),
    op("Mod", "z", 0.7, fmod=1),
    floats(op("Mod", [-7, 7], [3, -3])),
    floats(op("Div", [-7, 7], [2, 2])),
    floats(op("Range", 5, -2, -3)),
    floats(op("Shape", "x", start=-3)),
    floats(op("Constant", value_ints=[2, 3])),
    floats(op("Constant", value=numpy_helper.from_array(np.float32([[2.5]])))),
    floats(op("ConstantOfShape", [2, 2], value=numpy_helper.from_array(np.int64([7])))),
    op("CastLike", op("Cast", "z", to=TensorProto.INT32), "x"),
    op("MatMul", "z", op("Transpose", "x", perm=[0, 1, 3, 2])),
    op("Gemm", op("Flatten", "z", axis=3), normal(5, 24), normal(5), transA=1, transB=1, alpha=0.5, beta=2.0),
    op("Conv", "z", normal(4, 3, 3, 2), normal(4), strides=[2, 1], pads=[1, 0, 2, 3], dilations=[1, 2]),
    op("Conv", "z", normal(6, 1, 3, 3), group=3, strides=[2, 2], auto_pad="SAME_UPPER"),
    op("Conv", "z", normal(2, 3, 2, 2), auto_pad="SAME_LOWER"),
    op("Conv", op("Reshape", "z", [0, 0, -1]), normal(2, 3, 5), pads=[2, 2]),
    op("ConvTranspose", "z", normal(3, 2, 3, 3), strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 1]),
    op("MaxPool", "z", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    op("MaxPool", "z", kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER"),
    op("AveragePool", "z", kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    op("AveragePool", "z", kernel_shape=[3, 3], pads=[0, 1, 1, 0]),
    op("AveragePool", "z", kernel_shape=[3, 3], pads=[0, 1, 1, 0], count_include_pad=1),
    op("Pad", "z", [0, 1, 2, 0, 0, 0, 1, 3], 0.5),
    op("Pad", "z", pads=[0, 0, 1, 2, 0, 0, 3, 0], mode="reflect", opset=9),
    op("Pad", "z", [0, 0, 1, 2, 0, 0, 3, 0], mode="edge"),
    op("Resize", "z", "", [1, 1, 2, 1.5], coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    op("Resize", "z", "", "", [1, 3, 11, 5], mode="linear"),
    op("Resize", "z", "", "", [1, 3, 11, 5], mode="cubic", coordinate_transformation_mode="align_corners"),
    op("BatchNormalization", "z", normal(3), normal(3) + 1, normal(3) - 1, normal(3) ** 2, epsilon=0.1),
    op("InstanceNormalization", "z", normal(3), normal(3) + 1),
    op("LayerNormalization", "z", normal(8, 8), normal(8, 8), axis=2),
    op("Concat", "x", normal(1, 2, 8, 8), "z", axis=-3),
    op("Expand", "z", [2, 1, 1, 1]),
    op("Gather", "z", [[0, -1], [2, 2]], axis=-1),
    op("Gather", "z", 1, axis=1),
    op("Gather", normal(3, 2), op("Cast", "z", to=TensorProto.INT64)),
    op("Slice", "z", [1, -1], [100, LAST], [2, -1], [2, -3]),
    op("Slice", "z", [-100, 5], [-100, 1], [2, 3], [-1, -1]),
    op("Slice", "z", starts=[0, -2], ends=[1, 9], opset=9),
    op("Squeeze", op("Unsqueeze", "z", [-1, 1]), [1]),
    op("Squeeze", "z"),
    op("Tile", "z", [1, 2, 1, 2]),
]


def built(case):
    nodes = [node("Mul", ["x", "four"], ["4x"]), node("Sub", ["4x", "two"], ["z"])]
    weights = {"four": 4.0, "two": 2.0, "row": [1, -1]}

    def name_of(value):
        if isinstance(value, str):
            return value
        if not isinstance(value, tuple):
            weights[name := f"constant{len(weights)}"] = value
            return name
        inputs = [name_of(item) for item in value[1]]
        nodes.append(node(value[0], inputs, [name := f"value{len(nodes)}"], **value[2]))
        return name

    nodes.append(node("Reshape", [name_of(case), "row"], ["y"]))
    return model(nodes, weights, opset=case[3])


def interpreted(graph, classes):
    return OnnxNet(make_plan(read_graph(graph), (8, 8, 3), classes))


def assert_same(graph):
    expected = by_onnxruntime(graph, IMAGES)
    net, batch = interpreted(graph, expected.shape[1]), torch.from_numpy(IMAGES)
    np.testing.assert_allclose(net(batch), expected, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(net(batch[:1]), expected[:1], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_operator_gives_what_onnxruntime_gives(case):
    assert_same(built(case))


@pytest.mark.parametrize(("sizes", "attributes"), [(["sizes"], {}), ([], {"num_outputs": 3})])
def test_a_split_gives_each_part(sizes, attributes):
    nodes = [node("Split", ["x", *sizes], ["a", "b", "c"], axis=3, **attributes), node("Flatten", ["c"], ["y"])]
    assert_same(model(nodes, {"sizes": [1, 2, 5]}))


@pytest.mark.parametrize(
    ("case", "mean", "deviation"),
    [
        (op("RandomNormalLike", "x", mean=1.0, scale=2.0, seed=1.0), 1, 2),
        (op("RandomNormal", shape=[192]), 0, 1),
        (op("RandomUniformLike", normal(192), low=1.0, high=4.0), 2.5, 3 / 12**0.5),
        (op("RandomUniform", shape=[192]), 0.5, 1 / 12**0.5),
    ],
)
def test_noise_has_its_distribution_and_is_drawn_anew_for_each_image(case, mean, deviation):
    torch.manual_seed(0)
    net = interpreted(built(case), 192)
    noise = net(torch.zeros(200, 3, 8, 8))
    assert net.randomized
    assert float(noise.mean()) == pytest.approx(mean, abs=0.05)
    assert float(noise.std(0).mean()) == pytest.approx(deviation, abs=0.05)


def test_every_operator_has_a_case():
    tested = {item.op_type for case in CASES for item in built(case).graph.node}
    assert {name for name in OPERATORS if not OPERATORS[name].random} - tested == {"Split"}


def test_the_manual_lists_the_operators():
    page = (Path(__file__).parents[2] / "docs" / "defense-scoring.md").read_text()
    assert re.findall(r"\w+", page.partition("### Operators")[2].partition(".")[0]) == sorted(OPERATORS)


def test_no_image_can_see_the_others_in_its_batch():
    net, batch = interpreted(built(op("ReduceMean", "x", [0])), 192), torch.from_numpy(IMAGES)
    assert torch.equal(net(batch), batch.flatten(1))


def test_costs_are_those_counted_by_hand():
    net = interpreted(built(op("Conv", "x", normal(4, 3, 3, 3))), 4 * 6 * 6)
    assert (net.multiply_adds, net.memory) == (4 * 6 * 6 * 27, 4 * 6 * 6 * 4)
