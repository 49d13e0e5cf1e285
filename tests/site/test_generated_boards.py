"""Seeded image boards of every kind, with the corners that break a mean, a share or a chart."""

import itertools

import numpy as np
import pytest

from leaderboard import formats
from leaderboard.labels import distinct_labels
from leaderboard.model import Row
from tests.site.example_board import ABOUT
from tests.site.made_up import write_distances, write_entry, write_suite
from tests.site.page_check import check_pages, non_numbers
from validator.bounds import NORMS, Bound

CORNERS = [(1, 1, 0), (1, 6, 6), (4, 7, 2), (2, 30, 0)]
"""Defenses, images, and images that are misread clean."""


def _write_entry(root, suite, number, random):
    """It fools no image, all, or some. Few names, days and costs make ties."""
    names = [name for name in suite.defenses if random.random() < 0.7] or ["d0"]
    share, images = random.choice([0, 1, 0.5]), suite.datasets["digits"].count
    fooled = {name: np.flatnonzero(random.random(images) < share).tolist() for name in names}
    details = {"name": random.choice(["PGD", "pgd", "Best known"]).item(), "day": int(random.integers(2))}
    details["cost"] = [{}, {"seconds": 0}, {"seconds": 1e-9, "queries": 1e15}][random.integers(3)]
    if suite.minimal:
        sizes = {n: {i: int(random.integers(1, suite.defenses[n].bound.budget + 1)) for i in fooled[n]} for n in names}
        write_distances(root, suite, f"e{number}", sizes, **details)
    else:
        write_entry(root, suite, f"e{number}", fooled, **details)


@pytest.mark.parametrize(("kind", "corner"), list(itertools.product(["fixed", "targeted", "minimal"], range(4))))
@pytest.mark.slow
def test_no_page_of_a_generated_board_shows_a_non_number(tmp_path, kind, corner):
    (defenses, images, wrong), suites = CORNERS[corner], {}
    for count in (0, 1, 2, 5):
        random = np.random.default_rng([corner, count, len(kind)])
        bounds = [Bound(norm, int(random.choice([1, 12, 255]))) for norm in random.permutation(NORMS).tolist()]
        shape = {"defenses": defenses, "images": images, "wrong": wrong, "kind": kind, "bounds": bounds}
        suite = suites[f"s{count}"] = write_suite(tmp_path, f"s{count}", about=ABOUT if count % 2 else None, **shape)
        for number in range(count):
            _write_entry(tmp_path, suite, f"{count}-{number}", random)
    pages = check_pages(tmp_path, "images", suites)
    assert sum(path.startswith("entries/") for path in pages) == 8
    for page in pages.values():
        for write in formats.FORMATS.values() if page.board else ():
            assert not non_numbers(write(page.board))


@pytest.mark.parametrize("text", ["<td>nan%</td>", "range None", '{"y":[Infinity]}', "-inf to 3"])
def test_a_non_number_would_be_found(text):
    assert non_numbers(text) and not non_numbers("linf, Nanjing, info")


@pytest.mark.parametrize("limit", [None, 12, 28])
def test_labels_never_coincide(limit):
    random = np.random.default_rng(0)
    names = ["PGD", "pgd ", "PGD (a)", "PGD (1)", "x" * 40, "x" * 40 + "y", "x" * 20 + "z" + "x" * 30]
    for _ in range(200):
        rows = [
            Row(random.choice(names), {}, random.choice(["a", "b"]), team=random.choice(["", "a", "b"]))
            for _ in range(6)
        ]
        assert len({label.casefold() for label in distinct_labels(rows, limit)}) == len(rows)


def test_a_label_adds_no_more_than_it_needs():
    rows = [Row("PGD", {}, "one", team="A"), Row("PGD", {}, "two", team="A"), Row("FGSM", {}, "three", team="A")]
    assert distinct_labels(rows) == ["PGD (one)", "PGD (two)", "FGSM"]
