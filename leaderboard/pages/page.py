"""What a track hands to the build: pages of finished HTML, and the files beside them."""

import base64
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import resources
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from leaderboard import escape, formats, model
from leaderboard.model import Board, Cell, Column, Row, Table
from leaderboard.pages.glossary import GLOSSARY
from validator.io.arrays import Images
from validator.records.entry import TrackName
from validator.wording import counted

PAGE_ROWS = 100
"""A longer ranking goes on over further pages, so that no page grows with the board."""
SEARCHED_ROWS = 1000
MATRIX_CELLS = 2000
"""About as many cells as a heat map may show; its downloads have the rest."""
LINK = '="~/'
"""Starts a link to a path in the site. Escaping leaves no bare quote in users' text, so only templates write it."""


@dataclass(frozen=True)
class Page:
    """A generated page. `path` ends in .html, `title` is plain text, and `html` is the content.

    A page with a `track` is listed in that track's navigation, as `label` if it has one, and under the heading `group`
    if it has one. Any other keeps the menu of the page that it stands `under`. `summary` is plain text for the site's
    search. `board` is the one that it ranks.
    """

    path: str
    title: str
    html: str
    track: TrackName | None = None
    summary: str = ""
    group: str = ""
    label: str = ""
    board: Board | None = None
    under: str = ""


@dataclass(frozen=True)
class Asset:
    path: str
    data: bytes


@dataclass(frozen=True)
class Showcase:
    """HTML that a track offers for the home page."""

    html: str


@dataclass(frozen=True)
class Chart:
    """A Plotly figure as plain data. Pass all users' text in `data` and `layout` through `escape.label`.

    A colour may be `var(--ab-1)` to `var(--ab-8)`, `var(--ab-ink)` or `var(--ab-muted)`, which follow the theme.
    """

    title: str
    data: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any] = field(default_factory=dict)
    caption: str = ""


def links(page: Page) -> set[str]:
    """Return the paths in the site that a page links to."""
    return set(re.findall(f'{LINK}([^"#?]*)', page.html))


def package_folder() -> Path:
    return Path(str(resources.files("leaderboard")))


def png_bytes(picture: Images) -> bytes:
    from PIL import Image

    stream = io.BytesIO()
    Image.fromarray(picture[..., 0] if picture.shape[2] < 3 else picture[..., :3]).save(stream, "PNG")
    return stream.getvalue()


def png_uri(picture: Images) -> str:
    """Encode a small (H, W, C) picture as a data URI."""
    return "data:image/png;base64," + base64.b64encode(png_bytes(picture)).decode()


def downloads(table: Table, stem: str, suffixes: Sequence[str] = ("csv", "json", "tex")) -> list[Asset]:
    """Make the files that the macro `downloads` links to."""
    writers = {"csv": formats.as_csv, "json": formats.as_json, "tex": formats.as_latex}
    return [Asset(f"{stem}.{suffix}", writers[suffix](table).encode()) for suffix in suffixes]


def _compact(settings: Mapping[str, Any]) -> str:
    """Write `{"mnist": {"steps": 20}}` as `mnist (steps 20)`."""
    given = {key: "unset" if value is None else value for key, value in settings.items()}
    return ", ".join(f"{k} ({_compact(v)})" if isinstance(v, Mapping) else f"{k} {v}" for k, v in given.items())


@lru_cache(maxsize=2**15)
def _cell(cell: Cell, kind: model.Kind, heat: bool, bar: bool) -> str:
    """Render one cell. This is most of the work on a page, and many cells are equal, so the result is cached."""
    return str(_macros().cell(cell, Column("", "", kind, heat=heat), bar))


@lru_cache(maxsize=2**12)
def _heading(column: Column, interval: bool) -> Markup:
    return Markup(_macros().heading(column, interval))


def _cells(row: Row, columns: Sequence[Column], bar: bool) -> Markup:
    return Markup("".join([_cell(row.cell(c.key), c.kind, c.heat, bar and not at) for at, c in enumerate(columns)]))


def _headings(table: Table) -> Markup:
    return Markup("".join(_heading(c, any(row.cell(c.key).interval for row in table.rows)) for c in table.shown))


def _macros() -> Any:
    return _environment().get_template("macros.html").module


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader([package_folder() / "pages" / "templates", package_folder() / "tracks"]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "percent": lambda rate: formats.value_text(rate, "rate"),
        "value": formats.value_text,
        "interval": lambda interval, kind="rate": formats.interval_text(interval, kind),
        "rank_range": formats.uncertain_range,
        "counted": counted,
        "bibtex": escape.bibtex,
        "png": png_uri,
        "compact": _compact,
        "cells": _cells,
        "headings": _headings,
    }
    environment.globals |= {
        "EVIDENCE": model.EVIDENCE,
        "GLOSSARY": GLOSSARY,
        "TRACK_WORDS": model.TRACK_WORDS,
        "PAGE_ROWS": PAGE_ROWS,
        "MATRIX_CELLS": MATRIX_CELLS,
        "entry_path": model.entry_path,
    }
    return environment


def render(template: str, /, **context: Any) -> str:
    """Render a shared template, such as `board.html`, or a track's own, such as `images/templates/entry.html`."""
    return _environment().get_template(template).render(context)


def searchable(*texts: str | None, rows: Iterable[Row] = ()) -> str:
    """Join the texts and the names of the first rows into a page's summary, which the search reads."""
    return " ".join(filter(None, [*texts, ", ".join(list(dict.fromkeys(row.name for row in rows))[:SEARCHED_ROWS])]))


def board_page(board: Board, template: str = "board.html", /, **context: Any) -> Page:
    """Make a leaderboard's page. A track's own template extends `board.html`."""
    html = render(template, board=board, **context)
    summary = searchable(
        board.id, board.description, rows=(row for row in board.rows if board.track != "images" or not row.link)
    )
    group = "From papers" if board.evidence == "published" else ""
    return Page(board.path, board.title, html, board.menu or board.track, summary, group, board=board)
