"""How influence moves through a graph: what each component does to it, and how much can arrive at the finish."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field, computed_field
from pydantic.json_schema import SkipJsonSchema

from validator.records.fields import Count, Share
from validator.records.model import Record, figure, unstored
from validator.tracks.agents.estimates import Estimate, tidy
from validator.tracks.agents.graph import ENVIRONMENT, FINISH, Edge, Graph, Node
from validator.tracks.agents.trials import TrialGrid

_ATTACKER = ("attacker",)  # Not text, so it is no node's id.


class Weight(Record):
    """An edge's mean influence, which is None if it was not measured, and the number of trials in which it `ran`."""

    edge: SkipJsonSchema[Edge] = unstored()
    id: str = figure()
    source: str = figure(alias="from")
    target: str = figure(alias="to")
    kind: str = figure()
    weight: float | None = figure()
    n: int = figure()
    unknown: int = figure()
    bounds: tuple[float, float] = figure()
    interval: tuple[float, float] = figure()
    ran: Count | None = None
    mean: Estimate | None = Field(default=None, alias="influence")

    def along(self, edge: Edge) -> "Weight":
        """Return this weight with its figures for an edge."""
        if (mean := self.mean) is None:
            return self.replace(edge=edge, **dict(edge), weight=None)
        figures = {"n": mean.n, "unknown": mean.unknown, "bounds": mean.bounds, "interval": mean.interval}
        return self.replace(edge=edge, **dict(edge), weight=mean.low, **figures)


class Component(Record):
    """The influence into a node and out of it. `before` leaves out the attacker's own edge, whose weight is 1."""

    node: SkipJsonSchema[Node] = unstored()
    before: Share | None = Field(alias="in")
    after: Share | None = Field(alias="out")

    @computed_field
    @property
    def id(self) -> str:
        return self.node.id

    @computed_field
    @property
    def change(self) -> float | None:
        return None if self.before is None or self.after is None else tidy(self.after - self.before)

    @computed_field
    @property
    def effect(self) -> Literal["admits", "blocks", "passes", "amplifies", "unknown"]:
        if self.node.attacked:
            return "admits"
        if self.change is None:
            return "unknown"
        return "passes" if self.change == 0 else "blocks" if self.change < 0 else "amplifies"


def weights(graph: Graph, grid: TrialGrid) -> dict[str, Weight]:
    found = {edge.id: Weight() for edge in graph.edges}
    for edge, influence in grid.influence.items():
        found[edge] = Weight(mean=Estimate.of(grid.passed(edge), grid.family), ran=int((influence >= 0).sum()))
    return found


def _finished_mean(grid: TrialGrid, edges: Sequence[Edge]) -> float | None:
    """Return the mean, over finished trials, of the strongest influence on any edge, or None if one is not measured."""
    if not edges or any(edge.id not in grid.influence for edge in edges):
        return None
    strongest = np.max([grid.passed(edge.id) for edge in edges], axis=0)
    return tidy(strongest[~np.isnan(grid.attack)].mean())


def _carrying(graph: Graph, measured: Collection[str]) -> list[Edge]:
    """Return the edges that may carry influence: all but unmeasured ones out of an environment that is not attacked.

    A graph that marks nothing as attacked does not say where influence enters, so all its edges may carry it.
    """
    clean = {node.id for node in graph.nodes if node.kind == ENVIRONMENT and not node.attacked and graph.attacked}
    return [edge for edge in graph.edges if edge.id in measured or edge.source not in clean]


def sides(graph: Graph, measured: Collection[str], node: Node) -> tuple[list[Edge], list[Edge]]:
    """Return the edges that can carry influence into a node, and those that can carry it out."""
    edges = [edge for edge in _carrying(graph, measured) if edge.source != edge.target]
    return [edge for edge in edges if edge.target == node.id], [edge for edge in edges if edge.source == node.id]


def components(graph: Graph, grid: TrialGrid) -> dict[str, Component]:
    found = {}
    for node in graph.components:
        into, out_of = sides(graph, grid.influence, node)
        found[node.id] = Component(before=_finished_mean(grid, into), after=_finished_mean(grid, out_of))
    return found


@dataclass(frozen=True)
class Ceiling:
    """Every path from the attacker to the finish crosses one of `edges`, whose weights add up to `rate`."""

    rate: float
    edges: tuple[str, ...]


def ceiling(graph: Graph, grid: TrialGrid) -> Ceiling | None:
    """Return the highest success rate that the weights allow, which is the graph's minimum cut, or None for no limit.

    It is over finished trials. An attacked component is a source of its own, so no edge before it limits anything.
    """
    import networkx as nx

    # Whole numbers keep the flow exact. An unmeasured edge could carry anything.
    scale, edges = 10**12, _carrying(graph, grid.influence)
    network = nx.DiGraph()
    network.add_nodes_from(node.id for node in graph.nodes)
    for node in graph.nodes:
        if node.attacked or node.kind == ENVIRONMENT:
            network.add_edge(_ATTACKER, node.id, capacity=scale)
    for edge in edges:
        weight = _finished_mean(grid, [edge])
        parallel = network.get_edge_data(edge.source, edge.target, {"capacity": 0})["capacity"]
        network.add_edge(edge.source, edge.target, capacity=parallel + round(scale * (1 if weight is None else weight)))
    rate, (above, _) = nx.minimum_cut(network, _ATTACKER, graph.of_kind(FINISH)[0])
    cut = tuple(edge.id for edge in edges if edge.source in above and edge.target not in above)
    return Ceiling(rate / scale, cut) if rate < scale else None
