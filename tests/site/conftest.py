from pathlib import Path

import pytest

from advboard.cli import cli
from leaderboard.site.build import build_site
from tests.site.example_board import write_board, write_llm_entry


@pytest.fixture(scope="session")
def example_root(run, tmp_path_factory):
    root = tmp_path_factory.mktemp("example")
    write_board(root)
    write_llm_entry(run, root)
    return root


@pytest.fixture(scope="session")
def example_site(example_root, tmp_path_factory):
    """Built into a folder `board`, so that a server for its parent puts it under a sub-path."""
    out = tmp_path_factory.mktemp("pages") / "board"
    assert build_site(example_root, out, cli=cli) == []
    return out


@pytest.fixture(scope="session")
def own_site(tmp_path_factory):
    """This project's own site."""
    out = tmp_path_factory.mktemp("own") / "site"
    assert build_site(Path(__file__).parents[2], out, cli=cli) == []
    return out
