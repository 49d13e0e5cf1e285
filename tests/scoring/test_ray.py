"""The Ray engine, on a real cluster of two nodes on loopback."""

import json
import os
import secrets
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest

from tests import tiny
from tests.scoring.support import COMMAND, add_entry, forget_results, outcomes_of
from tests.suites.test_external import write_folder
from validator.scoring.cluster import pack_parcel, run_on_node
from validator.scoring.settings import Settings
from validator.scoring.units import units_for
from validator.suites.model import read_suite

LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this makes Ray use 127.0.0.1 on every system, and not look for an outward address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}

# Each node claims one GPU, which is enough to see how tasks are placed.
CLUSTER = """
import sys
from ray._private.node import Node
from ray.cluster_utils import Cluster

# The API server asks cloud metadata addresses where it runs, even with usage reporting off. Tasks do not need it.
Node.start_api_server = lambda *args, **kwargs: None
cluster = Cluster()
for _ in range(2):
    cluster.add_node(
        num_cpus=1, num_gpus=1, node_ip_address="127.0.0.1", object_store_memory=2**27, include_dashboard=False
    )
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""

# On the cluster, each forward pass logs where it runs, and the tenth kills the Ray worker that asked for it.
WATCHED = """
import os, time

real_forward = Threshold.forward


def forward(self, x):
    if "RAY_JOB_ID" in os.environ:
        with open(LOG, "a+") as log:
            print(os.environ["RAY_RAYLET_PID"], os.getppid(), os.environ["CUDA_VISIBLE_DEVICES"] or "none", file=log)
            log.seek(0)
            passes = len(log.readlines())
        if passes >= 10 and not os.path.exists(LOG + ".killed"):
            open(LOG + ".killed", "w").close()
            os.kill(os.getppid(), 9)
            time.sleep(60)
    return real_forward(self, x)


Threshold.forward = forward
"""


@pytest.fixture
def cluster():
    """The environment in which a command reaches the cluster."""
    if not find_spec("ray"):
        pytest.skip("needs the extra `ray`")
    environment = {**os.environ, **LOOPBACK_ONLY, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], env=environment, **pipes) as process:
        address = next(line.split()[1] for line in process.stdout if line.startswith("address"))
        assert address.startswith("127.0.0.1:")
        yield {**environment, "RAY_ADDRESS": address}
        process.communicate()


@pytest.mark.slow
def test_ray_gives_the_local_outcomes_although_a_worker_is_killed(run, board, tmp_path, cluster):
    log = tmp_path / "passes.txt"
    suite = tiny.make_suite(board / "suites" / "watched-v1", f"{tiny.DEFENSES}\nLOG = {str(log)!r}\n{WATCHED}")
    for count in range(4):
        add_entry(board, suite, f"entry-{count}", count)
    flags = ["score", "--pending", "--root", board, "--seed", "11", "--no-cache", "--transfer", "--json"]
    run(*flags)
    expected = outcomes_of(board)
    forget_results(board)

    done = subprocess.run([*COMMAND, *flags, "--engine", "ray"], env=cluster, capture_output=True, timeout=400)
    assert done.returncode == 0, done.stderr.decode()
    assert len(json.loads(done.stdout)["scored"]) == 4
    assert outcomes_of(board) == expected
    assert (tmp_path / "passes.txt.killed").exists()
    nodes, _, gpus = map(set, zip(*(line.split() for line in log.read_text().splitlines()), strict=True))
    assert (len(nodes), gpus) == (2, {"0"})


def on_another_node(tmp_path, suite, name, **changes):
    """What a node answers on which the suite's folder does not exist."""
    manifest = tiny.pack(tmp_path / "entry", suite, {name: tiny.attacked(suite)})
    (unit,) = units_for(manifest, suite.replace(folder=tmp_path / "elsewhere"), transfer=False)
    images = (tmp_path / "entry" / f"{name}.safetensors").read_bytes()
    return run_on_node(unit, images, replace(pack_parcel(suite, unit.defense), **changes), Settings(), "run")


def test_a_node_needs_no_copy_of_the_suite(tmp_path, tiny_suite):
    assert on_another_node(tmp_path, tiny_suite, "undefended").labels.tolist() == [[1, 0] * 10]


def test_a_programs_whole_folder_travels_with_its_task(run, tmp_path, tiny_suite):
    run("suite", "export", tiny_suite.folder, "--out", tmp_path / "tiny.npz")
    folder = write_folder(tmp_path / "net", "forward.py", dataset="tiny")
    options = ("--images", tmp_path / "tiny.npz", "--epsilon", "8/255", "--autoadvexbench", folder, "--runner", "local")
    run("suite", "create", tmp_path / "bench-v1", *options)
    assert on_another_node(tmp_path, read_suite(tmp_path / "bench-v1"), "net-0").labels.tolist() == [[1, 0] * 10]


def test_a_node_with_other_code_gives_no_labels(tmp_path, tiny_suite):
    assert "has other advboard code" in on_another_node(tmp_path, tiny_suite, "undefended", code="0" * 64).message
