"""The ImageNet nets against the library that saved them, and the shipped suite on its real ResNets."""

import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from validator.defenses.imagenet import NETS
from validator.io.arrays import hash_array
from validator.suites.catalog import shipped_suite
from validator.suites.model import SUITE_FILE

SUITE = "imagenet-transfer-v1"
FEW = 10
SMALL = {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2, "intermediate_size": 96}
PICTURE = {"image_size": 32, "patch_size": 8}


@pytest.fixture
def transformers():
    torch.manual_seed(0)
    return pytest.importorskip("transformers", reason="needs the llm extra")


def as_saved(net, folder):
    """The net with no value left at a neutral 0 or 1, and its weights under the names that they have in a file."""
    with torch.no_grad():
        for tensor in net.state_dict().values():
            tensor += (0.1 * torch.rand(tensor.shape) - 0.05).to(tensor.dtype)
    net.eval().save_pretrained(folder)
    return load_file(folder / "model.safetensors")


def assert_same(ours, theirs):
    x = torch.rand(3, 3, 32, 32)
    with torch.no_grad():
        torch.testing.assert_close(ours.eval()(x), theirs(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("blocks", ["basic", "bottleneck"])
def test_a_resnet_gives_the_logits_of_transformers(transformers, tmp_path, blocks):
    sizes = {"embedding_size": 8, "hidden_sizes": [16, 32, 48, 64], "depths": [1, 2, 1, 1]}
    net = transformers.ResNetForImageClassification(transformers.ResNetConfig(layer_type=blocks, **sizes))
    assert_same(NETS["resnet"]({"net": as_saved(net, tmp_path)}), lambda x: net(x).logits)


def test_a_vit_gives_the_logits_of_transformers(transformers, tmp_path):
    net = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=5, **SMALL, **PICTURE))
    assert_same(NETS["vit"]({"net": as_saved(net, tmp_path)}), lambda x: net(x).logits)


def test_siglip_gives_the_logits_of_transformers(transformers, tmp_path):
    text = {**SMALL, "vocab_size": 20, "bos_token_id": 1, "eos_token_id": 1}
    net = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=SMALL | PICTURE))
    saved, tokens = as_saved(net, tmp_path), torch.randint(20, (5, 6))
    captions = {"embeddings": net(tokens, torch.zeros(1, 3, 32, 32)).text_embeds.detach()}
    assert_same(NETS["siglip"]({"net": saved, "captions": captions}), lambda x: net(tokens, x).logits_per_image)


def test_the_clean_predictions_give_the_known_accuracies():
    """The counts are those of timm and transformers, on all 1,000 images and on the first 50."""
    suite = shipped_suite(SUITE)
    right = {name: suite.defenses[name].holds_clean[0] for name in ("resnet18", "resnet50", "vit-b16")}
    assert [(each.sum(), each[:50].sum()) for each in right.values()] == [(896, 48), (954, 45), (913, 45)]
    assert suite.surrogate == "resnet18" and len(suite.counted) == 6
    assert not suite.datasets["imagenet"].redistribute


@pytest.fixture
def first_images(data_dir, tmp_path, monkeypatch):
    """A leaderboard whose suite has the shipped one's first images, its two ResNets and its JPEG defense."""
    whole, folder = shipped_suite(SUITE), tmp_path / "suites/few"
    dataset = whole.datasets["imagenet"]
    with (data_dir / "imagenet/images.csv").open(encoding="utf-8", newline="") as stream:
        listed = [(row["ImageId"], int(row["TrueLabel"]) - 1) for row in csv.DictReader(stream)]
    assert list(zip(dataset.ids, dataset.labels, strict=True)) == listed
    pictures = [Image.open(data_dir / f"imagenet/images/{name}.png").convert("RGB") for name in dataset.ids[:FEW]]
    pixels = np.array([picture.resize((224, 224), Image.Resampling.BICUBIC) for picture in pictures])
    few = dataset.replace(
        **{key: getattr(dataset, key)[:FEW] for key in ("labels", "ids", "suggested_targets")},
        originals=dataset.originals.replace(sha256=dataset.originals.sha256[:FEW]),
        pixels_sha256=hash_array(pixels),
    )
    defenses = [whole.defenses[name] for name in ("resnet18", "resnet50", "jpeg")]
    defenses = [defense.replace(dataset=few, clean=defense.clean[:, :FEW]) for defense in defenses]
    whole.replace(id=folder.name, datasets={"imagenet": few}, listed=defenses).write(folder / SUITE_FILE)
    monkeypatch.setenv("ADVBOARD_DATA", str(data_dir))
    monkeypatch.chdir(tmp_path)
    return defenses


@pytest.mark.slow
def test_the_real_resnets_score_a_few_images(first_images, run, tmp_path):
    scores = {}
    for method in ("identity", "mi-fgsm"):
        run("attack", "few", "--method", method, "--out", method)
        found = run("score", method, "--json").json["defenses"]
        scores[method] = [found[defense.id]["robust_accuracy"] for defense in first_images]
    assert scores["identity"] == [defense.clean_accuracy for defense in first_images]
    surrogate, target, _ = scores["mi-fgsm"]
    assert surrogate == 0 and target < scores["identity"][1]
    assert not json.loads((tmp_path / "mi-fgsm/result.json").read_text()).get("samples")
