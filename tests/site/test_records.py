"""Each image's status and record, and entries that are put together from others, on made-up results."""

import csv
import json

import pytest

import advboard
from tests.site.made_up import prove, write_distances, write_entry, write_suite
from tests.site.page_check import check_pages, text_of
from validator.bounds import Bound
from validator.records.entry import MANIFEST, Reference
from validator.tracks.registry import read_manifest


@pytest.fixture
def suite(tmp_path):
    """d0 is randomized. Each defense is wrong on the last two of 20 clean images."""
    return write_suite(tmp_path, defenses=3, images=20, wrong=2)


@pytest.fixture
def records(run, tmp_path):
    return lambda name="d2": run("records", "made-up-v1", "--defense", name, "--root", tmp_path, "--json").json


@pytest.fixture
def table(run, tmp_path):
    return lambda: {row["id"]: row for row in run("table", "made-up-v1", "--root", tmp_path, "--json").json}


def test_each_image_has_one_status_and_the_first_entry_holds_its_record(run, tmp_path, suite, records):
    write_entry(tmp_path, suite, "z-first", {"d2": [0, 1, 19]}, day=0)
    write_entry(tmp_path, suite, "a-second", {"d2": [1, 2]}, day=1)
    prove(suite, "d2", range(3, 15))
    rows = records()
    assert [row["status"] for row in rows] == ["broken"] * 3 + ["proven"] * 12 + ["open"] * 3 + ["wrong"] * 2
    assert [row["holder"] for row in rows] == ["z-first", "z-first", "a-second", *[None] * 17]
    assert rows[12] == {"defense": "d2", "image": 12, "label": 2, "status": "proven", "distance": None, "holder": None}

    frame = advboard.load_suite(suite.id, tmp_path).records("d2")
    assert json.loads(frame.to_json(orient="records")) == rows
    whole = run("records", suite.id, "--root", tmp_path, "--format", "csv")
    assert [row["defense"] for row in csv.DictReader(whole.stdout.splitlines())] == ["d1"] * 20 + ["d2"] * 20
    assert "left out: d0 is randomized" in whole.stderr
    assert "d2: 2 wrong, 3 broken, 12 proven, 3 open" in run("records", suite.id, "--root", tmp_path).stdout
    assert "[no-records]" in run("records", suite.id, "--defense", "d0", "--root", tmp_path, code=1).stderr


def test_a_minimal_suite_gives_each_records_distance(tmp_path, records):
    suite = write_suite(tmp_path, defenses=1, images=6, wrong=1, kind="minimal", bounds=[Bound("linf", 10)])
    write_distances(tmp_path, suite, "first", {"d0": {0: 4, 1: 4, 2: 10}}, day=0)
    write_distances(tmp_path, suite, "second", {"d0": {0: 4, 1: 3}}, day=1)
    assert [(row["status"], row["distance"], row["holder"]) for row in records("d0")] == [
        ("broken", 4 / 255, "first"),
        ("broken", 3 / 255, "second"),
        ("broken", 10 / 255, "first"),
        *[("open", None, None)] * 2,
        ("wrong", None, None),
    ]


def test_records_without_a_leaderboard_come_with_a_warning(run, tmp_path, suite):
    assert "[not-a-board]" in run("records", suite.id, "--root", tmp_path).stderr
    with pytest.warns(UserWarning, match="no submissions folder"):
        advboard.load_suite(suite.id, tmp_path).records("d2")


def test_one_false_proof_drops_all_of_a_defenses_even_after_a_withdrawal(tmp_path, suite, records):
    prove(suite, "d2", range(10))
    folder = write_entry(tmp_path, suite, "refutes", {"d2": [0]})
    assert [row["status"] for row in records()[:18]] == ["broken"] + ["open"] * 17
    page = check_pages(tmp_path, "images", {suite.id: suite})["defenses/made-up-v1/d2.html"]
    assert "so all were dropped" in text_of(page)
    read_manifest(folder).replace(withdrawn="A mistake.").write(folder / MANIFEST)
    assert [row["status"] for row in records()[:18]] == ["open"] * 18


@pytest.mark.parametrize(("copied", "rank"), [(3, 1), (4, None)])
def test_an_entry_with_more_than_a_fifth_of_others_images_is_combined(tmp_path, suite, table, copied, rank):
    write_entry(tmp_path, suite, "original", {"d2": range(10)}, day=0, maintainers=["alice"])
    taken = dict.fromkeys(range(copied), "original")
    write_entry(tmp_path, suite, "later", {"d2": range(15)}, day=1, maintainers=["bob"], copies=taken)
    rows = table()
    assert (rows["later"]["rank"], rows["later"]["records"], rows["original"]["records"]) == (rank, 5, 10)
    assert rows["later"]["unranked"] == (None if rank else "combined from the images of original")
    assert rows["original"]["rank"] == (2 if rank else 1)


@pytest.mark.parametrize(
    ("first", "second", "combined"),
    [
        ({"maintainers": ["Alice"]}, {"maintainers": ["alice", "bob"]}, False),
        ({"team": "Lab"}, {"team": "Lab"}, False),
        ({"team": "Lab", "maintainers": ["alice"]}, {"team": "Lab"}, True),
        ({"team": "advboard", "source": Reference(method="pgd", seed=0)}, {"team": "advboard"}, True),
        ({}, {}, True),
    ],
)
def test_a_team_may_build_on_its_own_images(tmp_path, suite, table, first, second, combined):
    write_entry(tmp_path, suite, "first", {"d2": range(10)}, day=0, **first)
    write_entry(tmp_path, suite, "second", {"d2": range(10)}, day=1, copies=dict.fromkeys(range(10), "first"), **second)
    assert bool(table()["second"]["unranked"]) == combined


@pytest.mark.parametrize("case", ["l0", "no hashes"])
def test_what_is_not_compared(tmp_path, table, case):
    suite = write_suite(tmp_path, defenses=3, images=20, wrong=2, bounds=[Bound("l0" if case == "l0" else "l2", 4)])
    path = write_entry(tmp_path, suite, "first", {"d2": range(10)}, day=0) / "result.json"
    if case == "no hashes":
        stored = json.loads(path.read_text())
        del stored["defenses"]["d2"]["image_hashes"]
        path.write_text(json.dumps(stored))
    write_entry(tmp_path, suite, "second", {"d2": range(10)}, day=1, copies=dict.fromkeys(range(10), "first"))
    assert [(row["rank"], row["records"]) for row in table().values()] == [(1, 10), (1, 0)]
