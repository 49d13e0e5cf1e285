"""What `suite create --force` and `suite export --force` leave alone."""

import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from tests import tiny
from validator.suites.model import read_suite


def test_force_keeps_the_inputs_and_other_files_in_a_suites_folder(create, run, own):
    folder = create("undefended").folder
    shutil.copytree(own, folder, dirs_exist_ok=True)
    (folder / "honest-runs.json").write_text("{}")
    options = ["--images", f"fewer={folder / 'clean.npz'}", "--epsilon", "8/255", "--count", 4, "--force"]
    run("suite", "create", folder, "--defense", f"plain=python:{folder / 'defenses.py'}:undefended", *options)
    assert read_suite(folder).datasets["fewer"].count == 4
    names = ["clean.npz", "code", "defenses.py", "fewer.safetensors", "honest-runs.json", "suite.json"]
    assert sorted(path.name for path in folder.iterdir()) == names


def test_code_that_was_edited_in_the_suite_is_not_overwritten_and_can_be_the_input(create, run, own):
    folder = create("undefended").folder
    (code := folder / "code" / "defenses.py").write_text(edited := tiny.DEFENSES + "\n# My edit.\n")
    assert "in the way" in create("undefended", "--force", code=1).stderr
    options = ["--images", own / "clean.npz", "--epsilon", "8/255", "--force"]
    run("suite", "create", folder, "--defense", f"edited=python:{code}:undefended", *options)
    assert code.read_text() == edited and list(read_suite(folder).defenses) == ["edited"]


def test_the_suites_own_images_are_not_overwritten_when_they_are_the_input(create, own):
    folder = create("undefended").folder
    with np.load(own / "clean.npz") as arrays:
        save_file(dict(arrays), images := folder / "clean.safetensors")
    before = images.read_bytes()
    assert "in the way" in create("undefended", "--force", "--count", 4, images=images, code=1).stderr
    assert images.read_bytes() == before


def test_an_export_keeps_the_files_beside_it(run, tiny_suite, tmp_path):
    command = ("suite", "export", tiny_suite.folder, "--out", tmp_path / "clean")
    run(*command)
    for name in ("9999.png", ".notes"):
        (tmp_path / "clean" / name).write_text("mine")
    run(*command, "--force")
    assert [(tmp_path / "clean" / name).read_text() for name in ("9999.png", ".notes")] == ["mine"] * 2


@pytest.mark.parametrize("name", ["adv.npz", "adv"])
def test_an_export_does_not_replace_attacked_images_in_the_same_layout(run, tiny_suite, tmp_path, name):
    command = ("suite", "export", tiny_suite.folder, "--out", path := tmp_path / name)
    run(*command)
    if path.is_dir():
        Image.fromarray(tiny.attacked(tiny_suite)[0]).save(path := path / "0000.png")
    else:
        np.savez(path, images=tiny.attacked(tiny_suite), labels=np.arange(tiny.COUNT) % 2)
    before = path.read_bytes()
    assert "not replaced" in run(*command, "--force", code=1).stderr
    assert path.read_bytes() == before
