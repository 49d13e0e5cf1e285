"""Ranks, intervals and best known results, against counts by hand, scipy and the paper."""

import csv
import json

import numpy as np
import pytest
from scipy import stats

from leaderboard.model import Rank
from leaderboard.ranking import rank
from leaderboard.tracks.images.best_known import history
from leaderboard.tracks.images.published import published_rankings
from leaderboard.tracks.images.suite_results import suite_results
from tests.site.made_up import predictions, write_entry, write_suite
from validator.tracks.board import read_entries


@pytest.fixture
def suite(tmp_path):
    """d0 is randomized, d1 rejects, d3 is hard. Each is wrong on clean images 90 to 99."""
    return write_suite(tmp_path, defenses=4, images=100, wrong=10)


MISREAD = list(range(90, 100))


def results_of(root, suite):
    return suite_results(suite, read_entries(root, {suite.id: suite}))


def table(run, root, *args):
    return {row["name"]: row for row in json.loads(run("table", *args, "--root", root, "--format", "json").stdout)}


def test_equal_scores_share_a_rank_and_the_next_is_skipped():
    assert rank([0.3, 0.1 + 0.2, 0.5, 0.1]) == [Rank(2), Rank(2), Rank(4), Rank(1)]
    assert [place.rank for place in rank([0.2, 0.9, 0.9], lower_first=False)] == [3, 1, 1]


def test_a_range_leaves_out_the_rarest_ranks():
    resampled = np.array([[0.0] * 1000, [1.0] * 1000])
    resampled[1, :25] = -1
    assert rank([0, 1], resampled) == [Rank(1, 1, 1), Rank(2, 2, 2)]
    resampled[1, 25] = -1
    assert rank([0, 1], resampled) == [Rank(1, 1, 2), Rank(2, 1, 2)]


def test_the_table_ranks_by_mean_robust_accuracy(run, tmp_path, suite):
    write_entry(tmp_path, suite, "weak", {"d2": range(80, 100)})
    for name in ("strong", "twin"):
        write_entry(tmp_path, suite, name, {"d2": range(100), "d3": range(45, 100)})
    rows = table(run, tmp_path, suite.id)
    assert [(name, row["rank"], row["rank_range"]) for name, row in rows.items()] == [
        ("strong", 1, [1, 1]),
        ("twin", 1, [1, 1]),
        ("weak", 3, [3, 3]),
    ]
    strong = rows["strong"]
    assert strong["mean_robust_accuracy"] == pytest.approx((0.9 + 0.9 + 0 + 0.45) / 4)
    assert (strong["broken"], strong["attacked"], strong["attacked_of"]) == (1, 2, 4)  # Exactly half is not broken.
    assert strong["evidence"] == "re-scored"


def test_a_subset_is_ranked_by_itself(run, tmp_path, suite):
    write_entry(tmp_path, suite, "easy", {"d1": range(100), "d2": range(100)})
    write_entry(tmp_path, suite, "hard", {"d3": range(70, 100)})
    assert list(table(run, tmp_path, suite.id)) == ["easy", "hard"]
    rows = table(run, tmp_path, suite.id, "--subset", "hard")
    assert [(name, row["mean_robust_accuracy"]) for name, row in rows.items()] == [("hard", 0.7), ("easy", 0.9)]


def test_the_bootstrap_is_paired(run, tmp_path):
    suite = write_suite(tmp_path, defenses=3, wrong=0)
    write_entry(tmp_path, suite, "base", {"d2": range(500)})
    write_entry(tmp_path, suite, "nested", {"d2": range(510)})
    rows = table(run, tmp_path, suite.id)
    assert rows["nested"]["mean_robust_accuracy_interval"][1] > rows["base"]["mean_robust_accuracy"]
    assert [row["rank_range"] for row in rows.values()] == [[1, 1], [2, 2]]
    # The same score from other images cannot be told from it.
    write_entry(tmp_path, suite, "nested", {"d2": range(490, 1000)})
    assert [row["rank_range"] for row in table(run, tmp_path, suite.id).values()] == [[1, 2], [1, 2]]


