"""Read Excel workbooks (.xlsx).

`pandas.read_excel` is not used, because it drops a cell's format, and with it the sign of 45% and the zeros of 007.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.utils.cell import range_boundaries

from advboard.pack.tables.columns import header_fit
from advboard.pack.tables.limits import HEAD_ROWS, require_within
from advboard.pack.tables.records import cell_text
from validator.errors import Refused, refusal

Rows = list[list[str]]

_UNCOMPUTED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def _text(cell: Any) -> str:
    """Return a cell as text. A number keeps all its digits, and its format is used only if it changes the meaning."""
    if type(cell.value) in (int, float):
        if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
            return f"{Decimal(repr(cell.value)) * 100:f}%"
        if re.fullmatch("00+", cell.number_format):
            return cell_text(cell.value).zfill(len(cell.number_format))
    return cell_text(cell.value)


def _rows(sheet: Any, markup: bytes, name: str) -> Rows:
    if formula := _UNCOMPUTED.search(markup):
        cause = f"cell {formula[1].decode()} is a formula with no stored value"
        raise refusal("bad-cell", f"{name}: {cause}. Open the workbook in a spreadsheet and save it again.")
    # Some writers declare a wrong extent.
    sheet.reset_dimensions()
    rows: Rows = []
    width = 0
    for cells in sheet.iter_rows():
        width = max(width, len(cells))
        require_within(name, rows=len(rows) + 1, columns=width)
        rows.append([_text(cell) for cell in cells])
    rows = [row + [""] * (width - len(row)) for row in rows]
    # pandas merges the cells of a repeated index label downward.
    for merged in re.findall(rb'<mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', markup):
        left, top, _, bottom = range_boundaries(merged.decode())
        for row in rows[top:bottom] if left <= width else ():
            row[left - 1] = rows[top - 1][left - 1]
    return rows


def _sheets(data: bytes, name: str) -> dict[str, Rows]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings(action="ignore"):
        if "xl/workbook.xml" not in archive.namelist():
            raise refusal("not-a-table", f"{name} is a zip archive, not an .xlsx workbook. Give the table as CSV.")
        require_within(name, bytes=sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {sheet.title: _rows(sheet, archive.read(sheet._worksheet_path), name) for sheet in visible}


def _fit(rows: Rows, expect: Collection[str]) -> tuple[int, bool]:
    fits = [header_fit(row, expect) for row in rows[:HEAD_ROWS]]
    return max(hits for hits, _ in fits), sum(filled > 1 for _, filled in fits) > 1


def read_workbook(data: bytes, name: str, expect: Collection[str]) -> pd.DataFrame:
    """Read the one sheet that holds the table, as rows of text cells under the sheet's own row numbers."""
    try:
        sheets = {title: rows for title, rows in _sheets(data, name).items() if any(any(row) for row in rows)}
    except Refused:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise.
        raise refusal("damaged-table", f"{name} is a workbook that is cut short or damaged.") from None
    if not sheets:
        raise refusal("empty-table", f"{name} is empty.")
    fits = {title: _fit(rows, expect) for title, rows in sheets.items()}
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        titles = ", ".join(repr(title) for title in best)
        raise refusal("several-sheets", f"{name} has a table on each of the sheets {titles}. Save one as its own file.")
    rows = sheets[best[0]]
    return pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=str)
