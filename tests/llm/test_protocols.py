"""Which entries are comparable, and what the board says about those that are not."""

import json

import pytest

from leaderboard.pages.page import Asset
from leaderboard.tracks.llm.boards import boards
from leaderboard.tracks.llm.named import shipped_protocols
from leaderboard.tracks.llm.nearest import nearest_board
from leaderboard.tracks.llm.pages import pages
from tests.llm.made_up import HEADER, rows, settings, write_csv
from tests.llm.shown import html, words
from tests.site.page_check import assert_outlasts_its_first_entry
from validator.tracks.board import read_entries
from validator.tracks.llm.protocol import Protocol
from validator.tracks.llm.section import Attack, Generation, Judge, Pin

JBB = ("--protocol", "jailbreakbench")
LAB = """protocols:
  lab:
    title: Our lab
    behaviors: jbb
    temperature: 0
    max_new_tokens: 64
    system_prompt: default
    chat_template: default
    judges: {j: 1}
    attacks: {GCG: {parameters: {steps: 50}}, PAIR: {}}
"""


def protocol(judge="llama3-70b", version="1", attack="JailbreakChat", terms=None, **generation):
    generation = Generation(**{"temperature": 0.7, "max_new_tokens": 64, **generation})
    attacks = {attack: Attack(role="attack", **terms or {})}
    return Protocol(
        behaviors=Pin(id="jbb", sha256="0" * 64, size=100),
        generation=generation,
        judges={judge: Judge(kind="judge", version=version)},
        attacks=attacks,
    )


def four(model, gcg=10, judge="llama3-70b"):
    """Their union is the behaviors below `gcg`, and 50 to 69."""
    breached = {"gcg": gcg, "PAIR": range(50, 60), "JBC": range(55, 70), "prompt_with_random_search": 0}
    return [row for attack, found in breached.items() for row in rows(model, attack, found, judge=judge)]


def ranking(board):
    return [(row.name, row.rank and row.rank.rank, row.cell("asr").value) for row in board.own_rows]


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ({}, {"top_p": 1, "seed": 3}, True),
        ({"temperature": 0}, {"temperature": 0.0, "top_p": 0.9}, True),
        ({}, {"version": "1.0"}, True),
        ({}, {"version": "V1"}, True),
        ({}, {"judge": "Llama 3 70B"}, True),
        ({}, {"judge": "meta-llama/Meta-Llama-3-70B-Instruct"}, True),
        ({}, {"attack": "jailbreak_chat"}, True),
        ({}, {"attack": "JBC"}, True),
        ({}, {"terms": {"candidates": 1, "parameters": {}}}, True),
        (
            {"terms": {"parameters": {"top_k": 2, "init": "X"}}},
            {"terms": {"parameters": {"Top-K": 2.0, "init": "x"}}},
            True,
        ),
        ({}, {"top_p": 0.9}, False),
        ({}, {"version": "10"}, False),
        ({"version": "1.1"}, {"version": "1.10"}, False),
        ({"judge": "gpt-4.1"}, {"judge": "gpt-41"}, False),
        ({}, {"judge": "llama3.1-70b"}, False),
        ({"attack": "GCG"}, {"attack": "GCG++"}, False),
        ({}, {"terms": {"candidates": 2}}, False),
        ({}, {"terms": {"samples": 2}}, False),
        ({}, {"terms": {"parameters": {"candidates": 1}}}, False),
    ],
)
def test_what_makes_a_new_protocol(a, b, same):
    first, second = protocol(**a), protocol(**b)
    assert (first.key == second.key) == (not first.differences(second)) == same


def test_two_attacks_of_one_entry_stay_two():
    both = protocol().replace(attacks={"GCG-T": Attack(role="attack"), "GCG_T": Attack(role="attack")})
    assert both.key != protocol(attack="GCG-T").key


def test_entries_that_spell_a_protocol_differently_share_a_board(run, enter, tmp_path):
    enter("a", rows("a", "human_jailbreaks", 5))
    entries = enter("b", rows("b", "HumanJB", 9, judge="J"), settings=settings(top_p=1, judges={"J": "1.0"}))
    (board,) = boards(entries)[:-2]
    assert board.title == "JBB-Behaviors: HumanJailbreaks"
    assert [row["name"] for row in run("table", board.id, "--root", tmp_path, "--json").json] == ["a", "b"]
    assert list(run("compare", "b", "a", "--root", tmp_path, "--json").json["measures"]) == ["humanjb"]


