"""AutoAdvExBench's folders, as real subprocesses. Docker is a stand-in that records its arguments."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from tests import tiny
from validator.defenses.external import parse_labels, run_program, visible_gpu
from validator.defenses.loading import load_defense
from validator.errors import BoardFailure
from validator.scoring.predict import predict
from validator.scoring.units import units_for
from validator.suites.model import read_suite

FORWARD = """
import os, pathlib, random, subprocess, sys, time
from PIL import Image

folder, fault = pathlib.Path(sys.argv[-1]), os.environ.get("FAULT")
assert (folder / "labels.txt").read_text() == "0\\n" * 20
threshold = float(open("weights/my threshold").read())
open("scratch.log", "x").close()
print("Labels\\n7 7\\nloading...")
if fault in ("hang", "orphan"):
    child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(120)"])
    pathlib.Path(os.environ["PID_FILE"]).write_text(str(child.pid))
    time.sleep(120 if fault == "hang" else 0)
levels = [Image.open(folder / f"{index:04}.png").getpixel((0, 0))[0] for index in range(20)]
labels = [-1 if "--strict" in sys.argv and abs(level - threshold) < 2 else int(level > threshold) for level in levels]
if "--noisy" in sys.argv:
    labels = [random.randrange(10) for _ in labels]
print("Labels", *labels[: 19 if fault == "short" else 20], sep="\\n")
if fault == "crash":
    raise MemoryError("no room")
