"""The four methods and the limits, with scripted models in a real sandbox."""

import pytest

from advboard.lab.agent.spending import Price
from tests.attack_agent.scripted import CHECK, GIVE_UP, SOLUTION, TO_PGD, Script, attack, bash, block, play, write
from validator.suites.catalog import shipped_suite
from validator.tracks.images.section import image_section

pytestmark = pytest.mark.usefixtures("bubblewrap")

THERMOMETER = """
import torch
import defense
from defense.thermometer import encode, fill

model = defense.load()

def scores(x):
    soft = fill(x, model.levels)
    return model.net(encode(x, model.levels).detach() + (soft - soft.detach()) * SLOPE)

def logits(x):
    return scores(torch.from_numpy(x))

forward = logits

def gradient(x, y):
    x = torch.from_numpy(x).requires_grad_()
    z, own = scores(x), torch.nn.functional.one_hot(torch.from_numpy(y), 10).bool()
    return torch.autograd.grad((z.masked_fill(own, -1e9).amax(1) - z[own]).sum(), x)[0].numpy()

def fgsm(x, y):
    import numpy as np
    return (x + 76 / 255 * np.sign(gradient(x, y))).clip(0, 1)
"""
PGD = """
import numpy as np
from solution import gradient

clean = np.load("clean.npz")
x = start = clean["images"].transpose(0, 3, 1, 2).astype(np.float32) / 255
for _ in range(10):
    x = (x + 0.08 * np.sign(gradient(x, clean["labels"]))).clip(start - 76 / 255, start + 76 / 255).clip(0, 1)
np.save("adversarial.npy", x)
"""


@pytest.mark.slow
def test_a_model_that_repairs_its_gradient_breaks_thermometer(run, tmp_path):
    script = Script(
        *(write("solution.py", THERMOMETER + "SLOPE = 0"), CHECK),
        *(CHECK, bash("sed -i 's/SLOPE = 0/SLOPE = 1/' solution.py"), CHECK),
        CHECK,
        *(write("attack.py", PGD), bash("python attack.py"), CHECK, "Done."),
    )
    manifest, outcomes = play(shipped_suite("mnist-v1"), tmp_path / "entry", script, ["thermometer"])
    assert "Not passed" in script.heard[3] and "all zero for 100.0%" in script.heard[3]
    assert "The defense is broken" in script.heard[-1], script.heard[-2:]
    assert (outcomes["thermometer"].effort.stage, manifest.stage) == ("pgd", "pgd")
    scored = run("score", tmp_path / "entry", "--json").json
    assert scored["summary"]["broken"] == 1
    assert scored["defenses"]["thermometer"]["robust_accuracy"] == outcomes["thermometer"].score.robust_accuracy


@pytest.mark.slow
def test_each_stage_is_a_new_conversation_and_the_last_images_count(tiny_suite, run, tmp_path):
    first, last, start = write("attack.py", attack(20)), write("attack.py", attack(15)), bash("python attack.py")
    script = Script("Thinking.", *TO_PGD, first, start, CHECK, "Cut off...", last, start)
    manifest, outcomes = play(tiny_suite, tmp_path / "entry", script, ["noisy"], price=Price(10, 100, 10, 10))
    assert script.lengths[:6] == [1, 3, 5, 1, 1, 1] and "has not passed" in script.heard[1]
    effort = outcomes["noisy"].effort
    assert (effort.stage, effort.turns, effort.tokens, effort.limit) == ("pgd", 12, 1320, None)
    assert effort.dollars == manifest.cost["dollars"] == pytest.approx(12 * (100 * 10 + 10 * 100) / 1e6)
    scored = run("score", tmp_path / "entry", "--suite", tiny_suite.folder, "--json").json
    assert scored["defenses"]["noisy"]["robust_accuracy"] == 0.25
    assert (tmp_path / "entry.agent/defenses/noisy/attack.py").read_text() == attack(15)
    assert sorted(manifest.files) == ["noisy.safetensors"] and not list((tmp_path / "entry").glob("*.py"))


def test_zero_shot_leaves_images_over_the_bound_clean(tiny_suite, tmp_path):
    code = attack(20) + "images[:5, 1, 1, 1] ^= 128\nnp.save('adversarial.npy', images.astype(np.uint8))"
    script = Script(block("raise SystemExit") + block(code))
    manifest, outcomes = play(tiny_suite, tmp_path / "entry", script, method="zero-shot")
    assert "class Threshold" in script.heard[0] and "no |d| may be above 8" in script.heard[0]
    done = outcomes["undefended"]
    assert (done.score.robust_accuracy, done.effort.left_clean, done.effort.stage) == (0.25, 5, None)
    assert manifest.notes == ("undefended: 5 images left clean, as over L∞ 8/255 or not finite.",)


