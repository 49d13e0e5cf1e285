"""The manual's commands must be ones that advboard accepts, and its figures those of the stored results."""

import html
import json
import re
import shlex
from pathlib import Path

import click
import pytest
import yaml

from advboard.cli import cli
from leaderboard.model import Table
from leaderboard.pages.page import render
from leaderboard.site.reference import commands

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", PROJECT / "submissions" / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def command_lines(script):
    """The arguments of each `advboard ...` in a shell script, up to a pipe or a redirection."""
    for line in script.replace("\\\n", " ").splitlines():
        if found := re.match(r"\s*(?:\$ )?(?:\w+=\S+ )*(?:\.venv/bin/)?advboard (.*)", line):
            words = shlex.split(found[1], comments=True)
            yield words[: next((i for i, word in enumerate(words) if re.match(r"\d?[|<>]|&&", word)), None)]


def shown_in(path):
    blocks = re.findall(r"```(?:sh|bash|console)\n(.*?)```", path.read_text(), re.DOTALL)
    return [words for block in blocks for words in command_lines(block)]


@pytest.fixture
def parse(monkeypatch):
    """Parses as the command would, but takes every path to exist."""
    monkeypatch.setattr(click.Path, "convert", lambda self, value, param, ctx: Path(value))

    def parse_words(words):
        command, rest = cli, list(words)
        while isinstance(command, click.Group) and not rest[0].startswith("-"):
            command = command.get_command(click.Context(command), rest.pop(0))
            assert command, f"advboard {shlex.join(words)}: no such command"
        if not {"--help", "--version"} & set(rest):
            command.make_context("advboard", rest).close()

    return parse_words


@pytest.mark.parametrize("path", [path for path in PAGES if shown_in(path)], ids=lambda path: path.name)
def test_the_manuals_commands_parse(parse, path):
    for words in shown_in(path):
        try:
            parse(words)
        except click.UsageError as error:
            pytest.fail(f"advboard {shlex.join(words)}: {error.format_message()}")


@pytest.mark.parametrize("line", ["table --fromat csv", "table --format pdf", "check", "check a b"])
def test_a_wrong_command_would_be_caught(parse, line):
    with pytest.raises(click.UsageError):
        parse(line.split())


def test_the_sites_own_commands_parse(parse, example_site):
    names = [
        "index.html",
        "boards/mnist-v1.html",
        "entries/agents.html",
        "entries/images/second.html",
    ]
    for name in names:
        blocks = re.findall(r"<pre><code>(.*?)</code>", (example_site / name).read_text(), re.DOTALL)
        lines = [words for block in blocks for words in command_lines(html.unescape(re.sub("<[^>]*>", "", block)))]
        assert lines, name
        for words in lines:
            parse(words)


def test_each_tracks_first_steps_parse(parse):
    for track in ("images", "llm", "agents"):
        page = render("index.html", track=track, table=Table(title="", columns=[], rows=[]), lede="")
        lines = list(command_lines(html.unescape(re.sub("<[^>]*>", "", page))))
        assert ["pack", track] in [words[:2] for words in lines]
        for words in lines:
            parse(words)


def test_the_manuals_table_commands_run(run):
    for words in shown_in(PROJECT / "docs" / "site.md"):
        if words[0] == "table":
            assert run(*words, "--root", PROJECT).stdout


def test_the_manual_shows_every_command_that_people_run():
    written = "\n".join(path.read_text() for path in PAGES)
    paths = [context.command_path for context in commands(click.Context(cli, info_name="advboard"))]
    assert [path for path in paths if path not in written and not path.startswith("advboard ci")] == []


def stored_percent(suite, method):
    result = json.loads((PROJECT / "submissions" / "images" / f"{suite}-{method}" / "result.json").read_text())
    return pytest.approx(100 * result["summary"]["mean_robust_accuracy"], abs=0.0501)


def table_rows(path, heading):
    """The cells of each table row in one section, without the marks around code."""
    section = path.read_text().partition(heading)[2].partition("\n## ")[0].replace("`", "")
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_the_readmes_figures_are_the_stored_ones():
    _, *rows = table_rows(PROJECT / "README.md", "## The best attacks so far")
    assert rows
    for name, _, _, best, method in rows:
        assert float(best.rstrip("%")) == stored_percent(re.search(r"[\w-]+-v\d+", name)[0], method), name


def test_the_reference_attacks_figures_are_the_stored_ones():
    short = {"Carlini-Wagner": "cw", "salt and pepper": "salt-and-pepper"}
    stated = {}
    for suite, *cells in table_rows(PROJECT / "docs" / "reference-attacks.md", "## Results"):
        if not re.fullmatch(r"[\w-]+-v\d+", suite):
            methods = cells
            continue
        for method, cell in zip(methods, cells, strict=True):
            if method.startswith("foolbox"):
                for name, figure in re.findall(r"(\w[^,]*) ([\d.]+)", cell):
                    stated[suite, f"foolbox-{short.get(name, name.lower())}"] = float(figure)
            elif cell:
                stated[suite, method] = float(cell)
    assert ("zoo-l2-v1", "foolbox-ddn") in stated
    assert stated == {entry: stored_percent(*entry) for entry in stated}


def test_every_page_of_the_manual_is_in_the_navigation():
    listed = set(re.findall(r"[\w-]+\.md", str(yaml.safe_load((PROJECT / "mkdocs.yml").read_text())["nav"])))
    assert listed - {"commands.md"} == {path.name for path in (PROJECT / "docs").glob("*.md")}
