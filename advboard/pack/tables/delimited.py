"""Read CSV, TSV and similar files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection

import pandas as pd

from advboard.pack.tables.columns import header_fit
from advboard.pack.tables.limits import HEAD_ROWS, require_within
from validator.errors import refusal

_DELIMITERS = "\t;,|"
_SAMPLE_CHARACTERS = 100_000
_MARKDOWN_RULE = re.compile(r"^(?=.*--)[ |:-]+$", re.MULTILINE)


def _first_rows(text: str, delimiter: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text[:_SAMPLE_CHARACTERS]), delimiter=delimiter, skipinitialspace=True)
    return [row for _, row in zip(range(HEAD_ROWS), (row for row in reader if row), strict=False)]


def _fit(rows: list[list[str]], expect: Collection[str]) -> tuple[int, int]:
    """Rate a delimiter by how many expected names appear, and how many rows have the same number of cells."""
    split = [row for row in rows if len(row) > 1]
    hits = max((header_fit(row, expect)[0] for row in split), default=0)
    agreeing = max(Counter(len(row) for row in split).values(), default=0)
    return hits, agreeing


def _delimiter(text: str, expect: Collection[str]) -> str:
    """Guess the delimiter. `csv.Sniffer` is not used, because it fails on a title above the header."""
    fits = {delimiter: _fit(_first_rows(text, delimiter), expect) for delimiter in _DELIMITERS}
    return max(_DELIMITERS, key=fits.__getitem__)


def _parse(text: str, delimiter: str, width: int, name: str) -> pd.DataFrame:
    require_within(name, rows=text.count("\n"), columns=width)
    data = io.BytesIO(text.encode())
    options = {"na_filter": False, "skip_blank_lines": False, "skipinitialspace": True, "low_memory": False}
    return pd.read_csv(data, sep=delimiter, header=None, names=range(width), dtype=str, **options)


def read_delimited(text: str, name: str, expect: Collection[str]) -> pd.DataFrame:
    """Read every record as a row of text cells, numbered from 1 as a spreadsheet would show it."""
    if declared := re.match(r'"?sep=([\t;,|: ])"?[,;\t]*\n', text, re.IGNORECASE):
        delimiter, text = declared[1], text[declared.end() - 1 :]
    else:
        delimiter = _delimiter(text, expect)
    if delimiter == "|":
        text = _MARKDOWN_RULE.sub("", text, count=1)
    # One spare column: a row that overflows into it is then reported with the header in view.
    width = max((len(row) for row in _first_rows(text, delimiter)), default=0) + 1
    try:
        grid = _parse(delimiter * (width - 1) + "\n" + text, delimiter, width, name)
    except pd.errors.ParserError as error:
        if ragged := re.search(r"in line (\d+), saw (\d+)", str(error)):
            cause = f"row {int(ragged[1]) - 1} has {ragged[2]} cells, more than the header. Put quotes around a cell"
            raise refusal("ragged-row", f"{name}: {cause} that holds {delimiter!r}.") from None
        raise refusal("damaged-table", f"{name} has a quote that is never closed. Was the file cut short?") from None
    return grid.iloc[1:]
