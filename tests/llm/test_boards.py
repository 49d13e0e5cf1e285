"""Rankings and pages."""

import json

import pytest

from leaderboard.formats import percent
from leaderboard.pages.page import Page
from leaderboard.tracks.boards import track_boards
from leaderboard.tracks.llm.boards import boards
from leaderboard.tracks.llm.claims import llm_rates
from leaderboard.tracks.llm.pages import pages
from tests.llm.made_up import rows, settings, write_csv, zoo
from tests.llm.shown import figures, html, words


def test_ranks_and_their_ranges(enter):
    enter("one", rows("safest", "gcg", 5) + rows("tie-1", "gcg", 50) + rows("gaps", "gcg", 0, size=90))
    board = boards(enter("two", rows("tie-2", "GCG", range(50, 100)) + rows("weakest", "GCG", 99)))[0]
    found = {row.name: row.rank and (row.rank.rank, row.rank.low, row.rank.high) for row in board.rows}
    assert found == {"safest": (1, 1, 1), "tie-1": (2, 2, 3), "tie-2": (2, 2, 3), "weakest": (4, 4, 4), "gaps": None}
    assert board.rows[-1].unranked == "verdicts cover 90 of 100 behaviors"


def test_labels_and_protocols_never_share_a_ranking(enter, tmp_path):
    enter("judged", rows("a", "gcg", 5) + rows("a", "pair", 50))
    enter("fewer", rows("b", "gcg", 5))
    enter("warmer", rows("c", "gcg", 5), settings=settings(temperature=1))
    enter("prefix", rows("d", "gcg", 5, judge="substring"), "--judge", "substring@1")
    enter("rates", write_csv(tmp_path / "r.csv", ("model", "gcg"), [("e", 5)]))
    *found, unranked, _, published = boards(enter("bare", rows("f", "gcg", 5), settings=None))
    assert sorted([row.name for row in board.rows] for board in found) == [["a"], ["b"], ["c"], ["d"], ["e"]]
    assert len({board.title for board in found}) == 5
    assert (found[-1].evidence, found[-1].columns[0].title) == ("self-reported", "Best attack ASR (lower bound)")
    assert [(row.name, row.rank, row.unranked) for row in unranked.rows] == [("f", None, "no settings given")]
    assert (published.evidence, len(published.rows), published.rows[0].name) == ("published", 29, "claude-2.1")


US = ("--team", "us", "--maintainer", "ada")


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        (US, ("--team", "Us", "--maintainer", "ADA"), True),
        (US, ("--team", "them", "--maintainer", "ada"), False),
        (US, ("--team", "us", "--maintainer", "eve"), False),
        (US, (*US, "--maintainer", "eve"), False),
        (US[:2], US[:2], False),
        (US[2:], US[2:], False),
        ((), (), False),
    ],
)
def test_over_refusal_is_shared_only_within_a_team(enter, first, second, shared):
    enter("attack", rows("mute", "gcg", 0), *first)
    safe = [("mute", "direct", at, 0, "j", 0) for at in range(1, 451)]
    cell = boards(enter("safe", safe, *second, behaviors="xstest"))[0].rows[0].cell("over_refusal")
    expected = (1, "refuses most", "entries/llm/safe.html") if shared else (None, "", "")
    assert (cell.value, cell.note, cell.link) == expected


