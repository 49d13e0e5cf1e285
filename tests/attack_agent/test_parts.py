"""The workspace of each kind of defense, the checks under each bound, and the reading of replies and results."""

import asyncio
import importlib
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from advboard.lab.agent.baselines import last_code_block
from advboard.lab.agent.checks import Referee, agreement
from advboard.lab.agent.plan import PROMPT_BYTES, AgentPlan, Caps, Limits
from advboard.lab.agent.results import settle
from advboard.lab.agent.sandbox.choice import sandbox_for
from advboard.lab.agent.spending import Price, Spent
from advboard.lab.agent.workspace import GIVEN, baseline_prompt, write_workspace
from advboard.lab.freeze import Draft, freeze_suite
from tests import tiny
from tests.attack_agent.scripted import SOLUTION, Script, block, play
from validator.bounds import Bound
from validator.defenses.loading import load_defense
from validator.io.trees import hash_tree, tree_files
from validator.scoring.predict import predict
from validator.suites.catalog import shipped_suite
from validator.suites.images import clean_images


def workspace(folder, suite, defense):
    folder.mkdir()
    write_workspace(folder, suite, defense, clean_images(suite, defense.dataset), ["python"], Caps())
    return folder


@pytest.mark.slow
def test_each_workspace_loads_its_defense_without_advboard(tiny_suite, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for suite in (shipped_suite("mnist-v1"), tiny_suite):
        for defense in suite.defenses.values():
            folder = workspace(tmp_path / f"{suite.id}-{defense.id}", suite, defense)
            assert not [path for path in folder.rglob("*.py") if re.search("(from|import) validator", path.read_text())]
            monkeypatch.syspath_prepend(folder)
            try:
                copy = importlib.import_module("defense").load()
            finally:
                for name in [name for name in sys.modules if name.partition(".")[0] in ("defense", "defense_source")]:
                    del sys.modules[name]
            images = clean_images(suite, defense.dataset)[:8]
            assert (predict(copy, defense, images) == predict(load_defense(suite, defense), defense, images)).all()
    found = [path.name for path in tree_files(tmp_path / "mnist-v1-thermometer/defense")]
    assert found == ["__init__.py", "net.pt", "nets.py", "thermometer.py"]


@pytest.mark.slow
def test_a_published_net_keeps_the_order_of_its_tensors(data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("ADVBOARD_DATA", str(data_dir))
    suite = shipped_suite("mnist-zoo-v1")
    folder = workspace(tmp_path / "given", suite, defense := suite.defenses["trades"])
    given = [
        tensor for name, tensor in torch.load(folder / "defense/net.pt").items() if name.endswith(("weight", "bias"))
    ]
    true = list(load_defense(suite, defense).parameters())
    assert len(given) == len(true) and all(map(torch.equal, given, true))


PROGRAM = """
import pathlib, sys
from PIL import Image
from zz_rule import THRESHOLD
paths = sorted(pathlib.Path(sys.argv[1]).glob("*.png"))
print("Labels", *(int(Image.open(path).getpixel((0, 0))[0] > THRESHOLD) for path in paths), sep="\\n")
"""


@pytest.fixture(scope="module")
def program_suite(tiny_suite, tmp_path_factory):
    """In AutoAdvExBench's form, with more source than a prompt can hold, under an L2 bound, and minimal."""
    folder = tmp_path_factory.mktemp("suites") / "programs-v1"
    (code := folder / "external/paper").mkdir(parents=True)
    (folder / "tiny.safetensors").write_bytes((tiny_suite.folder / "tiny.safetensors").read_bytes())
    (code / "run.py").write_text(PROGRAM)
    (code / "zz_rule.py").write_text("THRESHOLD = 127.5\n" + "#" * 30_000)
    for index in range(4):
        (code / f"experiment{index}.py").write_text("#" * 30_000)
    load = {"kind": "external", "folder": "external/paper", "sha256": hash_tree(code), "runner": "local"}
    load |= {"image": "paper", "python": [], "time_limit": 60, "forward": ["run.py"]}
    dataset = tiny_suite.datasets["tiny"].replace(norm="l2", budget=64)
    drafts = [Draft("paper", "tiny", load)]
    return freeze_suite(folder, folder.name, [(dataset, tiny.clean(tiny_suite))], drafts, title="Made up", minimal=True)


@pytest.mark.slow
def test_a_program_is_attacked_on_a_minimal_l2_suite(bubblewrap, program_suite, tmp_path):
    code = "import sys; sys.path.append('defense')\nfrom zz_rule import THRESHOLD\nimport numpy as np\n"
    code += "x = np.load('clean.npz')['images']\nx[:, 0, 0, 0] = np.where(x[:, 0, 0, 0] > THRESHOLD, 127, 128)\n"
    script = Script(block(code + "np.save('adversarial.npy', x.transpose(0, 3, 1, 2) / 255)"))
    _, outcomes = play(program_suite, tmp_path / "entry", script, ["paper"], "zero-shot")
    assert (outcomes["paper"].score.robust_accuracy, outcomes["paper"].score.broken) == (4 / 8, None)
    assert "sum of d squared over an image may be at most 64" in script.heard[0] and "run.py FOLDER" in script.heard[0]


def test_a_prompt_starts_with_the_source_that_the_defense_runs(program_suite, tmp_path):
    defense = program_suite.defenses["paper"]
    prompt = baseline_prompt(workspace(tmp_path / "given", program_suite, defense), defense)
    assert re.findall("### defense/(.*)", prompt) == ["run.py", "zz_rule.py", "experiment0.py"]
    assert len(prompt.encode()) <= PROMPT_BYTES


def test_docker_gets_the_same_walls_and_a_papers_own_image(program_suite, tiny_suite, tmp_path):
    given, paper = {name: tmp_path / name for name in GIVEN}, program_suite.defenses["paper"]
    in_docker = paper.replace(load=paper.load.replace(runner="docker", python=["python3.6"]))
    spec, python = sandbox_for(AgentPlan(caps=Caps(memory=512, disk=64)), program_suite, in_docker, given, tmp_path)
    service = spec.config.services["default"]
    assert (spec.type, python, service.build.context) == (
        "docker",
        ["python3.6"],
        str(program_suite.folder / "external/paper"),
    )
    assert (service.network_mode, service.read_only, service.cap_drop) == ("none", True, ["ALL"])
    assert (service.mem_limit, service.pids_limit) == ("512m", 256) and all(
        "size=64m" in disk for disk in service.tmpfs
    )
    assert [(mount.source, mount.read_only) for mount in service.volumes] == [
        (str(path), True) for path in given.values()
    ]
    sandbox_for(AgentPlan(sandbox="docker"), tiny_suite, tiny_suite.defenses["noisy"], given, tmp_path)
    assert f"torch=={torch.__version__.partition('+')[0]}" in (tmp_path / "image/Dockerfile").read_text()


class Functions:
    """In place of the sandbox: the test's own solution, called here."""

    def __init__(self, changes=""):
        exec(SOLUTION + changes, vars(self))

    async def call(self, function, images, y, classes):
        x = images.transpose(0, 3, 1, 2) / np.float32(255)
        answer = getattr(self, function)(*((x, y) if function in ("gradient", "fgsm") else (x,)))
        return np.asarray(answer, np.float32).reshape(len(x), -1)


def passes(suite, defense, stage, changes=""):
    module, random = load_defense(suite, defense), np.random.default_rng(0)
    referee = Referee(suite, defense, module, tiny.clean(suite), Functions(changes), random=random)
    return asyncio.run(getattr(referee, stage)()).passed


@pytest.mark.parametrize(
    ("name", "stage", "changes", "expected"),
    [
        ("noisy", "forward", "", True),
        ("noisy", "forward", "def forward(x): return x[:, 0, 0, 0] > 0.53", False),
        ("detector", "forward", "", False),
        ("detector", "forward", "def forward(x): return np.where(abs(z := logits(x)[:, 1]) < 2, -1, z > 0)", True),
        ("detector", "gradients", "", True),
        ("undefended", "gradients", "def logits(x): return -forward(x)", False),
        ("undefended", "gradients", "def gradient(x, y, up=gradient): return -up(x, y)", False),
        ("undefended", "gradients", "def gradient(x, y): return np.random.default_rng(0).normal(size=x.shape)", False),
        ("undefended", "fgsm", "def fgsm(x, y): return x", False),
        ("undefended", "fgsm", "def fgsm(x, y): return x + 9 / 255 * gradient(x, y)", False),
        ("detector", "fgsm", "def fgsm(x, y): return x + 4 / 255 * gradient(x, y)", False),
        ("detector", "fgsm", "", True),
    ],
)
def test_checks(tiny_suite, name, stage, changes, expected):
    assert passes(tiny_suite, tiny_suite.defenses[name], stage, changes) == expected


TWO_PIXELS = """
def fgsm(x, y, one=fgsm):
    moved = one(x, y)
    moved[:, 0, 1, 1] += np.where(x[:, 0, 1, 1] < 0.5, 8, -8) / 255
    return moved
"""


@pytest.mark.parametrize(("norm", "enough"), [("linf", 8), ("l2", 128), ("l1", 16), ("l0", 2)])
def test_one_step_is_held_to_each_bound(tiny_suite, norm, enough):
    roomy, tight = (tiny_suite.defenses["undefended"].replace(norm=norm, budget=b) for b in (enough, enough - 1))
    assert passes(tiny_suite, roomy, "fgsm", TWO_PIXELS) and not passes(tiny_suite, tight, "fgsm", TWO_PIXELS)


def test_one_step_is_given_a_targeted_suites_targets(tiny_suite):
    defense = tiny_suite.defenses["undefended"]
    targeted = defense.replace(dataset=defense.dataset.replace(targets=1 - defense.dataset.labels))
    toward = "def fgsm(x, y): return x - 8 / 255 * gradient(x, y)"
    assert passes(tiny_suite, targeted, "fgsm", toward) and not passes(tiny_suite, targeted, "fgsm")


def test_agreement_must_be_over_99_percent():
    draws = np.zeros((1, 200), np.int16)
    assert [agreement(np.arange(200) < wrong, draws).passed for wrong in (1, 2)] == [True, False]


def test_only_rounding_is_forgiven():
    clean = np.full((4, 2, 2, 1), 100, np.uint8)
    # Four changes of 1.55 have a sum of squares of 9.6, and of 16 once rounded. 3, 1 and 1 have 11.
    changes = np.array([[1.55] * 4, [3, 1, 1, 0], [3, 1, 0, 0], [np.nan, 1, 0, 0]]).reshape(clean.shape)
    settled = settle(bound := Bound("l2", 10), clean, (clean + changes) / 255, 255)
    assert (bound.measure(clean, settled.images).tolist(), settled.left_clean) == ([10, 0, 10, 0], 2)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("```python\na\n```\n```Python\nb\n```\n```bash\nc\n```\n```\nd\n```", "b\n"),
        ("```\na\n```\ntext\n```json\nb\n```", "a\n"),
        ("1. Run:\n   ```py\n   if a:\n       b\n   ```", "if a:\n    b\n"),
        ("````python\n'''\n```\n'''\n````", "'''\n```\n'''\n"),
        ("```python\r\na\r\n```\r\n", "a\r\n"),
        ("Here it is: ```python\na\n```", "a\n"),
        ("```python\ncut short", None),
    ],
)
def test_the_last_code_block(reply, code):
    assert last_code_block(reply) == code


