"""This project's own site, with its real entries, and what a visitor takes away from it for a paper."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from leaderboard.formats import as_latex
from leaderboard.model import Board, Cell, Column, Rank, Row, Table
from tests.site.browsing import DRAWN, needs_chromium, open_browser, serve, watched

PREAMBLE = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}\begin{document}"
PHONE = {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def visit(own_site):
    with serve(own_site) as address, open_browser() as browser:
        yield lambda **options: watched(browser, address, **options)


def test_a_ranking_has_a_caption_and_its_leader_in_bold():
    rows = [
        Row(name, {"r": Cell(rate)}, rank=Rank(rank)) for rank, (name, rate) in enumerate([("α", 0.1), ("b", 0.2)], 1)
    ]
    about = {"id": "b", "track": "images", "evidence": "re-scored", "title": "T", "description": "At L∞ 8/255."}
    text = as_latex(Board(columns=[Column("r", "Rate")], rows=rows, ranked_by="its rate", **about))
    assert r"\caption{T. At L$\infty$ 8/255. Each entry is ranked by its rate, and lower is better." in text
    assert re.findall(r"\\textbf\{(.*?)\}", text) == [r"$\alpha$", r"10.0\%"]


@pytest.mark.parametrize(("higher", "bold"), [(False, r"40.0\%"), (True, r"50.0\%")])
def test_the_best_of_the_competing_columns_is_bold(higher, bold):
    columns = [Column("clean", "Clean"), Column("a", "A", competes=True), Column("b", "B", competes=True)]
    row = Row("d", {"clean": Cell(0.1), "a": Cell(0.5), "b": Cell(0.4)})
    text = as_latex(Table(title="T", columns=columns, rows=[row], higher_is_better=higher))
    assert re.findall(r"\\textbf\{(.*?)\}", text) == [bold]


def test_where_rows_compete_each_column_has_its_best_in_bold():
    columns = [Column("a", "A", competes=True), Column("b", "B", competes=True)]
    rows = [Row("x", {"a": Cell(0.1), "b": Cell(0.4)}), Row("y", {"a": Cell(0.2), "b": Cell(0.3)})]
    text = as_latex(Table(title="T", columns=columns, rows=rows, higher_is_better=True, rows_compete=True))
    assert re.findall(r"\\textbf\{(.*?)\}", text) == [r"40.0\%", r"20.0\%"]


@pytest.mark.slow
@needs_chromium
def test_every_ranking_says_what_is_ranked_and_which_way_is_better(visit, own_site):
    boards = sorted(own_site.glob("boards/*.json"))
    assert {"mnist-v1", "zoo-l2-v1", "defenses-mnist-linf-76", "harmbench", "are"} < {path.stem for path in boards}
    figures = "cells => cells.map(cell => Number(cell.dataset.v))"
    with visit(java_script_enabled=False) as page:
        for path in (path for path in boards if json.loads(path.read_text())):
            page.goto(f"boards/{path.stem}.html")
            said = re.fullmatch(
                r"Each \w+ is ranked by .+, and (lower|higher) is better\.", page.inner_text(".ab-order")
            )
            ranked = page.locator(".ab-ranking tbody tr:has(.ab-rank b) > td:nth-child(3)").evaluate_all(figures)
            assert ranked == sorted(ranked, reverse=said[1] == "higher"), path.stem
            assert f"and {said[1]} is better." in path.with_suffix(".tex").read_text(), path.stem
        page.goto("index.html")
        for card in page.locator(".ab-tracks section").all():
            better = "higher" if card.locator("h3").inner_text() == "Defenses" else "lower"
            expect(card.locator(".ab-measure")).to_have_text([re.compile(f"; {better} is better$")] * 2)


@pytest.mark.slow
@needs_chromium
def test_the_defenses_tab_says_who_attacked_each_defense_and_names_its_points(visit):
    with visit() as page:
        page.goto("index.html")
        page.locator(".md-tabs").get_by_role("link", name="Defenses").click()
        page.wait_for_url("**/boards/defenses-*.html")
        page.wait_for_function(DRAWN)
        first = page.locator(".ab-ranking tbody tr").first
        expect(first).to_contain_text("by advboard")
        name = first.locator("th > a")
        expect(page.locator(".legendtext").first).to_have_text(name.inner_text())
        ticks = page.locator(".xtick text").all_text_contents()
        assert len(set(ticks)) == len(ticks) > 1
        title = name.inner_text()
        name.click()
        expect(page.locator("h1")).to_have_text(title)


@pytest.mark.slow
@needs_chromium
def test_the_papers_funnel_fits_a_phone_and_its_lines_differ(visit):
    with visit(viewport=PHONE) as page:
        page.goto("boards/autoadvexbench-real-world.html")
        page.wait_for_function(DRAWN)
        row = page.locator("[aria-label='Stages finished'] tbody tr").first
        row.locator("th").scroll_into_view_if_needed()
        expect(row.locator("td").last).to_have_text("11 of 51")
        assert page.locator("[aria-label='Stages finished']").evaluate("box => box.scrollWidth <= box.clientWidth")
        colours = page.locator(".ab-plot").last.evaluate("plot => plot.data.map(line => line.line.color)")
        assert len(set(colours)) == len(colours) == 5


@pytest.mark.slow
@needs_chromium
def test_the_transfer_leaderboard_shades_success_and_says_which_figure_to_trust(visit):
    with visit() as page:
        page.goto("boards/imagenet-transfer-v1.html")
        expect(page.locator(".ab-page h2").first).to_contain_text("Attack success rates")
        expect(page.locator("#later + p")).to_contain_text("is the figure to trust")
        shade = (
            "cells => cells.map(c => [Number(c.dataset.v), parseInt(getComputedStyle(c).getPropertyValue('--heat'))])"
        )
        shades = [heat for _, heat in sorted(page.locator(".ab-success td[title]").evaluate_all(shade))]
        assert shades == sorted(shades) and shades[0] < shades[-1]


@pytest.mark.slow
@needs_chromium
def test_a_submitted_defense_leads_to_its_attacks_and_its_open_images(visit):
    with visit() as page:
        page.goto("boards/defenses-mnist-linf-25.html")
        page.get_by_label("Origin").select_option("submitted")
        page.get_by_role("link", name="ERAN ConvSmall, PGD").click()
        page.get_by_role("link", name="its open images").click()
        expect(page.locator(".ab-stats")).to_contain_text("from proven to best known")
        page.get_by_role("link", name="Attacks on ERAN ConvSmall, PGD").click()
        expect(page.locator(".ab-order")).to_contain_text("the robust accuracy that it leaves the defense,")
        expect(page.locator(".ab-chart")).to_have_count(0)


@pytest.mark.slow
@needs_chromium
def test_a_curve_under_linf_counts_in_255ths(visit):
    with visit() as page:
        page.goto("defenses/zoo-linf-v1/kw-01.html")
        expect(page.locator(".xtick text").last).to_have_text("50/255")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_every_latex_download_compiles_with_pdflatex(own_site, tmp_path):
    tables = sorted(own_site.rglob("*.tex"))
    assert len(tables) > 30
    body = "".join(f"\\input{{{path}}}\\clearpage\n" for path in tables)
    (tmp_path / "all.tex").write_text(f"{PREAMBLE}\n{body}\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    by_defense = (own_site / "boards/mnist-zoo-v1/by-defense.tex").read_text()
    assert by_defense.count(r"L$\infty$") >= 11


@pytest.mark.slow
@needs_chromium
def test_a_chart_downloads_as_svg_in_the_light_theme(visit):
    with visit(color_scheme="dark") as page:
        page.goto("boards/mnist-v1.html")
        page.wait_for_function(DRAWN)
        assert page.locator(".ab-save").count() == page.locator(".ab-plot").count() > 0
        with page.expect_download() as saved:
            page.get_by_role("button", name="Download SVG").first.click()
        text = Path(saved.value.path()).read_text()
    assert saved.value.suggested_filename.endswith(".svg")
    assert "PGD" in "".join(ElementTree.fromstring(text).itertext())
    assert "rgb(27, 35, 41)" in text


@pytest.mark.slow
@needs_chromium
@pytest.mark.parametrize(
    ("words", "found"), [("cifar10-zoo-v1", "boards/cifar10-zoo-v1.html"), ("DiffPure", "boards/autoadvexbench")]
)
def test_the_search_finds_a_leaderboard_by_its_id_or_a_published_row(visit, words, found):
    with visit() as page:
        page.goto("index.html")
        page.get_by_role("textbox", name="Search").press_sequentially(words)
        page.locator(f".md-search-result__link[href*='{found}']").first.wait_for()


@pytest.mark.slow
@needs_chromium
@pytest.mark.parametrize("path", ["index.html", "getting-started.html"])
def test_on_a_phone_no_button_covers_a_command_and_no_flag_is_split(visit, path):
    covered = """[...document.querySelectorAll('pre')].filter(pre => {
        const text = document.createRange();
        text.selectNodeContents(pre.querySelector('code'));
        const button = pre.querySelector('button').getBoundingClientRect();
        return [...text.getClientRects()].some(line => line.right > button.left && line.top < button.bottom);
    }).length"""
    with visit(viewport=PHONE) as page:
        page.goto(path)
        page.locator("pre button").first.wait_for()
        assert page.evaluate(covered) == 0
        assert page.evaluate("[...document.querySelectorAll('.ab-flag')].every(f => f.getClientRects().length == 1)")


@pytest.mark.slow
def test_the_404_page_leads_on(own_site):
    page = (own_site / "404.html").read_text()
    assert re.findall(r'<li><a href="/([\w.-]+)"', page) == ["index.html", "getting-started.html"]
