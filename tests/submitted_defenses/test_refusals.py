"""A stranger's file is refused quickly and clearly, and cannot reach beyond the process that it runs in."""

import os
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.submitted_defenses import ten
from tests.submitted_defenses.graphs import linear, model, node, normal, saved
from validator.defenses.onnx.net import load_net
from validator.errors import BoardFailure, Refused
from validator.io.confined import CHILD, Child, OutOfProcessorTime, OutOfTime


def changed(graph, change):
    change(graph)
    return graph


def external(graph):
    tensor = graph.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")


def before(*nodes, **weights):
    """The nodes compute `z`, which is summed and added to the image."""
    tail = [node("ReduceSum", ["z"], ["sum"], keepdims=0), node("Add", ["x", "sum"], ["both"])]
    return linear([*nodes, *tail], weights, source="both")


def slow(copies, reads):
    """It tiles the image and reads that again and again, which takes no multiply-adds and little memory."""
    sums = [node("ReduceMax", ["wide"], [f"max{index}"], keepdims=0) for index in range(reads)]
    nodes = [node("Tile", ["x", "times"], ["wide"]), *sums, node("Sum", [item.output[0] for item in sums], ["z"])]
    return before(*nodes, times=[1, 1, copies, copies])


LOOP = node("Loop", ["", ""], ["z"], body=helper.make_graph([], "body", [], []))
HUGE = [100_000, 100_000]
CHAIN = [node("Relu", [f"x{'+' * bool(index)}{index or ''}"], [f"x+{index + 1}"]) for index in range(10_001)]
BAD = {
    "external data": (changed(linear(), external), "external-data", "another file"),
    "a loop": (before(LOOP), "refused-operator", "subgraph, in Loop"),
    "a function": (changed(linear(), lambda m: m.functions.add(name="f")), "refused-operator", "functions"),
    "another domain": (before(node("Relu", ["x"], ["z"], domain="my")), "refused-operator", "my.Relu"),
    "an operator": (before(node("NonZero", ["x"], ["z"])), "refused-operator", "uses NonZero"),
    "an attribute": (before(node("Relu", ["x"], ["z"], inplace=1)), "bad-net", "inplace"),
    "a variant": (before(node("Dropout", ["x", "p", "on"], ["z"]), p=0.5, on=True), "bad-net", "training mode"),
    "a huge constant": (before(node("ConstantOfShape", ["s"], ["z"]), s=HUGE), "net-too-large", "40,000,000,000"),
    "a huge range": (before(node("Range", list("abc"), ["z"]), a=0, b=10**12, c=1), "net-too-large", "constants"),
    "a huge view": (before(node("Expand", ["x", "s"], ["z"]), s=[10**9, 1, 1, 1]), "net-too-large", "memory"),
    "huge noise": (before(node("RandomNormal", [], ["z"], shape=HUGE)), "net-too-large", "memory"),
    "huge padding with a small result": (
        before(node("Conv", ["x", "w"], ["z"], pads=[0, 0, *HUGE], strides=HUGE), w=normal(1, 3, 1, 1)),
        "net-too-large",
        "memory",
    ),
    "too much work": (
        before(node("Tile", ["x", "s"], ["t"]), node("MatMul", ["t", "t"], ["z"]), s=[1, 1, 500, 500]),
        "net-too-large",
        "192,000,000,000 multiply-adds",
    ),
    "too many nodes": (linear(CHAIN), "net-too-large", "10,003 nodes"),
    "a declared size": (changed(linear(), lambda m: m.graph.initializer[0].dims.append(2**40)), "bad-net", "its shape"),
    "sparse weights": (changed(linear(), lambda m: m.graph.sparse_initializer.add()), "bad-net", "sparse"),
    "a cycle": (before(node("Add", ["x", "z"], ["a"]), node("Relu", ["a"], ["z"])), "bad-net", "cycle"),
    "a name given twice": (before(node("Relu", ["x"], ["z"]), node("Abs", ["x"], ["z"])), "bad-net", "already taken"),
    "a shape from the image": (
        before(node("Cast", ["x"], ["s"], to=TensorProto.INT64), node("ConstantOfShape", ["s"], ["z"])),
        "bad-net",
        "same for all images",
    ),
    "a wrong output": (linear(classes=7), "wrong-shape", "gives 1 x 7. It must give 1 x 10"),
    "a wrong input": (linear(shape=("N", 8, 8, 3)), "wrong-shape", "takes N x 8 x 8 x 3"),
    "a batch of four": (linear(shape=(4, 3, 8, 8)), "wrong-shape", "N is free or 1"),
    "a constant output": (model([node("Relu", ["c"], ["y"])], {"c": normal(1, 10)}), "bad-net", "depend on the image"),
    "an old opset": (linear(opset=6), "bad-net", "opset 6"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_net_is_refused_by_name(case, tmp_path):
    graph, code, words = BAD[case]
    with pytest.raises(Refused, match=words) as refused:
        load_net(saved(graph, tmp_path), (8, 8, 3), 10)
    assert refused.value.problems[0].code == code


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"", "is empty"), (b"PK\x03\x04 a torch file", "zip archive"), (linear().SerializeToString()[:999], "cut short")],
    ids=["empty", "zip", "cut"],
)
def test_a_file_that_is_no_onnx_model_is_named(data, words, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(Refused, match=words):
        load_net(path, (8, 8, 3), 10)


def test_a_file_with_changed_bytes_loads_or_is_refused(tmp_path):
    small = [node("Conv", ["x", "w"], ["c"], strides=[8, 8]), node("Reshape", ["c", "s"], ["y"])]
    data, draw = model(small, {"w": normal(2, 3, 1, 1), "s": [1, -1]}).SerializeToString(), np.random.default_rng(0)
    refused = 0
    for _ in range(400):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[draw.integers(len(data), size=2)] = draw.integers(256, size=2)
        (path := tmp_path / "model.onnx").write_bytes(damaged.tobytes())
        try:
            load_net(path, (8, 8, 3), 2)
        except Refused:
            refused += 1
    assert 200 < refused < 400


def test_the_child_has_no_token(monkeypatch):
    for name in ("HF_TOKEN", "GITHUB_TOKEN", "NVIDIA_API_KEY"):
        monkeypatch.setenv(name, "made-up")
    assert CHILD.call("a net", "os:getpid") != os.getpid()
    assert "made-up" not in CHILD.call("a net", "os:environ.copy").values()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_the_child_has_a_cap_on_memory():
    with pytest.raises(Refused, match=r"more than 0\.5 GiB"):
        Child(2**29).call("a net", "builtins:bytearray", 2**30)


def test_the_child_has_time_limits_and_is_replaced():
    first = CHILD.call("a net", "os:getpid")
    with pytest.raises(OutOfTime), CHILD.within(0.1):
        CHILD.call("a net", "time:sleep", 30)
    with pytest.raises(OutOfProcessorTime):
        CHILD.call("a net", "hashlib:pbkdf2_hmac", "sha256", b"", b"", 10**8, processor_seconds=0.1)
    with pytest.raises(BoardFailure, match="ValueError"):
        CHILD.call("a net", "math:sqrt", -1)
    with pytest.raises(Refused, match="ended with status 9"):
        CHILD.call("a net", "os:_exit", 9)
    assert len({first, CHILD.call("a net", "os:getpid"), CHILD.call("another net", "os:getpid")}) == 3


def test_check_blames_the_file(root, ten_suite, run, tmp_path):
    folder = ten.entry(tmp_path / "loop", ten_suite, BAD["a loop"][0])
    [problem] = run("check", folder, "--root", root, "--json", code=1).json["problems"]
    assert problem["code"] == "refused-operator" and problem["message"].startswith("model.onnx: ")


@pytest.mark.slow
def test_no_entry_waits_for_a_bad_net(root, ten_suite, run):
    bad = {
        "huge": (BAD["a huge constant"][0], "net-too-large"),
        "cycle": (BAD["a cycle"][0], "bad-net"),
        "external": (BAD["external data"][0], "external-data"),
        "infinite": (linear([node("Log", ["x"], ["z"])], source="z"), "bad-net"),
        "slow": (slow(360, 3000), "too-slow"),
        "slow-to-attack": (slow(30, 200), "too-slow"),
        "understated": (ten.net(), "not-packed"),
    }
    for name, (graph, _) in bad.items():
        ten.entry(root / "submissions" / "defenses" / name, ten_suite, graph, multiply_adds=1920)
    ten.entry(root / "submissions" / "defenses" / "good", ten_suite, ten.net())
    report = run("score", "--pending", "--root", root, "--json", code=1).json
    refused = {item["entry"]: item["problems"][0]["code"] for item in report["refused"]}
    assert refused == {f"defenses/{name}": code for name, (_, code) in bad.items()}
    assert sorted(report["scored"]) == ["defenses/good", "images/good-autoattack-standard", "images/good-pgd"]
