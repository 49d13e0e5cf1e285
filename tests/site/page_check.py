"""A check of a board's generated pages that needs no MkDocs, for any track."""

import html
import re
import shutil

from leaderboard.pages.page import Page, Showcase
from leaderboard.site.content import track_items
from validator.records.entry import MANIFEST
from validator.suites.catalog import list_suites
from validator.tracks.board import read_entries

_NO_NUMBER = re.compile(r".{0,60}(?<![\w-])(?:-?nan|NaN|None|-?inf|-?Infinity)(?![\w-]).{0,30}")
_PICTURE = re.compile(r'"data:[^"]*"')


def non_numbers(text):
    """Each `nan`, `None` or `inf`, with the text around it. Charts' data and attributes are searched too."""
    return _NO_NUMBER.findall(html.unescape(_PICTURE.sub("", text)))


def text_of(page):
    """What a page says, with one space in place of its markup and charts."""
    return " ".join(html.unescape(re.sub(r"<script.*?</script>|<[^>]*>", " ", page.html, flags=re.DOTALL)).split())


def check_pages(root, track, suites=None):
    """Make every page of a track, with no entry left out, and assert that none shows a non-number.

    Returns the pages by path. Give `suites={}` to spare reading them.
    """
    suites = list_suites(root) if suites is None else suites
    entries = [entry for entry in read_entries(root, suites) if entry.manifest.track == track]
    items = track_items(track, entries, suites, root)
    pages = {item.path: item for item in items if isinstance(item, Page)}
    parts = [item for item in items if isinstance(item, Page | Showcase)]
    shown = {getattr(part, "path", "index.html"): found for part in parts if (found := non_numbers(part.html))}
    assert not shown, shown
    return pages


def assert_outlasts_its_first_entry(root, first):
    """Withdraw the entry `first` and then delete it. No other page or file may move, and no title may change."""
    track = first.manifest.track

    def titles():
        items = track_items(track, read_entries(root, {}), {}, root)
        return {item.path: getattr(item, "title", "") for item in items if first.manifest.id not in item.path}

    before = titles()
    first.manifest.replace(withdrawn="A mistake.").write(first.folder / MANIFEST)
    assert titles() == before
    shutil.rmtree(first.folder)
    assert titles() == before
