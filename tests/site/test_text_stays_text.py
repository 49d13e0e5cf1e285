"""Each output format is read back with a real parser, where there is one, and must give the text that went in."""

import csv
import html
import io
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown import markdown
from markdown_it import MarkdownIt
from mkdocs.utils.meta import get_data

from leaderboard import escape, formats
from leaderboard.model import Cell, Column, Row, Table
from leaderboard.pages.page import Page
from leaderboard.site.sources import page_source

PIECES = [*"\\`*_[](){}<>&|~$#!@%^\"'=+-;:. a1é", "<b>", "&amp;", "](x)", "http://", "www.", "%{y}", "1. "]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).map(str.strip).filter(bool)


def table_of(text):
    return Table(title="t", columns=[Column("k", text, "text")], rows=[Row(text, {"k": Cell(text)})])


@given(TEXT)
@example("a|b `c` **d** [e](f) <img src=x> \\")
def test_markdown_cells_render_as_their_text(text):
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(formats.as_markdown(table_of(text)))
    cells = re.findall(r"<t[dh] [^>]*>(.*?)</t[dh]>", rendered)
    assert not any("<" in cell for cell in cells)
    assert [html.unescape(cell).replace("\u2060", "") for cell in cells] == ["Entry", text, text, text]


@given(st.lists(TEXT | st.text(max_size=5), max_size=6).map("\n".join))
@example("a\n---\n...\n```\n{{ 7 * 7 }} {% raw %}\x00\x85\x9f\u2028\uffff\U0001f600 " * 20)
def test_mkdocs_reads_a_pages_html_back_unchanged(text):
    _, front_matter = get_data(page_source(Page("a.html", text, text, summary=text), "Images"))
    assert front_matter["html"] == text


@given(TEXT)
@example("--8<-- 'x' [TOC] {#id} {{ 7 * 7 }} *a* `b` <i> :smile: https://example.org #")
def test_a_pages_title_and_summary_are_not_read_as_markdown(text):
    body, _ = get_data(page_source(Page("a.html", text, "", summary=text), "Images"))
    rendered = markdown(body, extensions=["extra", "smarty", "pymdownx.snippets", "pymdownx.magiclink"])
    title, summary = re.fullmatch(
        r"<h1><span [^>]*>content</span> ([^<]*)</h1>\s*<div>([^<]*)</div>", rendered
    ).groups()
    assert html.unescape(title) == text and html.unescape(summary).startswith(text)


@pytest.mark.parametrize("text", ["@someone", "#12", "GH-12", "https://example.org", "www.example.org", ":smile:"])
def test_markdown_breaks_what_github_would_link(text):
    shown = html.unescape(MarkdownIt().renderInline(escape.markdown(text)))
    assert text not in shown and shown.replace("\u2060", "") == text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "a;=1+1", '"=1'])
def test_a_spreadsheet_runs_no_formula(text):
    written = formats.as_csv(table_of(text))
    for delimiter in ",;":
        cells = [cell for line in csv.reader(io.StringIO(written), delimiter=delimiter) for cell in line]
        assert not any(cell.lstrip(' "').startswith(("=", "+", "-", "@")) for cell in cells)


def test_csv_leaves_numbers_and_plain_names_alone():
    table = Table(title="t", columns=[Column("d", "D", "points")], rows=[Row('A, "b"', {"d": Cell(-0.5, (-0.75, 0))})])
    assert list(csv.reader(io.StringIO(formats.as_csv(table)))) == [
        ["name", "d", "d_interval_low", "d_interval_high"],
        ['A, "b"', "-0.5", "-0.75", "0"],
    ]


@given(TEXT)
@example(r"\input{/etc/passwd} 100% a&b $x^2$ }")
def test_latex_and_bibtex_keep_no_active_character(text):
    names = "backslash|braceleft|braceright|asciitilde|asciicircum|less|greater|bar|quotedbl|asciigrave"
    harmless = r"\\[&%$#_]|\\text(" + names + r")\{\}|\{[][*@]?\}|\$(-|\\[A-Za-z]{2,7})\$"
    assert not set(re.sub(harmless, "", escape.latex(text))) & set('\\{}&%$#_^~[]"@')
    assert escape.bibtex(text) == "{" + escape.latex(text) + "}"


def test_latex_joins_no_characters_into_another():
    assert escape.latex("a--b 1–2 ,, '' !`") == r"a-{}-b 1--2 ,{}, '{}' !\textasciigrave{}"


def test_a_latex_table_has_the_rows_and_columns():
    table = Table(title="t", columns=[Column("r", "Rate")], rows=[Row("R&D", {"r": Cell(0.125, (0.1, 0.15))})])
    assert r"R\&D & 12.5\% (10.0--15.0) \\" in formats.as_latex(table).splitlines()


@given(TEXT)
def test_a_plotly_label_has_no_tag_or_template(text):
    assert not set(escape.label(text)) & set("<>{$")
    assert html.unescape(escape.label(text)) == text


def test_a_label_is_cut_before_it_is_escaped():
    assert html.unescape(escape.label("<" * 50, 5)) == "<<<<…"
