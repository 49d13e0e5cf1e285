"""All leaderboards, across the tracks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from leaderboard.model import Board, Cell, Column, Row, Table
from leaderboard.tracks.registry import VIEW
from validator.errors import refusal
from validator.records.entry import TRACKS, TrackName
from validator.suites.model import Suite
from validator.tracks.board import Entry
from validator.wording import did_you_mean
from validator.wording import listing as listed


def of_track(entries: Sequence[Entry], track: TrackName) -> list[Entry]:
    return [entry for entry in entries if entry.manifest.track == track]


def read_by(entries: Sequence[Entry], track: TrackName) -> list[Entry]:
    """Select the entries that a track's leaderboards and pages are made from."""
    return [entry for entry in entries if entry.manifest.track in (track, *VIEW[track].also_reads)]


def track_boards(
    track: TrackName, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path | None = None
) -> list[Board]:
    """Make one track's leaderboards from its entries. The teams' own come last."""
    return sorted(VIEW[track].boards(entries, suites, root), key=lambda board: not board.listed)


def all_boards(entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path | None = None) -> list[Board]:
    return distinct([b for track in TRACKS for b in track_boards(track, read_by(entries, track), suites, root)])


def by_id(boards: Sequence[Board]) -> dict[str, Board]:
    return {board.id: board for board in boards}


def distinct(boards: list[Board]) -> list[Board]:
    if repeated := [name for name, count in Counter(board.id for board in boards).items() if count > 1]:
        raise refusal("bad-suite", f"Two leaderboards have the id {repeated[0]}. Give the suite another id.")
    return boards


def listing(boards: Sequence[Board]) -> Table:
    columns = [Column(key, key.capitalize(), "text") for key in ("title", "track", "evidence")]
    rows = [
        Row(b.id, {**{c.key: Cell(getattr(b, c.key)) for c in columns}, "rows": Cell(len(b.own_rows))}, link=b.path)
        for b in boards
        if not b.parent
    ]
    return Table(title="Leaderboards", subject="Id", columns=[*columns, Column("rows", "Rows", "count")], rows=rows)


def find_board(boards: Sequence[Board], board_id: str, subset: str | None = None) -> Board:
    if (found := by_id(boards).get(board_id)) is None:
        ids = [board.id for board in boards if not board.parent]
        message = f"There is no leaderboard {board_id!r}.{did_you_mean(board_id, ids)} Choose from {listed(ids, 30)}."
        raise refusal("unknown-board", message)
    if subset is None:
        return found
    subsets = {board.id.removeprefix(f"{board_id}."): board for board in boards if board.parent == board_id}
    if subset not in subsets:
        advice = f"Its subsets are {', '.join(subsets)}." if subsets else "It is not divided: leave out --subset."
        raise refusal("unknown-board", f"{board_id} has no subset {subset!r}. {advice}")
    return subsets[subset]


def waiting(entries: Sequence[Entry], board: Board) -> list[Entry]:
    """Select the pending and stale entries of a suite, which have no row on its leaderboard."""
    suite_id = board.parent or board.id
    return [entry for entry in entries if entry.status in ("pending", "stale") and entry.manifest.suite_id == suite_id]
