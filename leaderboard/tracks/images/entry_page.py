"""An image entry's page, and the data behind the head-to-head view."""

import json
from collections.abc import Iterator, Mapping

import numpy as np

from leaderboard.formats import percent
from leaderboard.model import Table
from leaderboard.pages.entry import entry_pages
from leaderboard.pages.page import Asset, Page, downloads
from leaderboard.tracks.images import charts, tables, triggers
from leaderboard.tracks.images.best_known import ScoredEntry, or_clean, unattacked, why_excluded
from leaderboard.tracks.images.pictures import shown
from leaderboard.tracks.images.standings import MEAN, Attack
from leaderboard.tracks.images.suite_results import SuiteResults
from leaderboard.tracks.images.transfer import success_rates
from validator.suites.parts import DRAWS, Defense
from validator.tracks.board import Entry
from validator.tracks.images.section import image_section


def _kept(item: ScoredEntry, defense: Defense) -> str | list[int]:
    """Give each image a digit, the number of eighths of its draws that were defended, or else its distance.

    Distances are given in a minimal suite. What a randomized defense gets wrong with no attack is lost for every entry
    alike, so it counts for none of them.
    """
    outcomes = np.minimum(or_clean(defense, item.outcomes(defense)), unattacked(defense))
    if item.images.suite.kind.by_distance:
        sizes: list[int] = np.where(
            outcomes < 1, item.images.measures.get(defense.id, 0), defense.bound.budget
        ).tolist()
        return [size if outcome else 0 for size, outcome in zip(sizes, outcomes, strict=True)]
    return ((outcomes * DRAWS).round().astype(np.uint8) + ord("0")).tobytes().decode()


def _comparison_data(results: SuiteResults, attacks: Mapping[str, Attack]) -> bytes:
    """Write one entry's data for the head-to-head view.

    `attacks` are by subset. The file is a script, so that it also loads from a folder.
    """
    whole = attacks[""]
    item, defenses = results.entries[whole.row.id], {}
    for target in results.whole.targets:
        score = whole.scores[target.id]
        defenses[target.id] = {
            "robust": score.robust_accuracy,
            "interval": whole.cell(target).interval,
            "sent": score.submitted,
            "kept": _kept(item, results.suite.defenses[target.id]),
        }
    subsets = {
        subset: {
            "mean": attack.summary.mean_robust_accuracy,
            "interval": attack.row.cell(MEAN.key).interval,
            "broken": attack.summary.broken,
            "resampled": np.rint(attack.resampled * 1e7).astype(int).tolist(),
        }
        for subset, attack in attacks.items()
    }
    document = {"id": item.id, "subsets": subsets, "defenses": defenses}
    return f"advboard.receive({json.dumps(document, separators=(',', ':'))});\n".encode()


def _success(results: SuiteResults, entry: Entry) -> Table | None:
    if not results.suite.kind.one_set:
        return None
    return success_rates(results.suite, results.whole.board.rows_of(entry.manifest.id), [entry])


def _ranked_pages(results: SuiteResults, attack: Attack) -> Iterator[Page | Asset]:
    item, stem = results.entries[attack.row.id], attack.row.link.removesuffix(".html")
    samples, transfer = [shown(item, sample) for sample in item.images.samples], tables.transfer(results, attack)
    yield from entry_pages(
        item.entry,
        "images/templates/entry.html",
        evidence="re-scored",
        badge=f"{percent(attack.summary.mean_robust_accuracy)} robust accuracy on {results.suite.id}",
        boards=[results.whole.board],
        results=results,
        row=attack.row,
        combined=results.combined.get(item.id),
        images=item.images,
        skipped=image_section(item.entry.manifest).skipped,
        curves=charts.curves(results, results.whole, [attack]),
        by_defense=tables.by_defense(results, attack),
        transfer=transfer,
        success=_success(results, item.entry),
        samples=samples,
        readings=triggers.readings(item, samples) if results.suite.triggers else None,
        every_picture=triggers.every_picture(item) if results.suite.triggers else None,
    )
    yield from (file for sample in samples for file in sample.files)
    if transfer.rows:
        yield from downloads(transfer, f"{stem}.transfer", ["csv"])


def pages(results: SuiteResults) -> Iterator[Page | Asset]:
    by_subset = {ranking.subset: {attack.row.id: attack for attack in ranking.attacks} for ranking in results.rankings}
    for attack in results.whole.attacks:
        yield from _ranked_pages(results, attack)
        own = {subset: attacks[attack.row.id] for subset, attacks in by_subset.items()}
        yield Asset(f"entries/images/{attack.row.id}.compare.js", _comparison_data(results, own))
    for entry in results.others:
        if entry.images:
            mean, boards = entry.images.summary.mean_robust_accuracy, [results.whole.board]
            template = "images/templates/unranked.html"
            yield from entry_pages(
                entry,
                template,
                evidence="re-scored",
                boards=boards,
                mean=mean,
                reason=why_excluded(entry),
                results=results,
                success=_success(results, entry),
            )
