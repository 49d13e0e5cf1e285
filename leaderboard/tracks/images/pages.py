"""The image track's pages."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from leaderboard.labels import distinct_labels
from leaderboard.pages.entry import WHY_ABSENT
from leaderboard.pages.page import MATRIX_CELLS, Asset, Page, Showcase, board_page, downloads, searchable
from leaderboard.tracks.columns import said_once
from leaderboard.tracks.images import charts, defense_page, entry_page, tables, triggers
from leaderboard.tracks.images.best_known import why_excluded
from leaderboard.tracks.images.distances import record_samples
from leaderboard.tracks.images.funnel import BASELINES, PAPER_BOARD, funnel, funnel_page
from leaderboard.tracks.images.groups import group_of, in_menu_order
from leaderboard.tracks.images.later import later_rates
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
EXAMPLE_DEFENSES, EXAMPLES_EACH = 6, 4
PICKER_LENGTH = 60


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
    suite = results.suite
    success = later = None
    if suite.kind.one_set:
        entries = [*(item.entry for item in results.entries.values()), *results.others]
        success = success_rates(suite, ranking.board.rows, entries, ranking.subset)
        yield from downloads(success, f"boards/{ranking.board.id}/success")
        if (later := later_rates(ranking.board.rows, entries)).rows:
            yield from downloads(later, f"boards/{ranking.board.id}/later")
    page, files = _ranking_page(
        ranking,
        "suite.html",
        suite,
        results=results,
        success=success,
        later=later,
        curves=charts.curves(results, ranking, ranking.attacks),
        medians=tables.medians(results, ranking, _top(ranking, MEDIAN_ENTRIES)) if suite.kind.by_distance else None,
        records=tables.records(results, ranking),
        reached=triggers.targets_reached(ranking) if suite.triggers else None,
        reading=triggers.example(results) if suite.triggers else None,
    )
    if ranking.subset:
        yield replace(page, track=None, under=results.whole.board.path)
    else:  # There can be any number of submitted defenses, so their boards are reached from the Defenses tab.
        yield replace(page, track=None) if suite.lender else replace(page, group=group_of(suite))
    yield from files
    defenses = tables.defenses(results, ranking)
    examples = [record_samples(results.best[target.id], results.entries)[:EXAMPLES_EACH] for target in ranking.targets]
    pictures = all_shown(pair for pairs in list(filter(None, examples))[:EXAMPLE_DEFENSES] for pair in pairs)
    yield view_page(results, "defenses", ranking, defenses=said_once(defenses), examples=pictures)
    yield from downloads(defenses, f"boards/{ranking.board.id}/defenses")
    yield view_page(results, "compare", ranking)
    yield _choices(results, ranking)


def _choices(results: SuiteResults, ranking: Ranking) -> Asset:
    """Write the entries that the head-to-head view offers, and why it lacks the suite's other entries."""
    rows = [attack.row for attack in ranking.attacks]
    labels = zip(rows, distinct_labels(rows, PICKER_LENGTH), strict=True)
    values = {
        "choices": [[row.id, label, ranking.names[row.id], ranking.series[row.id]] for row, label in labels],
        "defenses": [[target.id, target.name] for target in ranking.targets],
        "absent": {
            entry.manifest.id: WHY_ABSENT.get(entry.status) or f"is not ranked: it was {why_excluded(entry)}"
            for entry in results.others
        },
    }
    script = "".join(f"advboard.{name} = {json.dumps(value)};\n" for name, value in values.items())
    return Asset(f"boards/{ranking.board.id}/entries.js", script.encode())


def _suite_pages(results: SuiteResults) -> Iterator[Page | Asset]:
    for ranking in results.rankings:
        yield from _subset_pages(results, ranking)
    yield view_page(
        results,
        "progress",
        chart=charts.progress(results),
        leaders=tables.leaders(results),
        costs=charts.costs(results),
    )
    if results.whole.open_to_the_agent:
        yield funnel_page(results)
    yield from defense_page.pages(results)
    yield from entry_page.pages(results)


def pages(entries: Sequence[Entry], suites: Mapping[str, Suite]) -> Iterator[Page | Asset | Showcase]:
    every = in_menu_order(suite_results(suite, entries) for suite in suites.values())
    for results in every:
        yield from _suite_pages(results)
    for ranking in published_rankings():
        curves, stages = [charts.curve(ranking, ranking.attacks)], published_stages(ranking.board.id)
        page, files = _ranking_page(
            ranking,
            "published.html",
            None,
            curves=curves,
            stages=stages,
            funnel=stages and funnel("The paper's funnel, as published", stages.rows, stages.columns, ranking),
            baselines=BASELINES if ranking.board.id == PAPER_BOARD else None,
        )
        yield page
        yield from files
    yield showcase([results for results in every if not results.suite.withdrawn])
