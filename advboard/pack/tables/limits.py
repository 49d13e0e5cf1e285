"""Limits on the size of a table. Each is compared with a declared or counted size before the cells are read."""

from validator.errors import refusal

MAX_BYTES = 2**30
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000

# A title and notes may stand above the header, within this many rows.
HEAD_ROWS = 30


def require_within(name: str, **sizes: int) -> None:
    """Refuse a table that is too large. `sizes` may have the keys bytes, rows and columns."""
    sizes["cells"] = sizes.get("rows", 0) * sizes.get("columns", 0)
    for unit, limit in (("bytes", MAX_BYTES), ("rows", MAX_ROWS), ("columns", MAX_COLUMNS), ("cells", MAX_CELLS)):
        if sizes.get(unit, 0) > limit:
            raise refusal(
                "too-large",
                f"{name} holds {sizes[unit]:,} {unit}; the limit is {limit:,}. Keep only the columns that are needed.",
            )
