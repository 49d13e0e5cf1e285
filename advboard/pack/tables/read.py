"""Read a table of any supported format, and tidy its cells and its header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from advboard.pack.tables.columns import find_header
from advboard.pack.tables.delimited import read_delimited
from advboard.pack.tables.limits import HEAD_ROWS
from advboard.pack.tables.promptfoo import refuse_export_header
from advboard.pack.tables.records import is_json, parse_documents, read_records
from advboard.pack.tables.text import PARQUET, XLSX, decode, read_bytes
from validator.errors import refusal
from validator.io.public_names import shown
from validator.wording import key

_SPACES = " \t\n\r\xa0\u2009\u202f\u3000\u200b\ufeff"
_COMBINING = "[\u0300-\u036f\u1100-\u11ff\u3099\u309a]"
_NO_NAME = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)


def _plain(column: pd.Series) -> pd.Series:
    """Strip the cells and compose their accents, which macOS stores apart from their letters."""
    column = column.fillna("").astype(str).str.strip(_SPACES)
    return column.str.normalize("NFC") if column.str.contains(_COMBINING).any() else column


def _strip(frame: pd.DataFrame) -> pd.DataFrame:
    """Remove stray spaces and empty rows, and number the columns from 0."""
    columns = {at: _plain(frame.iloc[:, at]) for at in range(frame.shape[1])}
    cells = pd.DataFrame(columns, index=frame.index)
    return cells[(cells != "").any(axis="columns")]


def _split_header(grid: pd.DataFrame, name: str, expect: Collection[str]) -> tuple[list[str], pd.DataFrame]:
    grid = _strip(grid)
    if grid.empty:
        raise refusal("empty-table", f"{name} is empty.")
    at = find_header(grid.head(HEAD_ROWS).to_numpy().tolist(), expect)
    header, body = grid.iloc[at].tolist(), grid.iloc[at + 1 :]
    # Files that were joined end to end repeat their header.
    first = next(column for column, cell in enumerate(header) if cell)
    alike = body[body[first] == header[first]]
    body = body.drop(alike.index[(alike == header).all(axis="columns")]) if len(alike) else body
    last = max(column for column, cell in enumerate(header) if cell)
    if (over := (body.iloc[:, last + 1 :] != "").any(axis="columns")).any():
        raise refusal(
            "ragged-row",
            f"{name}: row {over.idxmax()} has more cells than the header in row {grid.index[at]}. "
            "Name every column, and put quotes around a cell that holds the delimiter, such as a decimal comma.",
        )
    return header, body


def _is_counter(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"\d*").all())


def _named(header: Iterable[str], body: pd.DataFrame, name: str) -> pd.DataFrame:
    """Drop a pandas index, and call any other column with no name `unnamed`, `unnamed 2` and so on."""
    titles: dict[int, str] = {}
    unnamed = 0
    for at, cell in enumerate(header):
        title = " ".join(unicodedata.normalize("NFC", cell).strip(_SPACES).split())
        if not _NO_NAME.fullmatch(title):
            titles[at] = title
        elif not _is_counter(body[at]):
            unnamed += 1
            titles[at] = "unnamed" if unnamed == 1 else f"unnamed {unnamed}"
    counts = Counter(title.casefold() for title in titles.values())
    if repeated := [title for title in titles.values() if counts[title.casefold()] > 1]:
        refuse_export_header(repeated, name)  # It repeats its columns for each provider.
        raise refusal("repeated-column", f"{name} has more than one column named {shown(repeated[0])}. Keep one.")
    frame = body[list(titles)].set_axis(list(titles.values()), axis="columns")
    return frame[(frame != "").any(axis="columns")]


def _read(data: bytes, name: str, expect: Collection[str]) -> tuple[list[str], pd.DataFrame]:
    if data.startswith(XLSX):
        from advboard.pack.tables.workbook import read_workbook

        return _split_header(read_workbook(data, name, expect), name, expect)
    if data.startswith(PARQUET):
        from advboard.pack.tables.parquet import read_parquet

        frame = read_parquet(data, name)
    elif is_json(text := decode(data, name), name):
        frame = read_records(parse_documents(text, name), name, expect)
    else:
        return _split_header(read_delimited(text, name, expect), name, expect)
    return list(frame.columns), _strip(frame)


def read_table(path: Path, *, expect: Iterable[str] = (), documents: list[Any] | None = None) -> pd.DataFrame:
    """Read CSV, TSV, JSON, JSON Lines, Parquet or xlsx. The format is found from the content.

    Every cell is text with no stray spaces, or "" if it is empty, so an id such as `007` or `NA` is kept as it is. The
    index holds the row numbers that the file's author sees. `expect` names columns that the table may have. They help
    to find the delimiter, the sheet and the header, and none is required. A caller that has already parsed the file's
    JSON passes it as `documents`.
    """
    name, keys = str(path), {key(column) for column in expect}
    if documents is None:
        frame = _named(*_read(read_bytes(path), name, keys), name)
    else:
        frame = read_records(documents, name, keys)
        frame = _named(list(frame.columns), _strip(frame), name)
    if frame.empty:
        raise refusal("empty-table", f"{name} has no rows below its header.")
    frame.attrs["source"] = name
    return frame
