"""The published ONNX nets that this project's own leaderboard has entered by their addresses."""

import csv
import re
from pathlib import Path

import pytest

from leaderboard.tracks.defenses.standings import by_board
from validator.suites.catalog import list_suites
from validator.tracks.board import read_entries

PROJECT = Path(__file__).parents[2]
ENTERED = sorted(path.name for path in (PROJECT / "submissions" / "defenses").iterdir())


@pytest.fixture(scope="module")
def standings():
    suites = list_suites(PROJECT)
    boards = by_board(read_entries(PROJECT, suites), suites)
    return {each.suite.id: each for group in boards.values() for each in group if each.entry}


@pytest.mark.parametrize("name", ENTERED)
def test_it_is_ranked_without_its_weights(name, standings):
    own = standings[name]
    assert re.search(r"/[0-9a-f]{40}/", own.entry.manifest.source.url)
    assert not own.unranked
    assert 0 <= own.proven <= own.robust_accuracy < own.defense.clean_accuracy


@pytest.mark.parametrize("name", ENTERED)
def test_its_clean_accuracy_is_that_under_onnxruntime(name, standings, data_dir):
    rows = csv.DictReader((data_dir / "onnx" / "models.csv").read_text().splitlines())
    own = standings[name]
    (row,) = (row for row in rows if row["sha256"] == own.entry.manifest.files["model.onnx"].sha256)
    assert own.entry.manifest.source.url.endswith(f"/{row['repo']}/{row['commit']}/{row['path']}")
    assert 100 * own.defense.clean_accuracy == pytest.approx(float(row["clean_first_1000"]))
