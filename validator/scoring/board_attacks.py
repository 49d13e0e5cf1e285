"""The leaderboard's own attacks on a submitted defense: which they are, how they are split, and what they cost."""

import math
from collections.abc import Iterable, Sequence

from validator.suites.parts import Defense
from validator.suites.submitted import Sign
from validator.tracks.board import Entry
from validator.tracks.defenses.check import forward_seconds
from validator.wording import counted

PGD = "pgd"
_PASSES = {"noise": 1, PGD: 60, "autoattack": 2_000, "autoattack-standard": 12_000}
"""The time that each method spends on an image that it cannot break, counted in forward passes."""
_TASK_IMAGES = ((10**7, 200), (10**8, 100), (10**9, 25), (10**10, 10), (math.inf, 5))
"""Pairs of a net's largest number of multiply-adds, and the number of images in one task of AutoAttack on it."""
_PGD_FACTOR = 25


def methods_for(defense: Defense, signs: Sequence[Sign] = ()) -> tuple[str, ...]:
    """The methods that the leaderboard runs, the weakest first.

    AutoAttack needs a deterministic net. Its standard version also needs gradients, ten classes and 5 x 5 pixels.
    """
    if any(sign.code == "no-gradients" for sign in signs):
        return ("noise",) if defense.randomized else ("autoattack",)
    if defense.randomized:
        return (PGD,)
    fits = defense.dataset.classes >= 10 and min(defense.dataset.shape[:2]) >= 5
    return PGD, "autoattack-standard" if fits else "autoattack"


def images_per_task(method: str, multiply_adds: int) -> int:
    images = next(images for most, images in _TASK_IMAGES if multiply_adds <= most)
    return images if method.startswith("autoattack") else images * _PGD_FACTOR


def task_count(defense: Defense, multiply_adds: int) -> int:
    return sum(math.ceil(defense.dataset.count / images_per_task(each, multiply_adds)) for each in methods_for(defense))


def attack_seconds(method: str, defense: Defense, multiply_adds: int, images: int) -> float:
    """An estimate for one CPU core, if no image is broken or proven. An unknown method counts as the slowest."""
    return images * defense.draws * _PASSES.get(method, max(_PASSES.values())) * forward_seconds(multiply_adds)


def cost_in_words(defense: Defense, multiply_adds: int) -> str:
    """The estimated cost of all the leaderboard's attacks on this defense, as a sentence with no full stop."""
    methods = methods_for(defense)
    minutes = sum(attack_seconds(method, defense, multiply_adds, defense.dataset.count) for method in methods) / 60
    time = counted(math.ceil(minutes), "minute") if minutes < 120 else f"{minutes / 60:,.0f} hours"
    tasks = counted(task_count(defense, multiply_adds), "task")
    return f"{' and '.join(methods)} take up to about {time} of one CPU core, in {tasks}"


def entry_of(entries: Iterable[Entry], suite_id: str, method: str) -> Entry | None:
    """Return the leaderboard's own entry of this method, whether or not it has been scored."""
    for entry in entries:
        source = entry.manifest.source.reference
        if source and (source.method, entry.manifest.suite_id) == (method, suite_id) and entry.status != "withdrawn":
            return entry
    return None
