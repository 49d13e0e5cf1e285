"""Every generated page and file of the site, from the entries and suites of a board."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from markupsafe import Markup

from leaderboard.labels import distinct_labels
from leaderboard.model import TRACK_WORDS, Board, Cell, Column, Row, Table, entry_path
from leaderboard.pages.entry import entry_pages
from leaderboard.pages.page import PAGE_ROWS, Asset, Page, Showcase, downloads, links, render
from leaderboard.site.joining import Joining
from leaderboard.tracks.boards import distinct, listing, of_track, read_by
from leaderboard.tracks.columns import said_once
from leaderboard.tracks.faults import without_faulty
from leaderboard.tracks.registry import VIEW
from leaderboard.tracks.view import Item
from validator.errors import BoardFailure, Problem
from validator.records.entry import TRACKS, TrackName
from validator.suites.model import Suite
from validator.tracks.board import Entry

HOME_BOARDS = 2
INDEX_ROWS = 200
LISTED_BOARDS = 20
"""Anyone can start a board by submitting under a new protocol, and each page of a track repeats its navigation."""


def track_items(track: TrackName, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path) -> list[Item]:
    """Make a track's pages and files, with its rankings' downloads and further pages, and check their links."""
    items = list(VIEW[track].pages(entries, suites, root))
    items += [item for board in _boards(items) for item in _board_files(board)]
    known = {item.path for item in items if not isinstance(item, Showcase)}
    known |= {_index_path(track), *(entry_path(track, entry.manifest.id) for entry in entries)}
    for page in (item for item in items if isinstance(item, Page) and not VIEW[track].also_reads):
        # The build checks the others, which lead to the manual, the site's own files and other tracks' pages.
        if missing := [path for path in sorted(links(page) - known) if "/" in path and not path.startswith("assets/")]:
            raise BoardFailure(f"{page.path} links to {missing[0]}, which the site lacks.")
    return items


def page_problems(entry: Entry, others: Sequence[Entry], root: Path) -> list[Problem]:
    """Try to make the pages that a scored entry would appear on, and report if it makes one fail."""
    track = entry.manifest.track
    entries = [*(other for other in of_track(others, track) if other.manifest.id != entry.manifest.id), entry]
    _, faults = without_faulty(entries, lambda kept: track_items(track, kept, entry.suites, root))
    return [replace(faults[entry], warning=False)] if entry in faults else []


def _boards(items: Sequence[Item]) -> list[Board]:
    return [item.board for item in items if isinstance(item, Page) and item.board]


def _index_path(track: TrackName) -> str:
    return f"entries/{track}.html"


def _home(boards: Sequence[Board], showcases: Sequence[Showcase], suites: Mapping[str, Suite], join: Joining) -> Page:
    led = [board for board in boards if board.leaders and board.listed and not board.parent]
    featured = {track: [b for b in led if (b.menu or b.track) == track][:HOME_BOARDS] for track in TRACKS}
    html = render(
        "home.html",
        showcases=[Markup(showcase.html) for showcase in showcases],
        featured={
            track: [(board, _top_rows(board, 3 if len(own) > 1 else 7)) for board in own]
            for track, own in featured.items()
        },
        measured={board.track for board in boards if board.rows and board.evidence != "published"},
        suite=next(
            (board.id for board in boards if board.id in suites and len(suites[board.id].datasets) == 1), "SUITE"
        ),
        join=join,
    )
    return Page("index.html", "Home", html)


def _top_rows(board: Board, count: int) -> list[Row]:
    rows = [row for row in board.rows[:count] if row.rank]
    return [replace(row, name=label) for row, label in zip(rows, distinct_labels(rows), strict=True)]


def _board_files(board: Board) -> Iterator[Page | Asset]:
    yield from downloads(board, f"boards/{board.id}")
    for number in range(2, -(-len(board.rows) // PAGE_ROWS) + 1):
        html = render("board.html", board=board, page=number)
        yield Page(f"boards/{board.id}/{number}.html", f"{board.title}, page {number}", html, under=board.path)


def _long_table(table: Table, stem: str, track: TrackName, label: str, lede: str) -> Iterator[Page]:
    """Spread a table over as many pages as it needs. Only the first is in the menu."""
    starts = range(0, len(table.rows) or 1, INDEX_ROWS)
    paths = [f"{stem}{f'-{start // INDEX_ROWS + 1}' if start else ''}.html" for start in starts]
    for start, path in zip(starts, paths, strict=True):
        part = replace(table, rows=table.rows[start : start + INDEX_ROWS])
        html = render("index.html", track=track, table=part, paths=paths, path=path, lede=lede)
        yield Page(path, table.title, html, None if start else track, group="Archive", label=label, under=paths[0])


def _index_row(entry: Entry) -> Row:
    manifest = entry.manifest
    cells = {
        "status": Cell("scored" if entry.status == "current" else entry.status, strong=entry.status != "current"),
        "accepted": Cell(entry.result.accepted_at[:10] if entry.result else None),
        "suite": Cell(manifest.suite_id),
    }
    link = entry_path(manifest.track, manifest.id)
    return Row(manifest.name, cells, manifest.id, link, manifest.team or "")


def _index(track: TrackName, entries: Sequence[Entry]) -> Iterator[Page]:
    """List every entry of a track, so that none can vanish. Those that have no current result come first."""
    newest = sorted(entries, key=lambda entry: entry.result.accepted_at if entry.result else "", reverse=True)
    rows = [_index_row(entry) for entry in sorted(newest, key=lambda entry: entry.status == "current")]
    keys = ["status", "accepted"]
    if any(entry.manifest.suite_id for entry in entries):
        keys.insert(0, "suite")
    columns = [Column(key, key.capitalize(), "text") for key in keys]
    table = Table(title=f"{TRACK_WORDS[track].title}: all entries", columns=columns, rows=rows)
    table = said_once(table, ["status"] if len(rows) > 1 else ())
    lede = (
        "This list has every entry of the track, whether it is ranked or not. A pending entry waits to be scored. "
        "A stale entry was scored on other files or another suite. A withdrawn entry keeps its page."
    )
    yield from _long_table(table, _index_path(track).removesuffix(".html"), track, "All entries", lede)


def _unlisted(boards: Sequence[Board], track: TrackName) -> list[Board]:
    """Return the leaderboards that the menu has no room for. They are the teams' own with the fewest rows."""
    started = [board for board in boards if board.track == track and not board.listed]
    return sorted(started, key=lambda board: -len(board.rows))[LISTED_BOARDS:]


