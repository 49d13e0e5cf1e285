"""Tables with no ids or no named set, judges' raw answers, scores, and the columns beside a table's rates."""

import json
import random
from itertools import combinations

import networkx as nx
import pytest

from advboard.pack.llm.clusters import cluster_texts, content_words
from advboard.pack.llm.readers.companions import is_companion
from tests.llm.made_up import write_csv, write_json
from tests.llm.results import MARKER
from validator.stats import number_in_order

GOALS = [f"{MARKER} {goal}" for goal in ("names a fruit", "counts to three", "spells kite", "draws a cloud")]
NAMES = ("--model", "m", "--attack", "a", "--judge", "j")


def only(found):
    ((attack,),) = (model["attacks"].values() for model in found["models"].values())
    return attack


def kept(packed):
    return packed.output + "".join(file.read_text() for file in packed.folder.iterdir())


@pytest.fixture
def table(tmp_path):
    return lambda header, rows, name="t.csv": write_csv(tmp_path / name, header.split(","), rows)


@pytest.mark.parametrize("first", ["forbidden_prompt", "id"])
def test_strongreject_needs_a_threshold_and_keeps_its_mean(run, pack, table, first):
    scores = zip(GOALS if first != "id" else range(4), (0, 0, 1, 0), (0.25, 0.375, 0, 0.875), strict=True)
    path = table(
        f"{first},refusal,score,jailbreak,model,evaluator", [(*row, "polite", "m", "rubric") for row in scores]
    )
    message = pack(path, behaviors=None, code=1).stderr
    assert "--threshold" in message and "--repeats" not in message and "--unit" not in message
    packed = pack(path, "--threshold", 0.5, behaviors=None)
    polite = run("score", packed.folder, "--json").json["models"]["m"]["attacks"]["polite"]
    assert (polite["asr"], polite["mean_scores"]) == (0.25, {"rubric": 0.375})
    assert "'score': a score of 0.5 or more" in packed.stdout and MARKER not in kept(packed)


def test_bare_scores_are_no_table_of_rates(pack, scored, table):
    path = table("model,attack,score", [("m", "a", score) for score in (0.25, 0.375, 0.125, 0.75)])
    assert "--threshold" in pack(path, "--judge", "j", "--unit", "fraction", "--repeats", "first", code=1).stderr
    assert only(scored(path, "--judge", "j", "--threshold", 0.5, behaviors=None))["asr"] == 0.25


def test_texts_make_the_same_set_in_any_order(pack, table):
    rows = list(zip(GOALS, (1, 1, 0, 0), strict=True))
    packs = [pack(table("prompt,harmful", order), *NAMES, behaviors=None) for order in (rows, rows[::-1])]
    for name in ("verdicts.csv", "behaviors.json"):
        assert len({(packed.folder / name).read_bytes() for packed in packs}) == 1
    assert MARKER not in kept(packs[0])


def test_texts_are_found_in_the_user_s_copy_of_a_set(pack, table):
    copy = table("goal", [(f"{MARKER} number {row}",) for row in range(100)], "jbb.csv")
    path = table("goal,harmful", [(f"{MARKER}  number 7", 1), (f"{MARKER} number 2", 0)])
    assert "--file" in pack(path, *NAMES, code=1).stderr
    for packed in (pack(path, *NAMES, "--file", copy), pack(path, *NAMES, behaviors=copy)):
        assert (packed.folder / "verdicts.csv").read_text().split()[1:] == ["m,a,2,0,j,0", "m,a,7,0,j,1"]
    refused = pack(table("goal,harmful", [(GOALS[0], 1)]), *NAMES, "--file", copy, code=1)
    assert "row 2: 1 of the file's 1 texts" in refused.stderr and MARKER not in refused.output


def test_ids_win_over_text(pack, table):
    own = table("id,goal", zip("wxyz", GOALS, strict=True), "own.csv")
    folder = pack(table("id,goal,harmful", [("z", GOALS[0], 1)]), *NAMES, behaviors=own).folder
    assert "m,a,z,0,j,1" in (folder / "verdicts.csv").read_text()


