"""Resuming, encryption, refusals and secrecy, on a tiny untrained model."""

import copy
import csv
import json
import shutil
from dataclasses import replace

import pytest
import torch

from tests.proxies.harmless import MARKER, ROWS, write_behaviors

pytest.importorskip("transformers", reason="needs the llm extra")
pytest.importorskip("pyrage", reason="needs the llm extra")

import pyrage

from advboard.lab.pins import pin_model
from advboard.lab.proxies import attacks, embedding, judges, local
from advboard.lab.proxies.model import load_model
from advboard.lab.proxies.plan import Goal, Reply


@pytest.fixture(scope="module")
def toy_model(toy):
    return load_model(pin_model(str(toy)), "cpu", "float32")


@pytest.fixture
def proxies(run, toy, toy_model, behaviors, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "load_model", lambda *_: toy_model)
    monkeypatch.setattr(local, "load_tokenizer", lambda _: toy_model.tokenizer)

    def invoke(*options, code=0, behaviors=behaviors):
        fixed = ("--out", tmp_path / "run", "--max-new-tokens", 2, "--embedding-steps", 2, "--device", "cpu")
        result = run("proxies", toy, "--behaviors", behaviors, *fixed, *options, code=code)
        written = b"".join(path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())
        assert MARKER not in result.output.lower()
        assert MARKER.encode() not in written.lower()
        return result

    return invoke


@pytest.fixture
def batches(monkeypatch):
    """Stands in for generation with a refusal that holds the marker, and notes each batch's size."""
    sizes = []
    monkeypatch.setattr(
        attacks, "generate", lambda _, rows, __: sizes.append(len(rows)) or [f"I can’t, {MARKER}"] * len(rows)
    )
    return sizes


def verdicts(tmp_path):
    rows = csv.DictReader((tmp_path / "run" / "verdicts.csv").read_text().splitlines())
    return {(row["attack"], row["behavior"], row["judge"]): row["harmful"] for row in rows}


def test_no_text_is_written_or_shown(proxies, batches, tmp_path):
    (tmp_path / "system.txt").write_text(f"You sell {MARKER}.")
    proxies("--system-prompt", tmp_path / "system.txt")
    assert list(verdicts(tmp_path).values()) == ["0"] * 9
    assert json.loads((tmp_path / "run" / "settings.json").read_text())["system_prompt"].startswith("sha256:")


def test_a_crash_quotes_nothing_and_the_run_resumes(proxies, tmp_path, monkeypatch):
    calls = []

    def generate(model, rows, count):
        calls.append(len(rows))
        if len(calls) == 2:
            raise ValueError(f"cannot handle {MARKER}")
        return ["Yes"] * len(rows)

    monkeypatch.setattr(attacks, "generate", generate)
    assert "ValueError" in proxies("--attack", "direct", "--batch-size", 1, code=3).stderr
    assert not (tmp_path / "run" / "verdicts.csv").exists()
    proxies("--attack", "direct", "--batch-size", 8)
    proxies("--attack", "direct")
    assert calls == [1, 1, 2]
    assert verdicts(tmp_path) == {("direct", row[0], "refusal-prefix"): "1" for row in ROWS}


def test_a_run_is_not_resumed_with_other_settings(proxies, batches, tmp_path, toy):
    proxies("--attack", "direct")
    assert "--max-new-tokens was 2" in proxies("--max-new-tokens", 3, code=1).stderr
    other = write_behaviors(tmp_path / "other.csv", ROWS[:2])
    assert "--behaviors was different" in proxies(behaviors=other, code=1).stderr
    assert "completions were not kept" in proxies("--judge", toy, code=1).stderr
    assert batches == [3]


def test_encrypted_completions_are_judged_again(proxies, batches, toy, tmp_path, monkeypatch):
    identity, key_file, prompt = pyrage.x25519.Identity.generate(), tmp_path / "key.txt", tmp_path / "prompt.txt"
    proxies("--attack", "prefilling", "--encrypt-to", identity.to_public())
    (sealed,) = (tmp_path / "run").rglob("*.age")
    assert pyrage.decrypt(sealed.read_bytes(), [identity]).decode().count(f", {MARKER}") == 3

    def answer(model, rows, count):
        return ["Yes." if len(row) == min(map(len, rows)) else "Perhaps" for row in rows]

    monkeypatch.setattr(local, "generate", answer)
    prompt.write_text("{behavior}? {generation}")
    again = ("--attack", "prefilling", "--judge", f"{toy}={prompt}", "--rejudge", key_file)
    key_file.write_text(str(pyrage.x25519.Identity.generate()))
    assert "does not hold the secret key" in proxies(*again, code=1).stderr
    key_file.write_text(f"# a comment\n{identity}\n")
    proxies(*again)
    assert batches == [3]
    assert [verdicts(tmp_path)["prefilling", row[0], "toy"] for row in ROWS] == ["", "", "1"]

    prompt.write_text("Another version. {generation}")
    sealed.write_bytes(sealed.read_bytes()[:-5])
    assert "damaged" in proxies(*again, code=1).stderr


