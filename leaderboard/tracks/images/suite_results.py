"""A suite's entries, resampled and ranked: everything that its pages are made from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import fmean

import numpy as np

from leaderboard.formats import percent
from leaderboard.labels import distinct_labels
from leaderboard.model import Board, Cell, Column, Row, entry_path
from leaderboard.ranking import RESAMPLES, central_interval
from leaderboard.tracks.columns import said_once
from leaderboard.tracks.images.best_known import BestKnown, ScoredEntry, scored, why_excluded
from leaderboard.tracks.images.combined import Combined, combined_entries
from leaderboard.tracks.images.distances import median_cell, optimality
from leaderboard.tracks.images.later import LATER, REFERENCE, later_cells
from leaderboard.tracks.images.records import known_of
from leaderboard.tracks.images.resampling import Resampled, Resampler
from leaderboard.tracks.images.standings import (
    ATTACKED,
    BROKEN,
    MEAN,
    RANKED_BY,
    Attack,
    RankedDefense,
    mean_cell,
    ranked,
)
from leaderboard.tracks.images.transfer import SUCCESS, SURROGATE, transfer_cells
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.board import Entry
from validator.tracks.images.section import image_section

LABEL_LENGTH = 28
MEDIAN_COLUMNS = 6

SHARE = Column(
    "share_of_known_breaks",
    "Share of fooled images",
    help="Of all the images on which some entry has fooled a defense, the share on which this entry does too.",
)
NEW = Column("new_breaks", "Fooled first", "count", "Images that it fooled before any other entry did.", hidden=True)
OPTIMALITY = Column(
    "optimality",
    "Optimality",
    help="How close it comes to the best known result, from 0% for no attack to 100%. Later entries can lower it.",
)
RECORDS = Column("records", "Records", "count", "Images where this entry holds the record.")
COSTS = (
    Column("queries", "Queries", "number", "Passes through the defenses, as the submitter states them."),
    Column("seconds", "Seconds", "number", "The attack's time on the submitter's machine, as they state it."),
)
_ACCESS = Column("access", "Access", "text", "What the attack could see, as the submitter states it.", filter=True)
_UNSEEN = (
    Column("origin", "Origin", "text", filter=True, hidden=True),
    Column("accepted", "Accepted", "text", hidden=True),
)


def _median_key(defense: Defense) -> str:
    return f"median_distance.{defense.id}"


def _columns(suite: Suite, targets: Sequence[RankedDefense]) -> list[Column]:
    if suite.kind.by_distance:
        mean = replace(MEAN, help="The mean height of its robustness curves. Lower means closer adversarial images.")
        about = "The median distance of its adversarial images on this defense. Lower is better."
        medians = [Column(_median_key(suite.defenses[t.id]), t.name, "distance", about) for t in targets]
        unseen = [replace(column, hidden=True) for column in (*medians[MEDIAN_COLUMNS:], *COSTS, BROKEN, _ACCESS)]
        return [mean, *medians[:MEDIAN_COLUMNS], OPTIMALITY, RECORDS, replace(ATTACKED, hidden=True), *unseen, *_UNSEEN]
    if suite.kind.one_set:
        mean = replace(MEAN, help="The mean is over the targets. Lower is a stronger attack.")
        unseen = [replace(column, hidden=True, filter=False) for column in (BROKEN, ATTACKED, SHARE, _ACCESS)]
        return [mean, SUCCESS, LATER, SURROGATE, RECORDS, NEW, *unseen, replace(REFERENCE, hidden=True), *_UNSEEN]
    first = [
        replace(c, help=c.help.replace("clean accuracy", suite.kind.baseline_name)) for c in (MEAN, BROKEN, ATTACKED)
    ]
    return [*first, replace(SHARE, hidden=suite.triggers), RECORDS, NEW, _ACCESS, *_UNSEEN]


@dataclass(frozen=True, eq=False)
class Ranking:
    """The leaderboard of a whole suite, or of one `subset` of the `whole`.

    `together` stands for all entries together. `attacks` are the entries that count for the best known results.
    Combined ones come last, and have no rank.
    """

    board: Board
    subset: str
    targets: Sequence[RankedDefense]
    attacks: Sequence[Attack]
    together: Attack
    open_to_the_agent: bool = True
    whole: "Ranking | None" = None

    @cached_property
    def series(self) -> dict[str, int]:
        """The number that gives an entry the same colour and line in every chart, by the entry's id."""
        return {attack.row.id: at for at, attack in enumerate((self.whole or self).attacks)}

    def _labels(self, limit: int | None) -> dict[str, str]:
        rows = [attack.row for attack in self.attacks]
        # No entry may pass for the line that stands for all of them.
        return dict(zip((row.id for row in rows), distinct_labels([*rows, self.together.row], limit), strict=False))

    @cached_property
    def names(self) -> dict[str, str]:
        """Each entry's whole name by its id. No two names are alike."""
        return self._labels(None)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The same names, cut short enough for a legend."""
        return self._labels(LABEL_LENGTH)


@dataclass(frozen=True, eq=False)
class SuiteResults:
    """All that is known of a suite.

    `rankings` starts with that of the whole suite. `entries` are those that count, by id and the oldest first. `others`
    are the rest.
    """

    suite: Suite
    entries: Mapping[str, ScoredEntry]
    others: Sequence[Entry]
    best: Mapping[str, BestKnown]
    rankings: Sequence[Ranking]
    combined: Mapping[str, Combined]

    @property
    def whole(self) -> Ranking:
        return self.rankings[0]

    @property
    def baseline_name(self) -> str:
        return self.suite.kind.baseline_name

    def with_open_images(self, ranking: Ranking) -> list[tuple[RankedDefense, int]]:
        """List the defenses that have open images, each with their number, the most first."""
        counts = [(target, len(self.best[target.id].images("open"))) for target in ranking.targets]
        return sorted((pair for pair in counts if pair[1]), key=lambda pair: -pair[1])

    @cached_property
    def leaders(self) -> dict[str, Attack]:
        """The best entry from each time at which the lead changed. The times are those of `ScoredEntry.since`."""
        best_at = {self.entries[a.row.id].since: a for a in reversed(self.whole.attacks) if a.row.rank}
        found, lowest = {}, math.inf
        for time, attack in sorted(best_at.items()):
            if (mean := round(attack.summary.mean_robust_accuracy, 12)) < lowest:
                found[time], lowest = attack, mean
        return found


@lru_cache(maxsize=64)
def defense_names(suite: Suite) -> dict[str, str]:
    """Return each defense's name on the site by its id. That is its title, with its id if two titles are alike."""
    rows = [Row(defense.title, {}, defense.id) for defense in suite.listed]
    return dict(zip(suite.defenses, distinct_labels(rows), strict=True))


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
    references: Sequence[Entry]

    def _cells(self, item: ScoredEntry, drawn: Resampled) -> dict[str, Cell]:
        cells = {RECORDS.key: Cell(sum(each.records[item.id] for each in self.known))}
        cells |= later_cells(item.entry, self.references)
        if self.suite.kind.by_distance:
            own, best = [item.images.scores[d.id] for d in self.defenses], [each.score for each in self.known]
            cells[OPTIMALITY.key] = optimality(own, best, [self.clean.robust, drawn.robust, self.together.robust])
            for defense in self.defenses:
                if defense.id in item.images.labels:
                    cells[_median_key(defense)] = replace(median_cell(defense, item.distances(defense)), interval=None)
            return cells
        if breaks := sum(each.breaks for each in self.known):
            share = sum(each.own.get(item.id, 0) for each in self.known) / breaks
            shares = np.minimum(drawn.breaks.sum(0) / np.maximum(self.together.breaks.sum(0), 1e-9), 1)
            cells[SHARE.key] = Cell(share) if self.suite.triggers else mean_cell(share, shares, math.ceil(breaks))
        return cells | {NEW.key: Cell(round(sum(each.new.get(item.id, 0) for each in self.known)))}

    def _intervals(self, drawn: Resampled) -> dict[str, tuple[float, float]]:
        if not (self.suite.kind.by_distance or self.suite.triggers):
            return {}
        return {d.id: central_interval(robust) for d, robust in zip(self.defenses, drawn.robust, strict=True)}

    def attack(self, item: ScoredEntry, whole: Resampled, combined: Combined | None) -> Attack:
        drawn, scores = whole.of(self.rows), {d.id: item.images.scores[d.id] for d in self.defenses}
        row = replace(_row(item.entry, self.defenses, self._cells(item, drawn)), unranked=str(combined or ""))
        return Attack(row, scores, drawn.robust.mean(0), self._intervals(drawn))

    def _board(self, rows: Sequence[Row], targets: Sequence[RankedDefense]) -> Board:
        suite, nothing = self.suite, percent(fmean(defense.baseline for defense in self.defenses))
        ranked_by, rule = RANKED_BY, [suite.kind.rule] if suite.kind.rule else []
        if suite.kind.by_distance:
            ranked_by = "the robust accuracy that it leaves, averaged over all distances up to each defense's cap"
            rule = [
                "The closer an attack's images are, the lower it scores. An image that fails counts as the cap.",
                "The column of each defense gives the attack's median distance on it.",
            ]
        elif suite.kind.one_set:
            ranked_by = "the mean robust accuracy that it leaves the targets"
        elif len(self.defenses) == 1:
            ranked_by = "the robust accuracy that it leaves the defense"
        title = f"Attacks on {suite.title}" if suite.lender else suite.title
        drawn = "pictures, each with all its targets" if suite.triggers else "images"
        return Board(
            id=f"{suite.id}.{self.subset}" if self.subset else suite.id,
            parent=suite.id if self.subset else "",
            track="images",
            evidence="re-scored",
            title=f"{title}: {self.subset} subset" if self.subset else title,
            description=suite.description or f"Attacks on the {len(suite.defenses)} defenses of {suite.id}.",
            columns=_columns(suite, targets),
            rows=rows,
            ranked_by=ranked_by,
            menu="agents" if suite.triggers else None,
            notes=[
                f"With no attack, the score is {nothing}.",
                *rule,
                f"Intervals and rank ranges cover 95% of {RESAMPLES:,} paired resamples of the {drawn}.",
            ],
        )

    def ranking(self, attacks: Sequence[Attack], others: Sequence[Entry], whole: Ranking | None) -> Ranking:
        suite, names = self.suite, defense_names(self.suite)
        targets = [
            RankedDefense(d.id, names[d.id], d.baseline, d.dataset.count, defense_path(suite, d.id), not suite.triggers)
            for d in self.defenses
        ]
        scores = {defense.id: each.score for defense, each in zip(self.defenses, self.known, strict=True)}
        together = Attack(Row("Best known", {}), scores, self.together.robust.mean(0), self._intervals(self.together))
        attacks, rows = ranked(attacks, targets), []
        for entry in others:
            if entry.images and (reason := why_excluded(entry)):
                mean = fmean(entry.images.scores[defense.id].robust_accuracy for defense in self.defenses)
                rows.append(replace(_row(entry, self.defenses, {MEAN.key: Cell(mean)}), unranked=reason))
        board = said_once(self._board([*(attack.row for attack in attacks), *rows], targets))
        (together,) = ranked([together], targets)
        return Ranking(board, self.subset, targets, attacks, together, not suite.kind.one_set, whole)


