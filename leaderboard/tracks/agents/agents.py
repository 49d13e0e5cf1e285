"""An agent as the boards and pages see it: a current entry, and its comparison with its base."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from leaderboard.model import entry_path
from validator.io.files import sha256_bytes
from validator.records.entry import slug
from validator.tracks.agents.compare import Change, Shares, observed_change, shares
from validator.tracks.agents.result import AgentResult
from validator.tracks.agents.section import Setup
from validator.tracks.board import Entry


def _id_words(name: str, reserved: str = "") -> str:
    """Turn a name into part of an id. A hash is added wherever another name could give the same words."""
    words = slug(name)
    return words if words == name != reserved else f"{words}-{sha256_bytes(name.encode())[:8]}"


@dataclass(frozen=True, eq=False)
class Agent:
    entry: Entry
    result: AgentResult

    @property
    def id(self) -> str:
        return self.entry.manifest.id

    @property
    def name(self) -> str:
        return self.entry.manifest.name

    @property
    def path(self) -> str:
        return entry_path("agents", self.id)

    @property
    def setup(self) -> Setup:
        return self.result.section.setup

    @property
    def threat_model(self) -> str:
        """The threat model in its standard spelling, or "" if it is not stated."""
        return self.result.section.setting[0]

    @cached_property
    def board_id(self) -> str:
        """The id depends only on the task list, the threat model and the attack, so an address never changes."""
        threat_model, attack = self.result.section.setting
        words = _id_words(threat_model, reserved="unstated") if threat_model else "unstated"
        if attack:
            words += f"_{_id_words(attack)}"
        return f"agents-{self.result.tasks.hash[:12]}-{words}"

    @cached_property
    def shares(self) -> Shares:
        return shares(self.result.outcomes)


def current_agents(entries: Sequence[Entry]) -> list[Agent]:
    """Return the agents that have a current result, in the order in which they were accepted."""
    current = {(e.result.accepted_at, e.manifest.id): Agent(e, e.agents) for e in entries if e.result and e.agents}
    return [current[key] for key in sorted(current)]


@dataclass(frozen=True)
class Comparison:
    """An agent against its base.

    `base` is the base agent's entry. Without one, `change` rests on the copy of its outcomes that was submitted.

    There is no `change` against a base that faced another attack or threat model.
    """

    name: str
    change: Change | None
    base: Agent | None = None


def against_base(agent: Agent, agents: Mapping[str, Agent]) -> Comparison | None:
    if not (named := agent.result.section.base) or not agent.result.change:
        return None
    base = agents.get(named.id)
    if base is None or base is agent or base.result.tasks.hash != agent.result.tasks.hash:
        return Comparison(named.name, None if named.apart else agent.result.change)
    alike = base.board_id == agent.board_id
    return Comparison(
        base.name, observed_change(agent.shares, base.shares).of_agent(agent.result.attack) if alike else None, base
    )
