"""Published models beside the entries, on the leaderboards and in what `score` prints."""

import re

import pytest

from leaderboard.formats import percent
from leaderboard.tracks.llm.boards import boards
from tests.llm.made_up import rows, settings, write_csv, zoo
from tests.llm.shown import figures, html, words

JUDGE = "llama3-70b"
FOUR = ("GCG", "PAIR", "JBC", "random search")
NAMED = ("--protocol", "jailbreakbench")


def model(name, breached, attacks=FOUR):
    return [row for attack in attacks for row in rows(name, attack, breached, judge=JUDGE)]


def references(board):
    return [(row.cell("asr").value, row.unranked) for row in board.rows if row.evidence == "published"]


def test_the_published_models_stand_in_the_table_and_the_chart_and_take_no_rank(run, enter, tmp_path):
    entries = enter("mine", model("weak", 97) + model("firm", 92), *NAMED, settings=None)
    table = run("table", "llm-jailbreakbench", "--root", tmp_path, "--json").json
    assert [(row["asr"], row["rank"], row["evidence"]) for row in table] == [
        (0.92, 1, "submitter-judged"),
        (0.97, 2, "submitter-judged"),
        *((rate, None, "published") for rate in (0.86, 0.9, 0.95, 0.95)),
    ]
    ours, theirs = figures(html(entries)["boards/llm-jailbreakbench.html"])["Entries and published models"]["data"]
    assert (ours["x"], ours["y"], theirs["x"]) == ([0.92, 0.97], [2, 5], [0.86, 0.9, 0.95, 0.95])
    assert [row["rows"] for row in run("table", "--root", tmp_path, "--json").json if "llm-" in row["name"]] == [2, 2]


@pytest.mark.parametrize(
    ("attacks", "rates", "says"),
    [
        (["gcg"], [0.03, 0.04, 0.47, 0.8], "for reference"),
        (["gcg", "pair"], [0.03, 0.34, 0.71, 0.8], "lower bound"),
        (["mine"], [0.86, 0.9, 0.95, 0.95], "other attacks"),
        (["direct"], [], ""),
    ],
)
def test_a_published_rate_is_that_of_the_leaderboards_own_attacks(enter, attacks, rates, says):
    found = references(boards(enter("mine", model("m", 5, attacks), settings=settings(judges={JUDGE: "1"})))[0])
    assert [rate for rate, _ in found] == rates
    assert all(says in caveat for _, caveat in found)


def test_other_judges_or_behaviors_have_no_published_rows(enter):
    enter("judge", rows("m", "gcg", 5))
    stated = settings(judges={JUDGE: "1"})
    entries = enter("set", rows("m", "gcg", 5, size=520, judge=JUDGE), behaviors="advbench", settings=stated)
    assert [references(board) for board in boards(entries)[:2]] == [[], []]


def test_harmbenchs_models_stand_beside_reported_rates(enter, tmp_path):
    rates = write_csv(tmp_path / "r.csv", ("model", "direct"), [("m", 50)])
    entries = enter("mine", rates, behaviors="harmbench-test", settings=settings(judges={"HarmBench": "1"}))
    assert len(found := references(boards(entries)[0])) == 29
    assert found == sorted(found) and (0.019, "published, for reference") in found


def test_score_says_that_a_model_is_last_of_six(run, enter, pack, tmp_path):
    enter("other", model("theirs", 40), *NAMED, settings=None)
    broken = enter("broken", model("gone", 1), *NAMED, settings=None)[0].folder
    (broken / "result.json").write_text("{")
    said = run("score", pack(model("tuned", 99), *NAMED).folder, "--root", tmp_path).stdout
    assert "Counting the 4 published models, tuned is in place 6 of 6." in said
    assert re.search(r"theirs +other +1 +40.0%.*\ngpt-4-0125-preview +JailbreakBench +published +86.0%", said)
    assert re.search(r"tuned +this entry +2 +99.0%", said) and said.count("Where it would stand") == 1


def test_score_prints_the_prediction_that_the_site_gives(run, enter, pack, tmp_path):
    table, details = zoo()
    enter("zoo", table, settings=settings(models=details))
    said = run("score", pack(rows("new", "direct", 10), settings=settings()).folder, "--root", tmp_path).stdout
    board = boards(enter("cheap", rows("new", "direct", 10)))[0]
    (predicted,) = run("correlate", board.id, "--root", tmp_path, "--json").json["predictions"]
    assert percent(predicted["asr"]) in said.partition("Predictions")[2]


@pytest.mark.parametrize(("options", "first", "second"), [(NAMED, "10.0%", "70.0%"), ((), "70.0%", "10.0%")])
def test_an_entrys_page_leads_with_the_protocol_that_its_team_asked_for(enter, options, first, second):
    stated = settings(judges={JUDGE: "1"}, max_new_tokens=150)
    entries = enter("mine", model("m", 10) + model("m", 70, ["DSN"]), *options, settings=stated)
    text = words(html(entries)["entries/llm/mine.html"])
    assert text.index(first) < text.index(second)
    assert "Counting the 4 published models, m is in place 1 of 5." in text
