"""Published rows on a leaderboard of entries. They have no rank, and show where an entry stands among known ones."""

from collections.abc import Iterable
from dataclasses import replace

from leaderboard.model import Board, Row
from validator.records.entry import slug
from validator.wording import counted

COMPARABLE = "published, for reference"
"""Why a published row has no rank, if its figure measures the same thing as the entries' figures."""


def as_references(rows: Iterable[Row], paper: str, title: str) -> list[Row]:
    """Mark rows of the leaderboard `paper` as reference rows. Their ids get a dot, which no entry's id has."""
    link = f"boards/{paper}.html"
    return [
        replace(row, id=f"{paper}.{slug(row.name)}", link=link, team=title, rank=None, evidence="published")
        for row in rows
    ]


def figure(row: Row) -> float:
    """Return the attack success rate, which the LLM and agent leaderboards rank by."""
    value = row.cell("asr").value
    assert isinstance(value, float | int)
    return round(value, 12)


def standing_text(board: Board, row: Row) -> str:
    """Say where a ranked row stands if the comparable published rows are counted too. Return "" if there are none."""
    known = [figure(other) for other in board.rows[len(board.own_rows) :] if other.unranked == COMPARABLE]
    if not row.rank or not known:
        return ""
    place = row.rank.rank + sum(rate < figure(row) for rate in known)
    total = len(known) + sum(other.rank is not None for other in board.own_rows)
    published = counted(len(known), f"published {board.subject.lower()}")
    return f"Counting the {published}, {row.name} is in place {place:,} of {total:,}."
