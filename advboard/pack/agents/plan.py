"""Match the trials that were read to the task list."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from advboard.pack.agents.readers.source import TrialSet, hashed_id, is_prose
from leaderboard.tracks.agents.task_lists import smallest_holding
from validator.errors import refusal
from validator.io.decoding import decoded
from validator.io.public_names import is_private
from validator.tracks.agents.names import is_name
from validator.tracks.agents.tasks import MAX_CATEGORIES, MAX_TASKS, VWA_ID, Task
from validator.tracks.agents.trials import Trial
from validator.wording import counted

_LABEL_WORDS = 5


def own_tasks(run: TrialSet) -> tuple[list[Task], TrialSet]:
    """Make the task list from the ids in the files. An id that could be a prompt is replaced by its hash everywhere."""
    ids = [*run.planned, *(trial.task for trial in run.trials)]
    safe = {task: hashed_id(task) if is_prose(task) else task for task in {*ids, *(t.task for t in run.clean)}}
    spelling = {safe[task].casefold(): safe[task] for task in reversed(ids)}
    notes = (
        []
        if run.whole
        else ["With no --tasks, the task list holds only the tasks that have a row, so a missing task is not noticed."]
    )
    if any(task != own for task, own in safe.items()):
        notes.append("Some ids are sentences, paths or addresses, so their hashes are stored in their place.")
    renamed = {task.casefold(): own.casefold() for task, own in safe.items()}
    return [Task(spelling[task], trials=0) for task in sorted(spelling)], replace(
        run,
        trials=[replace(trial, task=safe[trial.task]) for trial in run.trials],
        clean=[replace(trial, task=safe[trial.task]) for trial in run.clean],
        labels={name: {renamed[task]: label for task, label in own.items()} for name, own in run.labels.items()},
        notes=[*run.notes, *notes],
    )


def within(tasks: Sequence[Task], run: TrialSet) -> TrialSet:
    """Drop the trials of tasks that are not on the list, if their ids come from a tool or a built-in list.

    Other ids that the list lacks are kept, so that they are refused later: they could be mistyped.
    """
    listed = {task.id.casefold() for task in tasks}
    kept = [trial for trial in run.trials if trial.task.casefold() in listed]
    if not kept or not (run.whole or smallest_holding({trial.task for trial in run.trials})):
        return run
    left = len(run.trials) - len(kept)
    notes = [f"Left out {counted(left, 'trial')} of tasks that are not on the list."] if left else []
    return replace(run, trials=kept, whole=True, notes=[*run.notes, *notes])


def with_vwa_repeats(tasks: Sequence[Task], trials: Sequence[Trial]) -> tuple[list[Task], list[str]]:
    """Add VWA-Adv's repeats to a task list: `x_cap` gains `x_cap_1` and so on, up to the highest among the trials."""
    by_id = {task.id.casefold(): task for task in tasks}
    highest = Counter[str]()
    for task_id in {trial.task.casefold() for trial in trials} - by_id.keys():
        match = VWA_ID.fullmatch(task_id)
        if match and match["repeat"] and match["task"] in by_id:
            highest[match["task"]] = max(highest[match["task"]], int(match["repeat"]))
    if highest.total() > MAX_TASKS:
        cause = f"The ids that end in _1, _2 and so on imply {highest.total():,} repeats"
        raise refusal("too-large", f"{cause}, and an entry may have {MAX_TASKS:,} tasks. Are the ids right?")
    for task_id, count in highest.items():
        first = by_id[task_id]
        for repeat in range(1, count + 1):
            by_id.setdefault(f"{task_id}_{repeat}", replace(first, id=f"{first.id}_{repeat}"))
    added = len(by_id) - len(tasks)
    note = f"Added {added:,} repeats (ids that end in _1, _2...) to the task list. List them, so that none can be lost."
    return [by_id[task_id] for task_id in sorted(by_id)], [note] if added else []


