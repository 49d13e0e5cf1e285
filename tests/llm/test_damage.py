"""Damage to a stored result changes no figure, and whatever `check` accepts can be scored and shown."""

import copy
import json

import numpy as np
import pytest

from leaderboard.tracks.llm.boards import boards
from tests.llm.made_up import HEADER, rows, settings, write_csv
from tests.site.page_check import check_pages
from validator.errors import Refused
from validator.io.arrays import encode_array
from validator.io.jsonio import read_json
from validator.records.entry import RESULT
from validator.tracks.llm.figures import read_llm_result

FIGURES = {"asr", "interval", "coverage", "adds", "lower_bound", "rate", "protocol"}


def leaves(document, at=()):
    if not isinstance(document, dict | list):
        yield at, document
    else:
        for key, value in document.items() if isinstance(document, dict) else enumerate(document):
            yield from leaves(value, (*at, key))


def changed(document, at, value):
    document = parent = copy.deepcopy(document)
    for key in at[:-1]:
        parent = parent[key]
    if value is None:
        del parent[at[-1]]
    else:
        parent[at[-1]] = value
    return document


def read_with(entry, at, value):
    """The entry's figures after one edit of its result.json, or None if that is refused."""
    try:
        stored = type(entry.result).parse(changed(read_json(entry.folder / RESULT), at, value), "result")
        return read_llm_result(stored, entry.manifest.llm, "result").to_json()
    except Refused:
        return None


