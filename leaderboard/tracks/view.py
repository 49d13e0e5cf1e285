"""What each track supplies to the site: its rankings, its pages, and what is said of one entry."""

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
    """One track on the site.

    `entries` are all those of this track, and of the tracks that it `also_reads`. A single `entry` has a current
    result.
    """

    also_reads: tuple[TrackName, ...] = ()

    @abstractmethod
    def boards(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path | None) -> list[Board]:
        """Make the track's leaderboards."""

    @abstractmethod
    def pages(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path) -> Iterable[Item]:
        """Make the track's own pages and files."""

    @abstractmethod
    def rates(self, entry: Entry) -> dict[str, float]:
        """Return the measured rates, under the keys that a submitter's claim uses."""

    @abstractmethod
    def facts(self, entry: Entry, root: Path) -> Facts:
        """Say in a few lines what the entry measured. None of them depends on what a defense answered."""

    def nearest_board(self, entry: Entry, others: Sequence[Entry], root: Path) -> tuple[str, list[str]] | None:
        """If the entry starts its own leaderboard, return the one that it nearly joins, and what keeps it out."""
        return None
