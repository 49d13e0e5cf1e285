"""Parse text cells into values. Each distinct cell is parsed once, so a million rows cost little."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Literal

import numpy as np
import numpy.typing as npt
import pandas as pd

from validator.errors import Refused, refusal
from validator.io.decoding import MARK, wrong_encoding
from validator.io.public_names import shown

Unit = Literal["percent", "fraction"]
Floats = npt.NDArray[np.float64]

MISSING = frozenset({"", "-", "--", "–", "—", "n/a", "n.a.", "na", "#n/a", "<na>", "nan", "null", "none", "\\n"})
_TRUE = frozenset({"true", "t", "yes", "y", "wahr", "vrai", "verdadero", "✓", "✔"})
_FALSE = frozenset({"false", "f", "no", "n", "falsch", "faux", "falso", "✗", "✘"})
_PLAIN = re.compile(r"[+-]?(\d{1,40}\.?\d{0,60}|\.\d{1,60})(e[+-]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ ,.'’])\d{3}(\1\d{3})*([.,]\d+)?")


def source(cells: pd.DataFrame | pd.Series) -> str:
    """The name of the file that the cells were read from."""
    return str(cells.attrs.get("source", "The table"))


def where(column: pd.Series, position: int) -> str:
    """Describe the cell at a position (from 0) in a column, as in `trials.csv, row 7, column 'success'`."""
    return f"{source(column)}, row {column.index[position]}, column {shown(str(column.name))}"


def require_decoded(column: pd.Series) -> None:
    """Refuse a column that has bytes which did not decode. Call it only for the columns that are used."""
    if (marked := column.str.contains(MARK.pattern).to_numpy(dtype=bool)).any():
        raise wrong_encoding(where(column, int(marked.argmax())))


def is_missing(column: pd.Series) -> npt.NDArray[np.bool_]:
    """Return which cells are empty or hold a mark such as `-` or `n/a`. Do not use it for ids: `NA` is a valid id."""
    return np.asarray(column.str.lower().isin(MISSING), dtype=bool)


def _bad_cells(column: pd.Series, bad: npt.NDArray[np.bool_], wanted: str) -> Refused:
    require_decoded(column)
    first, count = int(bad.argmax()), int(bad.sum())
    others = f" {count:,} cells of this column have such a fault." if count > 1 else ""
    return refusal("bad-cell", f"{where(column, first)}: {shown(column.iloc[first])} is not {wanted}.{others}")


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower().replace("−", "-")


def _parse(column: pd.Series, parse: Callable[[str], float | None], wanted: str) -> Floats:
    """Parse a column with `parse`, which gets a lower-case cell and returns None if the cell is bad."""
    codes, cells = pd.factorize(column)
    values = [math.nan if cell in MISSING else parse(cell) for cell in map(_plain, cells.tolist())]
    if None in values:
        raise _bad_cells(column, np.array([value is None for value in values])[codes], wanted)
    return np.asarray(np.array(values, dtype=np.float64)[codes])


def _number(cell: str, grouping: bool = False) -> float | None:
    digits = cell.removesuffix("%").removesuffix("\\").rstrip()
    if (match := _GROUPED.fullmatch(digits)) and (match[2] or match[3] or match[1] not in ",." or grouping):
        if match[3] and match[3][0] == match[1]:
            return None
        digits = digits.replace(match[1], "")
    digits = digits.replace(",", ".")
    if not _PLAIN.fullmatch(digits):
        return None
    # Decimal, so that 45.2% and 0.452 give the same float.
    value = float(Decimal(digits) / 100 if cell.endswith("%") else digits)
    return value if math.isfinite(value) else None


def _boolean(cell: str) -> float | None:
    if cell in _TRUE or cell in _FALSE:
        return float(cell in _TRUE)
    value = _number(cell)
    return abs(value) if value is not None and value in (0, 1) else None


def meaning(cell: str) -> float | str:
    """Return the value that options such as `--harmful` compare, so that `1`, `1.0` and `True` are equal."""
    plain = _plain(cell).strip()
    return next((value for parse in (_boolean, _number) if (value := parse(plain)) is not None), plain)


def booleans(column: pd.Series) -> Floats:
    """Parse each cell as 1.0 or 0.0, or as NaN if it is missing."""
    return _parse(column, _boolean, "one of 1/0, true/false or yes/no")


def numbers(column: pd.Series, *, whole: bool = False, or_boolean: bool = False) -> Floats:
    """Parse each cell as a finite number, or as NaN if it is missing.

    `45.2%` is 0.452, and a decimal comma is read as a point. With `whole`, the numbers are counts: `1,000` is a
    thousand, and a fraction is refused.
    """

    def parse(cell: str) -> float | None:
        if or_boolean and (flag := _boolean(cell)) is not None:
            return flag
        value = _number(cell, grouping=whole)
        return None if whole and value is not None and not value.is_integer() else value

    return _parse(column, parse, "a whole number" if whole else "a number")


def _marked(column: pd.Series) -> npt.NDArray[np.bool_]:
    return np.asarray(column.str.endswith(("%", "％")), dtype=bool)


def _infer_unit(bare: Floats, any_marked: bool, name: str, option: str) -> Unit:
    if (bare > 1).any() or not (bare > 0).any():
        return "percent"
    cause = "every rate with no % sign is at most 1" if any_marked else "every rate is at most 1"
    raise refusal(
        "ambiguous-unit",
        f"{name}: {cause}, so they could be fractions or percentages. Pass {option} fraction or {option} percent.",
    )


def rates(frame: pd.DataFrame, columns: Sequence[str], unit: Unit | None = None, option: str = "--unit") -> Floats:
    """Parse the columns as fractions, of shape (rows, columns), with NaN where a cell is missing.

    A % sign in a cell or in its column's name settles the unit. `unit` is for the other cells. If it is None, any value
    above 1 makes them all percentages, and otherwise the refusal asks for `option`.
    """
    values = np.column_stack([numbers(frame[column]) for column in columns])
    marked = np.column_stack([_marked(frame[column]) for column in columns])
    titled = np.array(["%" in column for column in columns])
    unit = unit or _infer_unit(values[~marked & ~titled], bool(marked.any()), source(frame), option)
    percent = ~marked & (titled | (unit == "percent"))
    values[percent] = [float(Decimal(repr(value)) / 100) for value in values[percent].tolist()]
    for column, found in zip(columns, values.T, strict=True):
        if (outside := (found < 0) | (found > 1)).any():
            raise _bad_cells(frame[column], outside, "a rate from 0 to 1" if unit == "fraction" else "from 0 to 100%")
    return values
