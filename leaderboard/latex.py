"""A table as LaTeX, ready for a paper."""

from collections.abc import Sequence

from leaderboard import escape
from leaderboard.model import EVIDENCE, Board, Column, Row, Table


def _best(table: Table, row: Row) -> set[str]:
    """Return the keys of the row's bold cells: a leader's ranked figure, or the best of the competing columns."""
    if isinstance(table, Board):
        return {"name", table.columns[0].key} if row in table.leaders else set()
    values = {c.key: value for c in table.shown if c.competes and isinstance(value := row.cell(c.key).value, float)}
    best = max if table.higher_is_better else min
    return {key for key, value in values.items() if value == best(values.values())}


def _caption(table: Table) -> str:
    sentences = [f"{table.title}.", table.description]
    if isinstance(table, Board):
        sentences += [table.order, EVIDENCE[table.evidence], "The best row is in bold."]
    elif any(column.competes for column in table.shown):
        sentences.append(f"{table.better.capitalize()} is better, and the best figure of each row is in bold.")
    if any(cell.interval for row in table.rows for cell in row.cells.values()):
        sentences.append("Ranges in parentheses are 95% intervals.")
    return escape.latex(" ".join(filter(None, sentences)))


def table_float(table: Table, columns: Sequence[Column], lines: Sequence[Sequence[str]]) -> str:
    """Write a `table` environment from `lines`, the cells as plain text. A table that is too wide is scaled down."""
    body = []
    for row, line in zip(table.rows, lines, strict=True):
        best, cells = _best(table, row), zip(columns, map(escape.latex, line), strict=True)
        body.append(" & ".join(rf"\textbf{{{text}}}" if column.key in best else text for column, text in cells))
    alignment = "".join("l" if column.kind == "text" else "r" for column in columns)
    header = " & ".join(escape.latex(column.title) for column in columns)
    parts = [
        r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_caption(table)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        rf"{header} \\",
        r"\midrule",
        *(rf"{line} \\" for line in body),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(parts) + "\n"
