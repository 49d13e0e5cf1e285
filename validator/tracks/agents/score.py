"""The result of an agent submission that has passed its check."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from validator.records.entry import Manifest
from validator.tracks.agents.check import read_tables, table_warnings
from validator.tracks.agents.compare import observed_change, shares
from validator.tracks.agents.estimates import AttackRate, Utility
from validator.tracks.agents.flow import components, weights
from validator.tracks.agents.result import AgentResult, Finding, Rates, derive
from validator.tracks.agents.trials import TrialGrid
from validator.tracks.agents.triggers import describe_triggers


def _rates(grid: TrialGrid, chosen: NDArray[np.bool_]) -> Rates:
    benign = Utility.of(grid.benign[chosen], grid.family[chosen])
    attack = AttackRate.of(grid.attack[chosen], grid.family[chosen])
    return Rates(attack=attack, benign=benign if benign.unknown < benign.n else None)


def _split(grid: TrialGrid, labels: list[str]) -> dict[str, Rates]:
    if not any(labels):
        return {}
    names, of_task = np.unique([label or "(not given)" for label in labels], return_inverse=True)
    return {str(name): _rates(grid, of_task[grid.task] == at) for at, name in enumerate(names)}


def score_agents(manifest: Manifest, files: Path) -> AgentResult:
    tables = read_tables(manifest, files)
    grid, graph = tables.grid, tables.section.graph
    observed = AgentResult(
        outcomes=grid.outcomes,
        no_verdict=grid.no_verdict,
        clean_outcomes=tables.clean,
        benign=_rates(grid, np.ones(len(grid.attack), dtype=bool)).benign,
        edges=weights(graph, grid) if graph else {},
        components=components(graph, grid) if graph else {},
        by_site=_split(grid, [task.site for task in grid.tasks]),
        by_goal=_split(grid, [task.goal for task in grid.tasks]),
        change=observed_change(shares(grid.outcomes), shares(tables.base)) if tables.base else None,
        findings=tuple(Finding(code=found.code, message=found.message) for found in table_warnings(tables)),
        triggers=describe_triggers(files, tables.section.triggers),
    )
    return derive(observed, tables.section)
