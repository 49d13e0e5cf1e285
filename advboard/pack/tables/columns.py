"""Find a table's header, and find a column however its name is spelled."""

from collections.abc import Collection, Sequence

import pandas as pd

from advboard.pack.tables.cells import source
from validator.errors import refusal
from validator.io.public_names import shown
from validator.wording import key


def header_fit(row: Sequence[str], expect: Collection[str]) -> tuple[int, int]:
    """Return how many expected names a row holds, and how many of its cells are filled."""
    return len({key(cell) for cell in row if len(cell) < 100} & set(expect)), sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Sequence[str]], expect: Collection[str]) -> int:
    """Return the position of the header among a table's first rows. `expect` holds the keys of expected names.

    The header is the first row that names an expected column and is about as wide as the table, which a title is not.
    """
    fits = [header_fit(row, expect) for row in rows]
    widest = max(filled for _, filled in fits)
    wide = [at for at, (_, filled) in enumerate(fits) if 2 * filled > widest]
    if not wide:
        return 0
    # Over an index or over row labels, a header has one empty cell.
    named = [at for at, (hits, filled) in enumerate(fits) if hits and 2 * (filled + 1) > widest]
    # One expected name, below a row that is just as full, is more likely a cell's value than a header.
    if named and (widest == 1 or named[0] <= wide[0] or fits[named[0]][1] > fits[wide[0]][1] or fits[named[0]][0] > 1):
        return max(named, key=lambda at: fits[at][0])
    for at in range(wide[0] + 1):
        if fits[at][1] and fits[at][1] + (not rows[at][0].strip()) >= widest:
            return at
    return wide[0]


def find_column(frame: pd.DataFrame, *names: str) -> str | None:
    """Return the first of `names` that the frame has as a column, in the frame's own spelling."""
    for name in names:
        found = [str(column) for column in frame.columns if key(column) == key(name)]
        if len(found) > 1:
            both = " and ".join(shown(column) for column in found)
            raise refusal("repeated-column", f"{source(frame)} has the columns {both}, which mean the same. Keep one.")
        if found:
            return found[0]
    return None


def require_column(frame: pd.DataFrame, *names: str) -> str:
    if (found := find_column(frame, *names)) is None:
        present = ", ".join(shown(column) for column in frame.columns[:12])
        raise refusal("missing-column", f"{source(frame)} needs a column named '{names[0]}'. It has: {present}.")
    return found