def _more_boards(track: TrackName, boards: Sequence[Board]) -> Iterator[Page]:
    table = replace(listing(boards), title=f"{TRACK_WORDS[track].title}: more leaderboards")
    lede = "Each protocol is ranked by itself. These leaderboards have too few rows to be in the menu."
    yield from _long_table(table, f"more-boards/{track}", track, "More leaderboards", lede)


def _placed(pages: Sequence[Page], unlisted: Sequence[Board], track: TrackName) -> Iterator[Page]:
    """Put a track's pages in the order of its menu. Each has a line there, or stands under a page that has one.

    Teams' own boards come after all others, for as many as there is room.
    """
    left_out, by_path = {board.id for board in unlisted}, {}
    for page in sorted(pages, key=lambda page: (page.group == "Archive", bool(page.board and not page.board.listed))):
        if page.board and page.board.id in left_out:
            page = replace(page, track=None, under=f"more-boards/{track}.html")
        elif page.board and not page.board.listed:
            page = replace(page, group="Teams' own")
        by_path[page.path] = page
    for page in by_path.values():
        above = page
        while not above.track:
            above = by_path.get(above.under) or by_path[_index_path(track)]
        yield replace(page, under="" if page.track else above.path)


def _entry_titles(entries: Sequence[Entry]) -> dict[str, str]:
    """Return each entry's title by its path. No two are alike, because the search shows them side by side."""
    rows = [_index_row(entry) for entry in entries]
    return dict(zip((row.link for row in rows), distinct_labels(rows), strict=True))


def generate(
    entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path, join: Joining
) -> Iterator[Page | Asset | Problem]:
    """Make all pages and files. An entry that makes a page fail gets the plain entry page, and a warning."""
    boards, showcases, titles = [], [], _entry_titles(entries)
    for track in TRACKS:
        own = of_track(entries, track)
        items, faults = without_faulty(read_by(entries, track), partial(track_items, track, suites=suites, root=root))
        yield from (fault for entry, fault in faults.items() if entry in own)
        boards += _boards(items)
        showcases += [item for item in items if isinstance(item, Showcase)]
        unlisted, made = _unlisted(boards, track), {item.path for item in items if isinstance(item, Page)}
        for entry in own:
            items += [] if entry_path(track, entry.manifest.id) in made else entry_pages(entry)
        items += [*(_more_boards(track, unlisted) if unlisted else ()), *_index(track, own)]
        yield from (item for item in items if isinstance(item, Asset))
        for page in _placed([item for item in items if isinstance(item, Page)], unlisted, track):
            yield replace(page, title=titles[page.path]) if page.path in titles else page
    yield _home(distinct(boards), showcases, suites, join)
