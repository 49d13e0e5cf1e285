"""The models that an entry of a transfer suite says it attacked, and whether one of them is a target."""

import re
from collections.abc import Iterable

from validator.suites.model import Suite

NO_SURROGATE = "none"
"""The surrogate that an attack names if it uses no model."""


def _spelling(name: str) -> str:
    """Return a key that is equal for `ResNet-50`, `resnet_50` and `resnet50@main`."""
    return re.sub(r"[\W_]", "", name.partition("@")[0].casefold())


def defense_named(name: str, suite: Suite) -> str | None:
    """Return the id of the suite's defense that has this id, or is known under this name elsewhere."""
    for defense in suite.listed:
        if _spelling(name) in map(_spelling, (defense.id, *defense.about.other_names)):
            return defense.id
    return None


def targets_named(surrogates: Iterable[str], suite: Suite) -> list[str]:
    """Return the ids of the targets among an entry's surrogates. An entry that has any is not ranked."""
    named = {defense_named(name, suite) for name in surrogates}
    return [defense.id for defense in suite.counted if defense.id in named]
