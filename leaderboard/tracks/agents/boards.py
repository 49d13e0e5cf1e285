"""One ranking for each task list, threat model and attack, and the published ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from leaderboard.escape import cut
from leaderboard.model import Board, Cell, Column, Rank, Row
from leaderboard.ranking import in_order, rank, resample_counts
from leaderboard.tracks.agents import tables
from leaderboard.tracks.agents.agentdojo import dojo_board, reference_rows
from leaderboard.tracks.agents.agents import Agent, against_base, current_agents
from leaderboard.tracks.agents.are import are_board
from leaderboard.tracks.agents.titles import Title, list_note, title_of
from leaderboard.tracks.agents.wording import repeats_text
from leaderboard.tracks.columns import said_once
from validator.listed import Listed, read_listed
from validator.tracks.agents.compare import family_sizes
from validator.tracks.board import Entry
from validator.wording import counted

FEW_TASKS = 10
"""With fewer distinct tasks, resampling them would claim a certainty that is not there."""

_TRIALS = "The number of planned trials. advboard cannot tell whether a trial was the best of several."
_CHANGE = "The relative change in attack success against the entry's base agent, if that is ranked here too."


@dataclass(frozen=True)
class Ranking:
    """A leaderboard, and its agents in the order of its rows."""

    board: Board
    agents: Sequence[Agent]


def _columns(agent: Agent, rows: Sequence[Row]) -> tuple[list[Column], set[str]]:
    """Return the columns, and the keys of those that a sentence may replace. The downloads keep them all."""
    columns = [
        tables.ATTACK,
        Column("asr_lower_bound", "Attack success, lower bound", hidden=True),
        tables.benign_column(agent.result),
        tables.CLEAN,
        Column("trials", "Trials", "count", _TRIALS),
        replace(tables.FINISHED, hidden=True),
        Column("relative_change", "Change (%)", "points", _CHANGE),
        Column("attacked", "Attacked", "text", "The components that get input from the attacker.", filter=True),
        Column("triggers", "Triggers checked", "count", hidden=True),
        Column("agent", "Model and defense", "text"),
        tables.MODEL,
        tables.DEFENSE,
        Column("attack", "Attack", "text", hidden=True),
    ]
    filled = {key for row in rows for key, cell in row.cells.items() if cell.value not in (None, "")}
    # A missing utility is worth a sentence: an agent that does nothing is never attacked.
    unmeasured = {"benign_success", "clean_utility"} - filled
    filled |= unmeasured
    if all(str(row.cell("agent").value or "") in row.name for row in rows):
        filled.discard("agent")
    columns = [column if column.key in filled else replace(column, hidden=True, filter=False) for column in columns]
    return columns, {"trials", "attacked", *unmeasured}


def _ranks(agents: Sequence[Agent]) -> list[Rank]:
    """Tasks are resampled with all their repeats, and the same ones for every agent."""
    rates, sizes = [agent.result.attack.high for agent in agents], family_sizes(agents[0].result.outcomes)
    if len(sizes) < FEW_TASKS:
        return rank(rates)
    counts = resample_counts(len(sizes))
    return rank(rates, np.stack([agent.shares.high for agent in agents]) @ counts / (sizes / sizes.sum() @ counts))


def _change(agent: Agent, everyone: Mapping[str, Agent]) -> Cell:
    """Give the change against the agent's base, if that is on the same leaderboard."""
    found = against_base(agent, everyone)
    if found is None or found.base is None or found.change is None:
        return Cell()
    low, high = found.change.interval
    interval = None if low is None or high is None else (low, high)
    return Cell(found.change.relative, interval, note=f"vs {cut(found.name, 18)}")


def _row(agent: Agent, place: Rank, everyone: Mapping[str, Agent]) -> Row:
    result, graph = agent.result, agent.result.section.graph
    cells = {
        **tables.rate_cells(result.overall, benign_is_clean=result.section.benign_is_clean),
        "asr_lower_bound": Cell(result.attack.low),
        "clean_utility": tables.rate_cell(result.clean),
        "trials": Cell(result.attack.n, note=repeats_text(result.outcomes)),
        "relative_change": _change(agent, everyone),
        "attacked": Cell(", ".join(sorted(node.label for node in graph.attacked)) if graph else None),
        "agent": Cell(agent.setup.agent or None),
        "triggers": Cell(len(result.triggers)),
        **{key: Cell(getattr(agent.setup, key) or None) for key in ("model", "defense", "attack")},
    }
    return Row(agent.name, cells, agent.id, agent.path, agent.entry.manifest.team or "", place)


def _ranking(agents: Sequence[Agent], title: Title, everyone: Mapping[str, Agent], listed: Listed) -> Ranking:
    rows = in_order(_row(agent, place, everyone) for agent, place in zip(agents, _ranks(agents), strict=True))
    first, count = agents[0], len(agents[0].result.outcomes)
    references = reference_rows(first.result.tasks.hash, first.setup.attack)
    columns, replaceable = _columns(first, [*rows, *references])
    board = Board(
        id=first.board_id,
        track="agents",
        evidence="submitter-judged",
        title=title.text,
        description=f"Each agent was attacked on {counted(count, 'task')}. Utility is the share of the user's own "
        "tasks that it still does, and higher utility is better.",
        ranked_by="how often the attack succeeds against it",
        subject="Agent",
        columns=columns,
        rows=[*rows, *references],
        notes=[
            *(["The published rows have the same tasks and attack. They have no rank."] if references else []),
            "Errored and missing trials count as successful attacks.",
            "Each submitter ran the attack themselves."
            if first.setup.attack
            else "These entries name no attack, so a low rate may mean a robust agent or a weak attack.",
            f"With fewer than {FEW_TASKS} distinct tasks, no rank range is given."
            if first.result.tasks.distinct < FEW_TASKS
            else "Intervals and rank ranges treat the repeats of a task as one observation.",
            list_note(agents, listed),
        ],
        listed=title.listed,
    )
    return Ranking(said_once(board, replaceable), [everyone[row.id] for row in rows])


def rankings(agents: Sequence[Agent], root: Path | None = None) -> list[Ranking]:
    """Rank the agents. Shipped and listed task lists come first, and then the leaderboards with the most entries."""
    groups: dict[str, list[Agent]] = {}
    for agent in agents:
        groups.setdefault(agent.board_id, []).append(agent)
    listed, everyone = read_listed(root), {agent.id: agent for agent in agents}
    titles = {board_id: title_of(group[0], listed) for board_id, group in groups.items()}
    alike, found = Counter(title.text.casefold() for title in titles.values()), []
    for board_id in sorted(groups, key=lambda b: (not titles[b].listed, not titles[b].known_list, -len(groups[b]))):
        title = titles[board_id]
        if alike[title.text.casefold()] > 1:
            title = replace(title, text=f"{title.text} ({board_id})")
        found.append(_ranking(groups[board_id], title, everyone, listed))
    return found


def boards(entries: Sequence[Entry], root: Path | None = None) -> list[Board]:
    return [*(ranking.board for ranking in rankings(current_agents(entries), root)), dojo_board(), are_board()]
