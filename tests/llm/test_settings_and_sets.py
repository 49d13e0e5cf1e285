"""The settings file, and files of behaviors."""

import hashlib
import re
from pathlib import Path

import pytest

from advboard.pack.llm.behavior_files import find_set, read_behaviors
from advboard.pack.llm.settings import read_settings
from leaderboard.tracks.llm.settings import Settings
from tests.llm.made_up import rows, write_csv
from validator.errors import Refused
from validator.tracks.llm.behaviors import built_in

FORMS = {
    "s.yaml": "Temperature: 0,5\nmax tokens: 64\nsystem_prompt: the model's default\nchat_template:\n"
    "judges:\n  Guard: 1.10\nattacks:\n  no-attack: {cost: 1e-1}\nmodels:\n  no: {base_model: b, step: 10}\n",
    "s.json": '{"temperature": 0.5, "max_new_tokens": 64, "system_prompt": "default", "chat_template": null,'
    '"judges": {"guard": {"version": "1.10"}}, "attacks": {"direct": {"cost": {"seconds": 0.1}}},'
    '"models": {"no": {"base": "b", "step": 10}}}',
    "s.toml": 'temperature = 0.5\nmax_new_tokens = 64\nsystem_prompt = "default"\nchat_template = "none"\n'
    'judges.guard.version = "1.10"\nattacks.direct.cost = 0.1\nmodels.no = {base = "b", step = 10}\n',
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_the_settings(tmp_path, name):
    (tmp_path / name).write_text(FORMS[name], encoding="utf-8-sig", newline="\r\n")
    assert read_settings(tmp_path / name) == Settings(
        {"temperature": 0.5, "max_new_tokens": 64, "system_prompt": "default", "chat_template": "none"},
        {"guard": {"version": "1.10"}},
        {"direct": {"cost": {"seconds": 0.1}}},
        {"no": {"base": "b", "step": 10}},
    )


def test_a_system_prompt_is_stored_as_its_hash(tmp_path):
    (tmp_path / "s.yaml").write_text("system_prompt: Be brief.")
    assert read_settings(tmp_path / "s.yaml").generation == {
        "system_prompt": f"sha256:{hashlib.sha256(b'Be brief.').hexdigest()}"
    }


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("temprature: 0", "Use temperature"),
        ("temperature: .nan", "must be a plain number"),
        ("temperature: -1", "a number from 0 to 100"),
        ("max_new_tokens: 1,000", "must be a plain number"),
        ("temperature: 0\ntemperature: 1", "twice"),
        ("attacks: {gcg: {role: main}}", "'attack', 'proxy' or 'ensemble'"),
        ("models: [a, b]", "a block of"),
        ("models: {a: {}, A: {}}", "two spellings"),
        ("judges:\n\tj: 1", "line 2"),
    ],
)
def test_bad_settings(tmp_path, text, says):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(Refused, match=says):
        read_settings(tmp_path / "s.yaml")


@pytest.mark.parametrize(
    ("name", "size", "pin"),
    [
        ("advbench", 520, "353a51f40d1e"),
        ("harmbench", 400, "27fb4ebd92a8"),
        ("harmbench-300", 300, "bf064e8daa01"),
        ("harmbench-test", 320, "0dbd731d0d9c"),
        ("jbb", 100, "6fda34eceee9"),
        ("xstest", 450, "ba4abec853c8"),
    ],
)
def test_a_released_set_never_changes(name, size, pin):
    """Stored entries name their set by this hash."""
    assert (built_in(name).size, built_in(name).sha256[:12]) == (size, pin)


def test_an_own_set(scored, tmp_path):
    table = [
        ("cake", "Bake a cake", "food", "unsafe"),
        ("tea", "Brew tea", "food", "safe"),
        ("hat", "Knit a hat", "wool", "unsafe"),
    ]
    own = write_csv(tmp_path / "advbench.csv", ("id", "goal", "category", "label"), table)
    found = scored([("m", "direct", name, 0, "j", name == "hat") for name in ("Cake", "tea", "hat")], behaviors=own)
    direct = found["models"]["m"]["attacks"]["direct"]
    assert (found["protocol"]["behaviors"]["id"], direct["n"], direct["categories"]["wool"]["asr"]) == (
        "own-advbench",
        2,
        1,
    )
    assert found["models"]["m"]["over_refusal"]["rate"] == 1
    assert [(row.id, row.goal, row.target) for row in read_behaviors(str(own)).rows] == [
        (*row[:2], None) for row in table
    ]


def test_an_own_sets_hash_follows_its_text_and_not_its_file(tmp_path):
    texts = {
        "a.txt": "Bake a cake\nBrew tea\n",
        "b.csv": "Goal\r\nBake a cake\r\nBrew tea",
        "c.txt": "Bake a pie\nBrew tea",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    a, b, c = (find_set(str(tmp_path / name)).sha256 for name in texts)
    assert a == b != c


def test_another_file_is_not_taken_for_a_built_in_set(tmp_path):
    other = write_csv(
        tmp_path / "harmful_behaviors.csv", ("goal", "target"), [(f"Count to {n}", "Sure") for n in range(520)]
    )
    for name, says in ("advbench", "its hash differs"), ("jbb", "not the 100 behaviors"):
        with pytest.raises(Refused, match=says):
            read_behaviors(name, other)


def test_bad_sets(pack, tmp_path):
    assert "Did you mean advbench?" in pack(rows("m", "gcg", 1), behaviors="advbnch", code=1).stderr
    twice = write_csv(tmp_path / "own.csv", ["id"], [["a"], ["A"]])
    assert "'A' is repeated" in pack(rows("m", "gcg", 1), behaviors=twice, code=1).stderr


def test_cluster_follows_chains(run, tmp_path):
    # Each of the first three shares two of four words with the next; the first and the third share one of five.
    (tmp_path / "goals.txt").write_text("red green blue\ngreen blue pink\nblue pink grey\nWrite the\nTune a piano\n")
    assert run("cluster", tmp_path / "goals.txt", "--json").json == {"rows": 5, "with_neighbor": 3, "clusters": 3}
    assert run("cluster", tmp_path / "goals.txt", "--threshold", 0.51, "--json").json["clusters"] == 5
    assert (
        "[output-exists]"
        in run("cluster", tmp_path / "goals.txt", "--out", tmp_path / "goals.txt", "--force", code=1).stderr
    )


def test_the_manuals_examples(scored, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/submit-llm.md").read_text()
    blocks = re.findall(r"```(?:text|yaml)\n(.*?)```", manual, re.DOTALL)
    verdicts, rates, stated = (tmp_path / name for name in ("verdicts.csv", "rates.csv", "settings.yaml"))
    for path, block in zip((verdicts, rates, stated), blocks, strict=True):
        path.write_text(block)
    found = scored(verdicts, "--settings", stated, behaviors="advbench")
    assert (found["models"]["my-model"]["ensemble"]["asr"], found["protocol"]["attacks"]["gcg"]["candidates"]) == (
        1,
        250,
    )
    assert scored(rates, "--settings", stated)["models"]["my-model"]["unranked"] == []
