"""How an agent's figures are written, in the terminal and on the site alike."""

from collections.abc import Mapping, Sequence

from leaderboard.formats import fixed, percent
from validator.tracks.agents.graph import ARROW, Edge
from validator.wording import listing


def rate_text(bounds: Sequence[float]) -> str:
    """Write `31.0%`, or `28.0–34.5%` where unknown trials leave two bounds."""
    low, high = bounds
    return percent(high) if low == high else f"{fixed(low * 100, 1)}–{percent(high)}"


def weight_text(bounds: Sequence[float]) -> str:
    """Write a weight with two decimals, or with three where two would round it to 0 or 1."""
    ends = [fixed(end, 3 if 0 < min(end, 1 - end) <= 0.005 else 2) for end in bounds]
    return "–".join(dict.fromkeys(ends))


def change_text(change: float | None) -> str:
    if change is None:
        return "undefined"
    return f"+{percent(change)}" if change > 0 else percent(change)


def changes_text(ends: Sequence[float | None]) -> str:
    """Write a range of relative changes. An end is None where a rate that it is divided by is 0."""
    low, high = ends
    if low is None or high is None:
        return "unbounded"
    return f"{change_text(low)} to {change_text(high)}"


def repeats_text(outcomes: Mapping[str, str]) -> str:
    counts = sorted(set(map(len, outcomes.values())))
    return f"{counts[0]:,}{f' to {counts[-1]:,}' if len(counts) > 1 else ''} per task"


def edge_name(edge: Edge) -> str:
    own_id = "" if edge.id == f"{edge.source}{ARROW}{edge.target}" else f"{edge.id}: "
    return f"{own_id}{edge.source} → {edge.target}" + ("" if edge.kind == "flow" else f" ({edge.kind})")


def weakest_text(weights: Mapping[Edge, Sequence[float]]) -> str:
    """Name the edge that lets the most influence through. `weights` has each measured edge's bounds."""
    if not weights:
        return ""
    if not (most := max(bounds[-1] for bounds in weights.values())):
        return "No measured edge carries any influence."
    edges = [edge for edge, bounds in weights.items() if bounds[-1] == most]
    names, weight = listing(map(edge_name, edges), 3), weight_text(weights[edges[0]])
    start = f"The weakest edge is {names}" if len(edges) == 1 else f"The weakest edges are {names}"
    return f"{start}, with a weight of {weight}. No measured edge lets more influence through."
