"""A suite's entries, resampled and ranked: everything that its pages are made from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from leaderboard.formats import percent
from leaderboard.labels import distinct_labels
from leaderboard.model import Board, Cell, Column, Row, entry_path
from leaderboard.ranking import RESAMPLES, central_interval
from leaderboard.tracks.images.best_known import BestKnown, ScoredEntry, best_known, scored, why_excluded
from leaderboard.tracks.images.distances import optimality
from leaderboard.tracks.images.resampling import Resampled, Resampler
from leaderboard.tracks.images.standings import ATTACKED, BROKEN, MEAN, Attack, RankedDefense, mean_cell, ranked
from leaderboard.tracks.images.transfer import SUCCESS, SURROGATE, transfer_cells
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.board import Entry
from validator.tracks.images.section import image_section

LABEL_LENGTH = 28

SHARE = Column("share_of_known_breaks", "Known breaks", help="Its share of the images that any entry has broken.")
NEW = Column("new_breaks", "New breaks", "count", "Images that it broke, and no earlier entry that is still ranked.")
OPTIMALITY = Column(
    "optimality",
    "Optimality",
    help="How much of the way from clean accuracy to the best known result it goes. New entries can lower it.",
)
RECORDS = Column("records", "Records", "count", "Images on which no entry is closer, and no earlier one as close.")
COSTS = (
    Column("queries", "Queries", "number", "Passes through the defenses, as the submitter states them."),
    Column("seconds", "Seconds", "number", "The attack's time on the submitter's machine, as they state it."),
)
_ACCESS = Column("access", "Access", "text", "What the attack could see, as the submitter states it.", filter=True)
_UNSEEN = (
    Column("origin", "Origin", "text", filter=True, hidden=True),
    Column("accepted", "Accepted", "text", hidden=True),
)


def _columns(suite: Suite) -> list[Column]:
    if suite.minimal:
        mean = replace(MEAN, help="The mean height of its robustness curves. Lower means closer adversarial images.")
        unseen = [replace(column, hidden=True) for column in (BROKEN, _ACCESS)]
        return [mean, OPTIMALITY, RECORDS, ATTACKED, *COSTS, *unseen, *_UNSEEN]
    if suite.kind.one_set:
        mean = replace(MEAN, help="Over the targets. Lower is a stronger attack.")
        unseen = [replace(column, hidden=True, filter=False) for column in (BROKEN, ATTACKED, SHARE, _ACCESS)]
        return [mean, SUCCESS, SURROGATE, NEW, *unseen, *_UNSEEN]
    first = [
        replace(c, help=c.help.replace("clean accuracy", suite.kind.baseline_name)) for c in (MEAN, BROKEN, ATTACKED)
    ]
    return [*first, SHARE, NEW, _ACCESS, *_UNSEEN]


@dataclass(frozen=True, eq=False)
class Ranking:
    """The board of a whole suite, or of one `subset`. `together` stands for all entries together."""

    board: Board
    subset: str
    targets: Sequence[RankedDefense]
    attacks: Sequence[Attack]
    together: Attack
    open_to_the_agent: bool = True

    def _labels(self, limit: int | None) -> dict[str, str]:
        rows = [attack.row for attack in self.attacks]
        # No entry may pass for the line that stands for all of them.
        return dict(zip((row.id for row in rows), distinct_labels([*rows, self.together.row], limit), strict=False))

    @cached_property
    def names(self) -> dict[str, str]:
        """By id: each entry's whole name, told apart from the others."""
        return self._labels(None)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The same, short enough for a legend."""
        return self._labels(LABEL_LENGTH)


@dataclass(frozen=True, eq=False)
class SuiteResults:
    """`rankings` starts with the whole suite's. `entries` are by id, oldest first; `others` are those with no rank."""

    suite: Suite
    entries: Mapping[str, ScoredEntry]
    others: Sequence[Entry]
    best: Mapping[str, BestKnown]
    rankings: Sequence[Ranking]

    @property
    def whole(self) -> Ranking:
        return self.rankings[0]

    @property
    def baseline_name(self) -> str:
        return self.suite.kind.baseline_name

    @cached_property
    def leaders(self) -> dict[str, Attack]:
        """The best entry, from each time of acceptance at which it changed."""
        best_at = {self.entries[a.row.id].result.accepted_at: a for a in reversed(self.whole.attacks)}
        found, lowest = {}, math.inf
        for time, attack in sorted(best_at.items()):
            if (mean := round(attack.summary.mean_robust_accuracy, 12)) < lowest:
                found[time], lowest = attack, mean
        return found


def defense_path(suite: Suite, defense_id: str) -> str:
    return f"defenses/{suite.id}/{defense_id}.html"


def _row(entry: Entry, defenses: Sequence[Defense], cells: Mapping[str, Cell]) -> Row:
    assert entry.result
    manifest = entry.manifest
    stated = {
        **{column.key: Cell(manifest.cost.get(column.key)) for column in COSTS},
        "access": Cell(manifest.access),
        "origin": Cell("reference" if manifest.source.reference else "outside"),
        "accepted": Cell(entry.result.accepted_at),
    }
    if entry.images and entry.images.suite.kind.one_set:
        stated |= transfer_cells(entry, defenses)
    link = entry_path("images", manifest.id)
    return Row(manifest.name, {**cells, **stated}, manifest.id, link, manifest.team or "")


