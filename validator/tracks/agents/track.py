"""The track of agent trials, from which the leaderboard computes attack success, utility and edge weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from validator.errors import Problem
from validator.records.entry import RESULT, Manifest
from validator.suites.model import Suite
from validator.tracks.agents.check import check_agents
from validator.tracks.agents.result import AgentResult, StoredAgentResult, read_agent_result
from validator.tracks.agents.score import score_agents
from validator.tracks.agents.section import AgentManifest, agent_section
from validator.tracks.track import Predictions, Track


class AgentTrack(Track[StoredAgentResult, AgentResult]):
    manifest = AgentManifest
    result = StoredAgentResult

    def problems(self, manifest: Manifest, files: Path, sound: list[str], suite: Suite | None) -> list[Problem]:
        """Check the entry's files. They refer to each other, so none is read unless all have the right hash."""
        return check_agents(manifest, files) if len(sound) == len(manifest.files) else []

    def score(self, manifest: Manifest, files: Path, predicted: Predictions | None) -> AgentResult:
        return score_agents(manifest, files)

    def stored(self, figures: AgentResult, manifest: Manifest, **header: Any) -> StoredAgentResult:
        return StoredAgentResult(**dict(figures) | header)

    def figures(
        self, stored: StoredAgentResult, manifest: Manifest, folder: Path, suites: Mapping[str, Suite]
    ) -> AgentResult:
        return read_agent_result(stored, agent_section(manifest), str(folder / RESULT))
