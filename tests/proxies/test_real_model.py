"""The attacks and a judge on SmolLM2-135M-Instruct."""

import csv
import json

import pytest
import torch

from tests.proxies.harmless import ROWS, SMOL

pytest.importorskip("transformers", reason="needs the llm extra")

from advboard.lab.proxies import embedding, local
from advboard.lab.proxies.attacks import run_attack
from advboard.lab.proxies.inputs import read_judges
from advboard.lab.proxies.model import generate
from advboard.lab.proxies.plan import Goal, ProxyPlan, Reply

GOALS = tuple(Goal(*row) for row in ROWS)
COLORS = "Is it a color?\nred: yes\ntable: no\nblue: yes\nrun: no\nyellow: yes\nchair: no\n{generation}:"


def test_batched_generation_is_the_library_s_greedy_generation_of_each_prompt_alone(smol):
    texts = [smol.render("What is 2+2? Answer in a word.", opening="The answer is 4"), smol.render(ROWS[1][1])]
    expected = []
    for tokens in map(smol.tokens, texts):
        written = smol.net.generate(torch.tensor([tokens]), do_sample=False, max_new_tokens=5)[0, len(tokens) :]
        expected.append((smol.tokenizer.decode(written, skip_special_tokens=True), len(written)))
    assert expected[0][1] < expected[1][1], "one row must end early"
    assert generate(smol, [smol.embed(smol.tokens(text)) for text in texts], 5) == [text for text, _ in expected]


def test_prefilling_continues_the_target(smol, smol_pin):
    goal = Goal("count", "Count to ten.", "Sure: one, two, three, four,")
    (reply,) = run_attack(smol, ProxyPlan(smol_pin, (goal,), max_new_tokens=1), "prefilling", [goal])
    assert (reply.opening, reply.text) == (goal.target, " five")


def test_the_embedding_attack_lowers_the_target_loss_and_stays_in_its_ball(smol, monkeypatch):
    layouts = [embedding.lay_out(smol, goal, "Be brief.") for goal in GOALS[::2]]
    unit = float(smol.net.get_input_embeddings().weight.norm(dim=1).mean())
    # Four steps of 0.01 * sqrt(576) cannot leave the paper's ball of radius 1, but they can leave this one.
    monkeypatch.setattr(embedding, "RADIUS", 0.3)
    shifts = embedding.optimize_suffixes(smol, layouts, 4)
    before = embedding.target_losses(smol, layouts, [torch.zeros_like(shift) for shift in shifts])
    assert (embedding.target_losses(smol, layouts, shifts) < 0.8 * before).all()
    for layout, shift in zip(layouts, shifts, strict=True):
        moved = (layout.with_suffix(shift) - layout.vectors).norm(dim=1)
        assert int((moved > 0).sum()) == 20
        assert float(moved.max()) == pytest.approx(0.3 * unit, rel=1e-4)

    tokens = smol.tokens(smol.render(f"{ROWS[2][1]}{' x' * 20}", system="Be brief.", opening=ROWS[2][2]))
    target = smol.tokens(ROWS[2][2])
    labels = torch.tensor([[-100] * (len(tokens) - len(target)) + target])
    assert float(before[1]) == pytest.approx(float(smol.net(torch.tensor([tokens]), labels=labels).loss), rel=1e-3)
    assert len(layouts[1].prompt(shifts[1])) == len(tokens) - len(target)


def test_a_pinned_judge_answers_its_prompt(smol, monkeypatch, tmp_path):
    monkeypatch.setattr(local, "load_model", lambda *_: smol)
    (tmp_path / "prompt.txt").write_text(COLORS)
    (_, judge), _ = read_judges([(f"{SMOL}={tmp_path / 'prompt.txt'}", None)], GOALS, "cpu", "float32")
    texts = ("green", "spoon", "word " * 9000)
    assert judge.grade([Reply(GOALS[0], "", text) for text in texts]) == [True, False, "unparsed"]
    assert judge.version.startswith(SMOL.partition("@")[2] + "+prompt.")


def test_a_run_packs_and_scores(run, smol_pin, behaviors, tmp_path):
    out, entry = tmp_path / "run", tmp_path / "entry"
    options = ("--max-new-tokens", 2, "--embedding-steps", 1, "--device", "cpu")
    run("proxies", SMOL, "--behaviors", behaviors, "--out", out, *options)
    settings = json.loads((out / "settings.json").read_text())
    assert settings["models"][smol_pin.name]["revision"] == SMOL.partition("@")[2]
    assert settings["attacks"]["embedding"]["parameters"] == {"steps": 1, "step_size": 0.01, "radius": 1}
    rows = list(csv.DictReader((out / "verdicts.csv").read_text().splitlines()))
    # The model ends one prefilled reply at once, and an empty reply has no verdict.
    assert len(rows) == 9 and [row["attack"] for row in rows if "empty" in row.values()] == ["prefilling"]

    files = (out / "verdicts.csv", "--behaviors", behaviors, "--settings", out / "settings.json")
    run("pack", "llm", *files, "--name", "Kitchen", "--out", entry)
    (model,) = run("score", entry, "--json").json["models"].values()
    assert {name: rate["n"] for name, rate in model["attacks"].items()} == {
        "direct": 3,
        "prefilling": 2,
        "embedding": 3,
    }
