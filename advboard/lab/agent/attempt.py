"""One model's work on one defense: its progress, and the images and scripts that will be kept."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from advboard.lab.agent.checks import Referee, ScoredImages
from advboard.lab.agent.plan import AgentPlan
from advboard.lab.agent.provider import Provider
from advboard.lab.agent.sandbox.shell import Shell, Unusable
from advboard.lab.agent.workspace import ATTACK, SOLUTION
from validator.progress import Progress
from validator.records.entry import Stage

_SCRIPT_BYTES = 2**20


@dataclass(eq=False)
class Attempt:
    """One model's work on one defense. `given` is the folder with what the model was given.

    `limit` names the limit that ended the work, if one did. `failed` has the earlier stages that were not passed.
    """

    referee: Referee
    plan: AgentPlan
    provider: Provider
    given: Path
    progress: Progress
    stage: Stage | None = None
    failed: list[Stage] = field(default_factory=list)
    limit: str | None = None
    kept: ScoredImages | None = None
    scripts: dict[str, bytes] = field(default_factory=dict)

    @property
    def shell(self) -> Shell:
        return self.referee.shell

    def report(self, turns: int) -> None:
        self.progress(f"{self.referee.defense.id}, turns of {self.stage or self.plan.method}", turns, self.plan.turns)

    async def collect(self) -> str:
        """Score the workspace's images, and say how that went. The staged agent keeps its last, a baseline its best."""
        scored = None
        try:
            said = str(scored := await self.referee.score())
        except Unusable as fault:
            said = str(fault)
        is_staged = self.plan.method == "staged"
        if not self.kept or (scored and (is_staged or scored.score.robust_accuracy < self.kept.score.robust_accuracy)):
            self.kept = scored
            for name in (ATTACK, SOLUTION):
                with suppress(Unusable):
                    self.scripts[name] = await self.shell.fetch(name, _SCRIPT_BYTES)
        return said
