"""Read Parquet files."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from advboard.pack.tables.limits import require_within
from advboard.pack.tables.records import cell_text
from validator.errors import refusal


def _text(column: pa.ChunkedArray, name: str) -> pd.Series:
    if pa.types.is_nested(column.type):
        return pd.Series([cell_text(value) for value in column.to_pylist()], dtype=str)
    if pa.types.is_dictionary(column.type):
        # A few stored values can stand for gigabytes of cells.
        sizes = (chunk.dictionary.nbytes * len(chunk) // max(len(chunk.dictionary), 1) for chunk in column.chunks)
        require_within(name, bytes=sum(sizes))
    return column.cast(pa.large_string()).fill_null("").to_pandas()


def read_parquet(data: bytes, name: str) -> pd.DataFrame:
    """Read the table as text cells under its own column names, with rows numbered from 1."""
    try:
        meta = pq.read_metadata(pa.BufferReader(data))
        inflated = sum(meta.row_group(group).total_byte_size for group in range(meta.num_row_groups))
        require_within(name, bytes=inflated, rows=meta.num_rows, columns=meta.num_columns)
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=range(meta.num_columns)).read()
        cells = {at: _text(column, name) for at, column in enumerate(table.columns)}
    except (pa.ArrowException, OSError, ValueError):
        raise refusal("damaged-table", f"{name} is a Parquet file that is cut short or damaged.") from None
    frame = pd.DataFrame(cells).set_axis(table.column_names, axis="columns")
    frame.index += 1
    return frame