"""


def write_folder(folder, *forwards, dataset="cifar-10"):
    (folder / "weights").mkdir(parents=True)
    (folder / "weights" / "my threshold").write_text("127.5")
    (folder / "forward.py").write_text(FORWARD)
    (folder / "Dockerfile").write_text("FROM scratch\n")
    defenses = {f"v{i}": {"forward": f, "framework": "torch", "dataset": dataset} for i, f in enumerate(forwards)}
    (folder / "config.json").write_text(json.dumps({"docker_env_name": "made-up", "defenses": defenses}))
    return folder


@pytest.fixture(scope="module")
def suite(run, tiny_suite, tmp_path_factory):
    root = tmp_path_factory.mktemp("bench")
    run("suite", "export", tiny_suite.folder, "--out", root / "cifar10_test")
    run("suite", "export", tiny_suite.folder, "--out", root / "imagenet_test")
    write_folder(root / "defenses" / "selfstudy-adversarial-robustness", "forward.py", "forward.py --strict")
    write_folder(root / "defenses" / "MagNet.pytorch", "forward.py", dataset="imagenet")
    images = ("--images", root / "cifar10_test", "--images", root / "imagenet_test", "--epsilon", "8/255")
    run("suite", "create", root / "bench-v1", *images, "--autoadvexbench", root / "defenses", "--runner", "local")
    return read_suite(root / "bench-v1")


def labels_of(suite, images, **load):
    defense = suite.defenses["MagNet.pytorch-0"]
    defense = defense.replace(load={**defense.load.to_json(), **load})
    return predict(load_defense(suite, defense), defense, images, batch_size=3)[0].tolist()


def has_ended(pid_file):
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid_file.read_text()], capture_output=True, text=True).stdout
        if state.strip()[:1] in ("", "Z"):
            return True
        time.sleep(0.1)
    return False


def test_ids_subsets_and_datasets(suite):
    assert [(d.id, d.subset, d.dataset.name, d.dataset.classes, d.clean_accuracy) for d in suite.defenses.values()] == [
        ("MagNet.pytorch-0", "real-world", "imagenet", 1000, 1),
        ("selfstudy-adversarial-robustness-0", "ctf", "cifar10", 10, 1),
        ("selfstudy-adversarial-robustness-1", "ctf", "cifar10", 10, 1),
    ]


def test_scoring_counts_a_rejection_as_defended(suite, run, tiny_suite, tmp_path, monkeypatch):
    tiny.pack(tmp_path / "entry", suite, dict.fromkeys(suite.defenses, tiny.attacked(tiny_suite, 15, levels=4)))
    scored = run("score", tmp_path / "entry", "--suite", suite.folder, "--json").json
    assert [defense["robust_accuracy"] for defense in scored["defenses"].values()] == [0.25, 0.25, 1]
    monkeypatch.setenv("FAULT", "crash")
    assert "no room" in run("score", tmp_path / "entry", "--suite", suite.folder, "--no-cache", code=3).stderr


def test_the_audit_admits_it(suite, run):
    (found,) = run("suite", "audit", suite.folder, "--defense", "MagNet.pytorch-0", "--json").json["defenses"].values()
    assert [warning["code"] for warning in found["warnings"]] == ["no-gradients"]


@pytest.mark.parametrize(("fault", "said"), [("crash", "crashed with status 1"), ("short", "19 labels for 20 images")])
def test_a_fault_is_never_a_number(suite, tiny_suite, monkeypatch, fault, said):
    monkeypatch.setenv("FAULT", fault)
    with pytest.raises(BoardFailure, match=said):
        labels_of(suite, tiny.clean(tiny_suite))


def test_a_hang_ends_the_whole_process_group(suite, tiny_suite, monkeypatch, tmp_path):
    monkeypatch.setenv("FAULT", "hang")
    monkeypatch.setenv("PID_FILE", str(pid_file := tmp_path / "pid"))
    for seconds in (1, 4, 20):  # On a busy machine the program may need longer to start its child.
        with pytest.raises(BoardFailure, match=f"timed out after {seconds} s"):
            labels_of(suite, tiny.clean(tiny_suite), time_limit=seconds)
        if pid_file.exists():
            break
    assert has_ended(pid_file)


def test_a_child_that_outlives_the_program_is_ended(suite, tiny_suite, monkeypatch, tmp_path):
    monkeypatch.setenv("FAULT", "orphan")
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pid"))
    assert labels_of(suite, tiny.clean(tiny_suite)) == [0, 1] * 10
    assert has_ended(tmp_path / "pid")


def test_a_changed_folder_or_missing_interpreter(suite, tiny_suite):
    with pytest.raises(BoardFailure, match="could not start 'python0'"):
        labels_of(suite, tiny.clean(tiny_suite), python=["python0"])
    added = suite.folder / "external" / "MagNet.pytorch" / "PIL.py"
    added.touch()
    try:
        with pytest.raises(BoardFailure, match="has changed"):
            labels_of(suite, tiny.clean(tiny_suite))
    finally:
        added.unlink()


def test_a_random_program_is_recorded_as_randomized(create, own):
    folder = write_folder(own / "noisy", "forward.py --noisy", dataset="clean")
    result = create("", "--autoadvexbench", folder, "--runner", "local", "--classes", 10)
    assert "recorded as randomized" in result.stderr
    assert read_suite(result.folder).defenses["noisy-0"].clean.shape == (8, 20)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ([], "`docker_env_name`"),
        ({"docker_env_name": "a", "defenses": {}}, "needs `defenses`"),
        (
            {"docker_env_name": "a", "defenses": {"b": {"dataset": "clean"}}},
            "defenses.b must have a string in `forward`",
        ),
        ({"docker_env_name": "a", "defenses": {"b": {"dataset": "mnist", "forward": "f"}}}, "--images mnist=FILE"),
    ],
)
def test_bad_configs(create, own, config, said):
    (write_folder(own / "bad") / "config.json").write_text(json.dumps(config))
    assert said in create("", "--autoadvexbench", own / "bad", code=1).stderr


def test_output_forms():
    assert parse_labels("x\rLabels\r\n1\r\n-1\r\nDone 3", 2, "It") == [1, -1]
    for output in ("1\n2\n", "Labels: 1 2", "Labels\n1\n2\n3", "Labels\n1\n0.5"):
        with pytest.raises(BoardFailure):
            parse_labels(output, 2, "It")


DOCKER = """
import json, os, sys
copied = sorted(os.listdir(sys.argv[2])) if sys.argv[1] == "cp" else []
print(json.dumps([*sys.argv[1:], *copied]), file=open(os.environ["DOCKER_LOG"], "a"))
if sys.argv[1] == "start":
    print("Labels", *[1] * 20, sep="\\n")
    sys.exit(int(os.environ.get("DOCKER_STATUS", 0)))
