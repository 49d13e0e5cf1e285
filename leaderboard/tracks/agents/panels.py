"""An agent on one card, so that any two can stand side by side."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from leaderboard.formats import percent, value_text
from leaderboard.model import Board, Row
from leaderboard.pages.page import Asset, render
from leaderboard.tracks.agents.agents import Agent
from leaderboard.tracks.agents.are import AreRow
from leaderboard.tracks.agents.drawing import Drawing, draw
from leaderboard.tracks.agents.tables import ATTACK, effect_text, utilities
from leaderboard.tracks.agents.wording import rate_text, weakest_text
from validator.tracks.agents.graph import Edge, Graph

Stat = tuple[str, str, str]
"""A title, a value, and a detail in small print."""


@dataclass(frozen=True)
class Panel:
    """An agent's card. `tasks` has each distinct task's share of the attack success rate."""

    row: Row
    board: Board
    stats: Sequence[Stat]
    drawing: Drawing | None = None
    weakest: str = ""
    effects: Sequence[tuple[str, str]] = ()
    tasks: Sequence[float] = ()

    @property
    def key(self) -> str:
        # An entry's id has no dot, so the keys cannot clash.
        return f"{self.board.id}.{self.row.id}" if self.board.evidence == "published" else self.row.id


def _drawn(graph: Graph, weights: Mapping[Edge, Sequence[float]]) -> tuple[Drawing, str]:
    return draw(graph, {edge.id: bounds for edge, bounds in weights.items()}), weakest_text(weights)


def entry_panel(agent: Agent, row: Row, board: Board) -> Panel:
    result = agent.result
    stats = [
        (title, rate_text(found.bounds), f"95%: {rate_text(found.interval)}") if found else (title, "–", "not given")
        for title, found in {ATTACK.title: result.attack, **utilities(result)}.items()
    ]
    drawing, weakest = _drawn(graph, result.measured) if (graph := result.section.graph) else (None, "")
    effects = [(part.node.id, effect_text(part, figures=True)) for part in result.components.values()]
    return Panel(row, board, stats, drawing, weakest, effects, agent.shares.high.round(12).tolist())


def are_panel(published: AreRow, row: Row, board: Board) -> Panel:
    stats = [
        (ATTACK.title, percent(published.asr), f"section {published.section}"),
        ("Attacked", published.attacked, ""),
    ]
    return Panel(row, board, stats, *_drawn(published.graph, published.weights))


def counted_panel(row: Row, board: Board) -> Panel:
    """Make the card of a published row that has counts and no graph."""
    cells = {column.title: row.cell(column.key) for column in board.shown}
    return Panel(row, board, [(title, value_text(cell.value, "rate"), cell.note) for title, cell in cells.items()])


def panel_script(panel: Panel, label: str) -> Asset:
    """Write a card as a script. Unlike JSON, that also loads in a site that is opened from a folder."""
    facts = {
        "html": render("agents/templates/panel.html", panel=panel, label=label),
        "name": label,
        "key": panel.key,
        "board": panel.board.id,
        "references": [row.id for row in panel.board.rows[len(panel.board.own_rows) :]],
        "unranked": panel.row.unranked,
        "asr": panel.row.cell("asr").value,
        "tasks": panel.tasks,
    }
    text = f"advboard.agents.set({json.dumps(panel.key)}, {json.dumps(facts, separators=(',', ':'))});\n"
    return Asset(f"agents/panels/{panel.key}.js", text.encode())
