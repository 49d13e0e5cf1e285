"""Whatever a tool saved, `pack` gives the same bytes as for the clean form, and says what it did."""

import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch

from tests.images.forms import FORMS, named, write_tar
from tests.images.kit import signs, smooth_images, strongest, unit


def clean_form(images):
    return safetensors.numpy.save({"images": np.ascontiguousarray(images)})


@pytest.mark.parametrize("bench", ["colour", "grey"], indirect=True)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bytes(bench, form):
    FORMS[form](path := bench.path(), bench.adv)
    outcome = bench.pack(path)
    assert outcome.data() == clean_form(bench.adv)
    assert outcome.warnings == []


@pytest.mark.parametrize("shape", [(3, 3), (5, 9), (3, 7), (1, 6)])
@pytest.mark.parametrize("form", ["npy uint8 NHWC", "npy uint8 NCHW", "npy flat NHWC", "npy flat NCHW", "BMP"])
def test_the_clean_images_decide_where_the_shape_does_not(bench_for, shape, form):
    bench = bench_for(smooth_images(6, *shape), 8)
    FORMS[form](path := bench.path(), bench.adv)
    assert bench.pack(path).data() == clean_form(bench.adv)


def test_dark_images_in_levels_are_not_taken_for_fractions(bench_for):
    bench = bench_for(smooth_images(6, 8, 8) // 64, 1)
    assert bench.pack(bench.adv.astype(np.float32)).data() == clean_form(bench.adv)
    assert bench.pack(unit(bench.adv)).data() == clean_form(bench.adv)


def test_madry_cifar_is_float64_off_the_grid(colour):
    offsets = np.random.default_rng(0).uniform(-0.49, 0.49, colour.clean.shape)
    inside = strongest(colour.clean, 7)
    outcome = colour.pack((inside + offsets).clip(0, 255))
    assert outcome.data() == clean_form(inside)
    assert "read as float64 NHWC in [0, 255]; rounded " in outcome.text


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_madry_mnist_is_flat_and_0_3_becomes_76_levels(grey, dtype):
    values = (grey.clean / 255 + 0.3 * signs(grey.clean)).clip(0, 1).reshape(20, 784)
    torch.save(torch.from_numpy(values).to(dtype), path := grey.path())
    outcome = grey.pack(path)
    assert outcome.data() == clean_form(grey.adv)
    assert "from at most 0.5/255 over the bound onto the bound" in outcome.text
    assert "--project" not in outcome.text


@pytest.fixture(scope="module")
def every_level(bench_for):
    return bench_for(np.tile(np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1), (2, 1, 1, 1)), 8)


def test_float32_overshoots_at_48_levels_and_is_accepted(every_level):
    x, epsilon = every_level.clean.astype(np.float32) / np.float32(255), np.float32(8 / 255)
    moved = (x + epsilon).clip(0, 1)
    assert ((moved.astype(np.float64) - x)[0] > 8 / 255).sum() == 48
    assert np.array_equal(every_level.pack(moved).images(), (every_level.clean + np.int16(8)).clip(0, 255))


@pytest.mark.parametrize(("dtype", "overshoot"), [(torch.float16, 2.4e-4), (torch.bfloat16, 1.9e-3)])
def test_half_precision_overshoots_and_is_accepted(every_level, dtype, overshoot):
    x = torch.from_numpy(every_level.clean / 255)
    stored = (x + 8 / 255).clamp(0, 1).to(dtype)
    assert (stored.double() - x).max() - 8 / 255 == pytest.approx(overshoot, rel=0.05)
    torch.save(stored, path := every_level.path())
    assert np.array_equal(every_level.pack(path).images(), (every_level.clean + np.int16(8)).clip(0, 255))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("sign", [-1, 1])
def test_an_attack_computed_in_half_precision_is_accepted(every_level, dtype, sign):
    x = torch.from_numpy(every_level.clean / 255).to(dtype)
    torch.save((x + sign * 8 / 255).clamp(0, 1), path := every_level.path())
    moved = every_level.pack(path).images().astype(int) - every_level.clean
    assert set((sign * moved)[0, 1:15].flat) <= {7, 8}


@pytest.mark.parametrize("form", ["npy float32 NCHW in [0, 1]", "npz", "AutoAttack dict", "safetensors NHWC"])
def test_a_whole_test_set_gives_its_first_thousand(mnist, form):
    FORMS[form](path := mnist.path(), np.concatenate([mnist.adv, np.zeros((9000, 28, 28, 1), np.uint8)]))
    outcome = mnist.pack(path)
    path.unlink()
    assert outcome.data() == clean_form(mnist.adv)
    assert "took the first 1,000 of 10,000 images" in outcome.text


def test_a_whole_test_set_of_pictures(colour):
    outcome = colour.pack(write_tar(colour.path(), named([*colour.adv, *[colour.clean[0]] * 180])[::-1]))
    assert outcome.data() == clean_form(colour.adv)
    assert "took the first 20 of 200 images" in outcome.text


def test_what_was_converted_is_printed_and_kept_without_the_path(colour):
    FORMS["torchattacks float"](path := colour.path("private.pt"), colour.adv)
    outcome = colour.pack(path)
    assert outcome.manifest["notes"] == ["plain: took the key 'adv_inputs'; read as float32 NCHW in [0, 1]."]
    assert outcome.manifest["notes"][0] in outcome.text
    assert "private" not in str(outcome.manifest)


def test_a_torch_file_is_known_by_its_content(colour):
    FORMS["AutoAttack dict"](path := colour.path("adv.safetensors"), colour.adv)
    assert colour.pack(path).data() == clean_form(colour.adv)


def test_packing_and_checking_another_form_never_import_torch(colour):
    FORMS["safetensors bfloat16"](path := colour.path(), colour.adv)
    suite, out = str(colour.suite), str(colour.path())
    script = f"""
import sys
from advboard.cli import cli
cli(["pack", "images", {suite!r}, "all=" + {str(path)!r}, "--name", "A", "--out", {out!r}], standalone_mode=False)
cli(["check", {out!r}, "--suite", {suite!r}], standalone_mode=False)
assert not {{"torch", "pandas", "scipy", "PIL"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "ok: images/a, 3 files checked" in done.stdout


def test_where_the_label_too_runs_over_all_pictures_the_clean_images_decide(bench_for):
    bench = bench_for(smooth_images(4, 5, 7), 8)
    FORMS["zip named label7_idx0.png"](path := bench.path(), bench.adv)
    assert bench.pack(path).data() == clean_form(bench.adv)
