"""The guide's example, run as it is written."""

import re
import shlex
from pathlib import Path

import pytest

from advboard.pack.agents.readers.graph_files import read_graph, template_names

GUIDE = (Path(__file__).parents[2] / "docs" / "submit-agents.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r'```\w+ title="(.+?)"\n(.*?)```', GUIDE, re.DOTALL))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text, encoding="utf-8")


def test_the_example_prints_what_the_guide_shows(run):
    commands = re.search(r"```sh\n(.*?)```", GUIDE, re.DOTALL)[1].splitlines()
    printed = [line.split() for command in commands for line in run(*shlex.split(command)[1:]).stdout.splitlines()]
    for line in FILES["output"].splitlines():
        assert line.split() in printed


def test_the_long_table_and_the_graph(run):
    run("pack", "agents", "long.csv", "--tasks", "tasks.csv", "--graph", "captioner", "--name", "x", "--out", "long")
    assert Path("long/trials.csv").read_text().splitlines()[1:] == ["lamp,1,1,0,1,1"]
    assert [node.kind for node in read_graph("graph.yaml").nodes][3] == "filter"


@pytest.mark.parametrize("name", template_names())
def test_the_table_of_templates(name):
    row = next(
        line
        for line in GUIDE.splitlines()
        if line.startswith("| `") and f"`{name}`" in line.split("|")[1] and "->finish" in line
    )
    edges, attacked = (re.findall("`(.+?)`", cell) for cell in row.split("|")[2:4])
    graph = read_graph(name)
    assert edges == [edge.id for edge in graph.edges if edge.source != "environment"]
    assert attacked == [node.id for node in graph.attacked]