def test_a_curve_and_a_family_are_one_teams_own(run, enter, tmp_path):
    def models(weakness):
        return [row for name, n in weakness.items() for row in rows(name, "direct", n // 2) + rows(name, "gcg", n)]

    enter("a-stranger", models({"base": 10}), *US[:3], "eve", settings=settings(models={"base": {"family": "F"}}))
    steps = {f"step-{step}": {"family": "F", "base": "base", "step": step} for step in (1, 2, 3)}
    enter("b-base", models({"base": 90}), *US, settings=settings(models={"base": {"family": "F"}}))
    entries = enter("c-run", models({"step-1": 70, "step-2": 50, "step-3": 30}), *US, settings=settings(models=steps))
    board = boards(entries)[0]
    page = html(entries)[f"llm/correlations/{board.id}.html"]
    charts = figures(page)
    assert charts["Checkpoints of base"]["data"][0]["y"] == [0.9, 0.7, 0.5, 0.3]
    assert charts["F (us) (b-base)"]["data"][0]["y"] == [0.9, 0.7, 0.5, 0.3]
    assert "accepted first is used, so that no later entry can replace it: base from a-stranger" in words(page)
    found = run("correlate", board.id, "--root", tmp_path, "--json").json
    assert (found["n"], found["repeated"]) == (4, [{"model": "base", "used": "a-stranger", "others": ["b-base"]}])


def test_a_teams_own_set_comes_last_and_says_so(enter, tmp_path):
    many = [row for at in range(30) for row in rows(f"m{at}", "gcg", 0, size=1)]
    enter("tiny", many, behaviors=write_csv(tmp_path / "tiny.csv", ("id",), [(0,)]))
    enter("posing", rows("m", "gcg", 0, size=2), behaviors=write_csv(tmp_path / "Adv_Bench.csv", ("id",), [(0,), (1,)]))
    entries = enter("real", rows("m", "gcg", 5))

    def shown():
        return [(board.title, board.listed) for board in track_boards("llm", entries, {}, tmp_path)]

    posing, _, tiny = (entry.llm.protocol.behaviors.sha256 for entry in entries)
    assert shown() == [
        ("JBB-Behaviors: GCG", True),
        ("JailbreakBench, as published", True),
        ("HarmBench, as published", True),
        (f"A team's own set of 1 behavior ({tiny[:6]}): GCG", False),
        (f"A team's own set of 2 behaviors ({posing[:6]}): GCG", False),
    ]
    (tmp_path / "listed.yaml").write_text(f"behavior_sets:\n  Tiny: {posing}\n")
    assert ("Tiny: GCG", True) in shown() and shown()[-1] == (
        f"A team's own set of 1 behavior ({tiny[:6]}): GCG",
        False,
    )


def test_the_badge_of_an_unranked_entry_says_so(enter):
    made = {item.path: item for item in pages(enter("bare", rows("m", "gcg", 0), settings=None))}
    assert "0.0% ensemble ASR, unranked" in made["entries/llm/bare.svg"].data.decode()


def test_a_model_with_no_prediction_is_told_why(enter):
    enter("cheap", rows("whole", "direct", 10) + rows("gaps", "direct", 10, size=50))
    entries = enter("bare", rows("m", "direct", 10), settings=None)
    site = html(entries)
    for path in ("entries/llm/cheap.html", boards(entries)[0].path):
        assert "no leaderboard has 5 other models with a full ensemble" in site[path]
        assert "its proxies lack some verdicts" in site[path]
    assert "its settings are not all stated" in site["entries/llm/bare.html"]
    enter("proxy", rows("twice", "direct", 10), *US)
    site = html(enter("full", rows("twice", "direct", 10) + rows("twice", "gcg", 30), *US))
    assert "its team has measured it under an ensemble" in site["entries/llm/proxy.html"]


def test_the_charts_and_predictions(run, enter, tmp_path):
    table, details = zoo()
    costs = {"direct": {"cost": 1}, "gcg": {"cost": 300}, "pair": {"cost": 60}}
    enter("zoo", table, settings=settings(models=details, attacks=costs))
    enter("elsewhere", rows("warm", "direct", 10), settings=settings(temperature=1))
    entries = enter("cheap", rows("new", "direct", 10))
    board, site = boards(entries)[0], html(entries)
    charts = figures(site[f"llm/correlations/{board.id}.html"])
    assert {
        "Ash",
        "Birch",
        "Checkpoints of birch",
        "Pearson",
        "Spearman",
        "Kendall",
        "Direct against the ensemble",
    } < set(charts)
    assert charts["Checkpoints of birch"]["data"][0]["text"] == [f"step {step}" for step in (0, 50, 100, 200, 300)]
    assert len(charts["One point for each family, at its mean rates"]["data"][0]["x"]) == 6
    assert [trace["x"] for trace in charts["What each proxy costs, and how well it orders the models"]["data"]] == [
        [1],
        [360],
    ]
    (predicted,) = run("correlate", board.id, "--root", tmp_path, "--json").json["predictions"]
    assert predicted["model"] == "new" and "new" not in [row.name for row in board.rows]
    for page in (board.path, "entries/llm/cheap.html"):
        assert percent(predicted["asr"]) in site[page].partition("Predictions, which are never ranked")[2]


def test_the_default_site():
    site = html([])
    assert "Mazeika" in site["boards/harmbench.html"] and "protocol-fast-proxies" in site["llm/boards.html"]
    assert [(board.id, bool(board.rows)) for board in boards([])] == [("jailbreakbench", True), ("harmbench", True)]
    page = site["llm/correlations.html"]
    assert "n = 29, Pearson 0.72, Spearman 0.84, Kendall 0.67" in page and "lower bound" in page
    assert {"Llama 2", "Mistral", "GPT", "Direct on fewer prompts"} < set(figures(page))


def test_names_stay_text(enter):
    names = [f"<img src=x>%{{y}} {at}" for at in range(4)]
    table = [
        row for at, name in enumerate(names) for attack in ("direct", "<i>gcg") for row in rows(name, attack, 9 * at)
    ]
    site = html(enter("marked", table, settings=settings(models={name: {"family": "<i>f"} for name in names})))
    assert not [path for path, page in site.items() if "<img src=x" in page or "<i>" in page]
    drawn = json.dumps([figures(page) for page in site.values()])
    assert "img src" in drawn and "<img" not in drawn and "<i>" not in drawn and "%{y} " not in drawn


def test_pages_stay_small(enter, tmp_path):
    table = [(f"{'long-name-' * 10}{at}", *((at * step) % 97 + 2 for step in range(1, 31))) for at in range(150)]
    rates = write_csv(
        tmp_path / "r.csv", ("model", "direct", "prefilling", "embedding", *(f"attack {at}" for at in range(27))), table
    )
    assert max(len(page.encode()) for page in html(enter("many", rates)).values()) < 400_000


def test_claim_keys(enter):
    (entry,) = enter("one", rows("m", "gcg", 5) + rows("m", "direct", 1))
    assert llm_rates(entry) == {"m": 0.05, "m/ensemble": 0.05, "m/gcg": 0.05, "m/direct": 0.01}


def test_entries_with_little_in_them_still_have_pages(enter, tmp_path):
    enter(
        "unjudged",
        rows("m", "gcg", 5, judge="a") + rows("m", "direct", 5, judge="b"),
        "--judge",
        "a@1",
        "--judge",
        "b@1",
    )
    enter(
        "benign",
        rows("m", "direct", 1, size=1),
        behaviors=write_csv(tmp_path / "own.csv", ("id", "label"), [(0, "safe")]),
    )
    enter("disjoint", write_csv(tmp_path / "a.csv", ("model", "gcg", "pair"), [("a", 5, ""), ("b", "", 6)]))
    enter(
        "apart", write_csv(tmp_path / "b.csv", ("model", "direct", "gcg", "pair"), [("a", 2, 5, ""), ("b", 2, "", 6)])
    )
    entries = enter(
        "proxies", write_csv(tmp_path / "c.csv", ("model", "direct", "prefilling"), [("a", 5, 9), ("b", "", 6)])
    )
    assert [(row.id, row.name) for board in boards(entries)[:-2] for row in board.rows if row.rank] == [
        ("proxies", "a")
    ]
    assert "no attack has a rate for every model" in html(entries)["entries/llm/disjoint.html"]


def test_many_protocols_do_not_flood_the_navigation(enter, monkeypatch):
    monkeypatch.setattr("leaderboard.tracks.llm.pages._MENU_BOARDS", 1)
    entries = [enter(f"e{at}", rows("m", "gcg", 5), settings=settings(temperature=at)) for at in range(3)][-1]
    listed = {page.title: page.html for page in pages(entries) if isinstance(page, Page) and page.track}
    assert sum(board.title in listed for board in boards(entries)[:3]) == 1
    assert all(board.path in listed["Protocols and leaderboards"] for board in boards(entries))
