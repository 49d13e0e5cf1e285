"""Read tables, however they were saved, into one form: a frame of text cells with row numbers.

Importing this package loads pandas, so import it inside the function that reads a table.
"""

from advboard.pack.tables.cells import Unit, booleans, is_missing, numbers, rates, require_decoded, where
from advboard.pack.tables.columns import find_column, require_column
from advboard.pack.tables.read import read_table
from advboard.pack.tables.text import read_document, read_text
from validator.io.public_names import shown
from validator.wording import key

__all__ = [
    "Unit",
    "booleans",
    "find_column",
    "is_missing",
    "key",
    "numbers",
    "rates",
    "read_document",
    "read_table",
    "read_text",
    "require_column",
    "require_decoded",
    "shown",
    "where",
]
