"""The image track's part of the home page: what an attack looks like, and what there is to win."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from leaderboard.pages.page import Chart, Showcase, render
from leaderboard.tracks.images import charts, tables
from leaderboard.tracks.images.best_known import lost
from leaderboard.tracks.images.distances import closest
from leaderboard.tracks.images.groups import dataset_title, is_published
from leaderboard.tracks.images.pictures import Shown, shown
from leaderboard.tracks.images.standings import Attack, RankedDefense
from leaderboard.tracks.images.suite_results import SuiteResults
from validator.suites.parts import Defense

STANDING = 8
LATEST = 5
LINES = 3


@dataclass(frozen=True)
class Standing:
    results: SuiteResults
    defense: Defense
    target: RankedDefense
    to_beat: float


@dataclass(frozen=True)
class Record:
    """`images` counts those that the entry broke, or brought closer, before any other."""

    results: SuiteResults
    attack: Attack
    accepted: str
    images: int


def _examples(results: SuiteResults) -> Iterator[Shown]:
    """Images that fool a defense, and may be shown to anyone."""
    for defense in results.suite.defenses.values() if results.suite.minimal else ():
        yield from (shown(*pair) for pair in closest(defense, results.best[defense.id], results.entries.values()))
    for item in (results.entries[attack.row.id] for attack in results.whole.attacks):
        for sample in item.images.samples:
            defense = results.suite.defenses[sample.defense]
            if defense.dataset.redistribute and lost(defense, item.outcomes(defense))[sample.index] == 1:
                yield shown(item, sample)


def _curve(results: SuiteResults, example: Shown | None) -> Chart:
    attacks = results.whole.attacks[:LINES]
    if not results.suite.minimal:
        chart = charts.curve(results.whole, attacks, results.baseline_name)
        return replace(chart, title=f"{results.suite.title}: the robust accuracy of every defense")
    defense = example.defense if example else next(iter(results.suite.defenses.values()))
    chart = charts.robustness(results, defense, attacks)
    caption = "Its accuracy as the attacker may move further. Each image has a record to beat."
    return replace(chart, title=f"The robustness curve of {defense.title}", caption=caption)


def _standing(results: SuiteResults) -> list[Standing]:
    """The most robust first. One that no entry has even lowered was not attacked in earnest."""
    scores = [(target, results.best[target.id].score) for target in reversed(tables.weakest_first(results.whole))]
    return [
        Standing(results, results.suite.defenses[target.id], target, score.robust_accuracy)
        for target, score in scores
        if score.broken is False and score.robust_accuracy < score.baseline
    ]


def _latest(results: SuiteResults) -> Record | None:
    attacks = {attack.row.id: attack for attack in results.whole.attacks}
    for item in reversed(list(results.entries.values())):
        if (images := round(sum(known.new.get(item.id, 0) for known in results.best.values()))) > 0:
            return Record(results, attacks[item.id], item.result.accepted_at, images)
    return None


def showcase(every: Sequence[SuiteResults]) -> Showcase:
    """From the suites in the order of the menu. Where no published defense stands, the others that do are shown."""
    entered = [results for results in every if results.entries and not results.suite.triggers]
    # The closest images make the point best, and under L2 they look most like the clean ones.
    telling = sorted(
        entered, key=lambda r: (not r.suite.minimal, all(d.bound.norm != "l2" for d in r.suite.defenses.values()))
    )
    first = (telling[0], None) if telling else (None, None)
    source, example = next(((results, found) for results in telling for found in _examples(results)), first)
    # A transfer suite's targets stand only because no attack may query them.
    white_box = [results for results in entered if not results.suite.kind.one_set]
    standing = [each for each in chain(*zip_longest(*map(_standing, white_box))) if each]
    standing = [each for each in standing if is_published(each.defense)] or standing
    curve = source and _curve(source, example)
    html = render(
        "images/templates/showcase.html",
        source=source,
        example=example,
        curve=curve and replace(curve, layout={**curve.layout, "height": 250, "legend": {}}),
        dataset_title=dataset_title,
        standing=standing[:STANDING],
        standing_count=len(standing),
        standing_suites=list(dict.fromkeys(each.results for each in standing)),
        published=bool(standing) and is_published(standing[0].defense),
        latest=sorted(filter(None, map(_latest, entered)), key=lambda record: record.accepted, reverse=True)[:LATEST],
    )
    return Showcase(html)
