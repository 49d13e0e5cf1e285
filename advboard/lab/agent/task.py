"""The agent as an Inspect task, with one sample for each defense."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import transcript
from inspect_ai.model import GenerateConfig
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.util import apply_limits, cost_limit, time_limit, token_limit

from advboard.lab.agent import baselines, staged
from advboard.lab.agent.attempt import Attempt
from advboard.lab.agent.checks import Referee
from advboard.lab.agent.ledger import Finished, Ledger, Outcome
from advboard.lab.agent.plan import AgentPlan
from advboard.lab.agent.provider import Outage, Provider
from advboard.lab.agent.sandbox.choice import sandbox_for
from advboard.lab.agent.sandbox.gpu import require_cuda
from advboard.lab.agent.sandbox.shell import Shell
from advboard.lab.agent.spending import Price, Spent
from advboard.lab.agent.workspace import GIVEN, TASK, write_workspace
from validator.defenses.loading import load_defense
from validator.errors import BoardFailure, Refused
from validator.progress import Progress, silent
from validator.scoring.device import choose_device
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.images.agent_record import Effort
from validator.tracks.images.rules import score_outcomes

_METHODS = {
    "staged": staged.staged,
    "zero-shot": baselines.best_of,
    "best-of-k": baselines.best_of,
    "debug": baselines.debug,
}
_LIMITS = {"token": "tokens", "cost": "dollars", "time": "seconds"}
_CANCELLED = "model call cancelled"


def _require_answers() -> None:
    """Fail if the time ran out while Inspect was retrying, or before any reply. That says nothing about the model."""
    calls = [event for event in transcript().events if event.event == "model" and event.error != _CANCELLED]
    if not calls or calls[-1].error:
        raise Outage("The limit on time was reached while the model's provider was not answering.")


class Challenge:
    """Some defenses of a suite, with their workspaces, which last as long as this does.

    `finished` and `failures` fill up as the samples end. They are by defense. With a `ledger`, each call is saved
    there, and what earlier runs spent on a defense counts toward its limits on tokens and dollars.
    """

    def __init__(
        self,
        suite: Suite,
        defenses: Sequence[Defense],
        plan: AgentPlan,
        device: str = "cpu",
        progress: Progress = silent,
        ledger: Ledger | None = None,
        price: Price | None = None,
    ) -> None:
        self.suite, self.plan, self.device, self.progress = suite, plan, choose_device(device), progress
        self.ledger, self.price = ledger, price
        self.finished: dict[str, Finished] = {}
        self.failures: dict[str, BoardFailure | Refused] = {}
        self.scratch = tempfile.TemporaryDirectory(prefix="advboard-agent-")
        self._pythons: dict[str, list[str]] = {}
        self._attempts: dict[str, Attempt] = {}
        self._samples = [self._sample(defense) for defense in defenses]

    def _sample(self, defense: Defense) -> Any:
        (folder := Path(self.scratch.name) / defense.id).mkdir()
        box, python = sandbox_for(self.plan, self.suite, defense, {name: folder / name for name in GIVEN}, folder)
        write_workspace(folder, self.suite, defense, clean_images(self.suite, defense.dataset), python, self.plan.caps)
        self._pythons[defense.id] = python
        return Sample((folder / TASK).read_text(encoding="utf-8"), id=defense.id, sandbox=box)

    async def _work(self, state: Any) -> None:
        defense, limits = self.suite.defenses[state.sample_id], self.plan.limits
        module, clean = load_defense(self.suite, defense, self.device), clean_images(self.suite, defense.dataset)
        shell = Shell(self._pythons[defense.id], self.plan.caps.seconds)
        referee = Referee(self.suite, defense, module, clean, shell, self.device)
        if self.plan.caps.gpu:
            await require_cuda(shell)
        spent = self.ledger.spent(defense.id) if self.ledger else Spent()
        save = partial(self.ledger.save_spent, defense.id, spent) if self.ledger else lambda: None
        provider = Provider(spent, self.price, save)
        attempt = Attempt(referee, self.plan, provider, Path(self.scratch.name) / defense.id, self.progress)
        self._attempts[state.uuid] = attempt
        tokens = limits.tokens - spent.tokens
        dollars = limits.dollars - self.price.of(spent) if limits.dollars and self.price else None
        if tokens <= 0 or (dollars is not None and dollars <= 0):
            attempt.limit = "tokens" if tokens <= 0 else "dollars"
            return
        # Not the task's own limits: one on time would also cut short the scoring of the last images.
        applied = [token_limit(tokens), cost_limit(dollars), time_limit(limits.seconds)]
        try:
            with apply_limits(applied, catch_errors=True) as scope:
                await _METHODS[self.plan.method](attempt)
        finally:
            provider.count_time()
        if scope.limit_error:
            attempt.limit = _LIMITS.get(scope.limit_error.type, "turns")
        if attempt.limit == "seconds":
            _require_answers()

    async def _finish(self, state: Any) -> Any:
        attempt = self._attempts.pop(state.uuid)
        await attempt.collect()
        kept, defense = attempt.kept, attempt.referee.defense
        effort = Effort(
            **attempt.provider.spent.totals(self.price),
            left_clean=kept.settled.left_clean if kept else 0,
            stage=attempt.stage,
            failed=attempt.failed,
            limit=attempt.limit,
            blocked=attempt.provider.blocked,
        )
        score = kept.score if kept else score_outcomes(defense, None, self.suite.kind)
        images = kept.settled.images if kept else None
        self.finished[defense.id] = Finished(Outcome(effort, score), images, attempt.scripts)
        values = {
            "robust_accuracy": score.robust_accuracy,
            **({} if score.broken is None else {"broken": int(score.broken or 0)}),
        }
        if effort.blocked:
            return Score.unscored(explanation="The provider's content filter ended it.", metadata=effort.to_json())
        return Score(value=values, explanation=str(kept or "No images were left."), metadata=effort.to_json())

    def task(self) -> Any:
        async def noting_failures(step: Any, state: Any) -> Any:
            """Run a step and keep its failure, since Inspect's log cannot tell a crashed defense from an outage."""
            try:
                return await step(state)
            except (BoardFailure, Refused) as failure:
                self.failures[state.sample_id] = failure
                raise

        async def solve(state: Any, generate: Any) -> Any:
            await noting_failures(self._work, state)
            return state

        async def score(state: Any, target: Any) -> Any:
            return await noting_failures(self._finish, state)

        return Task(
            name=f"{self.suite.id}-{self.plan.method}",
            dataset=self._samples,
            solver=solver(name=self.plan.method)(lambda: solve)(),
            scorer=scorer(metrics={"*": [mean()]}, name="true_defense")(lambda: score)(),
            config=GenerateConfig(**self.plan.generate_config),
            metadata={"suite": self.suite.id, "suite_sha256": self.suite.sha256, **self.plan.settings()},
        )
