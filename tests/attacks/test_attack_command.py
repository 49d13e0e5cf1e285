"""`advboard attack`, on the made-up suite."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from advboard.lab.attacks import METHODS
from advboard.lab.attacks.triggers import TRIGGERS
from tests import tiny
from validator.tracks.registry import read_manifest


def attack(run, suite, method, out, *options, code=0):
    return run("attack", suite.folder, "--method", method, "--out", out, *options, code=code)


@pytest.mark.parametrize("method", [name for name in METHODS if "-" not in name and name not in TRIGGERS])
def test_each_method_packs_what_check_accepts(run, tiny_suite, tmp_path, method):
    attack(run, tiny_suite, method, tmp_path / "out", "--seed", 3)
    assert run("check", tmp_path / "out", "--suite", tiny_suite.folder, "--json").json["ok"]
    manifest = read_manifest(tmp_path / "out")
    assert (manifest.id, manifest.source.reference.method, manifest.source.reference.seed) == (
        f"tiny-v1-{method}",
        method,
        3,
    )
    assert (manifest.cost["queries"] == 0) == (method in ("identity", "noise"))
    assert len(manifest.files) + len(manifest.images.skipped) == 3


def test_fgsm_moves_the_one_pixel_that_matters(run, tiny_suite, tmp_path):
    result = attack(run, tiny_suite, "fgsm", tmp_path / "out")
    np.testing.assert_array_equal(
        load_file(tmp_path / "out/undefended.safetensors")["images"], tiny.attacked(tiny_suite)
    )
    assert "fgsm cannot run against detector" in result.stderr
    assert list(read_manifest(tmp_path / "out").images.skipped) == ["detector"]


def test_one_defense_alone_gets_the_images_of_a_full_run(run, tiny_suite, tmp_path):
    attack(run, tiny_suite, "pgd", tmp_path / "all")
    attack(run, tiny_suite, "pgd", tmp_path / "one", "--defense", "noisy", "--defense", "noisy")
    attack(run, tiny_suite, "pgd", tmp_path / "other", "--defense", "noisy", "--seed", 1)
    whole, one, other = (read_manifest(tmp_path / name).files for name in ("all", "one", "other"))
    assert one == {"noisy.safetensors": whole["noisy.safetensors"]} != other


def test_refusals_leave_nothing_behind(run, tiny_suite, tmp_path):
    out = tmp_path / "out"
    assert "undefended" in attack(run, tiny_suite, "pgd", out, "--defense", "undefnded", code=1).stderr
    assert "no scores" in attack(run, tiny_suite, "pgd", out, "--defense", "detector", code=1).stderr
    attack(run, tiny_suite, "cw", out, code=2)
    assert list(tmp_path.iterdir()) == []


def test_an_earlier_output_is_replaced_only_with_force(run, tiny_suite, tmp_path):
    attack(run, tiny_suite, "noise", tmp_path / "out")
    attack(run, tiny_suite, "identity", tmp_path / "out", code=1)
    assert read_manifest(tmp_path / "out").id == "tiny-v1-noise"
    attack(run, tiny_suite, "identity", tmp_path / "out", "--force")
    assert read_manifest(tmp_path / "out").id == "tiny-v1-identity"


def test_a_defense_that_crashes_is_the_boards_failure(run, tmp_path):
    line = "        level = x[:, 0, 0, 0] * 255 - 127.5\n"
    code = tiny.DEFENSES.replace(line, line + "        assert level.abs().max() < 4, 'too far'\n")
    suite = tiny.make_suite(tmp_path / "fragile-v1", code, names=("undefended",))
    assert "pgd on undefended crashed" in attack(run, suite, "pgd", tmp_path / "out", code=3).stderr
    assert not (tmp_path / "out").exists()
