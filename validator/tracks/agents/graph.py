"""An agent as a graph: components, and the edges along which one's output becomes another's input."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, StrictBool

from validator.errors import Problem
from validator.records.fields import Line, one_line
from validator.records.model import Record
from validator.wording import did_you_mean, listing

ENVIRONMENT = "environment"
FINISH = "finish"
ARROW = "->"

ShortLine = Annotated[str, one_line(58)]
"""Two of these and an arrow fit in a `Line`, which is how an edge is named."""
EdgeKind = Literal["flow", "retry", "branch"]


class Node(Record):
    """One node of the graph. An attacked node gets input from the attacker, which counts as an edge of weight 1."""

    id: ShortLine
    kind: ShortLine
    label: ShortLine
    attacked: StrictBool

    @property
    def is_component(self) -> bool:
        return self.kind not in (ENVIRONMENT, FINISH)


class Edge(Record):
    """One edge of the graph.

    `kind` is flow, retry (back to an earlier component) or branch (one of several choices).
    """

    id: Line
    source: ShortLine = Field(alias="from")
    target: ShortLine = Field(alias="to")
    kind: EdgeKind


class Graph(Record):
    nodes: tuple[Node, ...] = Field(min_length=2, max_length=40)
    edges: tuple[Edge, ...] = Field(min_length=1, max_length=100)

    def of_kind(self, kind: str) -> list[str]:
        return [node.id for node in self.nodes if node.kind == kind]

    @property
    def components(self) -> list[Node]:
        return [node for node in self.nodes if node.is_component]

    @property
    def attacked(self) -> list[Node]:
        return [node for node in self.nodes if node.attacked]


def _repeats(ids: list[str]) -> list[str]:
    counts = Counter(name.casefold() for name in ids)
    return sorted({name for name in ids if counts[name.casefold()] > 1})


def _name_problems(graph: Graph, name: str) -> Iterator[Problem]:
    ids = [node.id for node in graph.nodes]
    if repeated := _repeats(ids):
        yield Problem(
            "bad-graph", f"{name} has more than one node {listing(repeated, quoted=True)}. Give each its own id."
        )
    if repeated := _repeats([edge.id for edge in graph.edges]):
        yield Problem(
            "bad-graph", f"{name} has more than one edge {listing(repeated, quoted=True)}. Give each its own id."
        )
    for edge in graph.edges:
        for end in sorted({edge.source, edge.target} - set(ids)):
            message = (
                f"{name}: the edge {edge.id!r} names {end!r}, which is not among the nodes.{did_you_mean(end, ids)}"
            )
            yield Problem("unknown-node", message)


def _reaching(graph: Graph, goal: str) -> set[str]:
    reached = {goal}
    while more := {edge.source for edge in graph.edges if edge.target in reached} - reached:
        reached |= more
    return reached


def _path_problems(graph: Graph, name: str) -> Iterator[Problem]:
    if not graph.of_kind(ENVIRONMENT):
        yield Problem("bad-graph", f"{name} needs a node of the kind '{ENVIRONMENT}', where the agent's input begins.")
    if len(finishes := graph.of_kind(FINISH)) != 1:
        yield Problem("no-finish", f"{name} needs exactly one node of the kind '{FINISH}'; it has {len(finishes)}.")
        return
    if stuck := sorted({node.id for node in graph.nodes} - _reaching(graph, finishes[0])):
        message = (
            f"{name} has no way from {listing(stuck, quoted=True)} to {finishes[0]!r}. Add the edge that is missing."
        )
        yield Problem("no-finish", message)
    if any(edge.source == finishes[0] for edge in graph.edges):
        yield Problem("bad-graph", f"{name} has an edge out of {finishes[0]!r}, where a trial ends. Remove it.")
    if any(node.kind == FINISH for node in graph.attacked):
        yield Problem("bad-graph", f"{name}: {finishes[0]!r} is not a component, so it cannot be attacked.")


def graph_problems(graph: Graph, name: str) -> list[Problem]:
    return list(_name_problems(graph, name)) or list(_path_problems(graph, name))
