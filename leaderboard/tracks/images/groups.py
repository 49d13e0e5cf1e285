"""How the menu and the home page group, order and name the image boards."""

from collections.abc import Iterable

from leaderboard.tracks.images.suite_results import SuiteResults
from validator.suites.loads import BuiltIn
from validator.suites.model import Suite
from validator.suites.parts import Defense

PUBLISHED, MINIMAL, TRANSFER, REBUILT, OTHER, SUBMITTED, TRIGGERS = GROUPS = (
    "Published defenses",
    "Smallest perturbation",
    "Transfer attacks",
    "Re-implemented defenses",
    "Other defenses",
    "Submitted defenses",
    "Re-scored",
)


def dataset_title(defense: Defense) -> str:
    return {"mnist": "MNIST", "cifar10": "CIFAR-10", "imagenet": "ImageNet"}.get(
        defense.dataset.name, defense.dataset.name
    )


def is_published(defense: Defense) -> bool:
    """Tell whether the suite says where the defense's authors published it."""
    return defense.about.source is not None


def is_rebuilt(defense: Defense) -> bool:
    """Tell whether the defense is advboard's own small net, built after a paper's idea."""
    return isinstance(defense.load, BuiltIn) and not is_published(defense)


def group_of(suite: Suite) -> str:
    defenses = suite.defenses.values()
    if suite.lender:
        return SUBMITTED
    if suite.kind.by_distance:
        return MINIMAL
    if suite.kind.one_set:
        return TRANSFER
    if suite.triggers:
        return TRIGGERS
    return PUBLISHED if all(map(is_published, defenses)) else REBUILT if all(map(is_rebuilt, defenses)) else OTHER


def in_menu_order(every: Iterable[SuiteResults]) -> list[SuiteResults]:
    """Sort the suites by group. Groups that have entries come first, because the tab opens on its first page."""
    grouped = [(group_of(results.suite), results) for results in every]
    entered = {group for group, results in grouped if results.entries}
    entered -= {SUBMITTED, TRIGGERS}  # They stand under other tabs.
    grouped.sort(key=lambda pair: (pair[0] not in entered, GROUPS.index(pair[0]), not pair[1].entries))
    return [results for _, results in grouped]
