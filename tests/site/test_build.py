"""The built site, read as files."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser
from itertools import islice
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import ProxyHandler, build_opener
from xml.etree import ElementTree

import numpy as np
import pytest

from advboard.cli import cli
from leaderboard.model import Board, Column, Rank, Row
from leaderboard.pages.entry import entry_pages
from leaderboard.pages.page import Page, board_page
from leaderboard.site import build, content
from leaderboard.site.joining import Joining
from leaderboard.site.serve import preview
from leaderboard.tracks.images import entry_page, resampling
from leaderboard.tracks.images import pages as image_pages
from leaderboard.tracks.images.pictures import difference
from leaderboard.tracks.llm.view import LlmView
from tests.site.example_board import ENTRIES, MARKUP
from tests.site.made_up import write_entries, write_entry, write_suite
from tests.site.page_check import check_pages, text_of
from validator.errors import Problem, Refused
from validator.io.files import sha256_file
from validator.tracks.board import read_entries
from validator.tracks.images.stored import Sample


class Document(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.pieces = [], []
        self.feed(path.read_text())
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.pieces.append(data)


def hashes(site):
    return {path.relative_to(site): sha256_file(path) for path in site.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def documents(example_site):
    return {path: Document(path) for path in example_site.rglob("*.html") if path.name != "404.html"}


@pytest.fixture(scope="module")
def text(documents, example_site):
    return lambda name: documents[example_site / name].text


@pytest.fixture
def small(tmp_path):
    suite = write_suite(tmp_path, defenses=2, images=40)
    return write_entry(tmp_path, suite, "only", {"d1": range(40)})


def test_every_link_is_relative_and_leads_somewhere(documents):
    ids = {path: {attrs.get("id") for _, attrs in document.tags} for path, document in documents.items()}
    for path, document in documents.items():
        for tag, attrs in document.tags:
            address = urlsplit(attrs.get("href") or attrs.get("src") or "")
            if address.scheme or address.netloc:
                assert tag == "a" or address.scheme == "data", f"{path} loads {address.geturl()}"
                continue
            target = Path(os.path.normpath(path.parent / unquote(address.path))) if address.path else path
            assert not address.path.startswith("/") and target.exists(), f"{path} links to {address.path}"
            if address.fragment and target != path:
                assert address.fragment in ids[target], f"{path} links to {address.geturl()}"


def test_markup_from_a_submitter_makes_no_element(documents, text, example_site):
    for path, document in documents.items():
        for _, attrs in document.tags:
            assert attrs.get("id") != "hit" and not {"onerror", "onclick"} & set(attrs), path
    assert text("entries/images/markup.html").count(MARKUP) >= 7
    assert MARKUP in text("entries/images/gone.html") and "<i id=hit>" in text("index.html")
    assert "<img" not in (example_site / "search" / "search_index.json").read_text()


def test_every_page_lets_a_keyboard_skip_to_its_content(documents):
    for path, document in documents.items():
        (skip,) = [attrs["href"] for _, attrs in document.tags if attrs.get("class") == "md-skip"]
        assert [attrs.get("id") for _, attrs in document.tags].count(skip.removeprefix("#")) == 1, path


def test_the_search_has_every_page_and_none_of_its_tables(documents, example_site):
    index = json.loads((example_site / "search" / "search_index.json").read_text())["docs"]
    found = {item["location"]: item for item in index if "#" not in item["location"]}
    assert set(found) == {path.relative_to(example_site).as_posix() for path in documents}
    assert unescape(found["entries/images/markup.html"]["title"]) == f"{MARKUP} (markup)"
    assert "%" not in found["entries/images/made-up-1.html"]["text"]


def test_an_entry_has_its_record_citation_and_badge(text, example_site):
    page = text("entries/images/markup.html")
    assert "advboard verify images/markup" in page and "@misc{advboard-images-markup," in page
    assert r"title = {{\textless{}img src=x" in page
    badge = ElementTree.parse(example_site / "entries/images/markup.svg").getroot()
    assert "15.0% robust accuracy on made-up-v1, re-scored" in "".join(badge.itertext())  # 0.6 on one of four.
    assert "Transfer between defenses" in text("entries/images/made-up-1.html")
    assert "Transfer between defenses" not in page


@pytest.mark.parametrize(("entry", "state"), [("waiting", "Pending"), ("changed", "Stale"), ("gone", "Withdrawn")])
def test_an_unranked_entry_keeps_its_page_and_shows_no_score(text, example_site, entry, state):
    page = text(f"entries/images/{entry}.html")
    assert f"{state}." in page and "robust accuracy" not in page.lower()
    assert f"{entry} made-up-v1 {state.lower()}" in text("entries/images.html")
    assert state.lower() in (example_site / f"entries/images/{entry}.svg").read_text()


def test_a_defense_says_whether_it_resists(text):
    assert "State Not broken" in text("defenses/made-up-v1/d3.html")
    assert "State Broken" in text("defenses/made-up-v1/d2.html")
    assert "Be the first" in text("boards/mnist-v1.html")


def test_the_downloads_are_what_table_prints(run, example_root, example_site):
    for suffix, form in [("csv", "csv"), ("tex", "latex")]:
        printed = run("table", "made-up-v1", "--root", example_root, "--format", form).stdout
        assert (example_site / f"boards/made-up-v1.{suffix}").read_text() == printed
    assert len(json.loads((example_site / "boards/made-up-v1.json").read_text())) == ENTRIES


def test_the_command_reference_has_the_commands_and_their_options(text):
    page = text("commands.html")
    assert all(words in page for words in ("advboard pack images", "advboard suite create", "--subset NAME"))


def test_a_transfer_matrix_by_the_earlier_rule_says_so(tmp_path):
    suite = write_suite(tmp_path, defenses=3, images=40, wrong=0)
    for name in ("old", "new"):
        folder = write_entry(tmp_path, suite, name, {"d2": range(40)}, transfer={"d2": {"d1": 0.5}})
        if name == "old":
            stored = json.loads((folder / "result.json").read_text()) | {"format": 1}
            del stored["defenses"]["d2"]["transferred"]
            (folder / "result.json").write_text(json.dumps(stored))
    pages = check_pages(tmp_path, "images", {suite.id: suite})
    old, new = (text_of(pages[f"entries/images/{name}.html"]) for name in ("old", "new"))
    assert "d2 50.0% 0.0%" in old and "counted by an earlier rule" in old
    assert "d2 50.0% 0.0%" in new and "earlier rule" not in new


def test_a_difference_picture_spans_the_budget():
    clean, moved = np.full((1, 3, 1), 100, np.uint8), np.array([92, 100, 108], np.uint8).reshape(1, 3, 1)
    assert difference(Sample(defense="d", index=0, clean=clean, adversarial=moved), 8).ravel().tolist() == [0, 128, 255]
    assert difference(Sample(defense="d", index=0, clean=clean, adversarial=moved)).ravel().tolist() == [0, 128, 255]


def test_pages_stay_small_with_many_defenses_and_the_longest_names(tmp_path):
    suite = write_entries(tmp_path, 1, write_suite(tmp_path, defenses=75, images=40))
    longest = {"name": "&" * 120, "team": "&" * 120, "agent": "&" * 120, "description": "&" * 1000}
    write_entry(tmp_path, suite, "x" * 80, dict.fromkeys(suite.defenses, range(40)), cost={"seconds": 1}, **longest)
    first, long = read_entries(tmp_path, {suite.id: suite})
    copies = [replace(long, manifest=long.manifest.replace(id=f"{number:x<80}")) for number in range(110)]
    made = islice(
        (item for item in image_pages.pages([first, *copies], {suite.id: suite}) if isinstance(item, Page)), 85
    )
    room_for_the_theme = 30_000
    assert max(len(page.html.encode()) for page in made) < 500_000 - room_for_the_theme


def _generated(entries, suites, root):
    items = list(content.generate(entries, suites, root, Joining()))
    return {item.path: item for item in items if isinstance(item, Page)}, items


def test_teams_own_boards_come_last_and_do_not_grow_the_menu_or_reach_the_home_page(monkeypatch, tmp_path):
    shape = {"track": "llm", "evidence": "submitter-judged", "ranked_by": "", "columns": [Column("asr", "ASR")]}
    row = Row("m", {}, rank=Rank(1))
    own = [Board(id=f"own-{size}", title="Theirs", rows=[row] * size, listed=False, **shape) for size in range(25)]
    boards = [*own, Board(id="shipped", title="Shipped", rows=[row], **shape)]
    monkeypatch.setattr(LlmView, "pages", lambda *_: map(board_page, boards))
    pages, _ = _generated([], {}, tmp_path)
    menu = [path for path, page in pages.items() if page.track == "llm" and page.board]
    assert menu == [board.path for board in [boards[-1], *own[5:]]]
    assert all(board.path in pages["more-boards/llm.html"].html for board in own[:5])
    assert "Shipped" in pages["index.html"].html and "Theirs" not in pages["index.html"].html


def test_a_badge_says_when_its_figure_has_no_rank(tmp_path):
    suite = write_suite(tmp_path, defenses=1, images=20)
    write_entry(tmp_path, suite, "only", {"d0": range(20)})
    (entry,) = read_entries(tmp_path, {suite.id: suite})
    shape = {"id": "b", "title": "", "track": "images", "evidence": "re-scored", "ranked_by": "", "columns": []}
    ranked, unranked = Row("", {}, "only", rank=Rank(1)), Row("", {}, "only", unranked="no settings")

    def badge(board):
        return entry_pages(entry, evidence="re-scored", badge="0.0% ASR", boards=[board])[1].data.decode()

    assert "0.0% ASR, re-scored" in badge(Board(rows=[ranked], **shape))
    assert "0.0% ASR, unranked, re-scored" in badge(Board(rows=[unranked], **shape))
    assert "own leaderboard" in badge(Board(rows=[ranked], listed=False, **shape))


@pytest.mark.parametrize("fault", ["crash", pytest.param("link", marks=pytest.mark.slow)])
def test_an_entry_whose_page_fails_is_named_and_the_rest_is_published(tmp_path, monkeypatch, fault):
    suite = write_entries(tmp_path, 5, write_suite(tmp_path, defenses=2, images=40))
    sound = entry_page._ranked_pages

    def faulty(results, attack):
        yield from sound(results, attack)
        if attack.row.id == "made-up-3":
            yield Page("a/b.html", "", '<a href="~/a/nowhere.html">') if fault == "link" else {}["spearman"]

    monkeypatch.setattr(entry_page, "_ranked_pages", faulty)
    entries = read_entries(tmp_path, {suite.id: suite})
    pages, items = _generated(entries, {suite.id: suite}, tmp_path)
    (warning,) = [item for item in items if isinstance(item, Problem)]
    assert warning.warning and warning.code == "page-failed" and "images/made-up-3 is left out" in warning.message
    assert {row.id for row in pages["boards/made-up-v1.html"].board.rows} == {f"made-up-{n}" for n in (0, 1, 2, 4)}
    assert "Not shown" in pages["entries/images/made-up-3.html"].html
    # Before the merge, the review refuses that entry, and no other for its sake.
    assert [problem.warning for problem in content.page_problems(entries[3], entries, tmp_path)] == [False]
    assert content.page_problems(entries[4], entries, tmp_path) == []


def test_a_build_resamples_each_suite_once(tmp_path, monkeypatch):
    suite, made, start = (
        write_entries(tmp_path, 2, write_suite(tmp_path, defenses=2, images=40)),
        [],
        resampling.Resampler.__init__,
    )
    monkeypatch.setattr(resampling.Resampler, "__init__", lambda self, suite: made.append(suite) or start(self, suite))
    _generated(read_entries(tmp_path, {suite.id: suite}), {suite.id: suite}, tmp_path)
    assert made == [suite]


@pytest.mark.slow
def test_another_process_builds_the_same_bytes_without_torch(example_root, example_site, tmp_path):
    code = "import sys; from advboard.cli import cli; cli(standalone_mode=False); assert 'torch' not in sys.modules"
    environment = os.environ | {"PYTHONHASHSEED": "1", "TZ": "Pacific/Kiritimati"}
    command = [sys.executable, "-c", code, "build", "--out", tmp_path / "again"]
    subprocess.run(command, cwd=example_root, env=environment, check=True)
    assert hashes(tmp_path / "again") == hashes(example_site)


@pytest.mark.slow
def test_a_failed_build_names_the_fault_and_leaves_the_last_site(run, tmp_path, small, monkeypatch):
    run("build", "--root", tmp_path)
    before, around, result = hashes(tmp_path / "site"), set(tmp_path.iterdir()), (small / "result.json").read_text()

    (small / "result.json").write_text(result[:-20])
    assert str(small / "result.json") in run("build", "--root", tmp_path, code=1).stderr
    (small / "result.json").write_text(result.replace('"data": "', '"data": "A'))
    assert "defenses.d1.labels is damaged" in run("build", "--root", tmp_path, code=1).stderr
    (small / "result.json").write_text(result)

    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "ours.md").write_text("[A link](nowhere.md)")
    assert "nowhere.md" in run("build", "--root", tmp_path, code=1).stderr
    (tmp_path / "docs" / "ours.md").unlink()

    def full_disk(*args):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(build, "_check_pages", full_disk)
    assert "No space left" in run("build", "--root", tmp_path, code=3).stderr
    assert hashes(tmp_path / "site") == before
    assert set(tmp_path.iterdir()) == around | {tmp_path / "docs"}


@pytest.mark.parametrize("out", ["mine", ".", "submissions/site", "docs/site"])
def test_a_build_never_replaces_other_files(run, tmp_path, small, out):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "index.html").write_text("mine")
    before = hashes(tmp_path)
    assert "output-exists" in run("build", "--root", tmp_path, "--out", tmp_path / out, code=1).stderr
    assert hashes(tmp_path) == before


@pytest.mark.parametrize(
    "settings",
    [
        "a: [",
        "- a list",
        "nav: 3",
        "theme: {name: nothing}",
        "no_such_key: 1",
        "extra: {dataset: a b}",
        "theme: mkdocs",
        "theme: {custom_dir: nowhere}",
        pytest.param("exclude_docs: entries/", marks=pytest.mark.slow),
    ],
)
def test_bad_settings_are_refused(run, tmp_path, settings):
    (tmp_path / "mkdocs.yml").write_text(settings)
    assert "[bad-site]" in run("build", "--root", tmp_path, code=1).stderr


@pytest.mark.slow
def test_a_board_lays_its_settings_and_pages_over_the_bundled_ones(run, tmp_path, small):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "rules.md").write_text("# House rules\n\nSee [scoring](scoring.md).")
    settings = "site_name: Ours\nsite_url: https://example.org/a\nrepo_url: https://github.com/o/r\nnav: [rules.md]"
    (tmp_path / "theme").mkdir()
    (tmp_path / "theme/main.html").write_text('{% extends "base.html" %}{% block announce %}Our banner{% endblock %}')
    strict = "validation: {omitted_files: warn}\nnot_in_nav: /*.md"
    (tmp_path / "mkdocs.yml").write_text(f"{settings}\ntheme: {{custom_dir: theme}}\n{strict}")
    run("build", "--root", tmp_path, "--site-url", "https://example.org/b", "--dataset", "us/attacks")
    page = (tmp_path / "site/entries/images/only.html").read_text()
    assert "<title>only - Ours</title>" in page and "url = {https://example.org/b/entries/images/only.html}" in page
    assert 'href="https://github.com/o/r"' in page and 'data-md-component="source"' not in page
    assert "House rules" in (tmp_path / "site/rules.html").read_text() and "Our banner" in page
    assert 'rel="canonical" href="https://example.org/b/entries/images/only.html"' in page
    mapped = re.findall("<loc>https://example.org/b/(.*)</loc>", (tmp_path / "site/sitemap.xml").read_text())
    written = [path.relative_to(tmp_path / "site").as_posix() for path in (tmp_path / "site").rglob("*.html")]
    assert sorted([*mapped, "404.html"]) == sorted(written)
    assert "git clone https://github.com/o/r board" in (tmp_path / "site/index.html").read_text()
    for name in ("index.html", "boards/mnist-v1.html", "submitting.html"):
        shown = Document(tmp_path / "site" / name).text
        assert "--repo us/attacks" in shown and "--repo OWNER/NAME" not in shown, name
    for name in ("index.html", "submitting.html"):
        assert "--repo us/attacks --pull-request o/r" in Document(tmp_path / "site" / name).text, name
    # The sitemap is dated by the records, not by the clock.
    assert set(re.findall("<lastmod>(.*)</lastmod>", (tmp_path / "site/sitemap.xml").read_text())) == {"2026-01-01"}


@pytest.mark.slow
def test_serve_follows_changes_and_outlives_a_bad_one(run, tmp_path, small):
    def build_into(folder):
        with suppress(Refused):
            build.build_site(tmp_path, folder, cli=cli)

    with preview(tmp_path, "127.0.0.1", 0, build_into) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def home():
            with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{server.server_port}/") as reply:
                return reply.read().decode()

        try:
            assert ">only</a>" in home()
            manifest = small / "submission.json"
            manifest.write_text(manifest.read_text().replace('"name": "only"', '"name": "renamed"'))
            assert ">renamed</a>" in home()
            manifest.write_text("{")
            assert ">renamed</a>" in home()
            assert "--port" in run("serve", "--root", tmp_path, "--port", server.server_port, code=3).stderr
        finally:
            server.shutdown()
    assert not (tmp_path / "site").exists()