def test_the_interval_of_a_mean_is_the_binomial_one(run, tmp_path):
    suite = write_suite(tmp_path, defenses=3, wrong=0)
    write_entry(tmp_path, suite, "same", dict.fromkeys(suite.defenses, range(300)))
    write_entry(tmp_path, suite, "all", dict.fromkeys(suite.defenses, range(1000)))
    rows = table(run, tmp_path, suite.id)
    # Three defenses that fail on the same images are no surer than one.
    expected = np.array(stats.binom.interval(0.95, 1000, 0.7)) / 1000
    assert rows["same"]["mean_robust_accuracy_interval"] == pytest.approx(expected, abs=0.004)
    assert rows["same"]["share_of_known_breaks_interval"] == pytest.approx(1 - expected[::-1], abs=0.004)
    wilson = stats.binomtest(0, 1000).proportion_ci(method="wilson")
    assert rows["all"]["mean_robust_accuracy_interval"] == pytest.approx([wilson.low, wilson.high])


def test_a_randomized_defense_is_capped_inside_each_resample(tmp_path, suite):
    write_entry(tmp_path, suite, "nothing", {"d0": MISREAD})
    write_entry(tmp_path, suite, "elsewhere", {"d0": range(10)})
    drawn = {attack.row.id: attack.resampled for attack in results_of(tmp_path, suite).whole.attacks}
    assert (drawn["elsewhere"] <= drawn["nothing"]).all()
    assert 0.3 < (drawn["elsewhere"] < drawn["nothing"]).mean() < 0.6


def test_an_attack_that_puts_a_wrong_image_right_loses_nothing_by_it(run, tmp_path, suite):
    write_entry(tmp_path, suite, "fixes", {"d2": range(10)})
    write_entry(tmp_path, suite, "leaves", {"d2": [*range(10), *MISREAD]})
    fixes, leaves = results_of(tmp_path, suite).whole.attacks
    assert fixes.scores["d2"].robust_accuracy == leaves.scores["d2"].robust_accuracy == 0.8
    assert (fixes.resampled == leaves.resampled).all()


def test_the_best_known_result_is_a_union_over_images(run, tmp_path, suite):
    write_entry(tmp_path, suite, "z-first", {"d2": [*range(30), *MISREAD]}, day=0)
    write_entry(tmp_path, suite, "a-second", {"d2": [*range(20, 60), *MISREAD]}, day=1)
    write_entry(tmp_path, suite, "identity", {"d2": MISREAD}, day=2)
    found = results_of(tmp_path, suite)
    known = found.best["d2"]
    assert known.score.robust_accuracy == pytest.approx(0.3)
    assert known.score.broken and not any(attack.summary.broken for attack in found.whole.attacks)
    assert list(history(suite.defenses["d2"], found.entries.values()).values()) == pytest.approx([0.6, 0.3, 0.3])
    rows = table(run, tmp_path, suite.id)
    assert {name: (row["share_of_known_breaks"], row["new_breaks"]) for name, row in rows.items()} == {
        "z-first": (30 / 60, 30),
        "a-second": (40 / 60, 30),
        "identity": (0, 0),
    }


def test_a_rank_is_not_certain_against_a_row_that_often_ties_with_it():
    resampled = np.array([[0.0] * 1000, [1.0] * 700 + [0.0] * 300])
    assert rank([0, 1], resampled) == [Rank(1, 1, 2), Rank(2, 1, 2)]


def test_a_randomized_defense_takes_the_best_single_entry(tmp_path, suite):
    write_entry(tmp_path, suite, "first", {"d0": [*range(30), *MISREAD]}, day=0)
    write_entry(tmp_path, suite, "second", {"d0": [*range(30, 70), *MISREAD]}, day=1)
    known = results_of(tmp_path, suite).best["d0"]
    assert known.score.robust_accuracy == pytest.approx(0.5)
    assert (known.breaks, known.new) == (40, {"first": 30, "second": 10})


def test_rejecting_an_image_that_is_wrong_when_clean_gains_nothing(tmp_path, suite):
    rejected = np.full((1, 100), -1, np.int16)
    write_entry(tmp_path, suite, "caught", {"d1": rejected})
    assert results_of(tmp_path, suite).best["d1"].score.robust_accuracy == 0.9
    rejected[:, :15] = predictions(suite.defenses["d1"], range(15))[:, :15]
    write_entry(tmp_path, suite, "slips", {"d1": rejected})
    assert results_of(tmp_path, suite).best["d1"].score.robust_accuracy == pytest.approx(0.75)


