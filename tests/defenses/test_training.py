"""`advboard suite train`: the shipped entries and every recipe, on a few made-up images."""

import json

import numpy as np
import pytest

from advboard.lab.training.suite import train_suite
from tests.defenses.made_up import stripes, write_parquet
from tests.defenses.shipped import SUITES
from validator.io.arrays import hash_array
from validator.io.jsonio import write_json
from validator.suites.images import images_to_bytes
from validator.suites.model import read_suite


def shrink(name, folder, count):
    """The shipped suite's entries over 10 made-up test images, and a data folder with `count` training images."""
    suite = SUITES[name]
    (dataset,) = suite.datasets.values()
    images, labels = stripes(count + 10, dataset.shape)
    write_parquet(folder / "data" / dataset.name / "test-0.parquet", images[:10], labels[:10])
    write_parquet(folder / "data" / dataset.name / "train-0.parquet", images[10:], labels[10:])
    dataset = dataset.replace(labels=labels[:10].astype(np.int16), pixels_sha256=hash_array(images[:10]))
    defenses = [d.replace(dataset=dataset, clean=d.clean[:, :10]) for d in suite.listed]
    write_json(folder / name / "suite.json", suite.replace(datasets={dataset.name: dataset}, listed=defenses).to_json())
    if dataset.file:
        (folder / name / dataset.file).write_bytes(images_to_bytes(images[:10]))
    return folder / name, folder / "data"


def suite_files(folder):
    """`suite calibrate` and `suite prove` each add one more, after training."""
    return {path.name for path in folder.iterdir()} - {"honest-runs.json", "proofs.json"}


@pytest.fixture(scope="module")
def mnist(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("training")
    source, data = shrink("mnist-v1", folder, 100)
    run("suite", "train", source, "--data", data, "--out", folder / "trained")
    return source, data, read_suite(folder / "trained")


def test_training_learns_and_refits_the_thresholds(mnist):
    trained, shipped = mnist[2], SUITES["mnist-v1"]
    assert list(trained.defenses) == list(shipped.defenses)
    assert trained.defenses["undefended"].clean_accuracy >= 0.8
    assert trained.defenses["autoencoder"].load.args != shipped.defenses["autoencoder"].load.args
    assert suite_files(trained.folder) == suite_files(shipped.folder)


def test_the_cifar_recipes_run_and_leave_no_image_behind(run, tmp_path):
    source, data = shrink("cifar10-v1", tmp_path, 50)
    run("suite", "train", source, "--data", data, "--out", tmp_path / "out", "--id", "mine")
    assert read_suite(tmp_path / "out").id == "mine"
    assert suite_files(tmp_path / "out") == suite_files(SUITES["cifar10-v1"].folder)


def test_an_interrupted_run_ends_with_the_same_weights(mnist, tmp_path):
    source, data, unbroken = mnist

    def interrupt(line):
        if line.startswith("adversarial: epoch 4"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_suite(read_suite(source), data, tmp_path, report=interrupt)
    lines = []
    assert train_suite(read_suite(source), data, tmp_path, report=lines.append).sha256 == unbroken.sha256
    assert lines[0].startswith("adversarial: epoch 5")


def test_an_interrupted_run_does_not_go_on_with_other_data(mnist, run, tmp_path):
    def interrupt(line):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_suite(read_suite(mnist[0]), mnist[1], tmp_path / "out", report=interrupt)
    write_parquet(tmp_path / "mnist/train-0.parquet", *stripes(60, (28, 28, 1)))
    refused = run("suite", "train", mnist[0], "--data", tmp_path, "--out", tmp_path / "out", code=1)
    assert "the training data was different" in refused.stderr


def entry(path, name="blur", module="blur", weights="plain.safetensors"):
    load = {"kind": "builtin", "module": module, "weights": {"net": weights}, "args": {"sigma": 0.5}}
    path.write_text(json.dumps({"id": name, "load": load}))
    return path


def test_an_entry_is_added_without_training_anything(mnist, run, tmp_path):
    old = mnist[2]
    options = ("--reuse", "--add", entry(tmp_path / "e.json"), "--id", "mnist-v2", "--out", tmp_path / "mnist-v2")
    run("suite", "train", old.folder, *options)
    new = read_suite(tmp_path / "mnist-v2")
    assert list(new.defenses) == [*old.defenses, "blur"]
    assert all(new.defenses[name].sha256 == defense.sha256 for name, defense in old.defenses.items())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "undefended"}, "already has"),
        ({"name": "no spaces"}, "a name of up to"),
        ({"module": "missing"}, "no module"),
        ({"weights": "other.safetensors"}, "No recipe"),
        ({"weights": "../plain.safetensors"}, "a file name"),
    ],
)
def test_a_bad_entry_is_refused_before_any_work(mnist, run, tmp_path, change, message):
    options = ("--reuse", "--add", entry(tmp_path / "e.json", **change), "--out", tmp_path / "out")
    assert message in run("suite", "train", mnist[2].folder, *options, code=1).stderr
    assert not (tmp_path / "out").exists()


def test_other_refusals(mnist, run, tiny_suite, tmp_path):
    source, data, trained = mnist
    out = tmp_path / "out"
    assert "--data" in run("suite", "train", source, "--out", out, code=1).stderr
    assert "train-*.parquet" in run("suite", "train", source, "--data", tmp_path, "--out", out, code=1).stderr
    assert "an id of" in run("suite", "train", source, "--data", data, "--out", out, "--id", "A B", code=1).stderr
    assert "cannot be trained" in run("suite", "train", tiny_suite.folder, "--out", out, code=1).stderr
    assert "holds files" in run("suite", "train", source, "--data", data, "--out", trained.folder, code=1).stderr
    write_parquet(tmp_path / "mnist/train-0.parquet", *stripes(50, (32, 32, 3)))
    assert "shape" in run("suite", "train", source, "--data", tmp_path, "--out", out, code=1).stderr
    assert not out.exists()
