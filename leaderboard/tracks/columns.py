"""Columns that say the same on every row are said once, in a sentence."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from leaderboard.formats import cell_text
from leaderboard.model import EMPTY, Column, Row


def said_once(columns: Sequence[Column], rows: Sequence[Row], keys: Collection[str]) -> tuple[list[Column], list[str]]:
    """The columns, with each of `keys` left to the downloads if no two rows differ in it, and a sentence for each.

    A published row that lacks a cell does not count as differing.
    """
    kept, sentences = [], []
    for column in columns:
        cells = {row.cell(column.key) for row in rows if row.evidence != "published" or row.cell(column.key) != EMPTY}
        if column.key in keys and not column.hidden and len(cells) == 1:
            column, cell = replace(column, hidden=True, filter=False), cells.pop()
            if cell.value is None:
                sentences.append(f"{column.title} is not given for any row.")
            else:
                sentences.append(f"{column.title} on every row: {cell_text(cell, column.kind)}.")
        kept.append(column)
    return kept, sentences