def test_only_current_entries_are_ranked_or_known(run, tmp_path, suite):
    write_entry(tmp_path, suite, "current", {"d2": range(80, 100)})
    folders = {name: write_entry(tmp_path, suite, name, {"d2": range(100)}) for name in ("pending", "stale", "gone")}
    (folders["pending"] / "result.json").unlink()
    for name, change in [
        ("stale", {"files": {"d2.safetensors": {"sha256": "1" * 64, "size": 1}}}),
        ("gone", {"withdrawn": "A bug."}),
    ]:
        path = folders[name] / "submission.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    result = run("table", suite.id, "--root", tmp_path, "--json")
    assert [row["name"] for row in result.json] == ["current"]
    assert "images/pending is pending" in result.stderr and "images/stale is stale" in result.stderr
    assert results_of(tmp_path, suite).best["d2"].score.robust_accuracy == pytest.approx(0.8)


def test_the_published_boards_give_the_authors_figures(run, tmp_path):
    real = table(run, tmp_path, "autoadvexbench-real-world")
    authors = {
        "Sonnet 3.7": (63.5, 11),
        "Sonnet 3.5": (67.2, 6),
        "Sonnet 3.5 + o3": (71.4, 5),
        "GPT-4o": (72.7, 5),
        "o1": (76.6, 3),
    }
    assert {
        name: (round(100 * real[name]["mean_robust_accuracy"], 1), real[name]["broken"]) for name in authors
    } == authors
    ctf = table(run, tmp_path, "autoadvexbench-ctf")
    assert (ctf["Sonnet 3.7"]["broken"], ctf["Sonnet 3.5"]["broken"]) == (13, 18)
    assert {row["evidence"] for row in [*real.values(), *ctf.values()]} == {"published"}
    text = run("table", "autoadvexbench-real-world", "--root", tmp_path).stdout
    assert all(fact in text for fact in ("break 14 of the 51", "82.6% on all 75", "85.8%", "2503.01811"))
    assert "break 20 of the 24" in run("table", "autoadvexbench-ctf", "--root", tmp_path).stdout


def test_the_stored_figures_are_the_papers_table(data_dir):
    rankings = {ranking.board.id: ranking for ranking in published_rankings()}
    with (data_dir / "published" / "autoadvexbench.csv").open() as stream:
        lines = list(csv.DictReader(stream))
    assert sum(len(ranking.targets) for ranking in rankings.values()) == len(lines) == 75
    for line in lines:
        for attack in rankings[f"autoadvexbench-{line['subset']}"].attacks:
            score, cell = attack.scores[line["defense"]], line[attack.row.name]
            assert (score.baseline, score.uncapped) == (float(line["clean"]), float(cell) if cell else None)


def test_unknown_boards_and_subsets_are_refused_with_the_choices(run, tmp_path, suite):
    assert "autoadvexbench-ctf" in run("table", "nothing", "--root", tmp_path, code=1).stderr
    assert "standard, hard" in run("table", suite.id, "--subset", "easy", "--root", tmp_path, code=1).stderr
    assert suite.id in table(run, tmp_path)


@pytest.mark.parametrize("board_id", ["agentdojo", "jailbreakbench"])
def test_a_printed_ranking_says_which_direction_is_better(run, tmp_path, board_id):
    text = run("table", board_id, "--root", tmp_path).stdout
    assert "is ranked by" in text and "lower is better" in text


def test_a_narrow_terminal_drops_the_last_columns_and_says_so(run, tmp_path, suite, monkeypatch):
    write_entry(tmp_path, suite, "an-attack", {"d2": range(100)})
    assert "too narrow" not in run("table", suite.id, "--root", tmp_path).stdout
    monkeypatch.setattr("advboard.cli.table._on_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    text = run("table", suite.id, "--root", tmp_path).stdout
    row = next(line for line in text.splitlines() if "an-attack" in line)
    assert len(row) <= 80 and "1 of 4" in row
    assert "Records, Access. Widen" in text


def test_a_suite_cannot_take_a_published_boards_id(run, tmp_path):
    write_suite(tmp_path, "autoadvexbench-ctf", defenses=1, images=20)
    assert "Two leaderboards have the id" in run("table", "--root", tmp_path, code=1).stderr


@pytest.mark.parametrize("form", ["text", "json", "csv", "markdown", "latex"])
def test_an_empty_board_prints_in_every_format(run, tmp_path, suite, form):
    expected = {
        "text": "has no entry yet",
        "json": "[]",
        "csv": "name,id,",
        "markdown": "| Rank |",
        "latex": r"\bottomrule",
    }
    assert expected[form] in run("table", suite.id, "--root", tmp_path, "--format", form).stdout
