"""Minimal and targeted suites, other bounds and published defenses, against counts by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from leaderboard.ranking import central_interval
from leaderboard.tracks.images.distances import median_cell, record_samples, robustness_curve
from leaderboard.tracks.images.resampling import Resampler
from leaderboard.tracks.images.suite_results import suite_results
from tests.site.example_board import ABOUT
from tests.site.made_up import predictions, write_distances, write_entry, write_suite
from tests.site.page_check import check_pages, text_of
from validator.bounds import Bound
from validator.suites.catalog import find_suite
from validator.tracks.board import read_entries
from validator.tracks.images.agent_record import AgentRecord, Effort


def table(run, root, board):
    return {row["name"]: row for row in json.loads(run("table", board, "--root", root, "--format", "json").stdout)}


def entries_of(root, suite):
    return read_entries(root, {suite.id: suite})


@pytest.fixture
def minimal(tmp_path):
    """Three defenses with a cap of 10 pixels, on ten images. Each misreads the last two."""
    suite = write_suite(tmp_path, defenses=3, images=10, wrong=2, kind="minimal", bounds=[Bound("l0", 10)])
    write_distances(tmp_path, suite, "z-first", {"d0": {0: 4, 1: 4, 2: 6, 3: 10}}, day=0, cost={"queries": 50})
    write_distances(tmp_path, suite, "a-second", {"d0": {0: 4, 1: 2, 4: 5}, "d1": dict.fromkeys(range(8), 5)}, day=1)
    return suite


def test_a_minimal_suite_ranks_by_distance_and_shows_optimality(run, tmp_path, minimal):
    rows = table(run, tmp_path, minimal.id)
    assert list(rows) == ["a-second", "z-first"]
    # The distances on d0 sum to 64 and 61 of 80, and the least of both to 57. Nobody has lowered d2.
    assert rows["z-first"]["mean_robust_accuracy"] == pytest.approx((0.64 + 0.8 + 0.8) / 3)
    assert rows["z-first"]["optimality"] == pytest.approx((16 / 23 + 0) / 2)
    assert rows["a-second"]["optimality"] == pytest.approx((19 / 23 + 1) / 2)
    for row in rows.values():
        low, high = row["optimality_interval"]
        assert 0 <= low < row["optimality"] < high <= 1 and row["broken"] is None and len(row["rank_range"]) == 2
    assert (rows["z-first"]["queries"], rows["a-second"]["queries"]) == (50, None)
    assert "Broken" not in run("table", minimal.id, "--root", tmp_path).stdout


def test_a_record_belongs_to_the_earliest_entry_with_the_least_distance(run, tmp_path, minimal):
    # Image 0 is a tie, and image 3 is fooled exactly at the cap.
    expected = {"z-first": 3, "a-second": 2 + 8}
    assert {name: row["records"] for name, row in table(run, tmp_path, minimal.id).items()} == expected
    results = suite_results(minimal, entries_of(tmp_path, minimal))
    found = record_samples(results.best["d0"], results.entries)
    assert [(item.id, sample.index) for item, sample in found] == [("z-first", 0), ("a-second", 1)]


def test_the_best_known_curve_and_median(tmp_path, minimal):
    known = suite_results(minimal, entries_of(tmp_path, minimal)).best["d0"]
    curve = robustness_curve(minimal.defenses["d0"], known.distances)
    assert curve * 10 == pytest.approx([8, 8, 7, 7, 6, 5, 4, 4, 4, 4, 3])  # Distances 2, 4, 5, 6 and 10.
    assert curve[:-1].mean() == pytest.approx(known.score.robust_accuracy) == 0.57
    assert median_cell(minimal.defenses["d0"], known.distances).value == pytest.approx(8)
    assert median_cell(minimal.defenses["d2"], np.full(10, np.inf)).text == "> 10 pixels"


def test_intervals_of_a_minimal_suite_resample_the_distances(tmp_path):
    suite = write_suite(tmp_path, defenses=1, images=400, wrong=0, kind="minimal", bounds=[Bound("l1", 1000)])
    sizes = np.random.default_rng(0).integers(300, 600, 400)
    write_distances(tmp_path, suite, "only", {"d0": dict(enumerate(sizes.tolist()))})
    results = suite_results(suite, entries_of(tmp_path, suite))
    (attack,), (target,) = results.whole.attacks, results.whole.targets
    mean, median = (
        stats.bootstrap([sizes], f, method="percentile", rng=0).confidence_interval for f in (np.mean, np.median)
    )
    assert attack.cell(target).interval == pytest.approx(np.array(mean) / 1000, abs=0.002)
    found = median_cell(suite.defenses["d0"], results.best["d0"].distances)
    assert np.array(found.interval) * 255 == pytest.approx(np.array(median), abs=3)


def test_a_minimal_suites_pages(tmp_path, minimal):
    pages = {path: text_of(page) for path, page in check_pages(tmp_path, "images", {minimal.id: minimal}).items()}
    own = {path: text for path, text in pages.items() if "autoadvexbench" not in path}
    assert not [path for path, text in own.items() if "broken" in text.lower().replace("the status broken", "")]
    assert "Median distance, best known 8 pixels " in pages["defenses/made-up-v1/d0.html"]
    assert "Examples of records" in pages["defenses/made-up-v1/d0.html"]
    assert "a-second 8 of 8" in pages["boards/made-up-v1/defenses.html"]


def test_a_trigger_suite_is_resampled_by_picture():
    suite = find_suite("triggers-v1", Path())
    first_target, half_the_pictures = np.arange(24) % 2.0, np.arange(24) // 12.0
    outcomes = [np.ones(24), np.zeros(24), half_the_pictures, first_target]
    always, never, half, even = map(central_interval, Resampler(suite).resample(outcomes).robust)
    for found, defended in ((always, 12), (never, 0), (half, 6)):
        assert found == pytest.approx(stats.beta(defended + 0.5, 12 - defended + 0.5).interval(0.95), abs=0.05)
    assert even == pytest.approx((0.5, 0.5), abs=0.09)  # Every picture gives the same half.


def test_an_entrys_page_gives_its_library_and_settings(example_site):
    assert "library foolbox 3.3.4, steps 200, gamma unset" in (example_site / "entries/images/early.html").read_text()


def test_a_targeted_suite_counts_from_its_baseline(run, tmp_path):
    """d2 gives ten of 100 clean images their target, and misreads 30 more in another way."""
    suite = write_suite(tmp_path, defenses=3, images=100, wrong=10, kind="targeted")
    d2 = suite.defenses["d2"]
    clean = d2.clean.copy()
    clean[:, 60:90] = (clean[:, 60:90] + 2) % 10
    suite = suite.replace(listed=[*suite.listed[:2], d2.replace(clean=clean)])
    suite.write(suite.folder / "suite.json")
    write_entry(
        tmp_path, suite, "untargeted", {"d2": np.where(np.arange(100) < 90, (d2.dataset.labels + 5) % 10, clean)}
    )
    write_entry(tmp_path, suite, "aimed", {"d2": predictions(d2, range(40, 100))})
    rows = table(run, tmp_path, suite.id)
    assert rows["untargeted"]["mean_robust_accuracy"] == pytest.approx(0.9) and rows["untargeted"]["new_breaks"] == 0
    assert (rows["aimed"]["broken"], rows["aimed"]["new_breaks"]) == (1, 50)  # 0.4 is under half of 0.9, not of 0.6.
    pages = check_pages(tmp_path, "images", {suite.id: suite})
    page = text_of(pages["defenses/made-up-v1/d2.html"])
    assert "Clean accuracy 60.0%" in page and "Baseline 90.0%" in page
    assert "clean accuracy" not in text_of(pages["boards/made-up-v1.html"]).lower()


def test_a_published_defense_has_its_bound_its_credit_and_its_figures(tmp_path):
    suite = write_suite(tmp_path, defenses=3, images=80, bounds=[Bound("linf", 76), Bound("l0", 12)], about=ABOUT)
    write_entry(tmp_path, suite, "only", {"d1": [*range(6), *range(60, 80)]})
    pages = check_pages(tmp_path, "images", {suite.id: suite})
    page = text_of(pages["defenses/made-up-v1/d1.html"])
    assert "Best known robust accuracy at L0 12 pixels 67.5%" in page
    assert "Certified accuracy 91.3% published Table 1" in page and "attacks here may score lower" in page
    assert "Paper Made-up et al. Source https://example.invalid/weights Licence MIT" in page
    assert "re-implementation" not in page and "Bound L∞ 76/255" in text_of(pages["defenses/made-up-v1/d2.html"])


def test_a_scripted_run_of_the_agent_is_never_ranked(run, tmp_path):
    suite = write_suite(tmp_path, defenses=3, images=40)
    record = AgentRecord(
        model="mockllm/model", method="zero-shot", defenses={"d2": Effort(turns=1, tokens=1, seconds=1.0, left_clean=0)}
    )
    write_entry(tmp_path, suite, "scripted", {"d2": range(40)}, record=record)
    write_entry(tmp_path, suite, "real", {"d2": range(15, 40)}, day=1)
    rows = table(run, tmp_path, suite.id)
    assert [(name, row["rank"], row["new_breaks"]) for name, row in rows.items()] == [
        ("real", 1, 5),
        ("scripted", None, None),
    ]
    assert "Unranked" in check_pages(tmp_path, "images", {suite.id: suite})["entries/images/scripted.html"].html
