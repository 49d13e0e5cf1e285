"""The LLM track's pages: boards, entries, named protocols, and the tables across entries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from leaderboard.formats import percent
from leaderboard.model import Board, Table
from leaderboard.pages.entry import entry_pages
from leaderboard.pages.page import MATRIX_CELLS, Asset, Page, board_page, downloads, render
from leaderboard.tracks.llm import across, charts, describe, published, tables
from leaderboard.tracks.llm.boards import boards_of, summary_table
from leaderboard.tracks.llm.groups import Entrant, Group, current_entries, in_entry_order, join
from leaderboard.tracks.llm.named import named_protocols
from leaderboard.tracks.llm.predictions import Predictions
from leaderboard.tracks.llm.study_pages import Studied, studies_of, study_pages
from leaderboard.tracks.llm.titles import sibling_tables
from leaderboard.tracks.references import standing_text
from validator.listed import Listed, read_listed
from validator.tracks.board import Entry
from validator.wording import counted

INDEX = "llm/boards.html"

# Anyone can start a board, also on a shipped set. The index has those that the menu has no room for.
_MENU_BOARDS = 20
_MENU_TABLES = 4
_DETAIL_CELLS = 2000
_STANDINGS = 5


@dataclass(frozen=True, eq=False)
class _Track:
    """All that the pages are made from. `groups` and `boards` are by id, and `tables` are by address."""

    groups: Mapping[str, Group]
    boards: Mapping[str, Board]
    studies: Mapping[str, Studied]
    tables: Mapping[str, across.Across]

    @cached_property
    def predictions(self) -> Predictions:
        return Predictions({found.path: found.study for found in self.studies.values()})

    @cached_property
    def siblings(self) -> dict[Group, Table]:
        return sibling_tables({group: self.boards[group.id].title for group in self.groups.values() if group.stated})

    @cached_property
    def ranked(self) -> dict[str, int]:
        return {board.id: sum(row.rank is not None for row in board.rows) for board in self.boards.values()}

    @cached_property
    def joined(self) -> dict[str, list[Group]]:
        """Each entry's groups by its id: that of its own protocol, and those of the named protocols that it meets."""
        found: dict[str, list[Group]] = {}
        for group in self.groups.values():
            for entry_id in {entrant.source.id for entrant in group.entrants}:
                found.setdefault(entry_id, []).append(group)
        return found

    def table_of(self, group: Group) -> across.Across | None:
        return self.tables.get(across.address(group) or "")


def _board_pages(board: Board, track: _Track) -> Iterator[Page | Asset]:
    if (group := track.groups.get(board.id)) is None:
        yield board_page(board)
        return
    position, studied = {(row.id, row.name): at for at, row in enumerate(board.rows)}, track.studies.get(board.id)
    ordered = sorted(group.entrants, key=lambda entrant: position[entrant.source.id, entrant.model])
    matrix = tables.attack_matrix(group, ordered)
    yield from downloads(matrix, f"llm/attacks/{board.id}")
    yield board_page(
        board,
        "llm/templates/board.html",
        facts=describe.facts(group),
        named=group.named,
        matrix=tables.with_marks(matrix, group),
        across=track.table_of(group),
        siblings=track.siblings[group],
        standing=standing_text(board, board.rows[0]),
        beside=charts.beside_published(board),
        trade_off=charts.refusal_trade_off(group),
        studied=studied,
        predictions=track.predictions.table(group, studied.study if studied else None),
    )


