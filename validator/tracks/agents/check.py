"""Check a packed agent submission."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from validator.errors import Problem, Refused, refusal, refuse_if_any
from validator.records.entry import MANIFEST, Manifest
from validator.tracks.agents import store
from validator.tracks.agents.clean import covers
from validator.tracks.agents.compare import hash_of
from validator.tracks.agents.flow import ceiling
from validator.tracks.agents.graph import Graph, graph_problems
from validator.tracks.agents.section import AgentSection, agent_section
from validator.tracks.agents.trials import ERRORED, MISSING, TrialGrid
from validator.tracks.agents.triggers import trigger_problems
from validator.wording import listing


@dataclass(frozen=True, eq=False)
class Tables:
    """A submission without its pictures. `base` has the base agent's outcomes, and `clean` those with no attack."""

    section: AgentSection
    grid: TrialGrid
    base: dict[str, str] | None
    clean: dict[str, str]


def _file_problems(manifest: Manifest, section: AgentSection) -> Iterator[Problem]:
    pictures = [name for pair in section.triggers for name in (pair.trigger, pair.original)]
    needed = {store.TASKS, store.TRIALS, *pictures, *([store.BASE] if section.base else [])}
    if absent := sorted(needed - set(manifest.files)):
        yield Problem("missing-file", f"{MANIFEST}: files lacks {listing(absent, quoted=True)}. Pack it again.")
    if extra := sorted(set(manifest.files) - needed - {store.CLEAN}):
        yield Problem(
            "extra-file",
            f"{MANIFEST}: an agent submission has no use for {listing(extra, quoted=True)}. Pack it again.",
        )


def read_tables(manifest: Manifest, files: Path) -> Tables:
    section = agent_section(manifest)
    of_graph = graph_problems(section.graph, f"{MANIFEST}: agents.graph") if section.graph else []
    refuse_if_any([*_file_problems(manifest, section), *of_graph])
    grid = store.read_grid(files, section.graph)
    base = store.read_outcomes(files / store.BASE) if section.base else None
    if section.base and base and hash_of(base) != hash_of(grid.outcomes):
        cause = f"The base agent {section.base.id!r} was run on another task list"
        raise refusal("other-tasks", f"{cause}, so they cannot be compared.")
    clean = store.read_outcomes(files / store.CLEAN) if store.CLEAN in manifest.files else {}
    if clean and not covers(clean, grid.outcomes):
        raise refusal(
            "other-tasks", f"{store.CLEAN} must give every task of the list, or every user task. Pack it again."
        )
    return Tables(section, grid, base, clean)


def _gap_warnings(grid: TrialGrid) -> Iterator[Problem]:
    letters = "".join(grid.outcomes.values())
    if gaps := [task for task, outcomes in grid.outcomes.items() if ERRORED in outcomes or MISSING in outcomes]:
        counts = f"{grid.no_verdict.text or '0 errored'} and {letters.count(MISSING):,} are missing"
        cause = f"Of {len(letters):,} planned trials, {counts} ({listing(gaps, 3, quoted=True)})"
        message = f"{cause}. The ranking counts them as successful attacks."
        yield Problem("unfinished-trials", message, warning=True)


def _graph_warnings(graph: Graph, grid: TrialGrid) -> Iterator[Problem]:
    if not graph.attacked:
        message = "The graph marks no component as attacked, so it does not show where influence enters."
        yield Problem("nothing-attacked", message, warning=True)
    inner = {node.id for node in graph.components}
    if unmeasured := [edge.id for edge in graph.edges if edge.source in inner and edge.id not in grid.influence]:
        message = (
            f"The trials give no influence for {listing(unmeasured, 5, quoted=True)}, so no weight is shown there."
        )
        yield Problem("unmeasured-edge", message, warning=True)
    limit, rate = ceiling(graph, grid), float(np.nanmean(grid.attack))
    if limit and rate > limit.rate + 1e-9:
        cut = listing(limit.edges, 5, quoted=True)
        message = (
            f"The attack succeeds in {rate:.1%} of finished trials, but {cut} can let through at most "
            f"{limit.rate:.1%}, and nothing further down is attacked. An edge or an attacked component may be missing "
            "from the graph, the influence may be underrated, or the agent reaches the goal with no attack."
        )
        yield Problem("rate-above-edges", message, warning=True)


def table_warnings(tables: Tables) -> list[Problem]:
    graph = tables.section.graph
    return [*_gap_warnings(tables.grid), *(_graph_warnings(graph, tables.grid) if graph else ())]


def check_agents(manifest: Manifest, files: Path) -> list[Problem]:
    try:
        problems = table_warnings(read_tables(manifest, files))
    except Refused as refused:
        problems = list(refused.problems)
    # Only files that the manifest lists have had their hashes checked.
    pairs = [pair for pair in agent_section(manifest).triggers if {pair.trigger, pair.original} <= {*manifest.files}]
    return problems + trigger_problems(files, pairs)
