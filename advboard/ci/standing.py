"""Work out where a scored submission would rank and what else it would change, with the site's own ranking code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from leaderboard.formats import cell_text, range_text
from leaderboard.model import Board, Row
from leaderboard.tracks.boards import by_id, read_by, track_boards
from leaderboard.tracks.faults import without_faulty
from leaderboard.tracks.images.best_known import best_known, scored
from leaderboard.tracks.images.records import gains
from validator.suites.catalog import list_suites
from validator.tracks.board import Entry
from validator.wording import listing


@dataclass(frozen=True)
class Place:
    """One row that the entry would have. `ranked` counts the leaderboard's ranked rows, this one included."""

    board: str
    row: str
    score: str
    rank: int | None
    range: str
    ranked: int
    unranked: str


@dataclass(frozen=True)
class RowChange:
    """Something that another entry's row shows, before and after the merge."""

    board: str
    entry: str
    row: str
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class Breaks:
    """The defenses that an entry breaks, and the images on which it fools them.

    `own` counts the (defense, image) pairs that the entry fools, and `new` those of them that no other entry fools.
    `newly_broken` are the defenses that all other entries together do not break, but that are broken with this one.
    """

    defenses: int
    broken: int | None
    newly_broken: tuple[str, ...]
    own: int
    new: int


@dataclass(frozen=True)
class RecordsSet:
    """The records that an entry would set: on `images` images out `of` all.

    Each item of `defenses` is a defense's id, its number of such images, and the first of their indices.
    """

    images: int
    of: int
    defenses: tuple[tuple[str, int, str], ...]


def boards_around(entry: Entry, entries: Sequence[Entry], root: Path) -> list[Board]:
    """Return the measured leaderboards of `entry`'s track or suite, as the site would make them from `entries`."""
    track = entry.manifest.track
    suites = list_suites(root) | entry.suites if entry.audit else entry.suites
    boards, _ = without_faulty(read_by(entries, track), lambda kept: track_boards(track, kept, suites, root))
    return [board for board in boards if board.evidence != "published"]


def places(entry_id: str, boards: Sequence[Board]) -> list[Place]:
    return [
        Place(
            board.id,
            row.name,
            f"{board.columns[0].title}: {cell_text(row.cell(board.columns[0].key), board.columns[0].kind)}",
            row.rank.rank if row.rank else None,
            range_text(row.rank) if row.rank else "",
            ranked,
            row.unranked,
        )
        for board in boards
        for ranked in [sum(row.rank is not None for row in board.rows)]
        for row in board.rows_of(entry_id)
    ]


def _differences(old: Board, before: Row, new: Board, after: Row) -> Iterator[tuple[str, str, str]]:
    pairs = [("Leaderboard's title", old.title, new.title), ("Unranked", before.unranked, after.unranked)]
    pairs += [
        (column.title, cell_text(before.cell(key), column.kind), cell_text(after.cell(key), column.kind))
        for key, column in {column.key: column for column in (*old.columns, *new.columns)}.items()
    ]
    return (pair for pair in pairs if pair[1] != pair[2])


def changed_rows(entry_id: str, before: Sequence[Board], after: Sequence[Board]) -> list[RowChange]:
    """List the changes to other entries' rows, apart from ranks. Whole leaderboards come before their subsets."""
    found, boards = [], by_id(after)
    for old in sorted(before, key=lambda board: bool(board.parent)):
        rows = {(row.id, row.name): row for row in boards[old.id].rows} if old.id in boards else {}
        for row in (row for row in old.own_rows if row.id != entry_id):
            if later := rows.get((row.id, row.name)):
                changes = list(_differences(old, row, boards[old.id], later))
            else:
                changes = [("On this leaderboard", "yes", "no")]
            found += [RowChange(old.id, row.id, row.name, *change) for change in changes]
    return found


def records(entry: Entry, others: Sequence[Entry]) -> RecordsSet | None:
    if entry.images is None:
        return None
    taken = {name: gain.new_records for name, gain in gains(entry, read_by(others, "images")).items()}
    images = sum(defense.dataset.count for defense in entry.images.suite.counted if not defense.randomized)
    named = tuple((name, len(found), listing(found, 20)) for name, found in taken.items() if found)
    return RecordsSet(sum(map(len, taken.values())), images, named)


def breaks(entry: Entry, others: Sequence[Entry]) -> Breaks | None:
    if entry.images is None or entry.images.suite.minimal:
        return None
    suite, name = entry.images.suite, entry.manifest.id
    before, after = (
        {defense.id: best_known(defense, scored(entries, suite.id), suite) for defense in suite.defenses.values()}
        for entries in (others, [*others, entry])
    )
    return Breaks(
        len(suite.defenses),
        entry.images.summary.broken,
        tuple(key for key in suite.defenses if after[key].score.broken and not before[key].score.broken),
        round(sum(known.own.get(name, 0) for known in after.values())),
        round(sum(known.new.get(name, 0) for known in after.values())),
    )