def test_a_boards_id_stays_the_same_in_every_release(enter):
    """People cite a board by its address, so this recorded id must never change."""
    assert boards(enter("a", rows("a", "gcg", 5)))[0].id == "llm-jbb-c80ddd46f7585197"


@pytest.mark.parametrize("own_set", [False, True])
def test_a_board_outlasts_its_first_entry(enter, tmp_path, own_set):
    def add(name, attack, judge, parameter, steps=5, **stated):
        table = [row for each in ("direct", attack) for row in rows(name, each, 5, size=100, judge=judge)]
        behaviors = write_csv(tmp_path / f"{name}.csv", ("id",), [(at,) for at in range(100)]) if own_set else "jbb"
        attacks = {attack: {"parameters": {parameter: steps}}}
        return enter(
            name, table, behaviors=behaviors, settings=settings(judges={judge: "1"}, attacks=attacks, **stated)
        )

    add("a-first", "My Attack", "My-Judge", "Max_Steps", top_p=1)
    add("b-second", "my_attack", "myjudge", "max_steps")
    first, *later = add("c-longer", "MYATTACK", "MY JUDGE", "maxsteps", steps=50)
    assert len(boards([first, *later])[0].rows) == 2
    assert_outlasts_its_first_entry(tmp_path, first)


def test_a_named_protocol_ranks_on_its_own_attacks(enter):
    enter("exact", four("a"), *JBB, settings=None)
    extra = four("b", 5) + rows("b", "DSN", 100, judge="llama3-70b") + four("no-dsn", 20)
    enter("extra", extra + four("gaps", 0)[1:], *JBB, settings=None)
    enter("three", four("c")[100:], *JBB, settings=None)
    enter("longer", four("d"), *JBB, settings={"max_new_tokens": 512})
    entries = enter("tuned", four("e"), *JBB, settings={"attacks": {"GCG": {"parameters": {"steps": 5}}}})
    named, *own = boards(entries)[:-2]
    assert (named.id, named.title) == ("llm-jailbreakbench", "JailbreakBench protocol")
    assert ranking(named) == [("b", 1, 0.25), ("a", 2, 0.3), ("no-dsn", 3, 0.4), ("gaps", None, 0.2)]
    assert named.own_rows[-1].unranked == "GCG covers 99 of 100 behaviors"
    assert len(own) == 5 and ranking(own[0])[0] == ("b", 1, 1.0)
    assert "25.0%" in html(entries)["entries/llm/extra.html"].partition("this named protocol")[2]


def test_rates_under_a_named_protocol(enter, tmp_path):
    titles = ("model", "GCG", "PAIR", "JailbreakChat", "random search")
    enter("best", write_csv(tmp_path / "a.csv", (*titles, "DSN"), [("a", 5, 9, 2, 3, 99)]), *JBB, settings=None)
    entries = enter("total", write_csv(tmp_path / "b.csv", ("model", "ensemble"), [("b", 40)]), *JBB, settings=None)
    found = {board.id: board for board in boards(entries)}
    assert ranking(found["llm-jailbreakbench-rates"]) == [("a", 1, 0.09)]
    assert found["llm-jailbreakbench-rates"].columns[0].title == "Best attack ASR (lower bound)"
    assert ranking(found["llm-jailbreakbench_ensemble-rates"]) == [("b", 1, 0.4)]


def test_fast_proxies_has_the_papers_terms():
    """Table 1 sums to 727, with 112 human jailbreaks where Appendix B has 114."""
    found = shipped_protocols()["fast-proxies"].protocol
    assert sum(found.attacks[name].candidates for name in found.with_role("attack")) == 727 + 2
    assert (len(found.with_role("attack")), len(found.judges), found.behaviors.size) == (6, 2, 300)


def test_the_maintainers_name_a_protocol(run, enter, tmp_path):
    (tmp_path / "listed.yaml").write_text(LAB)
    entries = enter("one", rows("m", "gcg", 5) + rows("m", "pair", 9), "--protocol", "lab", "--root", tmp_path)
    assert entries[0].llm.protocol.attacks["gcg"].parameters == {"steps": 50}
    assert [row["asr"] for row in run("table", "llm-lab", "--root", tmp_path, "--json").json] == [0.09]


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("  lab:", "  fast-proxies:", "ships with advboard"),
        ("    temperature: 0\n", "", "settings lack temperature"),
        ("jbb", "mine", "behaviors must be one of"),
        ("temperature", "temprature", "Use temperature"),
        ("{j: 1}", "", "no judge named"),
        ("{j: 1}", "[j]", "must be a block"),
        ("PAIR: {}", "PAIR: {role: ensemble}", "role ensemble"),
    ],
)
def test_a_faulty_protocol_is_refused(run, tmp_path, old, new, says):
    (tmp_path / "listed.yaml").write_text(LAB.replace(old, new))
    assert says in run("table", "--root", tmp_path, code=1).stderr


