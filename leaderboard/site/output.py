"""Which files in a site's folder came from a build. All others, such as CNAME or .git, outlive the next build."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from validator.io.outputs import OutputKind, files_in

MARKER = "assets/advboard/site.js"
_FILE_LIST = "assets/advboard/files.txt"

_FIXED_FILES = re.compile(
    r"404\.html|sitemap\.xml(\.gz)?|search/search_index\.js(on)?|assets/(images/favicon|screenshot)\.png"
    r"|assets/advboard/(site\.css|(site|compare|plotly\.min)\.js|logo\.svg)"
    r"|assets/(javascripts|stylesheets)/(lunr/.+|(workers/search|bundle|main|palette)\.[0-9a-f]{8}\.min\.[a-z.]+)"
    r"|agents/(side-by-side|panels/[^/]+)\.js|agents/triggers/[^/]+/\d+-[a-z]+\.png"
    r"|boards/[^/]+/entries\.js|entries/images/[^/]+\.(compare\.js|\d+-[a-z]+\.png)"
)
_GENERATED_FOLDERS = ("agents/", "boards/", "defenses/", "entries/", "llm/")
_LINK = re.compile(r'(?:href|src)="([^"#?]+)')
_REDIRECT = "<title>This page has moved</title>"


def list_files(site: Path) -> None:
    """Record the files of a finished build in it, for the build that will replace it."""
    names = sorted([_FILE_LIST, *(name.as_posix() for name in files_in(site))])
    (site / _FILE_LIST).write_bytes(os.fsencode("\n".join(names) + "\n"))


def site_output(docs: Path) -> OutputKind:
    """Describe a built site as an output folder. `docs` holds the leaderboard's own pages and pictures."""

    def written(site: Path) -> Iterable[str]:
        if (site / _FILE_LIST).is_file():
            return os.fsdecode((site / _FILE_LIST).read_bytes()).splitlines()
        return _unlisted_build(site, docs)

    return OutputKind(MARKER, written)


def _unlisted_build(site: Path, docs: Path) -> Iterator[str]:
    """Find the files of a site that was built by a release that kept no list of them.

    They are the pages that load this site's script, the downloads that those link to, the redirects and downloads at a
    board's earlier address, the copies of the board's own pictures, and the files with fixed names.
    """
    for name in (path.as_posix() for path in files_in(site)):
        if _FIXED_FILES.fullmatch(name) or ((docs / name).is_file() and not name.endswith(".md")):
            yield name
        elif name.endswith(".html") and (site / name).is_file():
            text = (site / name).read_text(encoding="utf-8", errors="replace")
            links = {posixpath.normpath(posixpath.join(name, "..", unquote(link))) for link in _LINK.findall(text)}
            if MARKER in links:
                yield name
                yield from (link for link in links if link.startswith(_GENERATED_FOLDERS))
            elif _REDIRECT in text and name.startswith(_GENERATED_FOLDERS):
                yield from (name.removesuffix("html") + suffix for suffix in ("html", "csv", "json", "tex"))
