"""The image track's pages."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from leaderboard.labels import distinct_labels
from leaderboard.pages.page import MATRIX_CELLS, Asset, Page, Showcase, board_page, downloads, render, searchable
from leaderboard.tracks.images import charts, entry_page, tables, triggers
from leaderboard.tracks.images.best_known import why_excluded
from leaderboard.tracks.images.distances import closest, median_cell
from leaderboard.tracks.images.funnel import funnel_page
from leaderboard.tracks.images.groups import group_of, in_menu_order, is_rebuilt
from leaderboard.tracks.images.pictures import all_shown
from leaderboard.tracks.images.published import published_rankings, published_stages
from leaderboard.tracks.images.showcase import showcase
from leaderboard.tracks.images.standings import Attack
from leaderboard.tracks.images.suite_results import Ranking, SuiteResults, suite_results
from leaderboard.tracks.images.transfer import success_rates
from leaderboard.tracks.images.views import tabs, view_page
from validator.suites.model import Suite
from validator.tracks.board import Entry

HEAT_MAP_ENTRIES = 50
MEDIAN_ENTRIES = 8
CLOSEST_DEFENSES, CLOSEST_EACH = 6, 4
PICKER_LENGTH = 60
_ABSENT = {
    "withdrawn": "was withdrawn",
    "pending": "has not been scored yet",
    "stale": "waits to be scored again",
}


def _top(ranking: Ranking, most: int) -> Sequence[Attack]:
    return ranking.attacks[: max(1, min(most, MATRIX_CELLS // len(ranking.targets)))]


def _ranking_page(ranking: Ranking, template: str, suite: Suite | None, **context: Any) -> tuple[Page, list[Asset]]:
    board = replace(ranking.board, tabs=tabs(ranking)) if suite else ranking.board
    heat_map = tables.heat_map(ranking, _top(ranking, HEAT_MAP_ENTRIES), ranking.labels, suite)
    page = board_page(board, f"images/templates/{template}", ranking=ranking, heat_map=heat_map, **context)
    whole = tables.heat_map(ranking, ranking.attacks, ranking.names, suite)
    whole = tables.with_bounds(whole, ranking, suite) if suite else whole
    page = replace(page, summary=searchable(page.summary, rows=whole.rows))
    return page, downloads(whole, f"boards/{board.id}/by-defense")


def _subset_pages(results: SuiteResults, ranking: Ranking) -> Iterator[Page | Asset]:
    suite, minimal = results.suite, results.suite.minimal
    success = None
    if suite.kind.one_set:
        entries = [*(item.entry for item in results.entries.values()), *results.others]
        success = success_rates(suite, ranking.board.rows, entries, ranking.subset)
        yield from downloads(success, f"boards/{ranking.board.id}/success")
    page, files = _ranking_page(
        ranking,
        "suite.html",
        suite,
        results=results,
        success=success,
        curves=charts.curves(results, ranking, ranking.attacks),
        medians=tables.medians(results, ranking, _top(ranking, MEDIAN_ENTRIES)) if minimal else None,
        reached=triggers.targets_reached(results) if suite.triggers else None,
    )
    if ranking.subset:
        yield replace(page, track=None, under=results.whole.board.path)
    else:  # There can be any number of submitted defenses, so their boards are reached from the Defenses tab.
        yield replace(page, track=None) if suite.lender else replace(page, group=group_of(suite))
    yield from files
    defenses = tables.defenses(results, ranking)
    public = [d for t in ranking.targets if minimal and (d := suite.defenses[t.id]).dataset.redistribute]
    pictures = [
        pair
        for defense in public[:CLOSEST_DEFENSES]
        for pair in closest(defense, results.best[defense.id], results.entries.values())[:CLOSEST_EACH]
    ]
    yield view_page(results, "defenses", ranking, defenses=defenses, closest=all_shown(pictures))
    yield from downloads(defenses, f"boards/{ranking.board.id}/defenses")


def _defense_pages(results: SuiteResults) -> Iterator[Page]:
    suite = results.suite
    for target in results.whole.targets:
        defense, known = suite.defenses[target.id], results.best[target.id]
        attackers = tables.attackers(results.whole, target)
        html = render(
            "images/templates/defense.html",
            results=results,
            defense=defense,
            rebuilt=is_rebuilt(defense),
            target=target,
            known=known,
            attacks=tables.attacks_on(results, target),
            figures=tables.published_figures(results, target),
            median=median_cell(defense, known.outcomes) if suite.minimal else None,
            curve=charts.robustness(results, defense, attackers[: charts.NAMED]) if suite.minimal else None,
            closest=all_shown(closest(defense, known, results.entries.values())),
        )
        about = defense.about
        summary = searchable(about.title, about.idea, about.paper.title if about.paper else None)
        yield Page(target.link, f"{target.id} ({suite.id})", html, summary=summary, under=results.whole.board.path)


def _choices(results: SuiteResults) -> Asset:
    """What the head-to-head view offers, and why it lacks the suite's other entries."""
    rows = [attack.row for attack in results.whole.attacks]
    labels = distinct_labels(rows, PICKER_LENGTH)
    choices = [[row.id, label, results.whole.names[row.id]] for row, label in zip(rows, labels, strict=True)]
    absent = {
        entry.manifest.id: _ABSENT.get(entry.status) or f"is not ranked: it was {why_excluded(entry)}"
        for entry in results.others
    }
    script = f"advboard.choices = {json.dumps(choices)};\nadvboard.absent = {json.dumps(absent)};\n"
    return Asset(f"boards/{results.suite.id}/entries.js", script.encode())


def _suite_pages(results: SuiteResults) -> Iterator[Page | Asset]:
    for ranking in results.rankings:
        yield from _subset_pages(results, ranking)
    yield view_page(
        results,
        "progress",
        record=charts.record(results),
        holders=tables.record_holders(results),
        costs=charts.costs(results),
        stages=tables.stages(results),
    )
    if results.whole.open_to_the_agent:
        yield funnel_page(results)
    yield view_page(results, "compare")
    yield _choices(results)
    yield from _defense_pages(results)
    yield from entry_page.pages(results)


def pages(entries: Sequence[Entry], suites: Mapping[str, Suite]) -> Iterator[Page | Asset | Showcase]:
    every = in_menu_order(suite_results(suite, entries) for suite in suites.values())
    for results in every:
        yield from _suite_pages(results)
    for ranking in published_rankings():
        curves, stages = [charts.curve(ranking, ranking.attacks)], published_stages(ranking.board.id)
        page, files = _ranking_page(ranking, "published.html", None, curves=curves, stages=stages)
        yield page
        yield from files
    yield showcase([results for results in every if not results.suite.withdrawn])
