"""A column that says the same on every row is replaced by one sentence."""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from leaderboard.formats import cell_text
from leaderboard.model import EMPTY, Cell, Column, Table

AnyTable = TypeVar("AnyTable", bound=Table)


def _shared_cell(table: Table, column: Column) -> Cell | None:
    """Return the cell that all rows have in a column, or None. A published row that lacks it does not count."""
    key = column.key
    cells = {row.cell(key) for row in table.rows if row.evidence != "published" or row.cell(key) != EMPTY}
    return cells.pop() if len(cells) == 1 else None


def said_once(table: AnyTable, keys: Collection[str] | None = None) -> AnyTable:
    """Hide each column of `keys` in which no two rows differ, and say its value in a note. JSON and CSV keep it.

    By default, a table of several rows may lose any column but its first one and its distances.
    """
    if keys is None:
        keys = [column.key for column in table.columns[1:] if column.kind != "distance" and len(table.rows) > 1]
    columns, sentences = [], []
    for column in table.columns:
        if column.key in keys and not column.hidden and (cell := _shared_cell(table, column)):
            column = replace(column, hidden=True, filter=False)
            if cell.value is None:
                sentences.append(f"{column.title} is not given for any row.")
            else:
                sentences.append(f"{column.title} on every row: {cell_text(cell, column.kind)}.")
        columns.append(column)
    return replace(table, columns=columns, notes=[*sentences, *table.notes])
