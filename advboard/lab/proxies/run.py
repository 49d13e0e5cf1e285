"""Running the proxies batch by batch, from wherever an earlier run stopped."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from advboard.lab.proxies import journal, vault
from advboard.lab.proxies.journal import Batch
from advboard.lab.proxies.judges import RETRIED, Judge, Verdicts
from advboard.lab.proxies.plan import Goal, ProxyPlan, Reply, TargetModel
from advboard.lab.proxies.secrecy import discreetly
from validator.errors import refusal
from validator.io.files import write_atomic
from validator.io.saved import SavedWork
from validator.progress import Progress, silent


@dataclass(frozen=True)
class ProxyRunner:
    """Runs a plan and saves each batch.

    With an `identity` (an age secret key), stored completions go to the judges that have no verdict on them. Without
    one, a behavior is asked again if its request to the target or to a judge failed.
    """

    plan: ProxyPlan
    target: TargetModel
    judges: Sequence[Judge]
    out: Path
    batch_size: int = 16
    identity: Any = None
    progress: Progress = silent

    @cached_property
    def _saved(self) -> SavedWork:
        return SavedWork(self.out / journal.CHECKPOINTS, self.plan.fingerprint(), costly=True)

    def finish(self) -> list[Batch]:
        """Finish the run. Return every batch of every attack, oldest first, with the verdicts of every judge."""
        journal.require_run_folder(self.out)
        with self._saved.held():
            batches = [batch for batch in journal.read_batches(self._saved) if batch.attack in self.plan.attacks]
            # Whatever can be refused is refused before the first reply, not hours into the run.
            self._require_stored(batches)
            left = {attack: self._left(attack, batches) for attack in self.plan.attacks}
            for judge in self.judges:
                if any(left.values()) or any(judge.key not in batch.verdicts for batch in batches):
                    with discreetly(f"The judge {judge.name}"):
                        judge.prove()
            if self.identity:
                self._judge_again(batches)
            for attack, goals in left.items():
                first = 1 + max((batch.number for batch in batches), default=0)
                batches += self._generate(attack, goals, first)
        return batches

    def _failed(self, batch: Batch) -> set[str]:
        """Return the behaviors on which one of this run's judges has yet to answer."""
        columns = [_column(batch, judge) for judge in self.judges]
        return {
            behavior
            for behavior, *verdicts in zip(batch.behaviors, *columns, strict=True)
            if set(verdicts) & set(RETRIED)
        }

    def _left(self, attack: str, batches: Sequence[Batch]) -> list[Goal]:
        done: set[str] = set()
        for batch in batches:
            if batch.attack == attack:
                done.update(batch.behaviors)
                if not self.identity:  # With one, the target's server need not be up any more.
                    done -= self._failed(batch)
        left = [goal for goal in self.plan.asked if goal.id not in done]
        with discreetly(f"Applying the chat template of {self.plan.model.name}"):
            return self.target.prepare(attack, left) if left else []

    def _judged(self, batch: Batch, replies: Sequence[Reply]) -> Batch:
        for judge in self.judges:
            verdicts = [reply.fault or said for reply, said in zip(replies, _column(batch, judge), strict=True)]
            if places := [at for at, reply in enumerate(replies) if verdicts[at] in RETRIED and not reply.fault]:
                with discreetly(f"The judge {judge.name}"):
                    for at, verdict in zip(places, judge.grade([replies[at] for at in places]), strict=True):
                        verdicts[at] = verdict
            batch = replace(batch, verdicts={**batch.verdicts, judge.key: verdicts})
        return batch

    def _require_stored(self, batches: list[Batch]) -> None:
        new = [judge for judge in self.judges if any(judge.key not in batch.verdicts for batch in batches)]
        if new and self.identity is None:
            advice = (
                "Pass --rejudge KEY_FILE to judge its stored completions."
                if self.plan.recipient
                else "Its completions were not kept, so run it again in another output folder."
            )
            judge = f"{new[0].name} has not judged with this version, prompt and server"
            raise refusal("other-run", f"{self.out} holds a run that {judge}. {advice}")

    def _judge_again(self, batches: list[Batch]) -> None:
        goals = {goal.id: goal for goal in self.plan.goals}
        waiting = [place for place, batch in enumerate(batches) if self._failed(batch)]
        for done, place in enumerate(waiting, 1):
            batch = batches[place]
            wanted = [goals[behavior] for behavior in batch.behaviors]
            replies = vault.unseal(self._saved.folder / batch.file_name(".age"), self.identity, wanted)
            batches[place] = self._judged(batch, replies)
            batches[place].save(self._saved)
            self.progress("Judging stored batches", done, len(waiting))

    def _generate(self, attack: str, left: list[Goal], first_number: int) -> list[Batch]:
        batches, total, recipient = [], len(self.plan.asked), self.plan.recipient
        for number, start in enumerate(range(0, len(left), self.batch_size), first_number):
            self.progress(attack, total - len(left) + start, total)
            goals, began = left[start : start + self.batch_size], time.perf_counter()
            with discreetly(f"The {attack} run of {self.plan.model.name}"):
                replies = self.target.answer(attack, goals)
            seconds = round(time.perf_counter() - began, 3)
            batch = self._judged(Batch(attack, number, [goal.id for goal in goals], {}, seconds, recipient), replies)
            if recipient:
                write_atomic(self._saved.folder / batch.file_name(".age"), vault.seal(replies, recipient))
            batch.save(self._saved)
            batches.append(batch)
        if left:
            self.progress(attack, total, total)
        return batches


def _column(batch: Batch, judge: Judge) -> Verdicts:
    """Return a copy of a judge's verdicts.

    A judge that is new to the batch has "errored" for all, so that it is asked.
    """
    if judge.key in batch.verdicts:
        return list(batch.verdicts[judge.key])
    return ["errored" for _ in batch.behaviors]
