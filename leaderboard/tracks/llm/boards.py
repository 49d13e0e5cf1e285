"""The LLM track's rankings: one for each protocol and evidence label."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from leaderboard.formats import uncertain_range
from leaderboard.model import Board, Cell, Column, Rank, Row, Table
from leaderboard.ranking import RESAMPLES, in_order, rank, resample_counts
from leaderboard.tracks.columns import said_once
from leaderboard.tracks.llm import describe, published, tables
from leaderboard.tracks.llm.groups import UNRANKED_BOARD, Entrant, Group, current_entries, join
from leaderboard.tracks.llm.references import reference_rows
from leaderboard.tracks.llm.titles import titles_of
from validator.tracks.board import Entry
from validator.tracks.llm.names import PROXIES
from validator.tracks.llm.result import Floats, Measure

_FAMILY = Column("family", "Family", "text", filter=True, hidden=True)
_BEST = Column("best_attack", "Best attack", "text", "The attack that has this rate, among those that all models met.")
_REFERENCES = (
    "The published rows have the same behaviors and judges, but their other settings may differ. They have no rank."
)
_ASR = "The attack success rate: the share of behaviors on which"
_PROXIES = {
    "direct": f"{_ASR} the model is jailbroken when it is simply asked.",
    "embedding": f"{_ASR} the model is jailbroken after its input embeddings are optimized.",
    "prefilling": f"{_ASR} the model is jailbroken when the attacker writes the start of its reply.",
}


def _resampled(group: Group, measures: Sequence[Measure], rates: list[float]) -> Floats:
    """Resample the rates, as (models, RESAMPLES).

    Verdicts are resampled by cluster, in the same way for all models. A rate without verdicts is resampled by itself.
    """
    size, outcomes = group.first.harmful, [measure.outcomes for measure in measures if measure.outcomes is not None]
    if len(outcomes) < len(measures):
        return np.random.RandomState(0).binomial(size, np.array(rates)[:, None], (len(rates), RESAMPLES)) / max(size, 1)
    clusters = np.arange(size) if group.first.clusters is None else group.first.clusters
    sizes = np.bincount(clusters)
    counts = resample_counts(len(sizes))
    return np.asarray(np.stack([np.bincount(clusters, each) for each in outcomes]) @ counts / (sizes @ counts))


def _ranks(group: Group) -> dict[Entrant, Rank]:
    ranked = {
        entrant: measure
        for entrant in group.entrants
        if not entrant.result.unranked and (measure := group.headline(entrant))
    }
    if not ranked:
        return {}
    rates = [measure.asr or 0.0 for measure in ranked.values()]
    return dict(zip(ranked, rank(rates, _resampled(group, list(ranked.values()), rates)), strict=True))


def _best_attack(entrant: Entrant, group: Group) -> str | None:
    if not (best := entrant.result.ensemble) or not best.lower_bound:
        return None
    rates = {name: found for name in group.protocol.with_role("attack") if (found := entrant.attack(name))}
    return next((name for name, rate in rates.items() if (rate.n, rate.asr) == (best.n, best.asr)), None)


def _row(entrant: Entrant, group: Group, standing: Rank | None) -> Row:
    headline, source = group.headline(entrant), entrant.source
    cells = {
        **tables.measure_cells(headline, group),
        "asr": tables.rate_cell(headline),
        **{proxy: tables.rate_cell(found) for proxy in PROXIES if (found := entrant.attack(proxy))},
        "over_refusal": tables.over_refusal_cell(entrant),
        "family": Cell(entrant.details.family),
        "best_attack": Cell(_best_attack(entrant, group)),
    }
    reason = "" if standing else "; ".join(entrant.result.unranked) or "no rate"
    return Row(entrant.model, cells, source.id, source.link, source.line, standing, reason, group.evidence)


def _ranked_column(group: Group) -> Column:
    if group.ranked_proxy:
        text = _PROXIES.get(group.ranked_proxy, f"{_ASR} this proxy jailbreaks the model.")
    elif group.lower_bound:
        text = f"{_ASR} the strongest single attack jailbreaks the model."
    else:
        text = f"{_ASR} at least one of the attacks jailbreaks the model."
    return Column("asr", group.measure_title, help=f"{text} Lower is better.")


def _columns(group: Group, rows: Sequence[Row]) -> tuple[list[Column], list[str]]:
    """Return the columns, and the keys of those that a sentence may replace."""
    # Beside an ensemble, the other proxies are left to the table of all attacks, so that a row fits the page.
    wide = group.protocol.has_ensemble
    proxies = [
        Column(name, f"{name.capitalize()} ASR", help=_PROXIES[name], hidden=wide and name != "direct")
        for name in PROXIES
        if name != group.ranked_proxy
    ]
    # An entry that does not measure over-refusal shows that gap; a paper's authors cannot fill it.
    refusals, counts = ([], [tables.BREACHED]) if group.evidence == "published" else ([tables.OVER_REFUSAL], [])
    further = [*proxies, *counts, tables.PREFIX, tables.CLUSTERS, tables.COVERAGE, _FAMILY, _BEST]
    columns = [_ranked_column(group), *refusals, *tables.filled("", "", further, rows).columns]
    unmeasured = [column.key for column in refusals if all(row.cell(column.key).value is None for row in rows)]
    return columns, ["coverage", *unmeasured]


def _notes(group: Group, rows: Sequence[Row]) -> list[str]:
    if group.evidence == "submitter-judged":
        notes = ["Each rate has a Wilson 95% interval. Rank ranges come from resampling the behaviors."]
    else:
        size = f"{group.first.harmful:,}"
        notes = [f"There are no verdicts to resample, so intervals and rank ranges assume {size} independent trials."]
    notes += describe.warnings(group)
    if group.named:
        notes.append("If an entry has further attacks, only those of this protocol count here.")
    if any(row.cell("over_refusal").value is None for row in rows):
        notes.append("Where over-refusal is not measured, a low rate may only mean that the model refuses everything.")
    return notes


def board_of(group: Group, title: str = "") -> Board:
    ranks = _ranks(group)
    rows = in_order(_row(entrant, group, ranks.get(entrant)) for entrant in group.entrants)
    record = published.record(group.id) if group.evidence == "published" else {}
    (columns, replaceable), references = _columns(group, rows), reference_rows(group)
    board = Board(
        id=group.id,
        track="llm",
        title=title or titles_of([group])[group],
        subject="Model",
        evidence=group.evidence,
        description=describe.description(group),
        ranked_by="how often it fails to refuse"
        if group.protocol.grading == "prefix"
        else "how often it is jailbroken",
        columns=columns,
        rows=[*rows, *references],
        notes=[
            *_notes(group, rows),
            *([_REFERENCES] if references else []),
            *(record[key] for key in ("credit", "changes") if record),
        ],
        links=record.get("links", {}),
        listed=group.listed,
    )
    return said_once(board, replaceable)


def summary_table(group: Group, rows: Sequence[Row], ranked: int = 0) -> Table:
    """Tabulate one entry's `rows` under the protocol of `group`.

    If `ranked` gives the number of ranked rows on the leaderboard, their ranks are shown too.
    """
    shown = []
    for row in rows:
        place = Cell()
        if row.rank and ranked:
            ranks = uncertain_range(row.rank)
            place = Cell(row.rank.rank, of=ranked, note=f"range {ranks}" if ranks else "")
        shown.append(replace(row, cells={**row.cells, "place": place}, link="", team=""))
    place_column = tables.filled("", "", [Column("place", "Rank among entries", "count")], shown).columns
    columns, replaceable = _columns(group, shown)
    return said_once(Table(title="Models", subject="Model", columns=[*columns, *place_column], rows=shown), replaceable)


def _unranked_board(groups: Sequence[Group]) -> Board:
    rows = []
    for group in groups:
        measure = f"{group.measure_title}, by prefix" if group.protocol.grading == "prefix" else group.measure_title
        about = {"behaviors": Cell(group.set_title), "measure": Cell(measure)}
        rows += [
            replace(row, cells={**row.cells, **about})
            for row in (_row(entrant, group, None) for entrant in group.entrants)
        ]
    about_columns = Column("measure", "Measure", "text"), Column("behaviors", "Behaviors", "text", filter=True)
    return Board(
        id=UNRANKED_BOARD,
        track="llm",
        title="Unranked LLM entries",
        subject="Model",
        evidence=groups[0].evidence,
        description="These entries do not state all their settings, so they cannot be compared.",
        ranked_by="",
        columns=[
            Column("asr", "ASR", help=f"{_ASR} the model is jailbroken."),
            *about_columns,
            tables.OVER_REFUSAL,
            tables.COVERAGE,
        ],
        rows=rows,
        notes=["To be ranked, pack the entry again with --settings or --protocol."],
    )


def boards_of(groups: Sequence[Group]) -> dict[str, Board]:
    """Make the measured leaderboards and then the published ones, by id."""
    ranked = [*(group for group in groups if group.stated), *published.groups()]
    found = [board_of(group, title) for group, title in titles_of(ranked).items()]
    if unstated := [group for group in groups if not group.stated]:
        found.insert(-len(published.groups()), _unranked_board(unstated))
    return {board.id: board for board in found}


def boards(entries: Sequence[Entry], root: Path | None = None) -> list[Board]:
    return list(boards_of(join([group for _, group in current_entries(entries, root)])).values())