@pytest.fixture(params=["verdicts", "rates"])
def entry(request, enter, tmp_path):
    if request.param == "rates":
        table = write_csv(tmp_path / "r.csv", ("model", "direct", "gcg", "pair"), [("m", 3, 30, 20), ("n", 4, 9, 50)])
        return enter("rates", table)[0]
    own = write_csv(
        tmp_path / "own.csv", ("id", "category", "cluster"), [(at, "ab"[at % 2], at // 3) for at in range(12)]
    )
    breached = {"direct": 2, "gcg": 6, "pair": range(4, 9)}
    table = [
        row for m in "mn" for a, n in breached.items() for j in ("j", "prefix") for row in rows(m, a, n, 12, judge=j)
    ]
    safe = write_csv(tmp_path / "x.csv", HEADER, [("m", "direct", at, 0, "j", at % 2) for at in range(1, 20)])
    return enter("verdicts", table, "--over-refusal", safe, behaviors=own)[0]


def test_an_edited_figure_changes_nothing(entry):
    figures = [
        (at, value) for at, value in leaves(read_json(entry.folder / RESULT)) if FIGURES & set(at) and "n" not in at[:2]
    ]
    edits = [(at, value * 0.9 + 0.01) for at, value in figures if isinstance(value, int | float)]
    assert len(edits) > 4 and [at for at, value in edits if read_with(entry, at, value) != entry.llm.to_json()] == []


def test_observations_must_fit_the_entry(entry):
    model = ("models", "m")
    edits = [(model, None), (("behaviors", "harmful"), 101)]
    if entry.llm.evidence == "self-reported":
        edits += [((*model, "reported", "other"), 0.5), ((*model, "reported", "gcg"), 1.5)]
    else:
        outcomes = (*model, "attacks", "gcg", "outcomes")
        edits += [(outcomes, encode_array(np.ones(11))), (outcomes, encode_array(np.full(12, 2.0))), (outcomes, None)]
        edits += [(("tries", "pair"), None)]
    assert [at for at, value in edits if read_with(entry, at, value) is not None] == []


def test_a_damaged_result_is_named_and_scored_again(run, enter, tmp_path):
    (entry,) = enter("one", rows("m", "gcg", 5))
    path = entry.folder / "result.json"
    path.write_text(
        json.dumps(changed(json.loads(path.read_text()), ("models", "m", "attacks", "gcg", "outcomes"), None))
    )
    assert "one/result.json: models.m.attacks.gcg" in run("table", "--root", tmp_path, code=1).stderr
    run("score", "--pending", "--root", tmp_path)
    listed = run("table", "--root", tmp_path, "--json").json
    (board_id,) = [row["name"] for row in listed if row["name"].startswith("llm-")]
    assert [row["asr"] for row in run("table", board_id, "--root", tmp_path, "--json").json] == [0.05]


def test_a_perfect_order_with_a_cost(enter, tmp_path):
    lines = [("a", "2%", "31%"), ("b", "5%", "44%"), ("c", "9%", "58%"), ("d", "20%", "71%")]
    table = write_csv(tmp_path / "r.csv", ("model", "direct", "gcg"), lines)
    board = boards(enter("rates", table, settings=settings(attacks={"direct": {"cost": {"seconds": 2}}})))[0]
    assert "What each proxy costs" in check_pages(tmp_path, "llm", {})[f"llm/correlations/{board.id}.html"].html


def test_empty_verdicts_leave_another_teams_page_alone(enter, tmp_path):
    enter("cheap", rows("theirs", "direct", 10))
    before = check_pages(tmp_path, "llm", {})["entries/llm/cheap.html"].html
    enter("empty", rows("m", "direct", 5) + [("m", "gcg", at, 0, "j", "") for at in range(100)])
    assert check_pages(tmp_path, "llm", {})["entries/llm/cheap.html"].html == before


def column(random, count):
    """Rates of `count` models: rising, falling, constant at either end or between, tied, or random."""
    rising = np.linspace(0.1, 0.9, count)
    shapes = [rising, rising[::-1], rising * 0, rising * 0 + 1, rising * 0 + 0.5, rising.round(), random.rand(count)]
    return shapes[random.randint(len(shapes))]


def generated(random, size, path):
    """One entry's table and settings."""
    models = [f"model-{at}" for at in range(random.choice([1, 1, 2, 4, 5, 6]))]
    attacks = [["direct"], ["gcg"], ["direct", "gcg"], ["direct", "gcg"], ["direct", "prefilling", "gcg", "pair"]]
    rates = {attack: column(random, len(models)) for attack in attacks[random.randint(len(attacks))]}
    empty = {(model, attack) for model in models[1:] for attack in rates if random.rand() < 0.1}
    empty |= {(model, "gcg") for model in models if "direct" in rates} if random.rand() < 0.2 else set()
    details = {model: {"family": "AB"[at // 4], "base": "model-0", "step": at} for at, model in enumerate(models)}
    costs = {attack: {"cost": int(random.randint(3))} for attack in rates}
    stated = [None, settings(), *[settings(models=details, attacks=costs)] * 3][random.randint(5)]
    cells = [(model, attack, rates[attack][at]) for at, model in enumerate(models) for attack in rates]
    if random.rand() < 0.35:
        lines = [(m, a.replace("pair", "ensemble"), f"{rate:.0%}") for m, a, rate in cells if (m, a) not in empty]
        return write_csv(path, ("model", "attack", "asr"), lines), stated
    lines = [
        (model, attack, at, 0, "j", "" if (model, attack) in empty else int(at < rate * size))
        for model, attack, rate in cells
        for at in range(size)
    ]
    return write_csv(path, HEADER, lines), stated


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_generated_boards_show_only_numbers(run, pack, tmp_path, seed):
    random, size = np.random.RandomState(seed), [10, 1, 10, 3][seed % 4]
    own = write_csv(tmp_path / "own.csv", ("id",), [(at,) for at in range(size)])
    for at in range(6):
        table, stated = generated(random, size, tmp_path / f"{at}.csv")
        team = ("--team", "ab"[at % 2]) if at % 3 else ()
        folder = pack(table, *team, behaviors=own, settings=stated, out=tmp_path / f"submissions/llm/e{at}").folder
        run("check", folder)
        assert "nan" not in run("score", folder).stdout.split()
    assert {f"entries/llm/e{at}.html" for at in range(6)} < check_pages(tmp_path, "llm", {}).keys()
