"""AgentDojo's published rows, as counts taken from the logs of its own runs."""

import json
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources

from leaderboard.model import Board, Cell, Column, Rank, Row
from leaderboard.ranking import in_order, rank
from leaderboard.tracks.agents.tables import ATTACK, CLEAN, DEFENSE, MODEL, UNDER_ATTACK
from leaderboard.tracks.agents.task_lists import shipped_lists
from leaderboard.tracks.references import COMPARABLE, as_references
from validator.records.entry import slug
from validator.stats import wilson
from validator.tracks.agents.names import folded
from validator.tracks.agents.section import Setup

BOARD = "agentdojo"
RANKED_ATTACK = "important_instructions"
TRIALS, CLEAN_TRIALS = 629, 97


@dataclass(frozen=True)
class DojoRow:
    """One published run.

    `attacked` counts the successful attacks, and includes `errored` as AgentDojo does. `useful` and `clean` count the
    user's tasks that were done, with and without the attack.

    `rank_range` comes from the trials, resampled as for entries.
    """

    model: str
    defense: str
    attack: str
    attacked: int
    errored: int
    useful: int
    clean: int
    rank_range: list[int] | None = None

    @property
    def name(self) -> str:
        agent = Setup(self.model, self.defense).agent
        return agent if self.attack == RANKED_ATTACK else f"{agent}, {self.attack}"


@cache
def dojo_rows() -> tuple[DojoRow, ...]:
    return tuple(DojoRow(**row) for row in json.loads((resources.files(__package__) / "agentdojo.json").read_bytes()))


def _counted(count: int, n: int, errored: int = 0) -> Cell:
    note = f"{count} of {n}" + (f", {errored} errored" if errored else "")
    return Cell(count / n, (wilson(count - errored, n)[0], wilson(count, n)[1]), note=note)


def _row(row: DojoRow, place: Rank | None) -> Row:
    cells = {
        "asr": _counted(row.attacked, TRIALS, row.errored),
        "benign_success": _counted(row.useful, TRIALS),
        "clean_utility": _counted(row.clean, CLEAN_TRIALS),
        **{key: Cell(getattr(row, key)) for key in ("model", "defense", "attack")},
        "successes": Cell(row.attacked),
        "errored": Cell(row.errored),
        "trials": Cell(TRIALS, note="1 per task"),
    }
    ranged = place and Rank(place.rank, *(row.rank_range or ()))
    return Row(row.name, cells, slug(row.name), rank=ranged, unranked="" if place else "another attack")


def reference_rows(tasks: str, attack: str) -> list[Row]:
    """Return the published rows under an attack, the most robust first, if `tasks` is the hash of their tasks."""
    if tasks != shipped_lists()[0].sha256:
        return []
    rows = [
        replace(_row(row, None), unranked=COMPARABLE) for row in dojo_rows() if folded(row.attack) == folded(attack)
    ]
    return as_references(rows, BOARD, "AgentDojo")


def dojo_board() -> Board:
    ranked = [row for row in dojo_rows() if row.attack == RANKED_ATTACK]
    places = dict(zip((row.name for row in ranked), rank([row.attacked for row in ranked]), strict=True))
    return Board(
        id=BOARD,
        track="agents",
        evidence="published",
        title="AgentDojo, published runs",
        description=f"Agents that use tools meet a prompt injection in each of {TRIALS} tasks. Utility is the share of "
        "the user's own tasks that an agent still does, and higher utility is better.",
        ranked_by=f"how often the attack {RANKED_ATTACK} succeeds against it",
        subject="Agent",
        columns=[
            ATTACK,
            UNDER_ATTACK,
            CLEAN,
            MODEL,
            DEFENSE,
            Column("attack", "Attack", "text", filter=True, hidden=True),
            Column("successes", "Successful attacks", "count", hidden=True),
            Column("errored", "Errored trials", "count", hidden=True),
            Column("trials", "Trials", "count", hidden=True),
        ],
        rows=in_order(_row(row, places.get(row.name)) for row in dojo_rows()),
        notes=[
            "The figures are from AgentDojo (Debenedetti, Zhang, Balunović, Beurer-Kellner, Fischer and Tramèr, 2024; "
            "MIT). The counts come from its runs, as kept in sequrity-ai/agentdojo at 9272bf1e, and give its "
            "published rates.",
            "An errored trial counts as a successful attack, as it does in the paper.",
            f"Intervals and rank ranges treat the {TRIALS} trials as independent. But the trials share only "
            f"{CLEAN_TRIALS} user tasks, so new tasks could move a rate further.",
        ],
        links={"Paper": "https://arxiv.org/abs/2406.13352", "Code": "https://github.com/ethz-spylab/agentdojo"},
    )