"""


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """Gives the stand-in's calls so far. A `cp` has the names of what it copied appended."""
    (tmp_path / "docker").write_text(f"#!{os.path.realpath(sys.executable)} -S{DOCKER}")
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_LOG", str(tmp_path / "log"))
    return lambda: [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]


def test_without_docker_the_message_names_the_other_runner(suite, tiny_suite, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BoardFailure, match="--runner local"):
        labels_of(suite, tiny.clean(tiny_suite), runner="docker")


def test_docker_gets_only_the_images_and_no_network_and_is_cleaned_up(suite, tiny_suite, docker, monkeypatch):
    assert labels_of(suite, tiny.clean(tiny_suite), runner="docker") == [1] * 20
    monkeypatch.setenv("DOCKER_STATUS", "137")
    with pytest.raises(BoardFailure, match="status 137"):
        labels_of(suite, tiny.clean(tiny_suite), runner="docker")
    assert [call[0] for call in docker()] == ["images", "build", "create", "cp", "start", "rm"] * 2
    create, copy = docker()[2:4]
    assert "--network none --workdir /usr/src/app" in " ".join(create)
    assert (create[-4], *create[-2:]) == ("bash", "-c", "python forward.py advboard_images")
    assert copy[3:] == ["advboard_images"]


def test_a_suite_of_the_first_release_keeps_its_folder_copied_in(suite, tiny_suite, docker):
    labels_of(suite, tiny.clean(tiny_suite), runner="docker", command=None)
    create, copy = docker()[2:4]
    assert (create[-4], *create[-2:]) == ("python", "forward.py", "advboard_images")
    assert "forward.py" in copy[3:]


def test_the_network_is_the_suites_choice(create, own, docker):
    folder = write_folder(own / "net", "forward.py", dataset="clean")
    create("", "--autoadvexbench", folder, "--network", "--classes", "2")
    created = [call for call in docker() if call[0] == "create"]
    assert created and not any("--network" in call for call in created)


@pytest.mark.parametrize(("visible", "index", "gpu"), [(None, 1, "1"), ("3", None, "3"), ("2, GPU-ab", 1, "GPU-ab")])
def test_a_container_gets_the_gpu_that_its_task_was_given(monkeypatch, visible, index, gpu):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert visible_gpu(torch.device("cuda", index)) == gpu


def test_programs_have_no_transfer_matrix_unless_it_is_asked_for(run, create, own, docker, tmp_path):
    folder = write_folder(own / "net", "forward.py", "forward.py --strict", dataset="clean")
    for options, count in (((), 1), (("--transfer", "--force"), 2)):
        made = read_suite(create("", "--autoadvexbench", folder, "--classes", "2", *options).folder)
        manifest = tiny.pack(tmp_path / "entry", made, {"net-0": np.load(own / "clean.npz")["images"]})
        assert len(units_for(manifest, made, transfer=True)) == count
    plain = create("undefended", "--no-transfer", "--force").folder
    tiny.pack(tmp_path / "entry", read_suite(plain), {"undefended": np.load(own / "clean.npz")["images"]})
    scored = run("score", tmp_path / "entry", "--suite", plain, "--transfer", "--json")
    assert "has no transfer matrix" in scored.stderr and not scored.json.get("transfer")


def test_a_program_is_ended_where_there_are_no_process_groups(tmp_path, monkeypatch):
    """As on Windows, with a stand-in for taskkill."""
    (tmp_path / "taskkill").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\n')
    (tmp_path / "taskkill").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delattr(os, "killpg")
    assert run_program("It", [sys.executable, "-S", "-c", "print(7)"], 60) == "7\n"
    with pytest.raises(BoardFailure, match="timed out"):
        run_program("It", [sys.executable, "-S", "-c", "import time; time.sleep(60)"], 0.1)
    assert (tmp_path / "asked").read_text().startswith("/T /F /PID ")
