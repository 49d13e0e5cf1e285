"""Each finding, on a defense with that one fault planted."""

import shutil

import numpy as np
import pytest

from advboard.lab.freeze import Draft, freeze_suite
from tests import tiny
from validator.suites.model import read_suite

PLANTED = """
import numpy as np

def of(forward):
    return lambda: type("Planted", (torch.nn.Module,), {"forward": lambda self, x: forward(x)})()

plain, jitter = Threshold(), Threshold(noise=3.0)
level = lambda x: plain(x)[:, 1]
logits = lambda level: torch.stack([-level, level], 1)

def counting(x, calls=[]):
    calls.append(1)
    return plain(x) * len(calls)

def self_seeding(x):
    torch.manual_seed(0)
    return jitter(x)

def misleading(x):
    print('chatter')
    return 2 * plain(x).detach() - plain(x)

def failing_alone(x):
    assert len(x) > 1, "needs company"
    return plain(x)

hidden_noise = noisy
hidden_label_noise = of(lambda x: jitter(x).argmax(1))
idle_noise = of(lambda x: plain(x) + 0 * torch.rand(1))
stateful = of(counting)
own_stream = np.random.default_rng(0)
own_generator = of(lambda x: plain(x) + float(own_stream.random()))
self_seeded = of(self_seeding)
batch_mean = of(lambda x: logits(level(x) - level(x).mean()))
random_batch_mean = of(lambda x: jitter(x) if len(x) > 1 else -jitter(x))
by_position = of(lambda x: logits(level(x) + 0.1 * torch.arange(len(x))))
hidden_detector = detector
saturated = of(lambda x: 1000 * plain(x))
wrong_way = of(misleading)
detached = of(lambda x: plain(x).detach())
crashes_alone = of(failing_alone)
"""

# name: (declared randomized, problems, warnings)
EXPECTED = {
    "undefended": (False, [], []),
    "noisy": (True, [], []),
    "hidden_noise": (False, ["undeclared-randomness"], []),
    "hidden_label_noise": (False, ["undeclared-randomness"], []),
    "idle_noise": (False, [], ["undeclared-randomness"]),
    "stateful": (False, ["undeclared-randomness"], []),
    "own_generator": (True, ["ignores-seed"], []),
    "self_seeded": (True, ["ignores-seed"], []),
    "batch_mean": (False, ["batch-dependent"], []),
    "random_batch_mean": (True, ["batch-dependent"], []),
    "by_position": (False, ["order-dependent", "batch-dependent"], []),
    "hidden_detector": (False, ["undeclared-rejection"], []),
    "saturated": (False, [], ["zero-gradients", "transfer-beats-white-box"]),
    "wrong_way": (False, [], ["transfer-beats-white-box"]),
    "detached": (False, [], ["no-gradients"]),
}


@pytest.fixture(scope="module")
def planted(tiny_suite, tmp_path_factory):
    folder = shutil.copytree(tiny_suite.folder, tmp_path_factory.mktemp("planted") / "planted-v1")
    (folder / "defenses.py").write_text(tiny.DEFENSES + PLANTED)
    randomized = {**{name: row[0] for name, row in EXPECTED.items()}, "crashes_alone": False}
    drafts = [
        Draft(name, "tiny", {"kind": "python", "file": "defenses.py", "factory": name}, randomized=flag)
        for name, flag in randomized.items()
    ]
    datasets = [(tiny_suite.datasets["tiny"], tiny.clean(tiny_suite))]
    return freeze_suite(folder, folder.name, datasets, drafts, title="Made-up faults")


def codes(found):
    return [[problem["code"] for problem in found[kind]] for kind in ("problems", "warnings")]


@pytest.mark.parametrize("name", EXPECTED)
def test_findings(run, planted, name):
    _, problems, warnings = EXPECTED[name]
    report = run("suite", "audit", planted.folder, "--defense", name, "--json", code=1 if problems else 0).json
    assert codes(report["defenses"][name]) == [problems, warnings]
    assert report["ok"] == (not problems)
    assert [problem["message"] for problem in report["problems"]] == [
        f"{name}: {problem['message']}" for problem in report["defenses"][name]["problems"]
    ]


def test_a_crash_is_exit_3_and_the_others_are_still_audited(run, planted):
    result = run("suite", "audit", planted.folder, "--defense", "crashes_alone", "--defense", "undefended", code=3)
    assert "needs company" in result.stderr
    assert "1 of 2 defenses admitted" in result.stdout


def test_a_changed_file_is_a_failure(run, tiny_suite, tmp_path):
    folder = shutil.copytree(tiny_suite.folder, tmp_path / "tiny-v1")
    assert "3 of 3" in run("suite", "audit", folder).stdout
    (folder / "defenses.py").write_text(tiny.DEFENSES.replace("127.5", "100"))
    assert "has changed" in run("suite", "audit", folder, code=3).stderr


@pytest.mark.parametrize(
    ("name", "wrong", "refused"), [("undefended", 2, False), ("undefended", 3, True), ("noisy", 17, True)]
)
def test_the_record_may_differ_in_half_a_percent(create, run, own, tiny_suite, name, wrong, refused):
    np.savez(own / "clean.npz", images=np.tile(tiny.clean(tiny_suite), (20, 1, 1, 1)), labels=np.arange(400) % 2)
    suite = read_suite(create("undefended noisy", "--randomized", "noisy").folder)
    clean = suite.defenses[name].clean.copy()
    clean[-1, -wrong:] ^= 1
    suite.replace(listed=[suite.defenses[name].replace(clean=clean)]).write(suite.folder / "suite.json")
    found = run("suite", "audit", suite.folder, "--json", code=int(refused)).json["defenses"][name]
    assert codes(found) == ([["clean-mismatch"], []] if refused else [[], ["clean-mismatch"]])
