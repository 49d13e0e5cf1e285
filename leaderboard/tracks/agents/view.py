"""The agent track on the site."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from leaderboard.model import Board
from leaderboard.tracks.agents.boards import boards
from leaderboard.tracks.agents.pages import pages
from leaderboard.tracks.view import Facts, Item, TrackView
from validator.suites.model import Suite
from validator.tracks.board import Entry
from validator.wording import counted, span


class AgentView(TrackView):
    def boards(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path | None) -> list[Board]:
        return boards(entries, root)

    def pages(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path) -> Iterable[Item]:
        return pages(entries, root)

    def rates(self, entry: Entry) -> dict[str, float]:
        assert entry.agents
        return entry.agents.rates()

    def facts(self, entry: Entry, root: Path) -> Facts:
        result = entry.agents
        assert result
        name, each = result.section.tasks_name, [str(count) for count in sorted(map(len, result.outcomes.values()))]
        tasks = f"{len(result.outcomes):,}, {result.tasks.distinct:,} of them distinct"
        return {
            "tasks": f"{tasks}; named {name}" if name else tasks,
            "trials": f"{counted(result.attack.n, 'trial')}, {span(each)} for each task; {result.unfinished}",
        }
