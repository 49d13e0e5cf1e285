"""Building the site: the same records give the same bytes, and a failed build changes nothing."""

import html
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import click

from leaderboard.model import TRACK_WORDS
from leaderboard.pages.page import LINK, Asset, Page, links, package_folder
from leaderboard.site.content import generate
from leaderboard.site.joining import joining
from leaderboard.site.manual import manual_files
from leaderboard.site.output import MARKER, list_files, site_output
from leaderboard.site.reference import command_reference
from leaderboard.site.sources import page_source, source_path
from leaderboard.site.theme import ASSETS, read_settings, run_mkdocs
from validator.errors import BoardFailure, Problem, refusal
from validator.io.jsonio import dump_json
from validator.io.outputs import staged_folder
from validator.progress import Progress, silent
from validator.suites.catalog import list_suites
from validator.tracks.board import Entry, read_entries, with_previews
from validator.tracks.schemas import PUBLISHED, published_schema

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


def _linked(page: Page, site_url: str) -> Page:
    """Make the page's links relative, so that the site works under any path and from a folder."""
    linked = page.html.replace(LINK, '="' + "../" * page.path.count("/"))
    if site_url:
        linked = linked.replace(_SITE_ADDRESS, html.escape(site_url.rstrip("/") + "/"))
    return replace(page, html=linked)


def _page_sources(pages: Sequence[Page], site_url: str) -> Iterator[Asset]:
    tabs = {page.path: TRACK_WORDS[page.track].title for page in pages if page.track}
    for page in pages:
        source = page_source(_linked(page, site_url), tabs.get(page.under or page.path, ""))
        yield Asset(source_path(page.path), source.encode())


def _check_pages(pages: Sequence[Page], site: Path) -> list[Problem]:
    """Fail if the built site lacks a page, or a file that one links to. Returns a warning for each large page."""
    built = {path.relative_to(site).as_posix() for path in site.rglob("*")}
    if left_out := [page.path for page in pages if page.path not in built]:
        raise refusal("bad-site", f"MkDocs left out {left_out[0]}. Is it excluded in mkdocs.yml?")
    large = []
    for page in pages:
        if missing := sorted(links(page) - built):
            message = f"{page.path} links to {missing[0]}, which the site lacks. Is it excluded in mkdocs.yml?"
            raise BoardFailure(message)
        if (size := (site / page.path).stat().st_size) > MAX_PAGE_BYTES:
            message = f"{page.path} has {size:,} bytes, and will be slow to load."
            large.append(Problem("large-page", message, warning=True))
    return large


def _schemas() -> Iterator[Asset]:
    for name in PUBLISHED:
        yield Asset(f"schemas/{name}.json", dump_json(published_schema(name)).encode())


def _last_change(entries: Iterable[Entry]) -> int:
    """Return the time at which an entry was last scored, in seconds since 1970."""
    times = (datetime.fromisoformat(entry.result.scored_at).timestamp() for entry in entries if entry.result)
    return int(max(times, default=0))


def _publishable(entry: Entry) -> Entry:
    """Return the entry without the sample images that may not be redistributed."""
    if not (images := entry.images):
        return entry
    samples = [sample for sample in images.samples if images.suite.defenses[sample.defense].dataset.redistribute]
    return replace(entry, figures=replace(images, samples=samples))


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
    previewed: Sequence[Path] = (),
) -> list[Problem]:
    """Build the board at `root` into `out`, replacing an earlier build. Returns the warnings.

    The manual gets a reference of the root command `cli`, which by default is the one that is running.
    Only a `preview`, which is never published, shows sample images that may not be redistributed.
    The packed folders in `previewed` are shown as if they had been merged.
    """
    cli = cli or click.get_current_context().find_root().command
    settings = read_settings(root)
    settings.update({key: url for key, url in (("site_url", site_url), ("repo_url", repo_url)) if url})
    settings["extra"] |= {"dataset": dataset} if dataset else {}
    own_docs, join = root / settings.get("docs_dir", "docs"), joining(settings)
    for source in (own_docs, root / "submissions", root / "suites"):
        if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve()):
            raise refusal("output-exists", f"{out} overlaps the source folder {source}. Choose another output folder.")
    with staged_folder(out, site_output(own_docs), force=True) as stage, tempfile.TemporaryDirectory() as scratch:
        progress("Building the site", 0, 3)
        suites = list_suites(root)
        entries = with_previews(read_entries(root, suites), previewed, suites)
        entries = [entry if preview else _publishable(entry) for entry in entries]
        progress("Building the site", 1, 3)
        items = list(generate(entries, suites, root, join))
        pages = [replace(item, html=join.filled(item.html)) for item in items if isinstance(item, Page)]
        progress("Building the site", 2, 3)
        docs = Path(scratch, "docs")
        for name, data in manual_files(own_docs).items():
            _write(docs / name, join.filled(data.decode()).encode() if join.dataset and name.endswith(".md") else data)
        _require_free(docs, ["commands.md", *(source_path(page.path) for page in pages)])
        _write(docs / "commands.md", command_reference(cli).encode())
        files = [item for item in items if isinstance(item, Asset)]
        for file in chain(_page_sources(pages, settings.get("site_url", "")), files, _static_files(), _schemas()):
            _write(docs / file.path, file.data)
        run_mkdocs(root, settings, docs, stage, pages, _last_change(entries))
        large = _check_pages(pages, stage)
        list_files(stage)
        progress("Building the site", 3, 3)
    return [*(item for item in items if isinstance(item, Problem)), *large]
