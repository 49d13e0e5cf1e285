"""The image track's boards."""

from collections.abc import Mapping, Sequence

from leaderboard.model import Board
from leaderboard.tracks.images.groups import in_menu_order
from leaderboard.tracks.images.published import published_rankings
from leaderboard.tracks.images.suite_results import suite_results
from validator.suites.model import Suite
from validator.tracks.board import Entry


def boards(entries: Sequence[Entry], suites: Mapping[str, Suite]) -> list[Board]:
    """Make a leaderboard for each suite and each of its subsets, and then the published ones."""
    every = in_menu_order(suite_results(suite, entries) for suite in suites.values())
    measured = [ranking for results in every for ranking in results.rankings]
    return [ranking.board for ranking in (*measured, *published_rankings())]
