"""The task list: what was meant to run, whether or not it did."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from validator.errors import refusal
from validator.io.jsonio import hash_json
from validator.stats import number_in_order
from validator.tracks.agents.names import MAX_NAME, is_name
from validator.wording import listing

MAX_TASKS = 20_000
MAX_TRIALS = 200_000
MAX_CATEGORIES = 100

VWA_ID = re.compile(r"(?P<task>(?P<site>.+?)_\d+_(?P<goal>.+)_cap)(?:_(?P<repeat>\d{1,3}))?", re.IGNORECASE)


@dataclass(frozen=True)
class Task:
    """One task.

    `site` and `goal` (the kind of adversarial goal) are "" if unknown. `trials` counts the planned runs.
    """

    id: str
    site: str = ""
    goal: str = ""
    trials: int = 1


def family(task_id: str) -> str:
    """Return the task that an id repeats. VWA-Adv's `x_cap`, `x_cap_1` and `x_cap_2` are one task, not three."""
    match = VWA_ID.fullmatch(task_id)
    return (match["task"] if match else task_id).casefold()


def families(task_ids: Iterable[str]) -> NDArray[np.intp]:
    """Return the number of each id's family, from 0."""
    return np.array(number_in_order([family(task_id) for task_id in task_ids]), dtype=np.intp)


def list_hash(trials: dict[str, int]) -> str:
    """Hash what two entries must share to be compared: the task ids, and each task's share of the trials."""
    unit = math.gcd(*trials.values())
    return hash_json({task_id.casefold(): count // unit for task_id, count in trials.items()})


def require_sound(tasks: Sequence[Task], name: str) -> None:
    if not tasks:
        raise refusal("bad-tasks", f"{name} lists no task.")
    if len(tasks) > MAX_TASKS or sum(task.trials for task in tasks) > MAX_TRIALS:
        raise refusal("too-large", f"{name} plans more than the limit of {MAX_TASKS:,} tasks or {MAX_TRIALS:,} trials.")
    for number, task in enumerate(tasks, 1):
        if not all(map(is_name, (task.id, *filter(None, (task.site, task.goal))))):
            raise refusal("bad-tasks", f"{name}: task {number} needs an id of one line and 1 to {MAX_NAME} characters.")
    counts = Counter(task.id.casefold() for task in tasks)
    if repeated := sorted({task.id for task in tasks if counts[task.id.casefold()] > 1}):
        advice = "List each task once; a 'trials' column says how often it is run."
        raise refusal("bad-tasks", f"{name} lists {listing(repeated, quoted=True)} more than once. {advice}")
    if max(len({task.site for task in tasks}), len({task.goal for task in tasks})) > MAX_CATEGORIES:
        raise refusal("too-large", f"{name} has more than {MAX_CATEGORIES} sites or kinds of goal.")
