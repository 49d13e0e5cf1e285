"""The tabs of a suite's board."""

from dataclasses import replace
from typing import Any

from leaderboard.pages.page import Page, render
from leaderboard.tracks.images.suite_results import Ranking, SuiteResults

VIEWS = {
    "defenses": ("Defenses", "This page shows what all entries together have found out about each defense."),
    "progress": ("Progress and cost", "This page shows which attack has led over time, and what the attacks cost."),
    "funnel": ("Attack agent", "This page shows how far language models get when they write the attack themselves."),
    "compare": ("Head to head", "Choose two entries to see whether one is really stronger, and on which defenses."),
}
"""Each view's name, which is that of its template and its page, with its tab's title and what it shows."""


def view_path(ranking: Ranking, name: str) -> str:
    """A subset has its own ranking, defenses and head to head, and shares the other views with its suite."""
    board = ranking.board
    return f"boards/{board.id if name in ('defenses', 'compare') else board.parent or board.id}/{name}.html"


def tabs(ranking: Ranking) -> dict[str, str]:
    names = [name for name in VIEWS if name != "funnel" or ranking.open_to_the_agent]
    return {"Ranking": ranking.board.path, **{VIEWS[name][0]: view_path(ranking, name) for name in names}}


def view_page(results: SuiteResults, name: str, ranking: Ranking | None = None, **context: Any) -> Page:
    """Make the page of one view. Its template extends view.html."""
    ranking, (tab, description) = ranking or results.whole, VIEWS[name]
    board, path = replace(ranking.board, description=description, tabs=tabs(ranking)), view_path(ranking, name)
    html = render(f"images/templates/{name}.html", results=results, ranking=ranking, board=board, path=path, **context)
    return Page(path, f"{board.title}: {tab.lower()}", html, summary=description, under=results.whole.board.path)