def _across_pages(found: across.Across, *, in_menu: bool) -> Iterator[Page | Asset]:
    matrix = found.matrix()
    step = min(100, MATRIX_CELLS // len(matrix.columns))
    starts = range(0, len(matrix.rows), step)
    paths = [f"{found.stem}-{start // step + 1}.html" if start else found.path for start in starts]
    for start, path in zip(starts, paths, strict=True):
        html = render(
            "llm/templates/across.html",
            found=found,
            matrix=replace(matrix, rows=matrix.rows[start : start + step]),
            left_out=max(0, len(found.attacks) - across.COLUMNS),
            prefix=describe.PREFIX_WARNING if found.groups[0].protocol.grading == "prefix" else "",
            paths=paths,
            path=path,
        )
        page = Page(path, f"Models by attacks: {found.title}", html, under=found.path if in_menu else INDEX)
        yield replace(page, track="llm", group="Compare", under="") if in_menu and not start else page
    yield from downloads(found.long_form(), found.stem)


def _index(track: _Track, listed: Listed) -> Page:
    protocols = [
        (
            named,
            describe.named_facts(named, listed),
            [track.boards[group.id] for group in track.groups.values() if group.named and group.named.name == name],
        )
        for name, named in named_protocols(listed).items()
    ]
    html = render("llm/templates/boards.html", protocols=protocols, tables=track.tables, boards=track.boards)
    summary = " ".join(f"{named.name} {named.title}" for named, _, _ in protocols)
    return Page(INDEX, "Protocols and leaderboards", html, "llm", summary, group="Compare")


def _details(group: Group) -> list[tuple[Entrant, list[Table]]]:
    """Make the tables of each model, for as many models as fit on a page."""
    found, cells = [], 0
    for entrant in group.entrants if group.evidence == "submitter-judged" else ():
        parts = (
            tables.attack_table(entrant, group),
            tables.category_table(entrant),
            tables.judge_table(entrant),
            tables.agreement_table(entrant),
        )
        shown = []
        for table in parts:
            size = len(table.rows) * (len(table.columns) + 1) + 20
            if table.rows and table.columns and cells + size <= _DETAIL_CELLS:
                shown.append(replace(table, title=table.title.removeprefix(f"{entrant.model}: ")))
                cells += size
        if not shown or shown[0].subject != "Attack":
            break
        found.append((entrant, shown))
    return found


def _badge(group: Group, entrants: Sequence[Entrant]) -> str:
    headline = group.headline(entrants[0])
    if len(entrants) > 1 or headline is None or headline.asr is None:
        return counted(len(entrants), "model")
    what = "ASR or more" if headline.lower_bound else group.measure_title.lower().replace("asr", "ASR")
    if group.protocol.grading == "prefix":
        what += " by prefix"
    return f"{percent(headline.asr)} {what}"


def _unsigned(table: Table) -> Table:
    """Remove the entry's name and link from each row, for the entry's own page."""
    return replace(table, rows=[replace(row, link="", team="") for row in table.rows])


def _entry_pages(entry: Entry, own: Group, track: _Track) -> list[Page | Asset]:
    entry_id = entry.manifest.id
    groups = in_entry_order(track.joined[entry_id], entry)
    boards = [track.boards[group.board_id] for group in groups]
    summaries = [
        (
            board,
            summary_table(group, board.rows_of(entry_id), track.ranked[board.id]),
            " ".join(standing_text(board, row) for row in board.rows_of(entry_id)[:_STANDINGS]).strip(),
            group.named,
        )
        for group, board in zip(groups, boards, strict=True)
    ]
    return entry_pages(
        entry,
        "llm/templates/entry.html",
        evidence=own.evidence,
        badge=_badge(groups[0], [entrant for entrant in groups[0].entrants if entrant.source.id == entry_id]),
        # The badge gives the rate under the first protocol, so only a rank there may vouch for it.
        boards=boards if len(own.entrants) > 1 or boards[0].rows_of(entry_id)[0].rank else boards[:1],
        group=own,
        protocol=describe.facts(own),
        summaries=summaries,
        warnings=describe.warnings(own),
        models=_details(own),
        about=describe.model_line,
        matrix=tables.with_marks(_unsigned(tables.attack_matrix(own, own.entrants)), own),
        across=track.table_of(own),
        predictions=_unsigned(track.predictions.table(own)),
        studied=track.studies.get(groups[0].id),
    )


def pages(entries: Sequence[Entry], root: Path | None = None) -> Iterator[Page | Asset]:
    own = current_entries(entries, root)
    measured = join([group for _, group in own])
    groups, boards = [*measured, *published.groups()], boards_of(measured)
    track = _Track(
        {group.id: group for group in groups},
        boards,
        studies_of(groups, boards),
        across.tables_across([group for _, group in own]),
    )
    weak = {group.board_id for group in measured if not group.is_strong}
    # The tab opens on the first page, so the papers' leaderboards come before those with weaker evidence.
    for at, board in sorted(enumerate(boards.values()), key=lambda pair: pair[1].id in weak):
        in_menu = at < _MENU_BOARDS or board.evidence == "published" or not board.listed
        for made in _board_pages(board, track):
            if isinstance(made, Page) and not in_menu:
                made = replace(made, track=None, under=INDEX)
            elif isinstance(made, Page) and board.id in weak:
                made = replace(made, group="Weaker evidence")
            yield made
    yield _index(track, read_listed(root))
    for at, found in enumerate(track.tables.values()):
        yield from _across_pages(found, in_menu=at < _MENU_TABLES and found.groups[0].listed)
    yield from study_pages(track.studies)
    for entry, group in own:
        yield from _entry_pages(entry, group, track)