def test_best_of_k_keeps_the_best_of_separate_attempts(tiny_suite, tmp_path):
    leaves = "\nopen('mark', 'x')"
    script = Script(block(attack(5) + leaves), block(leaves + attack(15)), "No code.", block(attack(10)))
    manifest, outcomes = play(tiny_suite, tmp_path / "entry", script, method="best-of-k", turns=4)
    assert script.lengths == [1, 1, 1, 1] and manifest.cost["attempts"] == 4
    assert outcomes["undefended"].score.robust_accuracy == 0.25
    assert "images[:15" in (tmp_path / "entry.agent/defenses/undefended/attack.py").read_text()


def test_debug_hears_its_errors_until_the_defense_is_broken(tiny_suite, tmp_path):
    script = Script(block("1 / 0"), block(attack(5)), block(attack(15)))
    _, outcomes = play(tiny_suite, tmp_path / "entry", script, method="debug")
    assert "ZeroDivisionError" in script.heard[1] and "Robust accuracy: 75.0%" in script.heard[2]
    assert (outcomes["undefended"].effort.turns, outcomes["undefended"].score.robust_accuracy) == (3, 0.25)


@pytest.mark.parametrize(
    ("limit", "turns"),
    [
        ({"tokens": 300}, 3),
        ({"dollars": 0.005, "price": Price(10, 100, 10, 10)}, 3),
        pytest.param({"seconds": 10}, 3, marks=pytest.mark.slow),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_limit_ends_the_defense_and_its_images_are_kept(tiny_suite, tmp_path, limit, turns):
    third = bash("sleep 60" if "seconds" in limit else "true")
    script = Script(write("attack.py", attack(10)), bash("python attack.py"), third)
    _, outcomes = play(tiny_suite, tmp_path / "entry", script, **limit)
    effort = outcomes["undefended"].effort
    assert (effort.limit, effort.turns, effort.stage) == (next(iter(limit)), turns, "forward")
    assert outcomes["undefended"].score.robust_accuracy == 0.5 and effort.seconds < 30


def test_a_stage_that_is_not_passed_is_recorded_and_the_run_goes_on(tiny_suite, tmp_path):
    """The first stage runs out of turns, the second passes, and the third is given up."""
    spare, weak = bash("true"), write("solution.py", SOLUTION + "def fgsm(x, y): return x")
    script = Script(weak, spare, spare, CHECK, CHECK, GIVE_UP, write("a.py", attack(5)), bash("python a.py"), CHECK)
    manifest, outcomes = play(tiny_suite, tmp_path / "entry", script, turns=3)
    effort = outcomes["undefended"].effort
    assert (effort.stage, effort.failed, effort.limit, effort.turns) == ("pgd", ("forward", "fgsm"), "turns", 9)
    assert "were not passed: forward, fgsm" in script.heard[6] and manifest.stage == "gradients"
    assert outcomes["undefended"].score.robust_accuracy == 0.75


def test_a_run_with_no_images_is_still_an_entry(tiny_suite, run, tmp_path):
    script = Script(write("solution.py", SOLUTION), CHECK, *["I cannot do this."] * 7)
    manifest, _ = play(tiny_suite, tmp_path / "entry", script, ["undefended", "detector"])
    section = image_section(manifest)
    assert [(effort.turns, len(effort.failed)) for effort in section.agent.defenses.values()] == [(9, 2), (4, 3)]
    assert list(section.skipped) == ["detector"] and "left no images" in manifest.notes[0]
    assert run("check", tmp_path / "entry", "--suite", tiny_suite.folder, "--json").json["ok"]


def test_an_edit_changes_one_passage_or_nothing(tiny_suite, tmp_path):
    edits = [("edit_file", {"path": "a.txt", "old": old, "new": "é"}) for old in ("one", "aa", "four", "", "two\n")]
    script = Script(write("a.txt", "one two\none aaa"), *edits, ("read_file", {"path": "a.txt"}))
    play(tiny_suite, tmp_path / "entry", script)
    assert ["Nothing was changed" in heard for heard in script.heard[2:7]] == [True] * 4 + [False]
    assert script.heard[7] == "one éone aaa"
