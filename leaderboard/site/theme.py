"""Running MkDocs: the board's settings, its manual and its menu."""

import io
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import MkDocsException
from mkdocs.utils.yaml import yaml_load

from leaderboard.bundle import bundled
from leaderboard.model import TRACK_WORDS
from leaderboard.pages.page import Page, package_folder
from leaderboard.site.sources import source_path, theme_text
from validator.errors import refusal
from validator.io.jsonio import Json

ASSETS = "assets/advboard"
_KINDS = {list: "a list", dict: "a mapping", str: "text"}


def _read_settings(path: Path) -> Json:
    try:
        with path.open("rb") as stream:
            settings = yaml_load(stream)
    except (MkDocsException, AttributeError, TypeError) as error:
        raise refusal("bad-site", f"{path} is not a YAML mapping of settings: {error}") from None
    if not isinstance(settings, dict):
        raise refusal("bad-site", f"{path} is not a YAML mapping of settings.")
    return settings


def read_settings(root: Path) -> Json:
    """Read the leaderboard's mkdocs.yml. What it leaves out comes from the one that ships with advboard."""
    defaults = _read_settings(bundled("mkdocs.yml"))
    own = _read_settings(root / "mkdocs.yml") if (root / "mkdocs.yml").exists() else {}
    own = {key: value for key, value in own.items() if value is not None}
    for key, kind in (
        ("nav", list),
        ("extra_css", list),
        ("extra_javascript", list),
        ("site_url", str),
        ("repo_url", str),
        ("docs_dir", str),
        ("not_in_nav", str),
        ("extra", dict),
    ):
        if not isinstance(own.get(key, kind()), kind):
            raise refusal("bad-site", f"{root / 'mkdocs.yml'}: {key} must be {_KINDS[kind]}.")
    theme = own.get("theme", {})
    theme = defaults["theme"] | (theme if isinstance(theme, dict) else {"name": theme})
    if theme["name"] != "material":
        raise refusal("bad-site", f"{root / 'mkdocs.yml'}: the site needs `theme: {{name: material}}`.")
    if theme.get("custom_dir") and not (root / str(theme["custom_dir"])).is_dir():
        raise refusal("bad-site", f"{root / 'mkdocs.yml'}: custom_dir {theme['custom_dir']} is not a folder.")
    return {"extra": {}} | defaults | own | {"theme": theme}


def _overrides(root: Path, theme: Json, folder: Path) -> Path:
    """Fill `folder` with advboard's templates, and lay the board's own changes to the theme over them."""
    shutil.copytree(package_folder() / "site" / "templates", folder)
    if theme.get("custom_dir"):
        shutil.copytree(root / str(theme["custom_dir"]), folder, dirs_exist_ok=True)
    return folder


def _track_navigation(pages: Sequence[Page]) -> list[Json]:
    items: list[Json] = []
    groups: dict[str, list[Json]] = {"": items}
    for page in pages:
        if page.group not in groups:
            groups[page.group] = []
            items.append({theme_text(page.group): groups[page.group]})
        groups[page.group].append({theme_text(page.label or page.title): source_path(page.path)})
    return items


def _navigation(settings: Json, pages: Sequence[Page]) -> list[Json]:
    tracks = [
        {words.title: _track_navigation([page for page in pages if page.track == track])}
        for track, words in TRACK_WORDS.items()
    ]
    source = [{"Repository": settings["repo_url"]}] if settings.get("repo_url") else []
    return [{"Home": "index.md"}, *tracks, {"Manual": settings["nav"]}, *source]


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextmanager
def _strictly(epoch: int) -> Iterator[None]:
    """Turn MkDocs' warnings into a refusal, and keep the clock out of its sitemap."""
    logger, warnings, before = logging.getLogger("mkdocs"), _Warnings(), os.environ.get("SOURCE_DATE_EPOCH")
    logger.addHandler(warnings)
    os.environ["SOURCE_DATE_EPOCH"] = str(epoch)
    try:
        yield
    except MkDocsException as error:
        reasons = "\n".join(warnings.messages or [error.message])
        raise refusal("bad-site", f"MkDocs cannot build mkdocs.yml and docs/ in strict mode:\n{reasons}") from None
    finally:
        logger.removeHandler(warnings)
        os.environ.pop("SOURCE_DATE_EPOCH")
        os.environ.update({} if before is None else {"SOURCE_DATE_EPOCH": before})


def run_mkdocs(root: Path, settings: Json, docs: Path, out: Path, pages: Sequence[Page], epoch: int) -> None:
    """Render `docs`, which lies in a temporary folder and holds the sources of the generated `pages`.

    `epoch` is the date that the site states, in seconds.
    """
    overrides = _overrides(root, settings["theme"], docs.with_name("overrides"))
    off_the_menu = sorted({f"/{page.path.partition('/')[0]}/" for page in pages if page.under})
    chosen: dict[str, Any] = {
        # With a repo_url, the theme would ask GitHub's API for a count of stars on every visit.
        **{key: value for key, value in settings.items() if key != "repo_url"},
        "docs_dir": str(docs),
        "site_dir": str(out),
        "strict": True,
        "use_directory_urls": False,
        "theme": settings["theme"] | {"custom_dir": str(overrides)},
        "nav": _navigation(settings, pages),
        "not_in_nav": "\n".join([*off_the_menu, settings.get("not_in_nav", "")]),
        "extra_css": [f"{ASSETS}/site.css", *settings.get("extra_css", ())],
        "extra_javascript": [f"{ASSETS}/site.js", *settings.get("extra_javascript", ())],
    }
    with _strictly(epoch):
        config = load_config(io.StringIO("{}"), config_file_path=str(root.resolve() / "mkdocs.yml"), **chosen)
        config.plugins.on_startup(command="build", dirty=False)
        try:
            build(config)
        finally:
            config.plugins.on_shutdown()
