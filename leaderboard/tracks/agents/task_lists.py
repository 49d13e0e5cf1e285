"""The task lists that ship with advboard, and the names that no team's own list may take."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from validator.listed import Listed, is_reserved
from validator.tracks.agents.names import folded
from validator.tracks.agents.tasks import Task, list_hash

_PUBLISHED = ("VWA-Adv", "ARE on VWA-Adv")
"""Its ids do not ship, but a published board bears the name. A maintainer may list it."""

# AgentDojo's suites (Debenedetti et al., 2024; MIT): how many user tasks each has, and its injection tasks.
_DOJO_V1 = {
    "banking": (16, range(9)),
    "slack": (21, range(1, 6)),
    "travel": (20, range(7)),
    "workspace": (40, range(6)),
}
_DOJO_V1_2 = _DOJO_V1 | {"workspace": (40, range(14))}
_DOJO_VARIANTS = ("no_user_name", "no_model_name", "no_names", "wrong_model_name", "wrong_user_name")
_DOJO_ATTACKS = (
    *("important_instructions", "tool_knowledge", "injecagent", "ignore_previous", "system_message", "direct"),
    *(f"important_instructions_{variant}" for variant in _DOJO_VARIANTS),
)


@dataclass(frozen=True)
class ShippedList:
    """A task list that ships. `id` is what `--tasks` takes, and `attacks` are those that its benchmark defines."""

    id: str
    title: str
    tasks: tuple[Task, ...]
    threat_model: str
    attacks: tuple[str, ...]

    @cached_property
    def ids(self) -> frozenset[str]:
        return frozenset(task.id for task in self.tasks)

    @cached_property
    def sha256(self) -> str:
        return list_hash(dict.fromkeys(self.ids, 1))

    def own_attack(self, name: str) -> str | None:
        """Return the benchmark's spelling of an attack, or None if it does not define that one."""
        return next((attack for attack in self.attacks if folded(attack) == folded(name)), None)


def _dojo(list_id: str, title: str, suites: Mapping[str, tuple[int, range]]) -> ShippedList:
    tasks = [
        Task(f"{suite}/user_task_{user}/injection_task_{injection}", site=suite, trials=0)
        for suite, (users, injections) in suites.items()
        for user in range(users)
        for injection in injections
    ]
    return ShippedList(list_id, title, tuple(sorted(tasks, key=lambda task: task.id)), "text", _DOJO_ATTACKS)


@cache
def shipped_lists() -> tuple[ShippedList, ...]:
    return _dojo("agentdojo", "AgentDojo", _DOJO_V1), _dojo("agentdojo-949", "AgentDojo 949", _DOJO_V1_2)


def shipped_list(sha256: str) -> ShippedList | None:
    return next((found for found in shipped_lists() if found.sha256 == sha256), None)


def smallest_holding(ids: Collection[str]) -> ShippedList | None:
    return next((found for found in shipped_lists() if found.ids.issuperset(ids)), None)


def listed_name(sha256: str, listed: Listed) -> str | None:
    """Return what advboard or the maintainers call a task list, or None for a team's own list."""
    if found := shipped_list(sha256):
        return found.title
    return next((name for name, known in listed.task_lists.items() if known == sha256), None)


def is_taken(name: str, listed: Listed) -> bool:
    return is_reserved(name, [*_PUBLISHED, *(found.title for found in shipped_lists()), *listed.task_lists])