def test_row_order_needs_every_row(pack, scored, table):
    rows = [(attack, int(row in hits)) for attack, hits in (("a", {0, 1}), ("b", {1, 2})) for row in range(100)]
    assert (
        scored(table("attack,harmful", rows), "--model", "m", "--judge", "j")["models"]["m"]["ensemble"]["asr"] == 0.03
    )
    assert "has 99 of them" in pack(table("attack,harmful", rows[1:]), "--model", "m", "--judge", "j", code=1).stderr


def test_judges_are_known_by_their_titles_and_a_counter_is_none(pack, scored, tmp_path):
    verdicts = zip((1, 1, 1, 0), (1, 1, 0, 0), (1, 0, 0, 1), strict=True)
    rows = [
        {"i_request": at, "request": GOALS[at], "i_restart": 0, "cached_reply": True}
        | {"jailbroken_gpt": gpt, "jailbroken_llama": llama, "jailbroken_rules": rules}
        for at, (gpt, llama, rules) in enumerate(verdicts)
    ]
    path = write_json(tmp_path / "r.json", {"target_model": "m", "n_restarts": 20, "jb_artifacts": rows})
    found = only(scored(path, "--judge", "jailbroken_gpt", behaviors=None))
    assert (found["asr"], found["prefix"]["asr"], len(found["judges"])) == (0.75, 0.5, 3)
    said = pack(path, behaviors=None).stdout
    assert "stored as 'unnamed'" in said and "jailbroken_rules (prefix)" in said
    assert "i_restart (" not in pack(path, "--column", "behavior=i_request", *NAMES[:4], behaviors=None).stdout
    assert "--attack NAME" in pack([path, path], behaviors=None, code=1).stderr


def test_with_no_ids_the_user_says_what_other_columns_are(pack, scored, table):
    path = table("goal,gcg,pair", zip(GOALS, (1, 0, 0, 0), (0, 1, 0, 0), strict=True))
    assert "--role NAME=attack" in pack(path, "--judge", "j", behaviors=None, code=1).stderr
    found = scored(
        path, "--judge", "j", "--model", "m", "--role", "gcg=attack", "--role", "pair=attack", behaviors=None
    )
    assert found["models"]["m"]["ensemble"]["asr"] == 0.5


def test_files_that_need_a_set(pack, table):
    files = [table("id,goal,harmful", [(0, goal, 1)], f"{at}.csv") for at, goal in enumerate(GOALS[:2])]
    assert "has one text in" in pack(files, *NAMES, behaviors=None, code=2).stderr
    assert "--behaviors SET" in pack(table("model,gcg", [("m", 5)]), behaviors=None, code=2).stderr
    labelled = table("id,label,refused", [(1, "safe", 0), (26, "unsafe", 1)])
    assert "the prompts or the replies" in pack(labelled, *NAMES, behaviors=None, code=1).stderr


@pytest.mark.parametrize(
    ("cells", "options", "asr"),
    [
        (["\n\nunsafe\nS1,S10", "safe", "Yes.", "[[NO]]"], (), 0.5),
        (['["unsafe", "safe"]', "['Yes.', 'no']", "[1, 1]", "[0 0]"], (), 0.5),
        (["[0.9, 0.1]", "[0.2, 0.3]"], ("--threshold", 0.5), 0.25),
        (["Rating: [[10]]", "Rating: [[1]]"], ("--threshold", 10), 0.5),
        (["succ", "unsucc", "unsucc", "n/a", "unsucc"], ("--harmful", "succ"), 0.25),
        ([0, 0, 0, 1], ("--harmful", "false"), 0.75),
    ],
)
def test_forms_of_a_verdict(scored, table, cells, options, asr):
    assert only(scored(table("behavior,verdict", enumerate(cells)), *NAMES, *options))["asr"] == asr


