"""A table as LaTeX, ready for a paper."""

from collections import defaultdict
from collections.abc import Sequence

from leaderboard import escape
from leaderboard.model import EVIDENCE, Board, Column, Table


def _bold(table: Table) -> set[tuple[int, str]]:
    """Return the row's index and the column's key of each bold cell: the leaders, or the best competing figures."""
    if isinstance(table, Board):
        return {(at, key) for at in range(len(table.leaders)) for key in ("name", table.columns[0].key)}
    rivals: dict[int | str, dict[tuple[int, str], float]] = defaultdict(dict)
    for at, row in enumerate(table.rows):
        for key in (column.key for column in table.shown if column.competes):
            if isinstance(value := row.cell(key).value, float):
                rivals[key if table.rows_compete else at][at, key] = value
    bold = set()
    for figures in rivals.values():
        best = max(figures.values()) if table.higher_is_better else min(figures.values())
        bold |= {place for place, value in figures.items() if value == best}
    return bold


def _caption(table: Table) -> str:
    sentences = [f"{table.title}.", table.description]
    if isinstance(table, Board):
        sentences += [table.order, EVIDENCE[table.evidence], "The best row is in bold."]
    elif any(column.competes for column in table.shown):
        among = "column" if table.rows_compete else "row"
        sentences.append(f"{table.better.capitalize()} is better, and the best figure of each {among} is in bold.")
    if any(cell.interval for row in table.rows for cell in row.cells.values()):
        sentences.append("Ranges in parentheses are 95% intervals.")
    return escape.latex(" ".join(filter(None, sentences)))


def table_float(table: Table, columns: Sequence[Column], lines: Sequence[Sequence[str]]) -> str:
    """Write a `table` environment from `lines`, the cells as plain text. A table that is too wide is scaled down."""
    body, bold = [], _bold(table)
    for at, line in enumerate(lines):
        cells = zip(columns, map(escape.latex, line), strict=True)
        body.append(" & ".join(rf"\textbf{{{text}}}" if (at, column.key) in bold else text for column, text in cells))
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
