"""The ranking and the pages of a transfer suite."""

import json

import pandas as pd
import pytest

from tests.transfer.conftest import attacked


@pytest.fixture
def entries(board, pack, run):
    """`strong` fools the surrogate most, but `broad` transfers best. `peeker` names a target."""
    pack(attacked(first=60, second=0), "--surrogate", "source", name="strong")
    pack(attacked(first=45, second=30), "--surrogate", "vgg16,source", name="broad")
    pack(attacked(first=60, second=60), "--surrogate", "someone/Twin-Net", name="peeker")
    run("score", "--pending")


def test_the_rank_is_by_the_targets_and_an_entry_that_names_one_has_none(entries, run, suite):
    rows = json.loads(run("table", suite.id, "--format", "json").stdout)
    found = [(row["id"], row["rank"], row["mean_robust_accuracy"], row["surrogate"]) for row in rows]
    assert found == [("broad", 1, 0.375, "source, vgg16"), ("strong", 2, 0.5, "source"), ("peeker", None, 0, "twin")]
    assert [row["attack_success_rate"] for row in rows] == [0.625, 0.5, 1]


@pytest.mark.slow
def test_the_page_has_attacks_by_targets_and_a_filter(entries, board, run, suite):
    run("build", "--out", "site")
    table = pd.read_csv(board / f"site/boards/{suite.id}/success.csv", index_col="name")
    rates = table[["defense.source", "defense.twin", "defense.other"]].to_dict("split")
    assert rates["index"] == ["broad", "strong", "peeker"]
    assert rates["data"] == [[0.75, 0.75, 0.5], [1, 1, 0], [1, 1, 1]]
    page = (board / f"site/boards/{suite.id}.html").read_text()
    assert '<select name="surrogate"' in page and "Unranked: made with access to a target, twin" in page
    assert "Attack success rates" in (board / "site/entries/images/peeker.html").read_text()
