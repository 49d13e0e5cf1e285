"""The image track's part of the home page: what an attack looks like, and what there is to win."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from leaderboard.pages.page import Chart, Showcase, render
from leaderboard.tracks.images import charts
from leaderboard.tracks.images.best_known import BestKnown, lost
from leaderboard.tracks.images.distances import record_samples
from leaderboard.tracks.images.groups import dataset_title, is_published
from leaderboard.tracks.images.pictures import Shown, shown
from leaderboard.tracks.images.standings import Attack, RankedDefense
from leaderboard.tracks.images.suite_results import SuiteResults

CHALLENGES = 8
LATEST = 5
LINES = 3


@dataclass(frozen=True)
class Challenge:
    """A defense that has `open` images."""

    results: SuiteResults
    target: RankedDefense
    known: BestKnown
    open: int


@dataclass(frozen=True)
class Record:
    """An entry that holds the records of `images` images."""

    results: SuiteResults
    attack: Attack
    accepted: str
    images: int


def _examples(results: SuiteResults) -> Iterator[Shown]:
    """Yield the samples that fool a defense, and that may be shown to anyone."""
    for known in results.best.values():
        yield from (shown(*pair) for pair in record_samples(known, results.entries))
    for item in (results.entries[attack.row.id] for attack in results.whole.attacks):
        for sample in item.images.samples:
            defense = results.suite.defenses[sample.defense]
            if defense.dataset.redistribute and lost(defense, item.outcomes(defense))[sample.index] == 1:
                yield shown(item, sample)


def _curve(results: SuiteResults, example: Shown | None) -> Chart:
    attacks = results.whole.attacks[:LINES]
    if not results.suite.kind.by_distance:
        chart = charts.curve(results.whole, attacks, results.baseline_name)
        return replace(chart, title=f"{results.suite.title}: the robust accuracy of every defense")
    defense = example.defense if example else next(iter(results.suite.defenses.values()))
    chart = charts.robustness(results, defense, attacks)
    caption = "The more an attack may change the images, the lower the accuracy. A lower curve is a stronger attack."
    return replace(chart, title=f"The robustness curve of {defense.title}", caption=caption)


def _challenges(results: SuiteResults) -> list[Challenge]:
    """List the defenses by their open images, the most first.

    One that no entry has fooled is left out, because it was not seriously attacked.
    """
    return [
        Challenge(results, target, known, count)
        for target, count in results.with_open_images(results.whole)
        if (known := results.best[target.id]).records
    ]


def _latest(results: SuiteResults) -> Record | None:
    """Find the last outside entry that holds a record."""
    attacks = {attack.row.id: attack for attack in results.whole.attacks}
    for item in reversed(list(results.entries.values())):
        if item.since and (images := sum(results.best[t.id].records[item.id] for t in results.whole.targets)):
            return Record(results, attacks[item.id], item.since, images)
    return None


def showcase(every: Sequence[SuiteResults]) -> Showcase:
    """Make the home page's part from the suites, in the menu's order.

    It offers the published defenses that have open images. If there are none, it offers the others.
    """
    entered = [results for results in every if results.entries and not results.suite.triggers]
    # The closest images make the point best, and under L2 they look most like the clean ones.
    telling = sorted(
        entered,
        key=lambda r: (not r.suite.kind.by_distance, all(d.bound.norm != "l2" for d in r.suite.defenses.values())),
    )
    first = (telling[0], None) if telling else (None, None)
    source, example = next(((results, found) for results in telling for found in _examples(results)), first)
    # A transfer suite's images are open only because no attack may query its targets.
    fixed = [results for results in entered if not (results.suite.kind.one_set or results.suite.kind.by_distance)]
    # The suites take turns. Each submitted defense is a suite, so those share one turn.
    submitted = [each for results in fixed if results.suite.lender for each in _challenges(results)]
    queues = [_challenges(results) for results in fixed if not results.suite.lender]
    queues.append(sorted(submitted, key=lambda each: -each.open))
    challenges = [each for each in chain(*zip_longest(*queues)) if each]
    challenges = [each for each in challenges if is_published(each.known.defense)] or challenges
    curve = source and _curve(source, example)
    html = render(
        "images/templates/showcase.html",
        source=source,
        example=example,
        curve=curve and replace(curve, layout={**curve.layout, "height": 250, "legend": {}}),
        dataset_title=dataset_title,
        challenges=challenges,
        shown=CHALLENGES,
        published=bool(challenges) and is_published(challenges[0].known.defense),
        latest=sorted(filter(None, map(_latest, entered)), key=lambda record: record.accepted, reverse=True)[:LATEST],
    )
    return Showcase(html)
