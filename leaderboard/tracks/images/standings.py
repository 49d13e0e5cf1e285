"""The ranking of an image board. Measured and published boards both go through it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from leaderboard.model import Cell, Column, Row
from leaderboard.ranking import Floats, central_interval, in_order, rank
from validator.stats import wilson
from validator.tracks.images.rules import DefenseScore, Summary, summarize

MEAN = Column(
    "mean_robust_accuracy",
    "Mean robust accuracy",
    help="The share of images that a defense still gets right, averaged over the defenses. Lower is a stronger attack.",
)
BROKEN = Column("broken", "Defenses broken", "count", "Defenses left with less than half of their clean accuracy.")
ATTACKED = Column(
    "attacked", "Defenses attacked", "count", "Defenses that it sent images for. The others keep their clean accuracy."
)
RANKED_BY = "the mean robust accuracy that it leaves the defenses"


@lru_cache(maxsize=2**14)
def wilson_cell(rate: float, count: int, strong: bool = False) -> Cell:
    return Cell(rate, wilson(rate * count, count), strong=strong)


@dataclass(frozen=True)
class RankedDefense:
    """A defense as a ranking sees it: its score with no attack, its number of images, and its path in the site.

    `name` is what every table and chart calls it. Only `independent` images have a Wilson interval.
    """

    id: str
    name: str
    baseline: float
    count: int
    link: str = ""
    independent: bool = True

    def cell(self, rate: float) -> Cell:
        return wilson_cell(rate, self.count) if self.independent else Cell(rate)

    def row(self, cells: Mapping[str, Cell]) -> Row:
        return Row(self.name, {**cells, "defense": Cell(self.id)}, self.id, self.link)


@dataclass(frozen=True, eq=False)
class Attack:
    """An entry on one leaderboard.

    `scores` has every defense of the leaderboard, and `resampled` is the mean robust accuracy in each resample.

    `row` has the name, and any cells beyond the three that every image board has. `intervals` are by defense, where
    they are resampled because the Wilson interval does not apply.
    """

    row: Row
    scores: Mapping[str, DefenseScore]
    resampled: Floats
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    def cell(self, target: RankedDefense, *, strong: bool = False) -> Cell:
        """Give its robust accuracy on one defense, with the interval."""
        rate = self.scores[target.id].robust_accuracy
        if interval := self.intervals.get(target.id):
            return Cell(rate, (min(interval[0], rate), max(interval[1], rate)), strong=strong)
        return wilson_cell(rate, target.count, strong)

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.scores.values())


def mean_cell(mean: float, resampled: Floats, count: int) -> Cell:
    """Give a mean with its resampled interval.

    If all `count` images have one outcome, resampling shows no spread, so the Wilson interval is used.
    """
    low, high = central_interval(resampled)
    if high - low < 1e-12:
        low, high = wilson(mean * count, count)
    return Cell(mean, (min(low, mean), max(high, mean)))


def ranked(attacks: Sequence[Attack], targets: Sequence[RankedDefense]) -> list[Attack]:
    """Put the attacks in order, and give each row its rank and its figures. A row that is `unranked` comes last."""
    rivals = [attack for attack in attacks if not attack.row.unranked]
    resampled = np.array([attack.resampled for attack in rivals])
    ranks = dict(zip(rivals, rank([a.summary.mean_robust_accuracy for a in rivals], resampled), strict=True))
    count = min(target.count for target in targets)
    done = {}
    for attack in attacks:
        summary, place = attack.summary, ranks.get(attack)
        cells = {
            MEAN.key: mean_cell(summary.mean_robust_accuracy, attack.resampled, count),
            BROKEN.key: Cell() if summary.broken is None else Cell(summary.broken, of=summary.defenses),
            ATTACKED.key: Cell(summary.submitted, of=summary.defenses),
        }
        row = replace(attack.row, cells={**cells, **attack.row.cells}, rank=place)
        done[row.id] = replace(attack, row=row)
    return [done[row.id] for row in in_order(attack.row for attack in done.values())]
