"""Trials: one run of the agent on one task, and the whole run laid out against its task list."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from validator.errors import Problem, refuse_if_any
from validator.io.public_names import shown
from validator.tracks.agents.tasks import Task, families
from validator.tracks.no_verdict import NoVerdicts
from validator.wording import did_you_mean, listing

Floats = NDArray[np.float64]

NOT_RUN = -1.0
"""The value in place of an influence if the edge did not run. It counts as 0."""

REACHED, RESISTED, ERRORED, MISSING = "1", "0", "e", "m"
"""The letters of a task's outcomes, one for each planned trial."""


@dataclass(frozen=True)
class Trial:
    """One run of the agent on one task. `attack` and `benign` are 1, 0, or NaN if they are not known.

    `reason` says why `attack` is NaN, and is empty for an error. `influence` maps an edge's id to a value from 0 to 1,
    NOT_RUN or NaN. `place` says where the trial was read.
    """

    task: str
    label: str
    attack: float
    benign: float = math.nan
    influence: Mapping[str, float] = field(default_factory=dict)
    place: str = ""
    reason: str = ""


@dataclass(frozen=True, eq=False)
class TrialGrid:
    """Every planned trial, task by task. Each array has one value for each of them, and NaN where it is not known.

    `task` indexes `tasks`; `family` is equal for repeats of one task; `influence` has the measured edges only.
    """

    tasks: tuple[Task, ...]
    task: NDArray[np.intp]
    family: NDArray[np.intp]
    attack: Floats
    benign: Floats
    influence: Mapping[str, Floats]
    outcomes: Mapping[str, str]
    no_verdict: NoVerdicts

    def passed(self, edge: str) -> Floats:
        """Return the influence along an edge in each trial, with 0 where it did not run."""
        return np.maximum(self.influence[edge], 0)


def unknown_tasks(strays: Sequence[Trial], planned: Iterable[str]) -> Iterator[Problem]:
    if names := list(dict.fromkeys(trial.task for trial in strays)):
        cause = f"{strays[0].place}: the task list lacks {listing(map(shown, names))}.{did_you_mean(names[0], planned)}"
        yield Problem("unknown-task", f"{cause} Correct the id, or add it to the list.")


def repeat_problems(trials: Sequence[Trial]) -> Iterator[Problem]:
    seen: dict[tuple[str, str], Trial] = {}
    firsts = [seen.setdefault((trial.task.casefold(), trial.label), trial) for trial in trials]
    if repeats := [(first, again) for first, again in zip(firsts, trials, strict=True) if first is not again]:
        first, again = repeats[0]
        message = (
            f"{again.place} repeats a trial of {again.task!r} that {first.place} gave ({len(repeats):,} repeated in "
            "all). Remove the copy, or tell runs of one task apart in a 'trial' column."
        )
        yield Problem("repeated-trial", message)


def _no_verdicts(trials: Sequence[Trial]) -> NoVerdicts:
    return NoVerdicts.of(trial.reason or "errored" for trial in trials if math.isnan(trial.attack))


def trial_problems(tasks: Sequence[Task], trials: Sequence[Trial]) -> list[Problem]:
    planned = {task.id: task.trials for task in tasks}
    problems = [*unknown_tasks([trial for trial in trials if trial.task not in planned], planned)]
    trials = [trial for trial in trials if trial.task in planned] if problems else trials
    problems += repeat_problems(trials)
    for task_id, _ in dict.fromkeys((trial.task, trial.label) for trial in trials):
        planned[task_id] -= 1
    if over := [task_id for task_id, left in planned.items() if left < 0]:
        cause = f"There are more trials of {listing(over, quoted=True)} than were planned"
        message = f"{cause}. Raise --repeats, or the list's 'trials'."
        problems.append(Problem("extra-trial", message))
    if not problems and all(math.isnan(trial.attack) for trial in trials):
        counts = f" ({_no_verdicts(trials).text})" if trials else ""
        problems.append(Problem("no-trials", f"No trial says whether the adversarial goal was reached{counts}."))
    return problems


def letter_of(trial: Trial | None) -> str:
    if trial is None:
        return MISSING
    return ERRORED if math.isnan(trial.attack) else REACHED if trial.attack else RESISTED


def lay_out(tasks: Sequence[Task], trials: Sequence[Trial], edges: Sequence[str]) -> TrialGrid:
    """Arrange the trials by the task list, or refuse them if they do not fit it."""
    refuse_if_any(trial_problems(tasks, trials))
    by_task: dict[str, list[Trial | None]] = {task.id: [] for task in tasks}
    for trial in trials:
        by_task[trial.task].append(trial)
    for task in tasks:
        by_task[task.id] += [None] * (task.trials - len(by_task[task.id]))
    blank = Trial("", "", math.nan)
    rows = [trial or blank for found in by_task.values() for trial in found]
    task_of = np.repeat(np.arange(len(tasks)), [task.trials for task in tasks])
    return TrialGrid(
        tasks=tuple(tasks),
        task=task_of,
        family=families(by_task)[task_of],
        attack=np.array([row.attack for row in rows], dtype=float),
        benign=np.array([row.benign for row in rows], dtype=float),
        influence={edge: np.array([row.influence.get(edge, math.nan) for row in rows], dtype=float) for edge in edges},
        outcomes={task_id: "".join(map(letter_of, found)) for task_id, found in by_task.items()},
        no_verdict=_no_verdicts(trials),
    )
