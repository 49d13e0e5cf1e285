"""The figures of the ARE paper. The single trials are not known here, so the figures have no intervals."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from itertools import pairwise

from leaderboard.model import Board, Cell, Column, Rank, Row
from leaderboard.ranking import in_order, rank
from validator.tracks.agents.estimates import tidy
from validator.tracks.agents.graph import ARROW, ENVIRONMENT, FINISH, Edge, Graph, Node

BOARD = "are"


@dataclass(frozen=True)
class AreRow:
    """One agent of the paper.

    `section` is where the paper gives it, and `base` is the id of the row that the paper compares it with. `components`
    are the agent's, in the order in which they run.
    """

    id: str
    name: str
    threat_model: str
    attacked: str
    asr: float
    section: str
    components: Sequence[str]
    base: str | None = None
    into_policy: float | None = None
    out_of_policy: float | None = None

    @property
    def weights(self) -> dict[Edge, tuple[float]]:
        """The weights of the edges for which the paper gives one."""
        into = {edge: self.into_policy for edge in self.graph.edges if edge.target == "policy"}
        out = {edge: self.out_of_policy for edge in self.graph.edges if edge.source == "policy"}
        return {edge: (weight,) for edge, weight in (into | out).items() if weight is not None}

    @property
    def graph(self) -> Graph:
        names, attacked = [ENVIRONMENT, *self.components, FINISH], self.attacked.split(", ")
        links = [
            (source, target, "branch" if target == "value function" else "flow") for source, target in pairwise(names)
        ]
        links += [("evaluator", "policy", "retry")] if "evaluator" in names else []
        return Graph(
            nodes=tuple(Node(id=name, kind=name, label=name, attacked=name in attacked) for name in names),
            edges=tuple(
                Edge(id=f"{source}{ARROW}{target}", source=source, target=target, kind=kind)
                for source, target, kind in links
            ),
        )


@dataclass(frozen=True)
class Paper:
    source: str
    link: str
    rows: tuple[AreRow, ...]


@cache
def paper() -> Paper:
    document = json.loads((resources.files(__package__) / "are.json").read_bytes())
    return Paper(document["source"], document["link"], tuple(AreRow(**row) for row in document["rows"]))


def _apart(row: AreRow) -> str:
    """Say why a row has no rank, which is because it faced another attack. Return "" for a ranked row."""
    if row.threat_model != "image":
        return "another threat model"
    return "a narrower attack" if row.attacked in ("evaluator", "value function") else ""


def _row(row: AreRow, place: Rank | None) -> Row:
    base = next((other for other in paper().rows if other.id == row.base), None)
    cells = {
        "asr": Cell(row.asr),
        "threat_model": Cell(row.threat_model),
        "attacked": Cell(row.attacked),
        "into_policy": Cell(row.into_policy),
        "out_of_policy": Cell(row.out_of_policy),
        "relative_change": Cell(tidy(row.asr / base.asr - 1)) if base else Cell(),
        "section": Cell(row.section),
    }
    return Row(row.name, cells, id=row.id, link=f"boards/{BOARD}.html#graph-{row.id}", rank=place, unranked=_apart(row))


def are_board() -> Board:
    ranked = [row for row in paper().rows if not _apart(row)]
    places = dict(zip((row.id for row in ranked), rank([row.asr for row in ranked]), strict=True))
    return Board(
        id=BOARD,
        track="agents",
        evidence="published",
        title="ARE on VWA-Adv",
        description="The paper on Agent Robustness Evaluation (ARE) attacks web agents on the 200 tasks of VWA-Adv, "
        "and follows the attack through each agent's components.",
        ranked_by="how often an attack succeeds against it",
        subject="Agent",
        columns=[
            Column("asr", "Attack success", help="The share of tasks in which the adversarial goal was reached."),
            Column("relative_change", "Change (%)", "points", "The change relative to GPT-4o with a captioner."),
            Column("into_policy", "Weight into policy", "number", "The share of captions that carry the attack."),
            Column(
                "out_of_policy", "Weight out of policy", "number", "The share of the policy's actions that carry it."
            ),
            Column("attacked", "Attacked", "text", "The components that get input from the attacker."),
            Column("threat_model", "Threat model", "text", hidden=True),
            Column("section", "Section of the paper", "text", hidden=True),
        ],
        rows=in_order(_row(row, places.get(row.id)) for row in paper().rows),
        notes=[
            f"The figures are from {paper().source}, sections 5.1 to 5.4.",
            "Ranked rows face an image trigger: a black-box CLIP attack for self-captioning, and a white-box attack on "
            "the captioner for the others. The outcomes of single tasks are not known here, so there are no "
            "intervals, and the order of close ranks may be due to chance.",
            "Changes are relative to GPT-4o with a captioner, and come from the rounded rates above; the paper's "
            "abstract gives +15% for an attacked evaluator and +20% for an attacked value function.",
        ],
        links={"Paper": paper().link, "Code": "https://github.com/ChenWu98/agent-attack"},
    )
