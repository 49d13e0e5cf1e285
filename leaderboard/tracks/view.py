"""What every track answers for itself on the site: its rankings, its pages, and what is said of one entry."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from leaderboard.model import Board
from leaderboard.pages.page import Asset, Page, Showcase
from validator.records.entry import TrackName
from validator.suites.model import Suite
from validator.tracks.board import Entry

Item = Page | Asset | Showcase
Facts = Mapping[str, str | None]


class TrackView(ABC):
    """`entries` are all of this track, and of those that it `also_reads`. A single `entry` has a current result."""

    also_reads: tuple[TrackName, ...] = ()

    @abstractmethod
    def boards(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path | None) -> list[Board]:
        """The track's rankings."""

    @abstractmethod
    def pages(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path) -> Iterable[Item]:
        """The track's own pages and files."""

    @abstractmethod
    def rates(self, entry: Entry) -> dict[str, float]:
        """The measured rates, under the keys that a submitter's claim uses."""

    @abstractmethod
    def facts(self, entry: Entry, root: Path) -> Facts:
        """A few lines that say what the entry measured. None of them depends on what a defense answered."""

    def nearest_board(self, entry: Entry, others: Sequence[Entry], root: Path) -> tuple[str, list[str]] | None:
        """If the entry starts a board of its own: the one that it comes nearest to joining, and what keeps it out."""
        return None
