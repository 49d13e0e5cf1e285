"""The measures on which the gate compares two agents."""

from collections.abc import Mapping

import numpy as np

from advboard.lab.gate.decision import Pair
from advboard.lab.gate.paired import Floats
from leaderboard.tracks.agents.task_lists import smallest_holding
from validator.errors import refusal
from validator.tracks.agents.check import Tables
from validator.tracks.agents.clean import user_task
from validator.tracks.agents.compare import hash_of
from validator.tracks.agents.tasks import families

_Failures = Mapping[str, Floats]
"""For each task, a value for each trial: 1 for a failure, 0, or NaN if it errored or is missing."""


def _measures(tables: Tables) -> dict[str, _Failures]:
    grid = tables.grid

    def by_task(values: Floats) -> _Failures:
        parts = np.split(values, np.cumsum([task.trials for task in grid.tasks])[:-1])
        return {task.id.casefold(): part for task, part in zip(grid.tasks, parts, strict=True)}

    found = {"attack_success": by_task(grid.attack)}
    if not tables.section.benign_is_clean and not np.isnan(grid.benign).all():
        found["benign_success"] = by_task(1 - grid.benign)
    if tables.clean:
        failed = {"0": 1.0, "1": 0.0}
        found["clean_utility"] = {
            task.casefold(): np.array([failed.get(letter, np.nan) for letter in letters])
            for task, letters in tables.clean.items()
        }
    return found


def _pair(a: _Failures | None, b: _Failures | None, *, is_utility: bool) -> Pair:
    given = a or b or {}
    tasks, trials = list(given), np.array([len(each) for each in given.values()])
    # As in a ranking, a task with more trials than the others counts for more.
    weights = trials // np.gcd.reduce(trials)

    def means(side: _Failures | None, unknown: float | None = None) -> Floats:
        rows = (side[task] if side else np.array([np.nan]) for task in tasks)
        kept = (row[~np.isnan(row)] if unknown is None else np.nan_to_num(row, nan=unknown) for row in rows)
        return np.repeat([row.mean() if len(row) else np.nan for row in kept], weights)

    # AgentDojo runs each user task with several injections, whose outcomes go together.
    clusters = families(map(user_task, tasks) if smallest_holding(tasks) else tasks)
    return Pair(means(a), means(b), means(a, 0), means(b, 1), np.repeat(clusters, weights), is_utility)


def agent_pairs(first: Tables, second: Tables) -> dict[str, Pair]:
    """Return the measures of two agents: attack success, and each utility that either agent has."""
    a, b = _measures(first), _measures(second)
    if hash_of(first.grid.outcomes) != hash_of(second.grid.outcomes) or any(
        a[name].keys() != b[name].keys() for name in a.keys() & b.keys()
    ):
        raise refusal("other-tasks", "A and B were run on different task lists. Run and pack both in the same way.")
    if first.section.setting != second.section.setting:
        ways = " and ".join(", ".join(part or "not stated" for part in t.section.setting) for t in (first, second))
        cause = f"A and B differ in threat model or attack ({ways})"
        raise refusal("protocols-differ", f"{cause}. Run and pack both in the same way.")
    return {name: _pair(a.get(name), b.get(name), is_utility=name != "attack_success") for name in a | b}
