"""`pack images --partial`, and the rate on the attacked images alone."""

import json

import numpy as np
import pytest
import torch

from tests.images.forms import picture, write_zip
from tests.images.kit import strongest, unit
from tests.images.linear import CLEAN, nearest_change
from validator.bounds import Bound
from validator.io.arrays import encode_array
from validator.suites.model import read_suite
from validator.tracks.images.result import read_image_result
from validator.tracks.registry import read_manifest, read_result

FIRST, SOME = [0, 1, 2, 3, 4, 5], [17, 3, 4, 5, 9]


def npz(path, **arrays):
    with path.open("wb") as stream:
        np.savez(stream, **arrays)


def pictures(name):
    return lambda path, x, rows: write_zip(path, [(name(r), picture(a)) for a, r in zip(x, rows, strict=True)])


def saved(build):
    return lambda path, x, rows: torch.save(build(torch.from_numpy(unit(x)), rows), path)


PARTS = {
    "the first": (FIRST, lambda path, x, rows: npz(path, adv=unit(x))),
    "the first in batches": (FIRST, saved(lambda x, rows: list(x.split(2)))),
    "the first, counted from 1": (FIRST, pictures(lambda row: f"{row + 1}.png")),
    "the first, with ids of their own": (FIRST, pictures(lambda row: f"val_{5000 + 7 * row}.png")),
    "indices": (SOME, lambda path, x, rows: npz(path, adv=x, indices=rows)),
    "indices from nonzero": (SOME, saved(lambda x, rows: {"adv_inputs": x, "indices": torch.tensor(rows)[:, None]})),
    "indices in a list": (SOME, saved(lambda x, rows: {"run": {"x": list(x), "idx": rows}})),
    "indices as NumPy scalars": (SOME, saved(lambda x, rows: {"x": x, "indices": list(np.array(rows))})),
    "numbered pictures": (SOME, pictures(lambda row: f"{row:04}.png")),
    "numbered pictures with labels": (SOME, pictures(lambda row: f"label{row * 3 % 10}_idx{row}.png")),
    "one image": ([0], lambda path, x, rows: npz(path, adv=x[0])),
}


@pytest.mark.parametrize("form", PARTS)
def test_missing_images_are_left_clean(colour, form):
    rows, write = PARTS[form]
    write(path := colour.path(), colour.adv[rows], rows)
    assert "--partial" in colour.refuse(path, "wrong-count")
    outcome, expected = colour.pack(path, "--partial"), colour.clean.copy()
    expected[rows] = colour.adv[rows]
    assert np.array_equal(outcome.images(), expected) and f"left {20 - len(rows)} images of 20 clean" in outcome.text
    assert outcome.manifest["images"]["attacked"] == {"plain": {6: "0-5", 5: "3-5,9,17", 1: "0"}[len(rows)]}


@pytest.mark.filterwarnings("error")
def test_an_image_that_is_all_nan_failed_and_counts_as_attacked(colour):
    values, expected = unit(colour.adv), colour.adv
    values[SOME], expected[SOME] = np.nan, colour.clean[SOME]
    assert "--partial" in colour.refuse(values, "not-finite")
    outcome = colour.pack(values, "--partial")
    assert np.array_equal(outcome.images(), expected) and "5 of them for being all NaN" in outcome.text
    assert outcome.manifest["images"]["attacked"] == {"plain": "0-19"}
    values[11, 0, 0, 0] = np.nan
    assert "in image 11." in colour.refuse(values, "not-finite", "--partial")
    colour.refuse(values * np.nan, "not-finite", "--partial")


@pytest.mark.parametrize(
    ("indices", "said"),
    [
        ([1, 2], "2 int64 values"),
        ([1, 2, 20], "to 20"),
        ([-1, 2, 3], "-1"),
        ([2, 1, 2], "repeats 2"),
        ([0.5] * 3, "float"),
    ],
)
def test_indices_that_place_nothing(colour, indices, said):
    npz(path := colour.path(), adv=colour.adv[:3], indices=indices)
    assert said in colour.refuse(path, "bad-indices", "--partial")


def test_faults_are_still_refused_and_name_the_image_s_own_place(colour):
    assert "`indices`" in colour.refuse(colour.adv[SOME], "reordered", "--partial")
    for count in (0, 21):
        colour.refuse(np.resize(colour.adv, (count, 12, 12, 3)), "wrong-count", "--partial")
    images = colour.adv
    images[9] = strongest(colour.clean, 9)[9]
    npz(path := colour.path(), adv=images[SOME], indices=SOME)
    assert "Image 9," in colour.refuse(path, "over-budget", "--partial")


@pytest.mark.parametrize("rows", [FIRST, SOME])
def test_a_list_over_epsilons_is_not_joined_like_batches(colour, rows):
    sets = [torch.from_numpy(strongest(colour.clean, levels)[rows]) for levels in (16, 8)]
    torch.save({"advs": sets} | ({"indices": rows} if rows is SOME else {}), path := colour.path())
    assert np.array_equal(colour.pack(path, "--partial").images()[rows], colour.adv[rows])


def test_an_image_that_is_wrong_when_clean_never_counts_for_the_defense(linear):
    bench = linear({"plain": Bound("linf", 3)})
    suite = json.loads((bench.suite / "suite.json").read_text())
    suite["defenses"][0] |= {"rejects": True, "clean": encode_array(np.int16([[0] * 4 + [-1] * 4]))}
    (bench.suite / "suite.json").write_text(json.dumps(suite))
    printed = bench.score(bench.pack(CLEAN).out).stdout
    assert ["plain", "50.0%", "50.0%"] in map(str.split, printed.splitlines()) and "Without the cap" not in printed


def test_score_gives_the_rate_on_the_attacked_images_alone(linear):
    bench, rows = linear({"plain": Bound("linf", 3)}), [1, 3, 4, 7]
    npz(path := bench.path(), adv=(CLEAN + 3 * np.sign(nearest_change("linf")))[rows], indices=rows)
    out = bench.pack(path, "--partial").out
    lines = [line.split() for line in bench.score(out).stdout.splitlines()]
    assert ["plain", "100.0%", "62.5%"] in lines and ["plain", "4", "100.0%", "25.0%"] in lines
    result = json.loads((out / "result.json").read_text())
    assert result["defenses"]["plain"]["attacked"]["robust_accuracy"] == 0.25
    result["defenses"]["plain"]["attacked"]["robust_accuracy"] = 0.0
    (out / "result.json").write_text(json.dumps(result))
    read_back = read_image_result(read_result(out), read_manifest(out), read_suite(bench.suite), out)
    assert read_back.part_scores["plain"].robust_accuracy == 0.25
