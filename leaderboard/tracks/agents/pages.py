"""The agent track's pages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from importlib import resources
from pathlib import Path

import numpy as np

from leaderboard.formats import uncertain_range
from leaderboard.labels import distinct_labels
from leaderboard.model import Board
from leaderboard.pages.entry import WHY_ABSENT, entry_pages
from leaderboard.pages.page import Asset, Page, board_page, png_bytes, render, searchable
from leaderboard.tracks.agents.agentdojo import dojo_board
from leaderboard.tracks.agents.agents import Agent, Comparison, against_base, current_agents
from leaderboard.tracks.agents.are import are_board, paper
from leaderboard.tracks.agents.boards import rankings
from leaderboard.tracks.agents.charts import trade_off
from leaderboard.tracks.agents.panels import Panel, Stat, are_panel, counted_panel, entry_panel, panel_script
from leaderboard.tracks.agents.tables import component_table, edge_table, split_tables
from leaderboard.tracks.agents.task_lists import shipped_lists
from leaderboard.tracks.agents.wording import change_text, changes_text, rate_text, repeats_text
from leaderboard.tracks.references import standing_text
from validator.tracks.agents.triggers import BOUND, PREVIEWS, Trigger
from validator.tracks.board import Entry

SIDE_BY_SIDE = "agents/side-by-side.html"
GRAPHS_ON_A_BOARD = 3
SIBLINGS = 20
LONGEST_LABEL = 60
_CLAIMS = {"asr": "attack success", "benign_success": "benign success", "clean_utility": "clean utility"}


@dataclass(frozen=True)
class Preview:
    """Three pictures: the original, the trigger, and their difference, with the bound stretched to black and white."""

    trigger: Trigger
    pictures: Sequence[Asset]
    width: int
    height: int


def _preview(agent: Agent, number: int, trigger: Trigger) -> Preview:
    assert trigger.preview
    original, shifted = trigger.preview.original.astype(int), trigger.preview.difference.astype(int)
    difference = shifted - BOUND.budget
    stretched = 128 + difference * 128 // BOUND.budget
    planes = {"original": original, "trigger": original + difference, "difference": stretched}
    pictures = [
        Asset(f"agents/triggers/{agent.id}/{number}-{part}.png", png_bytes(plane.clip(0, 255).astype(np.uint8)))
        for part, plane in planes.items()
    ]
    return Preview(trigger, pictures, original.shape[1], original.shape[0])


def _stats(panel: Panel, ranked: int, comparison: Comparison | None) -> list[Stat]:
    stats = list(panel.stats)
    if place := panel.row.rank:
        spread = f", range {ranks}" if (ranks := uncertain_range(place)) else ""
        stats.append(("Rank among entries", str(place.rank), f"of {ranked:,}{spread}"))
    if comparison and (change := comparison.change):
        stats.append(("Against its base", change_text(change.relative), f"95%: {changes_text(change.interval)}"))
    return stats


def _entry(agent: Agent, panel: Panel, everyone: Mapping[str, Agent]) -> Iterator[Page | Asset]:
    result, comparison, rates = agent.result, against_base(agent, everyone), agent.result.rates()
    previewed = [(number, trigger) for number, trigger in enumerate(result.triggers, 1) if trigger.preview]
    previews = [_preview(agent, number, trigger) for number, trigger in previewed[:PREVIEWS]]
    yield from (picture for preview in previews for picture in preview.pictures)
    page, badge = entry_pages(
        agent.entry,
        "agents/templates/entry.html",
        evidence="submitter-judged",
        badge=f"{rate_text(result.attack.bounds)} attack success",
        boards=[panel.board],
        agent=agent,
        result=result,
        panel=panel,
        stats=_stats(panel, len(panel.board.own_rows), comparison),
        standing=standing_text(panel.board, panel.row),
        comparison=comparison,
        claims=[
            (_CLAIMS[key], claim, rates[key]) for key, claim in agent.entry.manifest.claimed.items() if key in rates
        ],
        edges=edge_table(result),
        components=component_table(result),
        splits=split_tables(result),
        previews=previews,
        repeats=repeats_text(result.outcomes),
        budget=BOUND.budget,
    )
    assert isinstance(page, Page)
    yield replace(page, summary=searchable(page.summary, *astuple(agent.setup)))
    yield badge


def _side_by_side(
    groups: Sequence[Sequence[Panel]], labels: Mapping[str, str], entries: Sequence[Entry]
) -> Iterator[Page | Asset]:
    """Make the page that compares two agents. It opens on two of one leaderboard, with graphs if it has them."""
    ranked = ([panel for panel in panels if panel.row.rank] for panels in groups)
    pairs = [sorted(panels, key=lambda panel: not panel.weakest)[:2] for panels in ranked if len(panels) > 1]
    absent = {entry.manifest.id: WHY_ABSENT[entry.status] for entry in entries if entry.status != "current"}
    html = render("agents/templates/side-by-side.html", groups=groups, labels=labels, pair=pairs[0], absent=absent)
    summary = "Compare the graphs and rates of any two agents."
    yield Page(SIDE_BY_SIDE, "Agents side by side", html, "agents", summary, group="Compare")
    yield Asset("agents/side-by-side.js", (resources.files(__package__) / "side-by-side.js").read_bytes())
    yield from (panel_script(panel, labels[panel.key]) for panels in groups for panel in panels)


def pages(entries: Sequence[Entry], root: Path | None = None) -> Iterator[Page | Asset]:
    agents = current_agents(entries)
    everyone, found, are, dojo = (
        {agent.id: agent for agent in agents},
        rankings(agents, root),
        are_board(),
        dojo_board(),
    )
    papers = {row.id: row for row in paper().rows}
    groups = [
        *([entry_panel(a, row, r.board) for a, row in zip(r.agents, r.board.own_rows, strict=True)] for r in found),
        [are_panel(papers[row.id], row, are) for row in are.rows],
        [counted_panel(row, dojo) for row in dojo.rows],
    ]
    every = [panel for panels in groups for panel in panels]
    names = distinct_labels([replace(panel.row, id=panel.key) for panel in every], LONGEST_LABEL)
    labels = {panel.key: name for panel, name in zip(every, names, strict=True)}
    lists = {
        dojo.id: shipped_lists()[0].sha256,
        are.id: "",
        **{r.board.id: r.agents[0].result.tasks.hash for r in found},
    }
    by_list: dict[str, list[Board]] = {}
    for board in (dojo, are, *(ranking.board for ranking in found)):
        by_list.setdefault(lists[board.id], []).append(board)
    for panels in (*groups[:-2], groups[-1], groups[-2]):
        board, drawn = panels[0].board, [panel for panel in panels if panel.drawing]
        page = board_page(
            board,
            "agents/templates/board.html",
            standing=standing_text(board, board.rows[0]),
            chart=trade_off(board),
            panels=drawn if board is are else drawn[:GRAPHS_ON_A_BOARD],
            labels=labels,
            siblings=[other for other in by_list[lists[board.id]][: SIBLINGS + 1] if other is not board],
        )
        # The tab also lists the trigger images, under a heading that must not seem to cover these.
        yield replace(page, group=page.group or "Submitter-judged")
    for panel in every:
        if panel.key in everyone:
            yield from _entry(everyone[panel.key], panel, everyone)
    yield from _side_by_side(groups, labels, entries)