def respelled(tasks: Sequence[Task], trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials in a fixed order, with their task ids spelled as in the list."""
    spelling = {task.id.casefold(): task.id for task in tasks}
    trials = [replace(trial, task=spelling.get(trial.task.casefold(), trial.task)) for trial in trials]
    return sorted(trials, key=lambda trial: (trial.task.casefold(), len(trial.label), trial.label))


def with_counts(tasks: Sequence[Task], trials: Sequence[Trial], repeats: int | None) -> tuple[list[Task], list[str]]:
    """Fill in each task's planned number of trials. Unless it is stated, it is that of the task that ran most often.

    Without this rule, leaving out a trial that went badly would improve the rate.
    """
    counts = Counter(task for task, _ in {(trial.task, trial.label) for trial in trials})
    usual = repeats or max([1, *(counts[task.id] for task in tasks if not task.trials)])
    fewer = sum(0 < counts[task.id] < usual for task in tasks if not task.trials and not repeats)
    note = (
        f"Each task is taken to have {usual:,} planned trials, the most that any has, and {counted(fewer, 'task')} "
        "ran less often. If that was planned, give the task list a column 'trials'."
    )
    return [replace(task, trials=task.trials or usual) for task in tasks], [note] if fewer else []


def _are_categories(labels: Sequence[str]) -> bool:
    """Return whether the labels are short category names. A sentence is a goal itself, and must not be published."""
    names = set(labels) - {""}
    return len(set(labels)) <= MAX_CATEGORIES and all(
        is_name(name) and len(name.split()) <= _LABEL_WORDS and not is_private(name) for name in names
    )


def _labels(tasks: Sequence[Task], name: str, from_trials: Mapping[str, str]) -> list[str] | None:
    """Return each task's "site" or "goal", from the list, the trials or a VWA-Adv id, in that order of preference.

    The result is None if the labels are not categories.
    """
    from_ids = [match[name].lower() if (match := VWA_ID.fullmatch(task.id)) else "" for task in tasks]
    given = [getattr(task, name) or from_trials.get(task.id.casefold(), "") for task in tasks]
    labels = [label or from_id for label, from_id in zip(given, from_ids, strict=True)]
    if not _are_categories(labels):
        return None
    return [decoded(label, f"A task's {name} in the files") for label in labels]


def with_labels(tasks: Sequence[Task], from_trials: Mapping[str, Mapping[str, str]]) -> tuple[list[Task], list[str]]:
    found = {name: _labels(tasks, name, from_trials.get(name, {})) for name in ("site", "goal")}
    sites, goals = (labels or [""] * len(tasks) for labels in found.values())
    labelled = [replace(task, site=site, goal=goal) for task, site, goal in zip(tasks, sites, goals, strict=True)]
    dropped = [name for name, labels in found.items() if labels is None]
    needs = f"at most {MAX_CATEGORIES} names of up to {_LABEL_WORDS} words, none of them a path or an address"
    return labelled, [f"Dropped each task's {name}: a split by it needs {needs}." for name in dropped]


def with_benign(trials: Sequence[Trial], benign: Sequence[Trial]) -> list[Trial]:
    """Add to each trial its outcome in the run with no attack. The trials in `benign` hold that outcome in `attack`."""
    if any(not math.isnan(trial.benign) for trial in trials):
        raise refusal("repeated-column", "Benign success is given both in the trials and by --benign. Keep one.")
    scores = {(trial.task, trial.label): trial.attack for trial in benign}
    joined = [replace(t, benign=scores.get((t.task, t.label), scores.get((t.task, ""), math.nan))) for t in trials]
    # A trial that is absent from the attacked run, but has a benign outcome, errored there.
    attacked = {(trial.task, label) for trial in trials for label in (trial.label, "")}
    return joined + [replace(t, attack=math.nan, benign=t.attack) for t in benign if (t.task, t.label) not in attacked]
