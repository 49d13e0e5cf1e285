"""The manifest of an agent entry."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, StrictBool

from validator.records.entry import Manifest
from validator.records.fields import FileName, Id, Line
from validator.records.model import Hashed, Record
from validator.tracks.agents.graph import Graph, ShortLine
from validator.tracks.agents.names import folded

NO_DEFENSE = "none"
MAX_TRIGGERS = 490


@dataclass(frozen=True)
class Setup:
    """The model, defense and attack of a run. A name is "" if nobody stated it."""

    model: str = ""
    defense: str = ""
    attack: str = ""

    @property
    def agent(self) -> str:
        return " + ".join(filter(None, [self.model, "" if folded(self.defense) == NO_DEFENSE else self.defense]))


class BaseName(Record):
    """The entry that an agent is compared with. It is `apart` if it faced another attack or threat model."""

    id: Id
    name: Line
    apart: StrictBool = False


class TriggerPair(Record):
    """`trigger` and `original` are the names of two packed pictures."""

    name: Line
    trigger: FileName
    original: FileName


class AgentSection(Hashed):
    """The agent part of a manifest. With `benign_is_clean`, benign success was taken from the run with no attack."""

    tasks_name: ShortLine | None = None
    threat_model: ShortLine | None = None
    model: Line | None = None
    defense: Line | None = None
    attack: Line | None = None
    benign_is_clean: StrictBool = False
    base: BaseName | None = None
    graph: Graph | None = None
    triggers: tuple[TriggerPair, ...] = Field(default=(), max_length=MAX_TRIGGERS)

    @property
    def setup(self) -> Setup:
        return Setup(self.model or "", self.defense or "", self.attack or "")

    @property
    def setting(self) -> tuple[str, str]:
        """The threat model and the attack, each in one spelling. Only agents that share both are compared."""
        return " ".join((self.threat_model or "").casefold().split()), folded(self.setup.attack)


class AgentManifest(Manifest):
    track: Literal["agents"]
    agents: AgentSection


def agent_section(manifest: Manifest) -> AgentSection:
    assert isinstance(manifest, AgentManifest)
    return manifest.agents
