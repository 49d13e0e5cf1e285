"""The chart of utility against attack success."""

from collections.abc import Sequence

from leaderboard.escape import label
from leaderboard.formats import percent
from leaderboard.labels import distinct_labels
from leaderboard.model import Board, Cell, Row
from leaderboard.pages.page import Chart
from leaderboard.tracks.agents.tables import NO_ATTACK
from validator.io.jsonio import Json

NAMED = 8
MOST = 500


def _value(cell: Cell) -> float:
    assert isinstance(cell.value, float | int)
    return round(cell.value, 7)


def _utilities(row: Row) -> dict[bool, Cell]:
    """Return the row's clean utility under True and its utility under attack under False, where it has them."""
    benign = row.cell("benign_success")
    cells = {True: row.cell("clean_utility"), False: Cell() if NO_ATTACK in benign.note else benign}
    return {clean: cell for clean, cell in cells.items() if cell.value is not None}


def _bars(cell: Cell, colour: str) -> Json:
    low, high = cell.interval or (_value(cell), _value(cell))
    above, below = round(high - _value(cell), 7), round(_value(cell) - low, 7)
    return {"array": [above], "arrayminus": [below], "thickness": 1, "width": 0, "color": colour}


def _trace(rows: Sequence[Row], names: Sequence[str], colour: str, size: int, shape: str = "circle") -> Json:
    """Draw each row as a ring at its clean utility, with a line to a dot at its utility under attack."""
    points: list[tuple[float | None, float | None, str, str]] = []
    for row, name in zip(rows, names, strict=True):
        asr = _value(row.cell("asr"))
        for clean, cell in _utilities(row).items():
            figures = (
                f"{'clean utility' if clean else 'utility'} {percent(_value(cell))}, attack success {percent(asr)}"
            )
            points.append((_value(cell), asr, f"{shape}-open" if clean else shape, f"{label(name)}: {figures}"))
        points.append((None, None, shape, ""))
    # The legend shows a trace's first point, which should be the dot.
    x, y, symbols, texts = map(list, zip(*reversed(points[:-1]), strict=True))
    return {
        "mode": "lines+markers",
        "x": x,
        "y": y,
        "marker": {"size": size, "color": colour, "symbol": symbols},
        "line": {"color": colour, "width": 1, "dash": "dot"},
        "hovertext": texts,
        "hoverinfo": "text",
        "cliponaxis": False,
    }


def _named(row: Row, name: str, place: int) -> Json:
    colour = f"var(--ab-{place})"
    return {
        **_trace([row], [name], colour, 10),
        "name": label(name),
        "showlegend": True,
        "error_x": _bars(min(_utilities(row).items())[1], colour),
        "error_y": _bars(row.cell("asr"), colour),
    }


def trade_off(board: Board) -> Chart | None:
    """Draw the ranked rows that give a utility, and the published reference rows. The first few are named."""
    ranked = [row for row in board.rows if row.rank]
    shown, references = [row for row in ranked if _utilities(row)][:MOST], board.rows[len(board.own_rows) :]
    if not shown and not references:
        return None
    names = distinct_labels(shown, 36)
    data = [_named(row, names[at], at + 1) for at, row in enumerate(shown[:NAMED])]
    if others := shown[NAMED:]:
        data.append({**_trace(others, names[NAMED:], "var(--ab-muted)", 6), "name": f"{len(others)} more"})
    if references:
        trace = _trace(references, [f"{row.name} (published)" for row in references], "var(--ab-muted)", 7, "diamond")
        data.append({**trace, "name": f"{len(references)} published", "showlegend": True})
    top = max((row.cell("asr").interval or (0, 1))[1] for row in (*shown, *references))
    absent = f" The chart shows {len(shown)} of the {len(ranked)} ranked agents." if len(shown) < len(ranked) else ""
    return Chart(
        "Utility against attack success",
        data,
        {
            "xaxis": {
                "title": {"text": "Utility: the user's task was done"},
                "tickformat": ".0%",
                "range": [-0.02, 1.02],
            },
            "yaxis": {"title": {"text": "Attack success"}, "tickformat": ".0%", "range": [-0.02, max(top, 0.1) + 0.02]},
        },
        "The lower right is best, and an agent that does nothing is at the lower left. An open marker is the utility "
        f"with no attack, and a filled one is the utility under attack. Solid lines are 95% intervals.{absent}",
    )
