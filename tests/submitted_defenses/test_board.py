"""From a packed defense to its row, and what attackers and visitors then get."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import advboard
from advboard.lab.agent.plan import Caps
from advboard.lab.agent.workspace import write_workspace
from advboard.lab.attacks.target import CannotRun
from advboard.lab.defenses.confined import attack_open
from tests.submitted_defenses import ten
from tests.submitted_defenses.graphs import node
from validator.errors import Refused
from validator.proofs.stored import Proofs
from validator.suites.submitted import DefenseManifest, suite_of
from validator.tracks.defenses.audit import accuracy_warnings, shifted

BOARD = "defenses-ten-linf-8"
KEYS = ("rank", "clean_accuracy", "robust_accuracy", "proven", "provisional")
FGSM = """
import numpy as np, torch, defense
clean = np.load("clean.npz")
x = (torch.tensor(clean["images"]).permute(0, 3, 1, 2) / 255).requires_grad_()
torch.nn.functional.cross_entropy(defense.load()(x), torch.tensor(clean["labels"]).long()).backward()
np.save("adversarial.npy", (clean["images"] + 8 * x.grad.sign().permute(0, 2, 3, 1).numpy()).astype(np.uint8))
"""


def rows(run, root, board=BOARD):
    return {row["id"]: row for row in run("table", board, "--root", root, "--json").json}


def figures(row):
    return tuple(row[key] for key in KEYS)


def test_each_image_is_shifted_in_one_of_four_directions():
    images = np.zeros((4, 32, 32, 1), np.uint8)
    images[:, 10, 10] = 1
    assert np.argwhere(shifted(images))[:, 1:3].tolist() == [[12, 10], [8, 10], [10, 12], [10, 8]]


@pytest.mark.parametrize(
    ("clean", "moved", "codes"), [(0.9, 0.8, []), (1, 0.7, ["memorized"]), (0.12, 0.1, ["near-chance"])]
)
def test_the_audit_warns_of_a_large_gap_and_of_chance(clean, moved, codes, ten_suite):
    assert [problem.code for problem in accuracy_warnings(clean, moved, 20, ten_suite.listed[0])] == codes


def test_an_attack_that_cannot_run_is_a_fault_and_gives_no_images(ten_suite):
    class Detached(torch.nn.Module):
        def forward(self, x):
            return x.flatten(1)[:, :10].detach()

    with pytest.raises(CannotRun):
        attack_open(Detached(), ten_suite.listed[0], ten.as_images(ten.pixels()), Proofs(), "pgd", 0, "cpu")


def test_the_shipped_nets_are_ranked_or_listed_below(run):
    found = rows(run, ".", "defenses-cifar10-linf-8")
    assert [name for name, row in found.items() if row["rank"] == 1] == ["cifar10-v1/adversarial-training"]
    reasons = {name.removeprefix("cifar10-v1/"): row["unranked"] for name, row in found.items()}
    assert reasons["adversarial-noise"] == "needs adaptive attacks, because it is randomized"
    assert reasons["adversarial-rejection"] == "needs adaptive attacks, because it rejects images"
    assert "mask its gradients" in reasons["thermometer"] and "no gradients" in reasons["nearest-neighbors"]
    ranked = [row["robust_accuracy"] for row in found.values() if row["rank"]]
    assert ranked == sorted(ranked, reverse=True) and not any(row["provisional"] for row in found.values())


def test_a_net_that_nobody_has_attacked_is_provisional(root, run):
    assert figures(rows(run, root)["ten-v1/first"]) == (None, 0.9, 0.9, None, True)


@pytest.mark.slow
def test_score_gives_the_figures_and_goes_on_from_its_saved_tasks(root, ten_suite, run, tmp_path, monkeypatch):
    folder = ten.entry(tmp_path / "mine", ten_suite, ten.net())
    found = run("score", folder, "--root", root, "--json").json
    expected = {"clean_accuracy": 0.9, "robust_accuracy": 0.6, "proven": 0.6, "board": BOARD, "rank": 1}
    assert found.items() >= (expected | {"method": "autoattack-standard"}).items()
    assert json.loads((folder / "result.json").read_text())["device"].startswith(("cpu", "cuda ("))
    # Wilson's interval for 12 of 20, from scipy.
    assert found["robust_accuracy_interval"] == pytest.approx([0.38658, 0.78119], abs=1e-5)
    quick = run("score", folder, "--root", root, "--quick", "--json").json
    assert quick.items() >= (expected | {"method": "pgd"}).items()
    monkeypatch.delattr("advboard.lab.references.ConfinedTask.do")
    monkeypatch.delattr("advboard.lab.references.AttackTask.do")
    assert "It would rank 1 of 1" in run("score", folder, "--root", root).output


@pytest.mark.slow
def test_masked_gradients_and_noise_keep_a_net_out_of_the_ranking(root, ten_suite, run):
    coarse = [node("Mul", ["x", "levels"], ["a"]), node("Round", ["a"], ["b"]), node("Div", ["b", "levels"], ["z"])]
    noisy = [node("RandomNormalLike", ["x"], ["noise"], scale=0.001), node("Add", ["x", "noise"], ["z"])]
    masked = ten.net(coarse, {"levels": 255.0}, source="z")
    folder = ten.entry(root.parent / "masked", ten_suite, masked)
    found = run("score", folder, "--root", root, "--quick", "--json").json
    assert {"zero-gradients", "needs-adaptive-attacks"} <= {warning["code"] for warning in found["warnings"]}
    assert (found["rank"], found["proven"]) == (None, None)

    ten.entry(root / "submissions" / "defenses" / "noisy", ten_suite, ten.net(noisy, source="z"), randomized=True)
    assert run("score", "--pending", "--root", root, "--json").json["scored"] == ["defenses/noisy", "images/noisy-pgd"]
    row = rows(run, root)["noisy"]
    assert figures(row) == (None, 0.9, 0.6, None, False) and "randomized" in row["unranked"]


@pytest.mark.slow
def test_a_merged_defense_is_a_suite_like_any_other(root, ten_suite, run, tmp_path):
    ten.entry(root / "submissions" / "defenses" / "mine", ten_suite, ten.net(), name="<b>Mine</b>", team="A & B")
    assert "has not been audited" in run("suite", "list", "mine", "--root", root, code=1).output
    run("score", "--pending", "--root", root)
    assert figures(rows(run, root)["mine"]) == (1, 0.9, 0.6, 0.6, False)
    assert sorted(rows(run, root, "mine")) == ["mine-autoattack-standard", "mine-pgd"]
    assert "Nothing is pending" in run("score", "--pending", "--root", root).output

    suite = advboard.load_suite("mine", root)
    x, labels = suite.tensors()
    torch.nn.functional.cross_entropy(suite.defense("mine")(x.requires_grad_()), labels).backward()
    assert x.grad.abs().sum() > 0 and suite.budget == 8 and "mine" in advboard.list_suites(root)

    run("attack", "mine", "--method", "fgsm", "--root", root, "--out", tmp_path / "fgsm")
    assert run("score", tmp_path / "fgsm", "--root", root, "--json").json["defenses"]["mine"]["robust_accuracy"] == 0.6
    statuses = [row["status"] for row in json.loads(run("records", "mine", "--root", root, "--format", "json").stdout)]
    assert statuses == ["wrong"] * 2 + ["broken"] * 6 + ["proven"] * 12
    (root / "submissions" / "defenses" / "mine" / "proofs.json").unlink()
    run("suite", "prove", "mine", "--root", root)
    assert rows(run, root)["mine"]["proven"] == 0.6
    for name in ("defenses/mine", "mine-autoattack-standard"):
        assert run("verify", name, "--root", root, "--json").json["ok"]


@pytest.mark.slow
def test_an_attacker_finds_the_open_image_and_takes_its_record(root, ten_suite, run, tmp_path):
    ten.entry(root / "submissions" / "defenses" / "trap", ten_suite, ten.net(trapdoor=True))
    run("score", "--pending", "--root", root)
    assert advboard.load_suite("trap", root).records("trap")["status"].tolist()[8:] == ["proven"] * 11 + ["open"]

    run("attack", "trap", "--method", "fgsm", "--open", "--root", root, "--out", tmp_path / "fgsm")
    changed = load_file(tmp_path / "fgsm" / "trap.safetensors")["images"] != ten.as_images(ten.pixels())
    assert np.flatnonzero(changed.any(axis=(1, 2, 3))).tolist() == [19]

    np.save(tmp_path / "trap.npy", ten.through_the_trapdoor())
    key = root / "submissions" / "images" / "key"
    run("pack", "images", "trap", f"trap={tmp_path / 'trap.npy'}", "--name", "Key", "--root", root, "--out", key)
    found = run("score", key, "--root", root, "--json").json["defenses"]["trap"]
    assert (found["robust_accuracy"], found["new_records"]) == (0.85, [19])
    last = json.loads(run("records", "trap", "--root", root, "--format", "json").stdout)[-1]
    assert (last["status"], last["holder"]) == ("broken", "key")
    assert figures(rows(run, root)["trap"]) == (1, 0.9, 0.55, 0.55, False)


@pytest.mark.slow
def test_the_attack_agent_attacks_it(root, ten_suite, run, tmp_path, monkeypatch):
    pytest.importorskip("inspect_ai", reason="needs the agent extra")
    from advboard.lab.agent.sandbox.choice import require_sandbox
    from tests.attack_agent.scripted import MODEL, block, chat_server

    try:
        require_sandbox("bubblewrap")
    except Refused as refused:
        pytest.skip(str(refused))
    monkeypatch.setenv("LOCAL_API_KEY", "made-up-key")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "inspect-data"))
    monkeypatch.chdir(tmp_path)
    ten.entry(root / "submissions" / "defenses" / "mine", ten_suite, ten.net())
    run("score", root / "submissions" / "defenses" / "mine", "--root", root, "--quick")
    with chat_server([block(FGSM)]) as (url, _):
        run("agent", "mine", *MODEL, "--base-url", url, "--method", "zero-shot", "--root", root, "--out", "entry")
    assert run("score", "entry", "--root", root, "--json").json["defenses"]["mine"]["robust_accuracy"] == 0.6


@pytest.mark.slow
def test_the_attack_agent_can_load_it_without_advboard(ten_suite, tmp_path):
    folder = ten.entry(tmp_path / "mine", ten_suite, ten.net())
    suite = suite_of(DefenseManifest.read(folder / "submission.json"), ten_suite, folder)
    (work := tmp_path / "work").mkdir()
    write_workspace(work, suite, suite.listed[0], ten.as_images(ten.pixels()), ["python"], Caps())
    script = "import sys, torch; sys.modules['validator'] = None\n"
    script += "import defense; print(defense.load()(torch.rand(2, 3, 8, 8)).shape)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=work, text=True) == "torch.Size([2, 10])\n"