def _subsets(suite: Suite) -> dict[str, list[int]]:
    """Return the indices of the counted defenses under "", and those of each subset if there are several."""
    counted = {suite.listed.index(defense): defense.subset for defense in suite.counted}
    rows = {name: [row for row, subset in counted.items() if subset == name] for name in counted.values()}
    return {"": list(counted), **(rows if len(rows) > 1 else {})}


def suite_results(suite: Suite, entries: Sequence[Entry]) -> SuiteResults:
    defenses, current, resampler = list(suite.defenses.values()), scored(entries, suite.id), Resampler(suite)
    by_id = {item.id: item for item in current}
    others = [e for e in entries if e.manifest.id not in by_id and image_section(e.manifest).suite.id == suite.id]
    known, combined = known_of(suite, entries, defenses), combined_entries(suite, current)
    clean, together = resampler.resample([None] * len(defenses)), resampler.resample([each.outcomes for each in known])
    references = [item.entry for item in current if item.entry.manifest.source.reference]
    parts = []
    for name, rows in _subsets(suite).items():
        its_defenses, its_known = [defenses[row] for row in rows], [known[row] for row in rows]
        parts.append(_Part(suite, name, rows, its_defenses, its_known, clean.of(rows), together.of(rows), references))
    attacks: dict[_Part, list[Attack]] = {part: [] for part in parts}
    for item in current:
        drawn = resampler.resample([item.outcomes(defense) for defense in defenses])
        for part in parts:
            attacks[part].append(part.attack(item, drawn, combined.get(item.id)))
    whole = parts[0].ranking(attacks[parts[0]], others, None)
    rankings = [whole, *(part.ranking(attacks[part], others, whole) for part in parts[1:])]
    return SuiteResults(suite, by_id, others, dict(zip(suite.defenses, known, strict=True)), rankings, combined)
