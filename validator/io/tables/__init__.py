"""Tables as people and their tools save them, read into one form: a frame of text cells with row numbers.

Importing this package loads pandas, so import it inside the function that reads a table.
"""

from validator.io.tables.cells import Unit, booleans, is_missing, numbers, rates, require_decoded, shown, where
from validator.io.tables.columns import find_column, key, require_column
from validator.io.tables.read import read_table
from validator.io.tables.text import read_document, read_text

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
