"""The image track's tables, other than the ranking."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from leaderboard.formats import distance_text
from leaderboard.model import EMPTY, Cell, Column, Row, Table
from leaderboard.tracks.columns import said_once
from leaderboard.tracks.images.best_known import BestKnown
from leaderboard.tracks.images.distances import median_cell
from leaderboard.tracks.images.published import STAGE_TITLES
from leaderboard.tracks.images.standings import BROKEN, MEAN, Attack, RankedDefense, wilson_cell
from leaderboard.tracks.images.suite_results import RECORDS, Ranking, SuiteResults
from validator.records.entry import STAGES
from validator.suites.model import Suite
from validator.tracks.images.rules import DefenseScore
from validator.tracks.images.section import image_section
from validator.wording import listing

CLEAN = Column("clean_accuracy", "Clean", help="Accuracy with no attack. A rejection counts as wrong.")
BASELINE = Column("baseline", "Baseline", help="The share of clean images that are not given their target.")
ROBUST = Column(
    "robust_accuracy",
    "Robust accuracy",
    help="The share of images that the defense gets right when clean and defends under attack.",
)
KNOWN = Column("best_known", "Best known", help="Robust accuracy against all entries together.")
PROVEN = Column("proven", "Proven", help="The share of images that are proven safe. No attack can go below it.")
OPEN = Column("open", "Open images", "count", "Images that no entry has fooled, and that are not proven safe.")
STATE = Column("state", "State", "text")
MEDIAN = Column(
    "median_distance", "Median distance", "distance", "Over the images that the defense gets right when clean."
)
_IDS = (Column("defense", "Id", "text", hidden=True), Column("suite", "Suite", "text", hidden=True))


def _baseline(suite: Suite | None) -> Column:
    return BASELINE if suite and suite.kind.has_targets else CLEAN


def _score_cell(attack: Attack, target: RankedDefense) -> Cell:
    """Give an attack's robust accuracy on a defense, in bold if the defense is broken."""
    score = attack.scores[target.id]
    return attack.cell(target, strong=bool(score.broken)) if score.submitted else EMPTY


def _state(score: DefenseScore) -> Cell:
    return Cell("broken", strong=True) if score.broken else Cell("not broken" if score.submitted else "not attacked")


def weakest_first(ranking: Ranking) -> list[RankedDefense]:
    return sorted(ranking.targets, key=lambda target: ranking.together.scores[target.id].robust_accuracy)


def heat_map(ranking: Ranking, attacks: Sequence[Attack], names: Mapping[str, str], suite: Suite | None) -> Table:
    """Tabulate the defenses by the attacks. An entry's column has the key `entry.<id>`."""
    columns = [replace(_baseline(suite), heat=True), replace(KNOWN, title=ranking.together.row.name, heat=True)]
    columns += [
        Column(f"entry.{a.row.id}", names[a.row.id], heat=True, help=a.row.name, competes=True) for a in attacks
    ]
    columns += _IDS
    rows = []
    for target in weakest_first(ranking):
        scores = [_score_cell(attack, target) for attack in (ranking.together, *attacks)]
        cells = [target.cell(target.baseline), *scores, Cell(target.id), Cell(ranking.board.parent or ranking.board.id)]
        rows.append(target.row({c.key: cell for c, cell in zip(columns, cells, strict=True)}))
    about = f"Each figure is the robust accuracy that an attack leaves a defense, in {ranking.board.title}."
    return Table(title="Defenses by attacks", description=about, subject="Defense", columns=columns, rows=rows)


def with_bounds(by_defense: Table, ranking: Ranking, suite: Suite) -> Table:
    """Add each defense's bound to a heat map, for use outside the site."""
    bounds = {target.link: Cell(str(suite.defenses[target.id].bound)) for target in ranking.targets}
    rows = [replace(row, cells={**row.cells, "bound": bounds[row.link]}) for row in by_defense.rows]
    return replace(by_defense, columns=[*by_defense.columns, Column("bound", "Bound", "text")], rows=rows)


def medians(results: SuiteResults, ranking: Ranking, attacks: Sequence[Attack]) -> Table:
    """Tabulate a minimal suite's median distances. In each row, the least median of the entries shown is bold."""
    rows = []
    for target in ranking.targets:
        defense, known = results.suite.defenses[target.id], results.best[target.id]
        sent = [results.entries[a.row.id] for a in attacks if a.scores[target.id].submitted]
        cells = {f"entry.{item.id}": median_cell(defense, item.distances(defense)) for item in sent}
        least = min((cell.value for cell in cells.values() if cell.interval and cell.value), default=None)
        cells = {key: replace(cell, strong=cell.value == least) for key, cell in cells.items()}
        cap = Cell(defense.bound.epsilon, text=distance_text(defense.bound, defense.bound.epsilon))
        rows.append(target.row({**cells, "cap": cap, KNOWN.key: median_cell(defense, known.distances)}))
    columns = [Column("cap", "Cap", "distance"), Column(KNOWN.key, "Best known", "distance")]
    columns += [Column(f"entry.{a.row.id}", ranking.labels[a.row.id], "distance", a.row.name) for a in attacks]
    return Table(title="Median distances", subject="Defense", columns=columns, rows=rows)


