"""The interpreter gives onnxruntime's labels on published nets and on fresh exports."""

import csv

import numpy as np
import onnx
import pytest
import torch

from advboard.pack.defenses import surgery
from advboard.pack.defenses.export import exported
from benchmarks.nets import wide_resnet
from tests.submitted_defenses.graphs import by_onnxruntime
from validator.defenses.adapting import as_written
from validator.defenses.onnx.graph import declared_shape, image_input, read_graph
from validator.defenses.onnx.net import OnnxNet
from validator.defenses.onnx.plan import make_plan
from validator.scoring.predict import to_batch
from validator.suites.parquet import read_split

pytestmark = pytest.mark.slow


def test_the_eight_published_nets(data_dir):
    rows = list(csv.DictReader((data_dir / "onnx" / "models.csv").read_text().splitlines()))
    assert len(rows) == 8
    for row in rows:
        images, labels = read_split(data_dir / row["dataset"], "test", 1000)
        graph, batch = onnx.load(data_dir / "onnx" / row["file"]), to_batch(images)
        declared = declared_shape(image_input(graph))
        expected = by_onnxruntime(graph, batch.reshape(-1, *declared[1:]).numpy()).argmax(1)
        surgery.fold_input(graph, images.shape[1:], surgery.choose_layout(declared, None, images.shape[1:]), (), ())
        found = OnnxNet(make_plan(read_graph(graph), images.shape[1:], 10))(batch).argmax(1).numpy()
        assert (found == expected).all(), row["id"]
        assert (found == labels).sum() == round(10 * float(row["clean_first_1000"])), row["id"]


def vit():
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
    config = ViTConfig(image_size=32, patch_size=8, num_labels=10, initializer_range=0.2, **sizes)
    return as_written(ViTForImageClassification(config).eval())


class Noisy(torch.nn.Module):
    """Its noise is a small fraction of a level, so that labels can be compared."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3072, 10)

    def forward(self, x):
        return self.linear((x - 0.5 + 1e-6 * torch.randn_like(x)).flatten(1))


def by_torchscript(module, folder):
    """The older exporter, with a fixed batch of 1."""
    torch.onnx.export(
        torch.nn.Sequential(module).eval(),
        (torch.rand(1, 3, 32, 32),),
        folder / "m.onnx",
        dynamo=False,
        opset_version=14,
    )
    return onnx.load(folder / "m.onnx")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("build", [lambda: wide_resnet(10, 2), vit, Noisy], ids=["wide resnet", "vit", "noisy"])
def test_fresh_exports_give_the_same_logits_and_gradients(build, tmp_path):
    torch.manual_seed(0)
    module, x = build().eval(), torch.rand(20, 3, 32, 32, requires_grad=True)
    for graph in (exported(module, (3, 32, 32)), by_torchscript(module, tmp_path)):
        net, expected = (
            OnnxNet(make_plan(read_graph(graph), (32, 32, 3), 10)),
            by_onnxruntime(graph, x.detach().numpy()),
        )
        logits = net(x)
        assert net.randomized == (build is Noisy) != torch.equal(logits, net(x))
        assert logits.argmax(1).tolist() == expected.argmax(1).tolist()
        np.testing.assert_allclose(logits.detach(), expected, atol=1e-4)
        ours, theirs = (torch.autograd.grad(each[:, 0].sum(), x)[0] for each in (logits, module(x)))
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * float(theirs.abs().max()))
