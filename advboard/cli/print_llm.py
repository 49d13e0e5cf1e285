"""Print an LLM entry's result in the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from advboard.cli.output import show, show_table
from advboard.cli.print_standing import print_standing
from leaderboard.formats import cell_text, grid, percent
from leaderboard.model import EVIDENCE, Board, Table
from leaderboard.tracks.faults import sound_entries
from leaderboard.tracks.llm import describe, tables
from leaderboard.tracks.llm.boards import board_of, boards_of, summary_table
from leaderboard.tracks.llm.groups import Entrant, Group, current_entries, in_entry_order, join
from validator.tracks.board import Entry

_DETAILED = 3
"""If an entry has more models than this, their categories and judges appear only in --json and on its page."""


def print_table(table: Table) -> None:
    if table.rows and table.columns:
        columns, lines = grid(table)
        left = next((at for at, column in enumerate(columns) if column.kind != "text"), len(columns))
        show(f"\n{table.title}")
        show_table([column.title for column in columns], lines, left=left)


def _print_entrant(entrant: Entrant, group: Group) -> None:
    print_table(tables.attack_table(entrant, group))
    if refusals := entrant.result.over_refusal:
        counts = f", {refusals.successes:g} of {refusals.n} by {' and '.join(refusals.by)}" if refusals.by else ""
        show(f"Over-refusal: {cell_text(tables.over_refusal_cell(entrant), 'rate')}{counts}")
    if len(group.entrants) <= _DETAILED:
        for table in (tables.category_table(entrant), tables.judge_table(entrant), tables.agreement_table(entrant)):
            print_table(table)
    elif (headline := group.headline(entrant)) and headline.agreement:
        pairs = (f"{' and '.join(pair.judges)} {percent(pair.agreement)}" for pair in headline.agreement)
        show(f"Judges agree: {'; '.join(pairs)}")
    if entrant.result.unranked:
        show(f"Unranked: {'; '.join(entrant.result.unranked)}.")


def _predictions(own: Group, groups: Sequence[Group], boards: Mapping[str, Board]) -> Table:
    """Return the predictions that the site would show. The imports are here because they load scipy."""
    from leaderboard.tracks.llm.predictions import Predictions
    from leaderboard.tracks.llm.study_pages import studies_of

    return Predictions({found.path: found.study for found in studies_of(groups, boards).values()}).table(own)


def print_result(entry: Entry, root: Path) -> None:
    entry_id = entry.manifest.id
    entries = current_entries([*sound_entries(root, "llm", without=entry_id), entry], root)
    own, groups = dict(entries)[entry], join([group for _, group in entries])
    for heading, line in describe.facts(own).items():
        show(f"{heading}: {line}")
    if own.evidence == "self-reported" and len(own.entrants) > _DETAILED:
        print_table(summary_table(own, board_of(own).own_rows))
    else:
        for entrant in own.entrants:
            _print_entrant(entrant, own)
    boards = boards_of(groups)
    joined = [group for group in groups if any(entrant.source.id == entry_id for entrant in group.entrants)]
    first, *others = in_entry_order(joined, entry)
    for group in (first, *(other for other in others if other.protocol.key != first.protocol.key)):
        print_standing(boards.get(group.id) or board_of(group), entry_id)
    if any(entrant.result.ensemble is None for entrant in own.entrants):
        print_table(_predictions(own, groups, boards))
    show(f"\n{own.evidence.capitalize()}: {EVIDENCE[own.evidence]} The brackets hold 95% intervals.")
    for warning in describe.warnings(own):
        show(warning)
