"""Building the site: the same records give the same bytes, and a failed build changes nothing."""

import html
import posixpath
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import click

from leaderboard.pages.page import LINK, Asset, Page, links, package_folder
from leaderboard.site.content import generate
from leaderboard.site.frames import Frame, add_to_search, add_to_sitemap, frame_source
from leaderboard.site.joining import joining
from leaderboard.site.manual import manual_files
from leaderboard.site.output import MARKER, list_files, site_output
from leaderboard.site.reference import command_reference
from leaderboard.site.theme import ASSETS, read_settings, run_mkdocs, source_path
from validator.errors import BoardFailure, Problem, refusal
from validator.io.outputs import staged_folder
from validator.progress import Progress, silent
from validator.suites.catalog import list_suites
from validator.tracks.board import Entry, read_entries

MAX_PAGE_BYTES = 500_000

_SITE_ADDRESS = '<span class="ab-site"></span>'


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _static_files() -> Iterator[Asset]:
    static = package_folder() / "site" / "static"
    styles = [*sorted(static.glob("*.css")), *sorted(package_folder().glob("tracks/*/templates/*.css"))]
    yield Asset(f"{ASSETS}/site.css", b"\n".join(path.read_bytes() for path in styles))
    yield Asset(MARKER, b"\n".join((static / name).read_bytes() for name in ("site.js", "tables.js", "charts.js")))
    for name in ("compare.js", "logo.svg"):
        yield Asset(f"{ASSETS}/{name}", (static / name).read_bytes())
    # Only its script is needed, and importing the package to find it would take a second.
    plotly = find_spec("plotly")
    if plotly is None or plotly.origin is None:
        raise BoardFailure("The package plotly is missing. Install advboard again.")
    yield Asset(f"{ASSETS}/plotly.min.js", (Path(plotly.origin).parent / "package_data" / "plotly.min.js").read_bytes())


def _require_free(docs: Path, names: Iterable[str]) -> None:
    written = {path.relative_to(docs).as_posix() for path in docs.rglob("*.md")}
    if taken := sorted(written.intersection(names)):
        raise refusal("bad-site", f"docs/{taken[0]} has the name of a page that the build writes. Rename or remove it.")


def _linked(page: Page, site_url: str, known: set[str]) -> str:
    """A page's HTML with relative links, so that the site works under any path and from a folder."""
    if missing := sorted(links(page) - known):
        raise BoardFailure(f"{page.path} links to {missing[0]}, which the site lacks. Is it excluded in mkdocs.yml?")
    linked = page.html.replace(LINK, '="' + "../" * page.path.count("/"))
    return linked.replace(_SITE_ADDRESS, html.escape(site_url.rstrip("/") + "/")) if site_url else linked


def _write_pages(pages: Sequence[Page], files: Sequence[Asset], site: Path, site_url: str) -> Iterator[Problem]:
    """Into the folder that MkDocs has filled."""
    frames = {page.path: Frame.read(site, page.path) for page in pages if not page.under}
    built = (path.relative_to(site).as_posix() for path in site.rglob("*"))
    known = {*built, *(page.path for page in pages), *(file.path for file in files)}
    for folder in {posixpath.dirname(path) for path in known}:
        (site / folder).mkdir(parents=True, exist_ok=True)
    for file in files:
        (site / file.path).write_bytes(file.data)
    for page in pages:
        data = frames[page.under or page.path].around(page, _linked(page, site_url, known)).encode()
        (site / page.path).write_bytes(data)
        if len(data) > MAX_PAGE_BYTES:
            yield Problem("large-page", f"{page.path} has {len(data):,} bytes, and will be slow to load.", warning=True)
    add_to_search(site, pages)
    add_to_sitemap(site, [page for page in pages if page.under], site_url)


def _last_change(entries: Iterable[Entry]) -> int:
    """When an entry was last scored, in seconds since 1970."""
    times = (datetime.fromisoformat(entry.result.scored_at).timestamp() for entry in entries if entry.result)
    return int(max(times, default=0))


def _publishable(entry: Entry) -> Entry:
    """The entry without the sample images that may not be redistributed."""
    if not (images := entry.images):
        return entry
    samples = [sample for sample in images.samples if images.suite.defenses[sample.defense].dataset.redistribute]
    return replace(entry, images=replace(images, samples=samples))


def build_site(
    root: Path,
    out: Path,
    progress: Progress = silent,
    *,
    site_url: str | None = None,
    repo_url: str | None = None,
    dataset: str | None = None,
    cli: click.Command | None = None,
    preview: bool = False,
) -> list[Problem]:
    """Build the board at `root` into `out`, replacing an earlier build. Returns the warnings.

    The manual gets a reference of the root command `cli`, which by default is the one that is running.
    Only a `preview`, which is never published, shows sample images that may not be redistributed.
    """
    cli = cli or click.get_current_context().find_root().command
    settings = read_settings(root)
    settings.update({key: url for key, url in (("site_url", site_url), ("repo_url", repo_url)) if url})
    settings["extra"] |= {"dataset": dataset} if dataset else {}
    own_docs, join = root / settings.get("docs_dir", "docs"), joining(settings)
    for source in (own_docs, root / "submissions", root / "suites"):
        if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve()):
            raise refusal("output-exists", f"{out} overlaps the board's own {source}. Choose another output folder.")
    with staged_folder(out, site_output(own_docs), force=True) as stage, tempfile.TemporaryDirectory() as scratch:
        progress("Building the site", 0, 3)
        suites = list_suites(root)
        entries = [entry if preview else _publishable(entry) for entry in read_entries(root, suites)]
        progress("Building the site", 1, 3)
        items = list(generate(entries, suites, root, join))
        pages = [replace(item, html=join.filled(item.html)) for item in items if isinstance(item, Page)]
        progress("Building the site", 2, 3)
        docs = Path(scratch, "docs")
        for name, data in manual_files(own_docs, settings).items():
            _write(docs / name, join.filled(data.decode()).encode() if join.dataset and name.endswith(".md") else data)
        _require_free(docs, ["commands.md", *(source_path(page.path) for page in pages)])
        _write(docs / "commands.md", command_reference(cli).encode())
        for page in pages:
            if not page.under:
                _write(docs / source_path(page.path), frame_source(page).encode())
        for asset in _static_files():
            _write(docs / asset.path, asset.data)
        run_mkdocs(root, settings, docs, stage, [page for page in pages if page.track], _last_change(entries))
        files = [item for item in items if isinstance(item, Asset)]
        large = list(_write_pages(pages, files, stage, settings.get("site_url", "")))
        list_files(stage)
        progress("Building the site", 3, 3)
    return [*(item for item in items if isinstance(item, Problem)), *large]