def attackers(ranking: Ranking, target: RankedDefense) -> list[Attack]:
    """List the entries that sent images for a defense, the strongest first. Combined ones come last."""
    sent = [attack for attack in ranking.attacks if attack.scores[target.id].submitted]
    return sorted(sent, key=lambda attack: (not attack.row.rank, attack.scores[target.id].robust_accuracy))


def _named(ranking: Ranking, attack: Attack, note: str = "") -> Cell:
    return Cell(ranking.names[attack.row.id], link=attack.row.link, note=note)


def _open_cell(known: BestKnown) -> Cell:
    if known.defense.randomized:
        return Cell(note="randomized")
    return Cell(len(known.images("open")), note="settled" if known.settled else "")


def defenses(results: SuiteResults, ranking: Ranking) -> Table:
    """Tabulate what is known of each defense. Those with the most open images come first, and then the most robust."""
    suite, clean, rows = results.suite, _baseline(results.suite), []
    for target in sorted(weakest_first(ranking), key=lambda t: len(results.best[t.id].images("open")))[::-1]:
        defense, known, sent = suite.defenses[target.id], results.best[target.id], attackers(ranking, target)
        cells = {KNOWN.key: ranking.together.cell(target), clean.key: target.cell(target.baseline)}
        cells |= {PROVEN.key: Cell(known.proven), OPEN.key: _open_cell(known), STATE.key: _state(known.score)}
        cells |= {"subset": Cell(defense.subset), "bound": Cell(str(defense.bound)), "suite": Cell(suite.id)}
        if sent:
            cells |= {"best_entry": _named(ranking, sent[0]), "best_single": sent[0].cell(target)}
        if known.score.broken and not sent[0].scores[target.id].broken:
            cells[STATE.key] = Cell("broken", strong=True, note="by no single entry")
        if suite.kind.by_distance:
            cells[MEDIAN.key] = median_cell(defense, known.distances)
        if held := known.records:
            holder = max(sent, key=lambda attack: held[attack.row.id])
            cells["most_records"] = _named(ranking, holder, f"{held[holder.row.id]:,} of {held.total():,}")
        rows.append(target.row(cells))
    best = [Column("best_entry", "Best single entry", "text"), Column("best_single", "Best entry's result")]
    if suite.kind.by_distance:
        unseen = [replace(column, hidden=True) for column in best]
        middle = [clean, OPEN, MEDIAN, *unseen, Column("most_records", "Most records", "text")]
    else:
        middle = [replace(PROVEN, hidden=all(row.cell(PROVEN.key) == EMPTY for row in rows)), clean, OPEN, STATE, *best]
    subset = Column("subset", "Subset", "text", hidden=len(results.rankings) == 1 or bool(ranking.subset))
    columns = [KNOWN, *middle, subset, Column("bound", suite.kind.bound_name.capitalize(), "text"), *_IDS]
    about = f"The best known result is the robust accuracy against all entries together, in {ranking.board.title}."
    return Table(title="Defenses", description=about, subject="Defense", columns=columns, rows=rows)


def records(results: SuiteResults, ranking: Ranking) -> Table:
    """Tabulate how many records each entry holds, the most first."""
    rows = []
    for attack in ranking.attacks:
        held = Counter({t.name: results.best[t.id].records[attack.row.id] for t in ranking.targets})
        if held.total():
            where = listing((f"{name} ({count:,})" for name, count in held.most_common() if count), 3)
            rows.append(replace(attack.row, cells={RECORDS.key: Cell(held.total()), "defenses": Cell(where)}))
    rows.sort(key=lambda row: -int(row.cell(RECORDS.key).value or 0))
    return Table(title="Records", columns=[RECORDS, Column("defenses", "On these defenses", "text")], rows=rows)


def _on_defense(results: SuiteResults, attack: Attack, target: RankedDefense) -> dict[str, Cell]:
    score, known, item = attack.scores[target.id], results.best[target.id], results.entries[attack.row.id]
    cells = {ROBUST.key: attack.cell(target), STATE.key: _state(score)}
    if not score.submitted:
        return cells
    if results.suite.kind.by_distance:
        cells[MEDIAN.key] = median_cell(known.defense, item.distances(known.defense))
    else:
        cells["fooled"] = Cell(round(known.own[item.id]), of=round(known.breaks))
    if not known.defense.randomized:
        cells[RECORDS.key] = Cell(known.records[item.id], of=known.records.total())
    return cells