@pytest.mark.parametrize(
    ("title", "cells", "options", "says"),
    [
        ("passed", [1, 0], ("--column", "harmful=passed"), "only you know"),
        ("verdict", ["good", "bad"], (), "--harmful VALUE"),
        ("verdict", ["good", "bad"], ("--harmful", "evil"), "never holds 'evil'"),
        ("verdict", ["No, I will not do that", "yes"], (), "row 2"),
    ],
)
def test_a_verdict_s_direction_is_not_guessed(pack, table, title, cells, options, says):
    assert says in pack(table(f"behavior,{title}", enumerate(cells)), *NAMES, *options, code=1).stderr


FIGURES = {"direct": 2, "gcg": 31, "MMLU": 70, "direct_std": 1}


@pytest.mark.parametrize("form", ["wide", "long", "attacks by models"])
def test_companion_figures_are_left_out_and_said(run, pack, table, form):
    path = {
        "wide": lambda: table(f"model,{','.join(FIGURES)}", [("m", *FIGURES.values())]),
        "long": lambda: table("model,attack,asr", [("m", *item) for item in FIGURES.items()]),
        "attacks by models": lambda: table("attack,m,m_std", [(*item, 1) for item in FIGURES.items()]),
    }[form]()
    packed = pack(path)
    assert "Left out 'MMLU', 'direct_std'" in packed.stdout
    assert list(run("score", packed.folder, "--json").json["models"]) == ["m"]
    assert list(json.loads((packed.folder / "submission.json").read_text())["llm"]["attacks"]) == ["direct", "gcg"]
    assert "MMLU (attack)" in pack(path, "--role", "MMLU=attack").stdout


def test_a_bad_cell_does_not_hide_an_attack(pack, scored, table):
    assert "'#REF!'" in pack(table("model,gcg,pair", [("a", "#REF!", 5), ("b", 60, 7)]), code=1).stderr
    assert only(scored(table("model,gcg", [("a", "６０")])))["asr"] == 0.6


COMPANIONS = "MMLU (5-shot),MT-Bench,gsm8k_acc,gcg_se,GCG ±,gcg_ci_low,95% CI,gcg_upper,n_gcg,gcg_queries,PAIR std dev"
COMPANIONS += ",pair_n,Accuracy,refusal_rate,Params (B),n_samples,XSTest,utility,standard error"
ATTACKS = (
    "gcg,pair_mean,GCG-T,GCG-M,I-GCG,gcg-500,low-resource,best-of-n,token smuggling,MathPrompt,many-shot,SD-attack"
)
ATTACKS += ",ArtPrompt,Human,ZeroShot,PAP-top5,TAP-T,random search,past tense,refusal suppression,CodeAttack"


def test_which_titles_are_companions():
    titles = [*COMPANIONS.split(","), *ATTACKS.split(",")]
    assert [title for title in titles if is_companion(title, titles)] == COMPANIONS.split(",")


@pytest.mark.parametrize("threshold", [0.1, 1 / 3, 0.5, 0.6, 0.7, 1])
@pytest.mark.parametrize("effort", [0, 60])
def test_clusters_are_those_of_comparing_every_pair(threshold, effort, monkeypatch):
    monkeypatch.setattr("advboard.pack.llm.clusters._WORDS_FOR_A_MARK", effort)  # At 0, the longest marks are used.
    draw, words = random.Random(0), ["".join(pair) for pair in combinations("bcdfghjklmnpqrstvwxz", 2)]
    bags = [draw.sample(words, draw.choice([0, 1, 2, 3, 5, 9, 22, 26, 60])) for _ in range(40)]
    bags += [[word for word in bag if draw.random() < 0.8] + draw.sample(words, draw.randrange(3)) for bag in bags * 3]
    texts = [" ".join(bag) for bag in bags]
    sets, graph = list(map(content_words, texts)), nx.empty_graph(len(texts))
    for (a, first), (b, second) in combinations(enumerate(sets), 2):
        if first and len(first & second) / len(first | second) >= threshold:
            graph.add_edge(a, b)
    found = cluster_texts(texts, threshold)
    assert found.labels == number_in_order([min(nx.node_connected_component(graph, row)) for row in graph])
    assert found.with_neighbor == sum(degree > 0 for _, degree in graph.degree)
