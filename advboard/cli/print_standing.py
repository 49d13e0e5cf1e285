"""Print where an LLM or agent entry would rank on a leaderboard."""

from dataclasses import replace

from advboard.cli.output import show, show_table
from leaderboard.formats import cell_text, range_text
from leaderboard.model import Board, Row
from leaderboard.tracks.references import COMPARABLE, figure, standing_text

_MOST_ROWS = 40
_MOST_SENTENCES = 5


def print_standing(board: Board, entry_id: str) -> None:
    """Print the entry's rows among the ranked and published ones.

    Of a long ranking, print the part around the entry.
    """
    rows = [row for row in board.rows if row.rank or row.id == entry_id or row.evidence == "published"]
    rows = sorted((row for row in rows if row.cell("asr").value is not None), key=figure)
    own = [row for row in rows if row.id == entry_id]
    if not own or (len(rows) == len(own) and not any(row.rank for row in own)):
        return
    start = max(0, min(rows.index(own[0]) - _MOST_ROWS // 2, len(rows) - _MOST_ROWS))
    shown, columns = rows[start : start + _MOST_ROWS], board.shown[:3]

    def line(row: Row) -> list[str]:
        source = "this entry" if row.id == entry_id else row.team if row.evidence == "published" else row.id
        rank = "published" if row.unranked == COMPARABLE else row.unranked
        if row.rank:
            rank = str(row.rank.rank) + (f" ({range_text(row.rank)})" if row.rank.low != row.rank.high else "")
        figures = (cell_text(replace(row.cell(column.key), note=""), column.kind) for column in columns)
        return [row.name, source, rank, *figures]

    show(f"\nWhere it would stand on {board.title} ({board.id}), ranked by attack success rate. Lower is better.")
    show_table([board.subject, "From", "Rank (range)", *(column.title for column in columns)], map(line, shown), left=3)
    if len(shown) < len(rows):
        show(f"These are rows {start + 1:,} to {start + len(shown):,} of {len(rows):,}.")
    for sentence in filter(None, (standing_text(board, row) for row in own[:_MOST_SENTENCES])):
        show(sentence)