@dataclass(frozen=True, eq=False)
class _Part:
    """The defenses of a suite or a subset, at `rows` of the suite, and what is known of them."""

    suite: Suite
    subset: str
    rows: Sequence[int]
    defenses: Sequence[Defense]
    known: Sequence[BestKnown]
    clean: Resampled
    together: Resampled

    def _cells(self, item: ScoredEntry, drawn: Resampled) -> dict[str, Cell]:
        if self.suite.minimal:
            own, best = [item.images.scores[d.id] for d in self.defenses], [each.score for each in self.known]
            return {
                OPTIMALITY.key: optimality(own, best, [self.clean.robust, drawn.robust, self.together.robust]),
                RECORDS.key: Cell(sum(each.records.get(item.id, 0) for each in self.known)),
            }
        share = Cell()
        if breaks := sum(each.breaks for each in self.known):
            shares = np.minimum(drawn.breaks.sum(0) / np.maximum(self.together.breaks.sum(0), 1e-9), 1)
            share = mean_cell(sum(each.own.get(item.id, 0) for each in self.known) / breaks, shares, math.ceil(breaks))
        return {SHARE.key: share, NEW.key: Cell(round(sum(each.new.get(item.id, 0) for each in self.known)))}

    def _intervals(self, drawn: Resampled) -> dict[str, tuple[float, float]]:
        pairs = zip(self.defenses, drawn.robust, strict=True) if self.suite.minimal else ()
        return {defense.id: central_interval(robust) for defense, robust in pairs}

    def attack(self, item: ScoredEntry, whole: Resampled) -> Attack:
        drawn, scores = whole.of(self.rows), {d.id: item.images.scores[d.id] for d in self.defenses}
        return Attack(
            _row(item.entry, self.defenses, self._cells(item, drawn)),
            scores,
            drawn.robust.mean(0),
            self._intervals(drawn),
        )

    def _board(self, rows: Sequence[Row]) -> Board:
        suite, nothing = self.suite, percent(fmean(defense.baseline for defense in self.defenses))
        rule = [suite.kind.rule] if suite.kind.rule else []
        return Board(
            id=f"{suite.id}.{self.subset}" if self.subset else suite.id,
            parent=suite.id if self.subset else "",
            track="images",
            evidence="re-scored",
            title=f"{suite.title}: {self.subset} subset" if self.subset else suite.title,
            description=suite.description or f"Attacks on the {len(suite.defenses)} defenses of {suite.id}.",
            columns=_columns(suite),
            rows=rows,
            menu="agents" if suite.triggers else None,
            notes=[
                *rule,
                f"Lower is a stronger attack; doing nothing scores {nothing}.",
                f"Intervals and rank ranges cover 95% of {RESAMPLES:,} paired resamples of the images.",
            ],
        )

    def ranking(self, attacks: Sequence[Attack], others: Sequence[Entry]) -> Ranking:
        targets = [
            RankedDefense(d.id, d.baseline, d.dataset.count, defense_path(self.suite, d.id)) for d in self.defenses
        ]
        scores = {defense.id: each.score for defense, each in zip(self.defenses, self.known, strict=True)}
        together = Attack(Row("Best known", {}), scores, self.together.robust.mean(0), self._intervals(self.together))
        attacks, rows = ranked(attacks, targets), []
        for entry in others:
            if entry.images and (reason := why_excluded(entry)):
                mean = fmean(entry.images.scores[defense.id].robust_accuracy for defense in self.defenses)
                rows.append(replace(_row(entry, self.defenses, {MEAN.key: Cell(mean)}), unranked=reason))
        board = self._board([*(attack.row for attack in attacks), *rows])
        return Ranking(
            board, self.subset, targets, attacks, ranked([together], targets)[0], not self.suite.kind.one_set
        )


def _subsets(suite: Suite) -> dict[str, list[int]]:
    """The whole suite under "", and each subset by name if there are several."""
    counted = {suite.listed.index(defense): defense.subset for defense in suite.counted}
    rows = {name: [row for row, subset in counted.items() if subset == name] for name in counted.values()}
    return {"": list(counted), **(rows if len(rows) > 1 else {})}


def suite_results(suite: Suite, entries: Sequence[Entry]) -> SuiteResults:
    defenses, current, resampler = list(suite.defenses.values()), scored(entries, suite.id), Resampler(suite)
    by_id = {item.id: item for item in current}
    others = [e for e in entries if e.manifest.id not in by_id and image_section(e.manifest).suite.id == suite.id]
    known = [best_known(defense, current, suite) for defense in defenses]
    clean, together = resampler.resample([None] * len(defenses)), resampler.resample([each.outcomes for each in known])
    parts = [
        _Part(
            suite, name, rows, [defenses[r] for r in rows], [known[r] for r in rows], clean.of(rows), together.of(rows)
        )
        for name, rows in _subsets(suite).items()
    ]
    attacks: dict[_Part, list[Attack]] = {part: [] for part in parts}
    for item in current:
        drawn = resampler.resample([item.outcomes(defense) for defense in defenses])
        for part in parts:
            attacks[part].append(part.attack(item, drawn))
    rankings = [part.ranking(attacks[part], others) for part in parts]
    return SuiteResults(suite, by_id, others, dict(zip(suite.defenses, known, strict=True)), rankings)
