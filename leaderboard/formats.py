"""A table as text cells, JSON, CSV, Markdown and LaTeX."""

import csv
import io
import json
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from leaderboard import escape, latex
from leaderboard.model import EVIDENCE, Board, Cell, Column, Kind, Rank, Row, Table
from validator.bounds import Bound
from validator.io.jsonio import Json

MISSING = "–"


def fixed(value: float, digits: int) -> str:
    """Round a number for display. A half goes away from zero, on whichever side of it the nearest float lies.

    `advboard.fixed` in site.js rounds in the same way.
    """
    return f"{value + math.copysign(1e-9, value):z,.{digits}f}".replace("-", "−")


def percent(rate: float) -> str:
    return fixed(rate * 100, 1) + "%"


def value_text(value: float | str | None, kind: Kind) -> str:
    if value is None or isinstance(value, str):
        return value or MISSING
    if kind == "rate":
        return percent(value)
    if kind == "points":
        return ("+" if value > 0 else "−" if value < 0 else "") + fixed(abs(value) * 100, 1)
    if kind == "coefficient":
        return fixed(value, 3)
    if kind == "count" or abs(value) >= 999.5:
        return fixed(value, 0)
    text = f"{value * (1 + 1e-12):{'#' if kind == 'distance' else ''}.3g}"
    return text.removesuffix(".").replace("-", "−", value < 0)


def distance_text(bound: Bound, distance: float) -> str:
    """Write a distance as papers do: `6 pixels`, `5/255` or `2.87`."""
    if bound.norm == "l0":
        return "1 pixel" if distance == 1 else f"{distance:g} pixels"
    return f"{distance * 255:g}/255" if bound.norm == "linf" else value_text(distance, "distance")


def interval_text(interval: tuple[float, float], kind: Kind) -> str:
    low, high = (value_text(end, kind).removesuffix("%") for end in interval)
    if kind == "coefficient":
        low, high = (fixed(end, 2) for end in interval)
    return f"{low}–{high}" if kind != "points" and interval[0] >= 0 else f"{low} to {high}"


def range_text(rank: Rank) -> str:
    return "" if rank.low is None else str(rank.low) if rank.low == rank.high else f"{rank.low}–{rank.high}"


def uncertain_range(rank: Rank) -> str:
    """Write the range of a rank only if it holds other ranks too."""
    return "" if rank.low == rank.high else range_text(rank)


def cell_text(cell: Cell, kind: Kind) -> str:
    parts = [
        cell.text or value_text(cell.value, kind),
        f"of {cell.of:,}" if cell.of is not None else "",
        f"({cell.interval_text or interval_text(cell.interval, kind)})" if cell.interval else "",
        f"({cell.note})" if cell.note else "",
    ]
    return " ".join(filter(None, parts))


def grid(table: Table) -> tuple[list[Column], list[list[str]]]:
    """Return the columns and the cells that a person reads, as plain text."""
    columns = [Column("name", table.subject, "text"), *table.shown]
    lines = [[row.name, *(cell_text(row.cell(c.key), c.kind) for c in table.shown)] for row in table.rows]
    if not isinstance(table, Board):
        return columns, lines
    columns = [Column("rank", "Rank", "text"), Column("rank_range", "Range", "text"), *columns]
    if any(row.unranked for row in table.rows) or table.mixes_evidence:
        columns.append(Column("evidence", "Evidence", "text"))
        for row, line in zip(table.rows, lines, strict=True):
            line.append((row.evidence or table.evidence) + (f"; unranked: {row.unranked}" if row.unranked else ""))
    for row, line in zip(table.rows, lines, strict=True):
        line[:0] = [str(row.rank.rank), range_text(row.rank) or MISSING] if row.rank else [MISSING, MISSING]
    return columns, lines


def _standing(row: Row, board: Board) -> Json:
    rank = row.rank
    return {
        "id": row.id or None,
        "team": row.team or None,
        "rank": rank and rank.rank,
        "rank_range": [rank.low, rank.high] if rank and rank.low is not None else None,
        "unranked": row.unranked or None,
        "evidence": row.evidence or board.evidence,
    }


def records(table: Table) -> list[Json]:
    """Return one object for each row. A column `k` may add `k_interval`, `k_of` and `k_note` to every row."""
    found = [{"name": row.name, **(_standing(row, table) if isinstance(table, Board) else {})} for row in table.rows]
    for key in (column.key for column in table.columns):
        cells = [row.cell(key) for row in table.rows]
        parts: dict[str, list[Any]] = {
            f"{key}_interval": [cell.interval and list(cell.interval) for cell in cells],
            f"{key}_of": [cell.of for cell in cells],
            f"{key}_note": [cell.note or None for cell in cells],
        }
        given = {name: values for name, values in parts.items() if values.count(None) < len(values)}
        for name, values in {key: [cell.value for cell in cells], **given}.items():
            for record, value in zip(found, values, strict=True):
                record[name] = value
    return found


def as_json(table: Table) -> str:
    return json.dumps(records(table), indent=2, allow_nan=False) + "\n"


def _flat(record: Json) -> Json:
    flat: Json = {}
    for key, value in record.items():
        if key == "rank_range" or key.endswith("_interval"):
            flat[f"{key}_low"], flat[f"{key}_high"] = value or (None, None)
        else:
            flat[key] = escape.spreadsheet(value) if isinstance(value, str) else value
    return flat


def as_csv(table: Table) -> str:
    """Write the same keys as the JSON has, with each pair split into `_low` and `_high`."""
    lines = [_flat(record) for record in records(table)]
    header = lines[0] if lines else _flat(records(replace(table, rows=[Row("", {})]))[0])
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerows([map(escape.spreadsheet, header), *(line.values() for line in lines)])
    return stream.getvalue()


def as_markdown(table: Table) -> str:
    columns, lines = grid(table)
    rule = [":--" if column.kind == "text" else "--:" for column in columns]
    header, *body = [[escape.markdown(cell) for cell in line] for line in [[c.title for c in columns], *lines]]
    rows = "".join(f"| {' | '.join(line)} |\n" for line in [header, rule, *body])
    if not isinstance(table, Board):
        return rows
    return f"{rows}\n{escape.markdown(table.order)} Evidence: {table.evidence}. {EVIDENCE[table.evidence]}\n"


def as_latex(table: Table) -> str:
    return latex.table_float(table, *grid(table))


FORMATS: dict[str, Callable[[Table], str]] = {
    "json": as_json,
    "csv": as_csv,
    "markdown": as_markdown,
    "latex": as_latex,
}
