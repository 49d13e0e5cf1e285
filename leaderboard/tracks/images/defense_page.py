"""A defense's page, with the status and the record of each of its images."""

import math
from collections.abc import Iterator

import numpy as np

from leaderboard.formats import distance_text
from leaderboard.model import Cell, Column, Row, Table, entry_path
from leaderboard.pages.page import Asset, Page, render, searchable
from leaderboard.tracks.images import charts, tables
from leaderboard.tracks.images.best_known import STATUSES, BestKnown
from leaderboard.tracks.images.distances import median_cell, record_samples
from leaderboard.tracks.images.groups import dataset_title, is_rebuilt
from leaderboard.tracks.images.pictures import all_shown
from leaderboard.tracks.images.records import record_rows, records_csv
from leaderboard.tracks.images.suite_results import SuiteResults
from validator.tracks.images.section import places_of

STATUS_WORDS = {
    "open": ("Open", "No entry has fooled the defense on these, and they are not proven safe."),
    "proven": ("Proven safe", "No image within the bound can fool the defense on these."),
    "broken": ("Fooled", "Some entry has fooled the defense on these."),
    "wrong": ("Wrong when clean", "The defense fails on these with no attack."),
}
"""The pages keep the word "broken" for defenses."""


def _runs(images: list[int]) -> str:
    return places_of(np.array(images)).replace(",", ", ").replace("-", "–") if images else ""


def _map(known: BestKnown) -> dict[str, object]:
    """Draw a square for each image, row by row, as one SVG path for each status."""
    count = known.defense.dataset.count
    width = min(count, max(25, 10 * round(math.sqrt(6 * count) / 10)))
    paths = {
        status: "".join(f"M{image % width} {image // width}h.85v.85h-.85z" for image in known.images(status))
        for status in STATUSES
    }
    return {"width": width, "height": -(-count // width), "paths": paths}


def _record_table(results: SuiteResults, known: BestKnown) -> Table:
    """List the records.

    A minimal suite has a row for each, with its distance. Other suites have one for each holder.
    """
    labels = results.whole.labels
    if not known.score.by_distance:
        rows = [
            Row(
                labels[holder],
                {"records": Cell(count), "images": Cell(_runs(np.flatnonzero(known.holders == holder).tolist()))},
                link=entry_path("images", holder),
            )
            for holder, count in known.records.most_common()
        ]
        columns = [Column("records", "Records", "count"), Column("images", "Images", "text")]
        return Table(title="Records by holder", subject="Holder", columns=columns, rows=rows)
    rows = []
    for record in (record for record in record_rows(known) if record["holder"]):
        cells = {
            "label": Cell(record["label"]),
            "distance": Cell(record["distance"], text=distance_text(known.defense.bound, record["distance"])),
            "holder": Cell(labels[record["holder"]]),
        }
        rows.append(Row(str(record["image"]), cells))
    columns = [Column("label", "Label", "count"), Column("distance", "Distance", "distance")]
    return Table(title="Records", subject="Image", columns=[*columns, Column("holder", "Holder", "text")], rows=rows)


def pages(results: SuiteResults) -> Iterator[Page | Asset]:
    suite = results.suite
    for target in results.whole.targets:
        defense, known = suite.defenses[target.id], results.best[target.id]
        attackers, stem = tables.attackers(results.whole, target), target.link.removesuffix(".html")
        html = render(
            "images/templates/defense.html",
            results=results,
            defense=defense,
            rebuilt=is_rebuilt(defense),
            dataset_title=dataset_title,
            target=target,
            known=known,
            stem=stem,
            attacks=tables.attacks_on(results, target),
            figures=tables.published_figures(results, target),
            median=median_cell(defense, known.distances) if suite.kind.by_distance else None,
            curve=charts.robustness(results, defense, attackers[: charts.NAMED]) if suite.kind.by_distance else None,
            examples=all_shown(record_samples(known, results.entries)),
            status_words=STATUS_WORDS,
            runs=_runs,
            map=_map(known),
            records=_record_table(results, known),
        )
        about = defense.about
        summary = searchable(defense.id, about.idea, about.paper.title if about.paper else None)
        yield Page(target.link, f"{target.name} ({suite.id})", html, summary=summary, under=results.whole.board.path)
        if not defense.randomized:
            yield Asset(f"{stem}.csv", records_csv(record_rows(known)).encode())
