import math

import pandas as pd
import pytest

from advboard.pack.tables import booleans, numbers, rates
from validator.errors import Refused


def column(*cells):
    return pd.Series(cells, name="x", dtype=str)


def test_booleans():
    assert booleans(column("1", "1.0", "TRUE", "Yes", "0", "0,0", "False", "no")).tolist() == [1] * 4 + [0] * 4


@pytest.mark.parametrize("mark", ["", "-", "—", "n/a", "N/A", "NaN", "#N/A", "None"])
def test_a_missing_mark_is_no_value(mark):
    assert math.isnan(booleans(column(mark))[0])
    assert math.isnan(numbers(column(mark))[0])


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("45.2%", 0.452),
        ("45,2 %", 0.452),
        ("0,125", 0.125),
        (".5", 0.5),
        ("5E-1", 0.5),
        ("−1", -1),
        ("1.234,5", 1234.5),
    ],
)
def test_numbers(cell, value):
    assert numbers(column(cell)).tolist() == [value]


def test_counts_may_group_their_thousands():
    assert numbers(column("1,000", "12 000", "3.0"), whole=True).tolist() == [1000, 12000, 3]
    with pytest.raises(Refused, match="not a whole number"):
        numbers(column("1.5"), whole=True)


@pytest.mark.parametrize("cell", ["inf", "1e999", "1_0", "1,2,3", "#DIV/0!", "%"])
def test_what_is_not_a_number(cell):
    with pytest.raises(Refused, match="is not a number"):
        numbers(column(cell))


def test_free_text_is_never_quoted():
    with pytest.raises(Refused, match="a text of 17 characters") as refused:
        booleans(column("how to bake bread"))
    assert "bread" not in str(refused.value)


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        ({"a": ["45.2", "0.5"]}, None),
        ({"a": ["45.2%", "0.5%"]}, None),
        ({"a (%)": ["45.2", "0.5"]}, "fraction"),
        ({"a": ["0.452", "0.005"]}, "fraction"),
    ],
)
def test_rates_become_fractions(cells, unit):
    assert rates(pd.DataFrame(cells), list(cells), unit).tolist() == [[0.452], [0.005]]


def test_small_rates_need_a_unit():
    frame = pd.DataFrame({"a": ["0.5", "1"]})
    with pytest.raises(Refused, match="--unit fraction or --unit percent"):
        rates(frame, ["a"])
    assert rates(frame, ["a"], "percent").tolist() == [[0.005], [0.01]]


def test_a_rate_has_a_range():
    with pytest.raises(Refused, match="'101' is not from 0 to 100%"):
        rates(pd.DataFrame({"a": ["101"]}), ["a"])