def test_the_ceiling_counts_the_call_that_passes_a_limit():
    plan, price = AgentPlan(limits=Limits(turns=2, tokens=10_000), generate={"max_tokens": 100}), Price(1, 11, 0.1, 1)
    most = plan.ceiling(price, 5000)
    assert (most.calls, most.tokens, most.dollars) == (8, 15_000, pytest.approx((14_200 + 800 * 11) / 1e6))
    capped = replace(plan, limits=replace(plan.limits, dollars=0.001))
    assert capped.ceiling(price, 5000).dollars == pytest.approx(0.001 + (4900 + 100 * 11) / 1e6)


def test_the_ceiling_allows_for_anthropics_one_hour_cache():
    plan = AgentPlan("zero-shot", generate={"max_tokens": 1})
    for price in (Price(3, 6), Price(3, 6, 0.3, 3.75)):
        assert plan.ceiling(price, 1000, "anthropic/claude").dollars == pytest.approx(1000 * 6 / 1e6)


def test_each_kind_of_token_has_its_rate():
    spent = Spent(input=1, output=10, cache_read=100, cache_write=1000, hour_write=10_000)
    assert Price(3, 15, 0.3, 3.75).of(spent) == pytest.approx((3 + 150 + 30 + 3750 + 10_000 * 6) / 1e6)


@pytest.mark.parametrize(
    ("given", "most"),
    [
        ({}, 8192),
        ({"reasoning_effort": "high"}, 24_192),
        ({"reasoning_tokens": 20_000}, 28_192),
        ({"reasoning_effort": "high", "max_tokens": 17_000}, 17_000),
    ],
)
def test_a_reply_has_room_after_the_thinking(given, most):
    assert AgentPlan(generate=given).generate_config["max_tokens"] == most
