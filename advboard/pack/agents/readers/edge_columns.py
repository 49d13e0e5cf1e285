"""Read each edge's influence from a table of trials that has a column (wide) or a row (long) for each edge."""

import re

import numpy as np
import pandas as pd

from advboard.pack.agents.readers.graph_files import ARROWS
from advboard.pack.tables import find_column, key, numbers, require_column, shown, where
from advboard.pack.tables.cells import source
from validator.errors import Refused, refusal
from validator.tracks.agents.graph import ARROW, Edge, Graph
from validator.tracks.agents.trials import NOT_RUN, Floats
from validator.wording import listing

EDGE = ("edge", "edge_id", "variable")
INFLUENCE = ("influence", "adversarial_influence", "advin", "weight", "value")
_ENDS = (("from", "source"), ("to", "target"))
_NOT_RUN = ("notrun", "didnotrun", "notexecuted", "skipped", "nr")
_PREFIX = re.compile(r"(edges?|influences?|weights?|advin|lambda|λ)[\W_]+", re.IGNORECASE)


def _spellings(edge: Edge, graph: Graph) -> set[str]:
    names = {node.id: {node.id, node.label, node.kind} for node in graph.nodes}
    for node in graph.nodes:
        if node.kind == "environment":
            names[node.id].add("env")
    ends = [(start, end) for start in names[edge.source] for end in names[edge.target]]
    return {key(f"{start}{joint}{end}") for start, end in ends for joint in ("", "to")}


def find_edge(name: str, graph: Graph) -> str | None:
    """Return the id of the edge that a name such as `Captioner → Policy` or `captioner_to_policy` refers to."""
    keys = {key(name), key(_PREFIX.sub("", name, count=1))}
    for found in (
        [edge.id for edge in graph.edges if edge.id.casefold() == ARROWS.sub(ARROW, name).casefold()],
        [edge.id for edge in graph.edges if key(edge.id) in keys],
        [edge.id for edge in graph.edges if _spellings(edge, graph) & keys],
    ):
        if len(found) > 1:
            raise refusal(
                "unknown-edge", f"{shown(name)} could be any of the edges {listing(found, quoted=True)}. Use its id."
            )
        if found:
            return found[0]
    return None


def _unknown_edge(place: str, name: str, graph: Graph) -> Refused:
    edges = listing([edge.id for edge in graph.edges], 20, quoted=True)
    return refusal("unknown-edge", f"{place}: {shown(ARROWS.sub(ARROW, name))} is none of the graph's edges: {edges}.")


def influences(column: pd.Series, errored: np.ndarray) -> Floats:
    """Return each cell's influence: a value from 0 to 1, NOT_RUN, or NaN if the cell has no value.

    The cell of an errored trial may hold the error in place of a value.
    """
    words = column.map({cell: key(cell) for cell in column.unique()})
    skipped = (words.isin(_NOT_RUN) | column.isin(("∅", "Ø", "ø"))).to_numpy()
    values = numbers(column.mask(skipped | (errored & words.str.startswith("err")), ""), or_boolean=True)
    if (outside := (values < 0) | (values > 1)).any():
        first = int(outside.argmax())
        raise refusal(
            "bad-weight",
            f"{where(column, first)}: the influence {shown(column.iloc[first])} is outside 0 to 1 "
            f"({int(outside.sum()):,} in all). Write a percentage with its % sign, and 'not run' for an idle edge.",
        )
    return np.where(skipped, NOT_RUN, values)


def wide_columns(frame: pd.DataFrame, columns: list[str], graph: Graph) -> dict[str, str]:
    """Map each measured edge to its column among `columns`."""
    found: dict[str, str] = {}
    for column in columns:
        edge = find_edge(column, graph)
        if edge is None and ARROWS.search(column):
            raise _unknown_edge(source(frame), column, graph)
        if edge in found:
            raise refusal("repeated-column", f"{source(frame)} has two columns for the edge {edge!r}. Keep one.")
        if edge:
            found[edge] = column
    return found


def long_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns that name a row's edge, followed by the column of its influence. A wide table has none."""
    ends = [column for names in _ENDS if (column := find_column(frame, *names))]
    edge = find_column(frame, *EDGE)
    if edge is None and (len(ends) < 2 or not find_column(frame, *INFLUENCE)):
        return []
    return [*([edge] if edge else ends), require_column(frame, *INFLUENCE)]


def long_edges(frame: pd.DataFrame, columns: list[str], graph: Graph | None) -> list[str]:
    """Return each row's edge, or "" for a row that gives only the trial's outcome."""
    names = frame[columns[0]]
    if len(columns) > 2:
        names = (names + ARROW + frame[columns[1]]).replace(ARROW, "")
    ids = {"": ""}
    for row, name in names[names != ""].drop_duplicates().items():
        edge = find_edge(name, graph) if graph else name
        if edge is None:
            assert graph
            raise _unknown_edge(f"{source(frame)}, row {row}", name, graph)
        ids[name] = edge
    return [ids[name] for name in names.tolist()]
