"""A defense that is submitted after a transfer attack was uploaded is run on that attack's images."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.submitted_defenses.graphs import model, node, saved
from tests.transfer.conftest import attacked

pytestmark = pytest.mark.slow

NOTHING = "small-transfer-identity"
LONG_AGO, FAR_AHEAD = "2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z"


def result(board, name):
    return json.loads((board / "submissions/images" / name / "result.json").read_text())


def rows(run, suite):
    return {row["id"]: row for row in run("table", suite.id, "--json").json}


@pytest.fixture
def arrived(board, pack, run, suite, tmp_path_factory):
    """A merged defense that reads the second pixel. `early` flips that in 15 of 60 images, and `late` in all."""
    pack(attacked(second=15), "--surrogate", "source", name="early")
    pack(attacked(second=60), "--surrogate", "source", name="late")
    run("attack", suite.id, "--method", "identity", "--out", board / "submissions/images" / NOTHING)
    run("score", "--pending")
    (board / "submissions/images" / NOTHING / "all.safetensors").unlink()
    for name, time in (("early", LONG_AGO), ("late", FAR_AHEAD)):
        stored = result(board, name) | {"accepted_at": time}
        (board / "submissions/images" / name / "result.json").write_text(json.dumps(stored))
    weights = np.zeros((192, 2))
    weights[1] = -255, 255
    nodes = [node("Flatten", ["x"], ["flat"]), node("Gemm", ["flat", "weights", "bias"], ["y"])]
    net = model(nodes, {"weights": weights, "bias": np.array([127.5, -127.5])})
    file = saved(net, tmp_path_factory.mktemp("net"))
    run("pack", "defense", file, "--on", suite.id, "--name", "New", "--out", board / "submissions/defenses/new")


def test_only_earlier_entries_and_references_are_scored_and_no_rank_moves(arrived, board, run, suite):
    before, ranked = result(board, "early"), rows(run, suite)
    run("score", "--pending")
    found = rows(run, suite)
    rates = {name: row["later_success_rate"] for name, row in found.items()}
    assert rates == {"late": None, "early": 0.25, NOTHING: 0}
    assert found["early"]["later_reference_rate"] == 0
    assert [(name, row["rank"]) for name, row in found.items()] == [(name, row["rank"]) for name, row in ranked.items()]
    after = result(board, "early")
    assert list(after["later"]) == ["new"]
    assert all(after[key] == before[key] for key in ("summary", "seed", "scored_at", "accepted_at"))
    assert "Nothing is pending" in run("score", "--pending").output

    run("score", board / "submissions/images/early")
    assert rows(run, suite)["early"]["later_success_rate"] == 0.25
    run("build", "--out", "site")
    table = pd.read_csv(board / f"site/boards/{suite.id}/later.csv", index_col="name")
    assert table["defense.new"].to_dict() == {"early": 0.25, "No attack": 0}
    assert "is the figure to trust" in (board / f"site/boards/{suite.id}.html").read_text()

    run("withdraw", "defenses/new", "--reason", "A mistake.")
    assert rows(run, suite)["early"]["later_success_rate"] is None


def test_shards_share_that_work(arrived, run, suite):
    run("score", "--pending", "--make", "1/1")
    for index in (1, 2):
        run("score", "--pending", "--seed", 1, "--shard", f"{index}/2")
    run("score", "--pending", "--merge", "shards", "--partial")
    found = rows(run, suite)
    assert (found["early"]["later_success_rate"], found[NOTHING]["later_success_rate"]) == (0.25, 0)
