"""Compare two agents on one task list, task by task. Repeats of a task count as one observation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from validator.records.fields import Between, Share
from validator.records.model import Record, figure
from validator.stats import Z95
from validator.tracks.agents.estimates import Estimate, tidy
from validator.tracks.agents.tasks import families, list_hash
from validator.tracks.agents.trials import REACHED, RESISTED, Floats


@dataclass(frozen=True, eq=False)
class Shares:
    """What each family of tasks adds to the two bounds of the attack success rate, in the order of their ids."""

    low: Floats
    high: Floats


Ends = tuple[float | None, float | None]
_Error = Annotated[float, Between(0, 2, whole=False)]


class Change(Record):
    """An agent's attack success rate against its base agent's: agent / base - 1, or None where that has no value.

    `rates` are the two bounds of the base's rate. `errors` are the standard errors of the paired log ratio, for the
    least and the greatest change. `relative` compares the rates that are ranked, while `bounds` and `interval` allow
    for unknown trials too.
    """

    id: str = figure()
    name: str = figure()
    base_asr: float = figure(alias="asr")
    relative: float | None = figure(alias="relative_change")
    bounds: Ends = figure()
    interval: Ends = figure()
    rates: tuple[Share, Share]
    errors: tuple[_Error, _Error]

    def of_agent(self, agent: Estimate) -> "Change":
        """Return this change with its figures for an agent's rate."""
        (low, high), (below, above) = self.rates, self.errors
        return self.replace(
            base_asr=high,
            relative=_change(agent.high, high),
            bounds=(_change(agent.low, high), _change(agent.high, low)),
            interval=(
                _change(agent.low, high, -Z95 * below),
                _change(agent.high, low, Z95 * above) if agent.high else None,
            ),
        )


def hash_of(outcomes: Mapping[str, str]) -> str:
    return list_hash({task: len(letters) for task, letters in outcomes.items()})


def family_sizes(outcomes: Mapping[str, str]) -> Floats:
    """Return the number of trials in each family, in the order of `Shares`."""
    tasks = sorted(outcomes, key=str.casefold)
    return np.bincount(families(tasks), [len(outcomes[task]) for task in tasks]).astype(float)


def shares(outcomes: Mapping[str, str]) -> Shares:
    tasks = sorted(outcomes, key=str.casefold)
    family, n = families(tasks), sum(map(len, outcomes.values()))
    low = [outcomes[task].count(REACHED) / n for task in tasks]
    high = [(len(outcomes[task]) - outcomes[task].count(RESISTED)) / n for task in tasks]
    return Shares(np.bincount(family, low).astype(float), np.bincount(family, high).astype(float))


def _change(agent: float, base: float, shift: float = 0) -> float | None:
    """Return agent / base - 1, with the log of the ratio moved by `shift`."""
    return tidy(agent / base * math.exp(shift) - 1) if tidy(base) else None


def _error(agent: Floats, base: Floats) -> float:
    if agent.sum() == 0 or base.sum() == 0:
        return 0.0
    return tidy(math.sqrt(((agent / agent.sum() - base / base.sum()) ** 2).sum()))


def observed_change(agent: Shares, base: Shares) -> Change:
    return Change(
        rates=(tidy(base.low.sum()), tidy(base.high.sum())),
        errors=(_error(agent.low, base.high), _error(agent.high, base.low)),
    )
