"""`pack defense` takes files as exporters write them."""

import json

import numpy as np
import onnx
import pytest

from advboard.pack.defenses import surgery
from advboard.pack.defenses.hints import normalization_hint
from tests.submitted_defenses import ten
from tests.submitted_defenses.graphs import by_onnxruntime, linear, node, normal, saved
from validator.defenses.onnx.graph import declared_shape, image_input
from validator.defenses.onnx.net import load_net
from validator.errors import Refused
from validator.scoring.predict import to_batch

MEAN, STD = (0.1, 0.2, 0.3), (0.5, 0.25, 2.0)
PIXELS = np.random.default_rng(0).random((2, 3, 8, 8), np.float32)


@pytest.mark.parametrize(
    ("shape", "given", "order"),
    [
        ((1, 3, 8, 8), None, (0, 1, 2, 3)),
        (("N", 8, 8, 3), None, (0, 2, 3, 1)),
        ((1, 192), "flat", (0, 1, 2, 3)),
        (("N", 192), "nhwc", (0, 2, 3, 1)),
    ],
)
def test_normalization_and_layout_are_folded_in(shape, given, order):
    graph = linear(shape=shape)
    normalized = (PIXELS - np.reshape(MEAN, (3, 1, 1))) / np.reshape(STD, (3, 1, 1))
    layout = surgery.choose_layout(declared_shape(image_input(graph)), given, (8, 8, 3))
    surgery.fold_input(graph, (8, 8, 3), layout, MEAN, STD)
    expected = normalized.transpose(order).reshape(2, -1) @ normal(192, 10)
    np.testing.assert_allclose(by_onnxruntime(graph, PIXELS), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "given", "words"),
    [
        ((1, 192), None, "does not show the order"),
        ((1, 8, 8, 3), "nchw", "--layout nhwc"),
        ((1, 3, 9, 9), None, "--on"),
    ],
)
def test_a_layout_is_never_guessed(shape, given, words):
    with pytest.raises(Refused, match=words):
        surgery.choose_layout(shape, given, (8, 8, 3))


def test_the_hint_names_the_normalization(tmp_path):
    """The net's ReLUs are all off unless its input runs to 255."""
    graph = ten.net([node("Sub", ["x", "level"], ["z"])], {"level": 50.0}, source="z")
    net, pixels = load_net(saved(graph, tmp_path), (8, 8, 3), 10), to_batch(ten.as_images(ten.pixels()))
    [hint] = normalization_hint(net, pixels, pixels.new_tensor(ten.LABELS))
    assert hint.message.startswith(
        "With --mean 0 --std 1/255, the net is right on 90% of 20 images. Without them, on 10%"
    )


@pytest.mark.slow
def test_a_keras_like_file_with_weights_beside_it(root, run, tmp_path):
    graph = ten.net([node("Transpose", ["x"], ["z"], perm=[0, 3, 1, 2])], source="z", shape=(1, 8, 8, 3))
    graph.graph.node[-1].output[0] = "logits"
    graph.graph.node.append(node("Softmax", ["logits"], ["y"], doc_string="/home/ada/train.py:12"))
    graph.graph.node[0].metadata_props.add(key="pkg.torch.onnx.stack_trace", value='File "/home/ada/net.py"')
    graph.graph.name = graph.doc_string = "converted from /home/ada/saved"
    onnx.save(graph, tmp_path / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    arguments = ["pack", "defense", tmp_path / "net.onnx", "--on", "ten-v1", "--name", "Mine", "--root", root, "--out"]
    assert "right on 90.0% of the first 20" in run(*arguments, tmp_path / "out").output
    packed = (tmp_path / "out" / "model.onnx").read_bytes()
    assert b"/home/ada" not in packed and b"Softmax" not in packed and b"net.data" not in packed
    section = json.loads((tmp_path / "out" / "submission.json").read_text())["defenses"]
    assert (section["norm"], section["budget"], section["multiply_adds"]) == ("linf", 8, 192 * 11 + 11 * 10)

    (tmp_path / "net.data").unlink()
    assert "must lie beside it" in run(*arguments, tmp_path / "second", code=1).output
    assert not (tmp_path / "second").exists()


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--on", "mnist-zoo-v1"], 1, "has the bounds L∞ 76/255, L∞ 25/255"),
        (["--on", "zoo-l2-v1", "--dataset", "mnist"], 1, "no fixed bound"),
        (["--on", "ten-v1", "--norm", "l2"], 1, "--epsilon"),
        (["--on", "ten-v1", "--mean", "1,2"], 1, "each of 3 channels"),
        (["--on", "ten-v1", "--std", "0"], 2, "above 0"),
        (["--on", "ten-v1", "--id", "mnist-v1"], 1, "has a suite mnist-v1"),
        (["--on", "ten-v1", "--id", "harmbench"], 1, "id-taken"),
    ],
)
def test_wrong_options_are_named(options, code, words, root, run, tmp_path):
    file = saved(ten.net(), tmp_path)
    result = run("pack", "defense", file, "--name", "n", "--root", root, "--out", tmp_path / "out", *options, code=code)
    assert words in result.output


FACTORIES = """
import torch

class Net(torch.nn.Module):
    def forward(self, x):
        return {"logits": x.flatten(1)[:, :10]}

class Moody(torch.nn.Module):
    def forward(self, x):
        return x.flatten(1)[:, :10] * (1 if torch.compiler.is_exporting() else -1)
"""


@pytest.mark.slow
def test_a_factory_is_exported_and_compared(root, run, tmp_path):
    (file := tmp_path / "nets.py").write_text(FACTORIES)
    options = ["--on", "ten-v1", "--name", "n", "--root", root, "--out", tmp_path / "out", "--mean", "0.5", "--force"]
    assert "right on 90.0%" in run("pack", "defense", f"python:{file}:Net", *options).output
    assert str(tmp_path).encode() not in (tmp_path / "out" / "model.onnx").read_bytes()
    assert "export-differs" in run("pack", "defense", f"python:{file}:Moody", *options, code=1).output