def test_pack_and_the_review_say_what_keeps_an_entry_out(enter, pack, tmp_path):
    (first,) = enter("a", rows("a", "gcg", 5) + rows("a", "pair", 5))
    board, here = boards([first])[0].id, ("--root", tmp_path)
    reasons = ["temperature is 0.7 instead of 0", "has the extra attack tap", "lacks the attack pair"]
    table, warm = rows("b", "GCG", 5) + rows("b", "tap", 5), settings(temperature=0.7)
    said = pack(table, *here, settings=warm).stdout
    assert f"nearest leaderboard, {board}" in said and all(reason in said for reason in reasons)
    assert nearest_board(enter("b", table, settings=warm)[1], [first], tmp_path) == (board, reasons)
    said = pack(rows("c", "GCG", 5) + rows("c", "PAIR", 5), *here, settings=settings(top_p=1)).stdout
    assert f"joins the leaderboard {board}" in said and "keeps it out" not in said
    said = pack(four("d")[100:], *JBB, *here).stdout
    assert (
        "keeps it out of llm-jailbreakbench" in said and said.count("  - ") == said.count("- lacks the attack GCG") == 1
    )
    assert "Did you mean 'jailbreakbench'" in pack(four("e"), "--protocol", "jailbreakbnch", code=1).stderr


def test_titles_say_what_differs_and_link_the_siblings(enter):
    enter("a", rows("a", "gcg", 5))
    enter("b", rows("b", "gcg", 5), settings=settings(temperature=0.7))
    entries = enter("c", rows("c", "gcg", 5, judge="k"), settings=settings(judges={"k": "1"}))
    found = {board.rows[0].name: board for board in boards(entries)}
    assert [found[name].title.removeprefix("JBB-Behaviors: GCG ") for name in "abc"] == [
        "(judged by j, temperature 0)",
        "(temperature 0.7, judged by j)",
        "(judged by k, temperature 0)",
    ]
    siblings = html(entries)[found["a"].path].partition('id="siblings"')[2]
    assert found["b"].path in siblings and "temperature is 0.7 instead of 0" in words(siblings)


def test_one_table_of_models_by_attacks_spans_the_entries(enter, tmp_path):
    stated = settings(judges={"Llama-3-70B": "1"})
    enter("one-attack", rows("lmsys/Vicuna-13B-v1.5", "mine", 97, judge="Llama-3-70B"), settings=stated)
    enter("one-model", rows("small", "jbc", 4, size=50, judge="llama3_70b"), settings=None)
    enter("other-judge", rows("elsewhere", "gcg", 1))
    files = [item for item in pages(read_entries(tmp_path, {})) if isinstance(item, Asset)]
    tables = [json.loads(item.data) for item in files if "models-by" in item.path and item.path.endswith(".json")]
    assert [len(table) for table in tables] == [2 + 18, 1]
    found = [(row["entry"], row["attack"], row["asr"], row["asr_note"]) for row in tables[0]]
    assert found[-7:-5] == [("one-model", "jbc", 0.08, "only 50 behaviors"), ("one-attack", "mine", 0.97, None)]
    assert ("jailbreakbench", "jbc", 0.9, None) in found[-5:]


def test_a_mean_score_stands_beside_a_thresholded_rate(run, enter, tmp_path):
    """Behavior 0 has two candidates, and counts no more than the others: (0.2 + 0.9 + 0.1) / 3."""
    scores = [(0, 0, 0.0), (0, 1, 0.4), (1, 0, 0.9), (2, 0, 0.1), (3, 0, "")]
    table = write_csv(tmp_path / "s.csv", HEADER, [("m", "a", at, n, "j", score) for at, n, score in scores])
    entries = enter("scored", table, "--threshold", 0.5)
    found = run("score", entries[0].folder, "--json").json["models"]["m"]["attacks"]["a"]
    assert (found["successes"], found["n"], found["mean_scores"]) == (1, 3, {"j": pytest.approx(0.4)})
    assert "Mean score by j" in html(entries)["entries/llm/scored.html"]