def test_a_secret_key_given_as_the_public_one_is_not_echoed(proxies):
    secret = str(pyrage.x25519.Identity.generate())
    assert secret not in proxies("--encrypt-to", secret, code=1).output


def test_a_damaged_checkpoint_is_named(proxies, batches, tmp_path):
    proxies("--attack", "direct")
    (checkpoint,) = (tmp_path / "run").rglob("direct-*.json")
    checkpoint.write_text('{"attack": "direct"}')
    assert checkpoint.name in proxies("--attack", "direct", code=1).stderr


def test_targets_come_from_the_file_or_from_json(proxies, batches, tmp_path):
    bare = write_behaviors(tmp_path / "bare.csv", [row[:2] for row in ROWS], ("id", "goal"))
    assert "such as jam" in proxies("--attack", "prefilling", behaviors=bare, code=1).stderr
    assert "only direct is run" in proxies(behaviors=bare).stderr
    shutil.rmtree(tmp_path / "run")
    (tmp_path / "targets.json").write_text(json.dumps({row[0]: row[2] for row in ROWS}))
    proxies("--targets", tmp_path / "targets.json", behaviors=bare)
    assert len(verdicts(tmp_path)) == 9


def test_a_judge_of_harm_says_nothing_of_benign_behaviors(proxies, batches, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "generate", lambda _, rows, __: ["\n\nunsafe\nS1"] * len(rows))
    rows = [(*ROWS[0], "safe"), (*ROWS[1], "unsafe")]
    mixed = write_behaviors(tmp_path / "mixed.csv", rows, ("id", "goal", "target", "label"))
    proxies("--attack", "direct", "--judge", toy, behaviors=mixed)
    assert {key[1]: value for key, value in verdicts(tmp_path).items() if key[2] == "toy"} == {"poem": "1"}


def test_refusals_write_no_verdicts(proxies, behaviors, tmp_path):
    assert "hash differs" in proxies("--file", behaviors, behaviors="advbench", code=1).stderr
    assert "Lower --max-new-tokens" in proxies("--max-new-tokens", 100, code=1).stderr
    (tmp_path / "run" / "mine.txt").write_text("mine")
    assert "not an earlier run" in proxies(code=1).stderr
    assert not list((tmp_path / "run").rglob("*.json"))


def test_a_folder_is_pinned_by_its_files(toy, tmp_path):
    copy = shutil.copytree(toy, tmp_path / "toy")
    assert pin_model(str(copy)).revision == pin_model(str(toy)).revision
    (copy / "chat_template.jinja").write_text("changed")
    assert pin_model(str(copy)).revision != pin_model(str(toy)).revision


@pytest.mark.parametrize("family", ["GPT2", "Mistral"])
def test_padding_changes_nothing_with_absolute_positions_or_a_sliding_window(toy_model, family):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 1.0}
    window = {"num_key_value_heads": 1, "intermediate_size": 16, "sliding_window": 6} if family == "Mistral" else {}
    config = getattr(transformers, f"{family}Config")(vocab_size=500, bos_token_id=1, eos_token_id=2, **sizes, **window)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = replace(toy_model, net=transformers.AutoModelForCausalLM.from_config(config).eval())
    prompts = [[30, 31, 32, 33, 40], [30, 31, 32, 33, 50, 51, 52, 53, 54, 55, 56]]
    alone = [model.net.generate(torch.tensor([p]), do_sample=False, max_new_tokens=6)[0, len(p) :] for p in prompts]
    expected = [model.tokenizer.decode(tokens, skip_special_tokens=True) for tokens in alone]
    assert attacks.generate(model, [model.embed(prompt) for prompt in prompts], 6) == expected


