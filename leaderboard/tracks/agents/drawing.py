"""Where each part of a graph is drawn, in pixels.

Nodes stand in one column, in the order in which influence flows, so a drawing fits a phone. An edge to the next node
runs straight down; one that skips ahead runs in a lane on the left, and one that goes back in a lane on the right.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from leaderboard.escape import cut
from leaderboard.tracks.agents.wording import weight_text
from validator.tracks.agents.graph import ENVIRONMENT, FINISH, Edge, Graph, Node

Weights = Mapping[str, Sequence[float]]
"""Each measured edge's weight, or its two bounds."""

HALF_WIDTH, HEIGHT, GAP = 76, 42, 58
_STEP = HEIGHT + GAP
_CORNER, _HEAD = 8, 9


@dataclass(frozen=True)
class Box:
    node: Node
    y: int
    label: str
    detail: str


@dataclass(frozen=True)
class Line:
    """A drawn edge. `path` ends at the base of the arrowhead `head`, and the weight's label is centred on (x, y)."""

    edge: Edge
    weight: str
    thickness: float
    label_width: int
    path: str = ""
    head: str = ""
    x: int = 0
    y: int = 0


@dataclass(frozen=True)
class Drawing:
    """A drawn graph. x is 0 at the middle of the column, and `left` and `top` are the corner of the view."""

    boxes: Sequence[Box]
    lines: Sequence[Line]
    left: int
    top: int
    width: int
    height: int


def flow_order(graph: Graph) -> list[Node]:
    """Order the nodes from the environment to the finish. Each follows its inputs, unless a loop prevents that."""
    waiting, placed = list(graph.nodes), list[Node]()

    def readiness(node: Node) -> tuple[bool, bool, bool, bool]:
        inputs = {e.source for e in graph.edges if e.target == node.id != e.source and e.kind != "retry"}
        done = {other.id for other in placed}
        return node.kind == FINISH, node.kind != ENVIRONMENT, not inputs <= done, not inputs & done

    while waiting:
        placed.append(min(waiting, key=readiness))
        waiting.remove(placed[-1])
    return placed


def _box(node: Node, row: int) -> Box:
    own_kind = node.kind not in (node.label.lower(), "component") and node.is_component
    detail = "attacked" if node.attacked else node.kind if own_kind else ""
    return Box(node, row * _STEP, cut(node.label, 19), cut(detail, 22))


def _line(edge: Edge, weights: Weights) -> Line:
    text = weight_text(weights[edge.id]) if edge.id in weights else ""
    thickness = round(1.25 + 4.75 * max(weights.get(edge.id, [0])), 2)
    return Line(edge, text, thickness, max(7 * len(text) + 14 if text else 0, 48 * (edge.kind != "flow")))


def _straight(line: Line, row: int) -> Line:
    start, tip = row * _STEP + HEIGHT, (row + 1) * _STEP
    head = f"-6,{tip - _HEAD} 6,{tip - _HEAD} 0,{tip}"
    return replace(line, path=f"M0 {start}V{tip - _HEAD}", head=head, y=start + (GAP - _HEAD) // 2)


def _lanes(lines: Sequence[Line], rows: Mapping[str, int]) -> list[list[Line]]:
    """Sort the edges into lanes, from the inside out. Edges share a lane if they pass no node in common."""

    def span(line: Line) -> set[int]:
        top, bottom = sorted((rows[line.edge.source], rows[line.edge.target]))
        return set(range(top, bottom + 1))

    lanes: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: len(span(line))):
        free = next((lane for lane in lanes if not any(span(line) & span(other) for other in lane)), None)
        if free is None:
            lanes.append(free := [])
        free.append(line)
    return lanes


def _ports(lanes: Sequence[Sequence[Line]], rows: Mapping[str, int]) -> dict[tuple[str, bool], int]:
    """Find the y at which each end of an edge meets its node.

    The key is the edge's id, and whether that end is its target. Inner lanes take the outer places, so that no lines
    cross.
    """
    at_node: dict[str, list[tuple[tuple[int, int], str, bool]]] = {}
    for depth, lane in enumerate(lanes):
        for edge in (line.edge for line in lane):
            for node, other, arrives in ((edge.source, edge.target, False), (edge.target, edge.source, True)):
                # Edges to nodes above come first, then loops, then edges to nodes below.
                heading = (rows[other] > rows[node]) - (rows[other] < rows[node])
                order = -heading * depth if heading else -depth - 1 if arrives else depth
                at_node.setdefault(node, []).append(((heading, order), edge.id, arrives))
    return {
        (edge, arrives): rows[node] * _STEP + HEIGHT * (2 * at + 1) // (2 * len(ends))
        for node, ends in at_node.items()
        for at, (_, edge, arrives) in enumerate(sorted(ends))
    }


def _around(line: Line, side: int, x: int, start: int, end: int) -> Line:
    wall, down = side * HALF_WIDTH, 1 if end > start else -1
    corner, base = min(_CORNER, abs(end - start) // 2), side * (HALF_WIDTH + _HEAD)
    path = (
        f"M{wall} {start}H{x - side * corner}Q{x} {start} {x} {start + down * corner}"
        f"V{end - down * corner}Q{x} {end} {x - side * corner} {end}H{base}"
    )
    # A label sits between two rows, where no other edge crosses the lane.
    top = min(start, end) // _STEP * _STEP
    y = top + HEIGHT + 16 if abs(end - start) > HEIGHT else top + HEIGHT + 8
    return replace(line, path=path, head=f"{base},{end - 6} {base},{end + 6} {wall},{end}", x=x, y=y)


def _side(lines: Sequence[Line], rows: Mapping[str, int], side: int) -> tuple[list[Line], int]:
    """Place the lines on the left (-1) or the right (1). Also return how far from the middle they reach."""
    lanes = _lanes(lines, rows)
    ports, reach, placed = _ports(lanes, rows), HALF_WIDTH + 12, []
    for lane in lanes:
        width = max(22, *(line.label_width + 6 for line in lane))
        x = side * (reach + width // 2)
        placed += [_around(line, side, x, ports[line.edge.id, False], ports[line.edge.id, True]) for line in lane]
        reach += width
    return placed, reach


def draw(graph: Graph, weights: Weights) -> Drawing:
    order = flow_order(graph)
    rows = {node.id: row for row, node in enumerate(order)}
    straight: dict[int, Line] = {}
    ahead, back = [], []
    for edge in graph.edges:
        line, row = _line(edge, weights), rows[edge.source]
        if rows[edge.target] == row + 1 and row not in straight:
            straight[row] = _straight(line, row)
        elif rows[edge.target] > row:
            ahead.append(line)
        else:
            back.append(line)
    (on_left, left), (on_right, right) = _side(ahead, rows, -1), _side(back, rows, 1)
    top = -42 if order[0].attacked else -4
    boxes = [_box(node, row) for row, node in enumerate(order)]
    lines, right = [*straight.values(), *on_left, *on_right], max(right, HALF_WIDTH + 12)
    return Drawing(boxes, lines, -left, top, left + right, len(order) * _STEP - GAP + 4 - top)
