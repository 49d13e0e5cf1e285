"""The part of an entry's page that all tracks share: who made it, its hashes, its citation and its badge."""

from collections.abc import Sequence
from typing import Any

from leaderboard import escape
from leaderboard.model import Board, Evidence, entry_path
from leaderboard.pages.page import Asset, Page, render, searchable
from validator.tracks.board import Entry

WHY_ABSENT = {"withdrawn": "was withdrawn", "pending": "has not been scored yet", "stale": "waits to be scored again"}
"""Why an entry cannot be compared with another, by its status."""

_BADGE_COLOURS = {"re-scored": "#0f766e", "submitter-judged": "#1d4ed8", "self-reported": "#92400e"}


def citation(entry: Entry) -> str:
    """Write the entry's BibTeX record, without the last lines, which hold the site's address."""
    manifest = entry.manifest
    fields = {
        "title": escape.bibtex(manifest.name),
        "author": manifest.team and escape.bibtex(manifest.team),
        "year": entry.result and entry.result.accepted_at[:4],
        "note": escape.latex(f"advboard entry {manifest.track}/{manifest.id}, files {manifest.identity[:12]}"),
    }
    lines = [f"  {key} = {{{value}}},\n" for key, value in fields.items() if value]
    return f"@misc{{advboard-{manifest.track}-{manifest.id},\n{''.join(lines)}"


def _qualifier(entry: Entry, boards: Sequence[Board]) -> str:
    """Return the words with which a badge says that its figure was compared with nobody's, or ""."""
    if entry.status != "current" or not boards:
        return ""
    ranking = [board for board in boards if any(row.rank for row in board.rows_of(entry.manifest.id))]
    return (
        "unranked" if not ranking else "" if any(board.listed for board in ranking) else "on a team's own leaderboard"
    )


def entry_pages(
    entry: Entry,
    template: str = "entry.html",
    /,
    *,
    evidence: Evidence | None = None,
    badge: str = "",
    boards: Sequence[Board] = (),
    **context: Any,
) -> list[Page | Asset]:
    """Make an entry's page and its badge. A track's own template extends `entry.html`.

    `badge` is the headline in a few words, as "12.3% robust accuracy". `boards` are those that the entry is on.
    """
    manifest = entry.manifest
    path = entry_path(manifest.track, manifest.id)
    badge_path = path.removesuffix(".html") + ".svg"
    message: str = entry.status if entry.status != "current" else "not shown"
    qualifier = _qualifier(entry, boards)
    if entry.status == "current" and evidence:
        message = ", ".join(filter(None, [badge, qualifier, evidence]))
    html = render(
        template,
        entry=entry,
        manifest=manifest,
        details=manifest,
        evidence=evidence,
        boards=boards,
        hub=manifest.source.hub,
        reference=manifest.source.reference,
        citation=citation(entry),
        path=path,
        badge_path=badge_path,
        badge=message,
        **context,
    )
    colour = _BADGE_COLOURS[evidence] if evidence and qualifier != "unranked" else "#57606a"
    picture = render("badge.svg", message=message, colour=colour)
    rows = (row for board in boards for row in board.rows_of(manifest.id) if row.name != manifest.name)
    summary = searchable(manifest.team, manifest.description, manifest.id, rows=rows)
    page = Page(path, manifest.name, html, summary=summary, under=boards[0].path if boards else "")
    return [page, Asset(badge_path, picture.encode())]