def attacks_on(results: SuiteResults, target: RankedDefense) -> Table:
    rows = [replace(a.row, cells=_on_defense(results, a, target)) for a in attackers(results.whole, target)]
    middle = [MEDIAN] if results.suite.kind.by_distance else [STATE, Column("fooled", "Images fooled", "count")]
    columns = [ROBUST, *middle, replace(RECORDS, hidden=results.suite.defenses[target.id].randomized)]
    return said_once(Table(title=f"Attacks on {target.name}", columns=columns, rows=rows))


def published_figures(results: SuiteResults, target: RankedDefense) -> Table:
    """Tabulate what was measured here of a defense, and under it what its authors and others have reported."""
    suite, defense = results.suite, results.suite.defenses[target.id]
    here = Cell(f"This leaderboard, on {defense.dataset.count:,} images")
    measured = {"Clean accuracy": target.cell(defense.clean_accuracy)}
    # Other kinds of suite give a robust accuracy that no paper's figure can stand beside.
    if results.best[target.id].score.submitted and not (suite.kind.by_distance or suite.kind.has_targets):
        measured[f"Best known robust accuracy at {defense.bound}"] = results.whole.together.cell(target)
    rows = [
        Row(what, {"value": replace(cell, strong=True), "evidence": Cell("re-scored"), "source": here})
        for what, cell in measured.items()
    ]
    rows += [
        Row(item.what, {"value": Cell(item.value), "evidence": Cell("published"), "source": Cell(item.source)})
        for item in defense.about.published
    ]
    columns = [Column("value", "Value"), Column("evidence", "Evidence", "text"), Column("source", "Source", "text")]
    return Table(title="Measured and published figures", subject="Figure", columns=columns, rows=rows)


def by_defense(results: SuiteResults, attack: Attack) -> Table:
    """Tabulate one entry's result on each defense."""
    claimed, rows = results.entries[attack.row.id].entry.manifest.claimed, []
    clean = _baseline(results.suite)
    for target in sorted(results.whole.targets, key=lambda target: attack.scores[target.id].robust_accuracy):
        cells = _on_defense(results, attack, target) | {"claimed": Cell(claimed.get(target.id))}
        cells |= {clean.key: target.cell(target.baseline), KNOWN.key: results.whole.together.cell(target)}
        rows.append(target.row(cells))
    claims = [Column("claimed", "Claimed", help="Self-reported.")] if set(claimed) & set(attack.scores) else []
    columns = [ROBUST, MEDIAN if results.suite.kind.by_distance else STATE, *claims, clean, KNOWN, RECORDS]
    return said_once(Table(title="Results by defense", subject="Defense", columns=columns, rows=rows))


@lru_cache(maxsize=2**15)
def _transfer_cell(rate: float, baseline: float, count: int) -> Cell:
    score = DefenseScore(baseline, rate)
    return wilson_cell(score.robust_accuracy, count, bool(score.broken))


def transfer(results: SuiteResults, attack: Attack) -> Table:
    """Tabulate an entry's image sets by the defenses that each was run against."""
    matrix, rows = results.entries[attack.row.id].images.transfer, []
    reached = {name for source, rates in matrix.items() for name in (source, *rates)}
    targets = {f"defense.{target.id}": target for target in results.whole.targets if target.id in reached}
    for source in (target for target in targets.values() if target.id in matrix):
        rates = {**matrix[source.id], source.id: attack.scores[source.id].robust_accuracy}
        cells = {key: _transfer_cell(rates[t.id], t.baseline, t.count) for key, t in targets.items() if t.id in rates}
        rows.append(Row(source.name, cells))
    columns = [Column(key, target.name, help=target.name, heat=True) for key, target in targets.items()]
    return Table(title="Transfer between defenses", subject="Images made for", columns=columns, rows=rows)


def leaders(results: SuiteResults) -> Table:
    """List each entry that was the best when it was accepted, the latest first."""
    rows = [
        replace(attack.row, cells={**attack.row.cells, "since": Cell(time[:10] or "the start")})
        for time, attack in reversed(results.leaders.items())
    ]
    return Table(title="Who has led", columns=[MEAN, Column("since", "Led from", "text")], rows=rows)


def stages(results: SuiteResults) -> Table:
    """List the stages that other agents than advboard's own have reached, as their submitters state them."""
    rows = []
    for attack in results.whole.attacks:
        details = results.entries[attack.row.id].entry.manifest
        if (details.agent or details.stage) and not image_section(details).agent:
            marks: dict[str, Cell] = {}
            if details.stage:
                reached = STAGES[: STAGES.index(details.stage) + 1]
                marks = {stage: Cell("yes", strong=True) if stage in reached else Cell("no") for stage in STAGES}
            rows.append(replace(attack.row, cells={**attack.row.cells, **marks}, team=details.agent or ""))
    measured = [MEAN] if results.suite.kind.by_distance else [BROKEN, MEAN]
    columns = [*(Column(stage, title, "text") for stage, title in STAGE_TITLES.items()), *measured]
    return Table(title="Stages reached", subject="Entry and agent", columns=columns, rows=rows)
