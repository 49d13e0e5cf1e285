"""The track of defenses on the site."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from leaderboard.escape import label
from leaderboard.formats import percent
from leaderboard.labels import distinct_labels
from leaderboard.model import Board, Row
from leaderboard.pages.entry import entry_pages
from leaderboard.pages.page import Chart, board_page
from leaderboard.tracks.defenses.boards import board_of
from leaderboard.tracks.defenses.standings import Standing, by_board
from leaderboard.tracks.images.charts import DIGITS, LABELLED, POINTS
from leaderboard.tracks.images.groups import dataset_title
from leaderboard.tracks.images.suite_results import defense_path
from leaderboard.tracks.view import Facts, Item, TrackView
from validator.io.jsonio import Json
from validator.scoring.board_attacks import cost_in_words
from validator.suites.model import Suite
from validator.suites.submitted import DefenseManifest, as_defense
from validator.tracks.board import Entry

_LABEL_LENGTH = 40
_AXES = {"clean_accuracy": "Clean accuracy", "robust_accuracy": "Robust accuracy, best known"}


def _points(name: str, rows: Sequence[tuple[Row, str]], **marker: object) -> Json:
    x, y = ([round(float(row.cell(key).value or 0), DIGITS) for row, _ in rows] for key in _AXES)
    return {
        "name": label(name),
        "mode": "markers",
        "marker": {"size": 11, **marker},
        "cliponaxis": False,
        "x": x,
        "y": y,
        "text": [label(text) for _, text in rows],
        "hovertemplate": "%{text}: %{x:.1%} clean, %{y:.1%} robust<extra></extra>",
    }


def _chart(board: Board) -> Chart:
    rows = list(zip(board.rows, distinct_labels(board.rows, _LABEL_LENGTH), strict=True))[:POINTS]
    ranked, unranked = [pair for pair in rows if pair[0].rank], [pair for pair in rows if not pair[0].rank]
    grey = {"size": 8, "color": "var(--ab-muted)"}
    series = [
        *(_points(name, [(row, name)]) for row, name in ranked[:LABELLED]),
        _points("Other ranked defenses", ranked[LABELLED:], symbol="circle", **grey),
        _points("Defenses with no rank", unranked, symbol="circle-open", **grey),
    ]
    across, up = ({"title": {"text": title}, "tickformat": "~%"} for title in _AXES.values())
    layout = {"xaxis": across, "yaxis": up | {"rangemode": "tozero"}, "showlegend": True, "hovermode": "closest"}
    caption = "Each point is a defense, and the best are at the top right. Point at one to see its figures."
    return Chart("Clean against robust accuracy", [trace for trace in series if trace["x"]], layout, caption)


def _entry_pages(entry: Entry, standing: Standing, board: Board) -> Sequence[Item]:
    (row,) = board.rows_of(entry.manifest.id)
    return entry_pages(
        entry,
        "defenses/templates/entry.html",
        evidence="re-scored",
        badge=f"{percent(standing.robust_accuracy)} robust accuracy at {standing.defense.bound}",
        boards=[board],
        row=row,
        standing=standing,
        defense_page=defense_path(standing.suite, standing.defense.id),
    )


def stated_facts(manifest: DefenseManifest, suite: Suite) -> Facts:
    """Describe a defense by what is known before its audit."""
    section, (defense,) = manifest.defenses, suite.listed
    return {
        "suite": section.suite,
        "bounds": str(section.bound),
        "net": f"{section.multiply_adds:,} multiply-adds for one image{'; randomized' if section.randomized else ''}",
        "attack": cost_in_words(defense, section.multiply_adds),
        "training": manifest.training or "not stated",
        "licence": manifest.licence or "not stated",
    }


def _most_ranked_first(entries: Sequence[Entry], suites: Mapping[str, Suite]) -> list[tuple[str, list[Standing]]]:
    """The tab opens on the leaderboard that ranks the most defenses. The leaderboards of one dataset stay together."""
    found = sorted(by_board(entries, suites).items(), key=lambda item: -sum(not each.unranked for each in item[1]))
    datasets = list(dict.fromkeys(standings[0].defense.dataset.name for _, standings in found))
    return sorted(found, key=lambda item: datasets.index(item[1][0].defense.dataset.name))


class DefenseView(TrackView):
    also_reads = ("images",)

    def boards(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path | None) -> list[Board]:
        return [board_of(*item) for item in _most_ranked_first(entries, suites)]

    def pages(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path) -> Iterator[Item]:
        for board_id, standings in _most_ranked_first(entries, suites):
            board, first = board_of(board_id, standings), standings[0]
            lender = first.suite.lender or first.suite
            page = board_page(
                board, "defenses/templates/board.html", chart=_chart(board), lender=lender, like=first.defense
            )
            yield replace(page, group=dataset_title(first.defense))
            for standing in standings:
                if standing.entry:
                    yield from _entry_pages(standing.entry, standing, board)

    def rates(self, entry: Entry) -> dict[str, float]:
        assert entry.audit
        return {"clean_accuracy": entry.audit.defense.clean_accuracy, "shifted_accuracy": entry.audit.shifted_accuracy}

    def facts(self, entry: Entry, root: Path) -> Facts:
        assert entry.audit
        return stated_facts(as_defense(entry.manifest), entry.audit.suite)
