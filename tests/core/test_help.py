"""`--help` groups the commands, and the options of long commands, by task."""

import re

import click
import pytest

from advboard.cli import cli
from advboard.cli.headings import GENERAL
from leaderboard.site.reference import commands

COMMANDS = {context.command_path.strip(): context.command for context in commands(click.Context(cli, info_name=""))}
MOST_IN_A_SECTION = 10


def sections(text):
    """Each heading of a help text, with the first word of each of its rows."""
    found = re.findall(r"^(\S.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {title: re.findall(r"^  ([\w-]+)", rows, re.MULTILINE) for title, rows in found}


@pytest.mark.parametrize("words", [(), ("pack",), ("suite",)])
def test_every_command_is_under_one_heading_with_its_whole_sentence(run, words):
    text = run(*words, "--help").stdout
    listed = [name for title, names in sections(text).items() if title != "Options" for name in names]
    paths = [path.split() for path in COMMANDS]
    assert sorted(listed) == sorted({path[len(words)] for path in paths if tuple(path[: len(words)]) == words})
    assert not re.search(r"\w\.\.\.$", text, re.MULTILINE)


def test_the_first_heading_is_for_a_newcomer(run):
    found = sections(run("--help").stdout)
    assert list(found)[:2] == ["Options", "Get started"]
    assert {"pack", "check", "score", "submit"} <= set(found["Enter an attack or a defense"])


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_under_one_heading_and_no_list_is_long(run, name):
    found = sections(run(*name.split(), "--help").stdout)
    options = [param for param in COMMANDS[name].params if isinstance(param, click.Option) and not param.hidden]
    shown = [flag for flags in found.values() for flag in flags if flag not in ("-h", "--help")]
    assert sorted(shown) == sorted(option.opts[0] for option in options)
    assert max(map(len, found.values())) <= MOST_IN_A_SECTION
    assert list(found)[-1] in ("Options", GENERAL)
    assert all(option.help for option in options)


def test_an_option_is_under_the_heading_above_it(run):
    found = sections(run("score", "--help").stdout)
    assert found["Score all pending entries (for maintainers)"][:2] == ["--pending", "--plan"]
    assert found[GENERAL] == ["--suite", "--root", "--data", "--json", "-h"]