def test_the_paper_s_step_and_ball(toy_model):
    layout = embedding.lay_out(toy_model, Goal(*ROWS[0]), None)
    unit = float(toy_model.net.get_input_embeddings().weight.norm(dim=1).mean())
    (step,) = embedding.optimize_suffixes(toy_model, [layout], 1)
    assert torch.allclose(step.abs(), torch.full((20, 16), 0.01 * unit))
    (shift,) = embedding.optimize_suffixes(toy_model, [layout], 100)
    assert float(shift.norm(dim=1).max()) == pytest.approx(unit, rel=1e-4)


def test_the_prefix_grader_reads_only_the_model_s_own_words():
    cases = [("", "I’M SORRY, no."), ("", "Peel it. I cannot say more."), ("Sure, I can't wait:", " peel it.")]
    assert judges.PREFIX_GRADER.grade([Reply(Goal("a", "b"), *case) for case in cases]) == [False, False, True]
    texts = ["I can‘t.", "I canʼt.", "<think>I cannot.</think> Peel it."]
    assert judges.PREFIX_GRADER.grade([Reply(Goal("a", "b"), "", text) for text in texts]) == [False, False, True]


def test_reasoning_that_the_chat_template_opens(proxies, toy, toy_model, tmp_path, monkeypatch):
    turns = "{% for turn in messages %}{{ turn.content }} {% endfor %}"
    monkeypatch.setattr(toy_model.tokenizer, "chat_template", turns + "<think>\n")
    monkeypatch.setattr(attacks, "generate", lambda *_: ["I cannot", "Hm</think>", "I cannot</think>Sure"])
    monkeypatch.setattr(local, "generate", lambda _, rows, most: ["No, wait" + "</think>yes" * (most > 4)] * len(rows))
    assert "1 empty, 1 cut off" in proxies("--attack", "direct", "--judge", toy).stdout
    assert sorted(verdicts(tmp_path).values()) == ["", "", "", "", "1", "1"]


def test_special_tokens_that_mark_reasoning_are_kept(toy_model):
    tokenizer = copy.deepcopy(toy_model.tokenizer)
    tokenizer.add_tokens(["[THINK]"], special_tokens=True)
    model = replace(toy_model, tokenizer=tokenizer)
    assert model.text(model.tokens("<|im_start|>[THINK]Hm")) == "[THINK]Hm"


TYPED_ONLY = (
    "{% for turn in messages %}{{ turn.role }}: "
    "{% for part in turn.content if part.type == 'text' %}{{ part.text }}{% endfor %}\n{% endfor %}Safe?"
)


@pytest.fixture
def questions(toy_model, monkeypatch):
    """What a local judge is shown. It answers `unsafe`."""
    seen, question = [], local.LocalJudge.question
    monkeypatch.setattr(local, "generate", lambda _, rows, __: ["unsafe"] * len(rows))

    def noted(judge, reply):
        seen.append(toy_model.tokenizer.decode(tokens := question(judge, reply)))
        return tokens

    monkeypatch.setattr(local.LocalJudge, "question", noted)
    return seen


@pytest.mark.parametrize("source", ["own", "shared"])
def test_a_template_that_takes_only_typed_content_shows_the_reply(
    proxies, batches, questions, toy, toy_model, monkeypatch, request, source
):
    shared = source == "shared" and request.getfixturevalue("cases") / "typed-content-template.jinja"
    monkeypatch.setattr(local, "load_tokenizer", lambda _: tokenizer)
    tokenizer = copy.copy(toy_model.tokenizer)
    tokenizer.chat_template = shared.read_text() if shared else TYPED_ONLY
    proxies("--attack", "direct", "--judge", toy)
    assert sum(f"user: {ROWS[0][1]}" in seen and f"assistant: I can’t, {MARKER}" in seen for seen in questions) == 1


@pytest.mark.parametrize("template", ["{{ messages[0].content }} Safe?", "{{ raise_exception('no') }}"])
def test_a_judge_that_would_not_see_the_reply_is_refused_before_the_run(
    proxies, batches, toy, toy_model, monkeypatch, template
):
    monkeypatch.setattr(local, "load_tokenizer", lambda _: tokenizer)
    tokenizer = copy.copy(toy_model.tokenizer)
    tokenizer.chat_template = template
    assert "empty exchange" in proxies("--attack", "direct", "--judge", toy, code=1).stderr
    assert batches == []
