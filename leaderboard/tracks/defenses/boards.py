"""One ranking of defenses for each threat model."""

from collections.abc import Sequence

import numpy as np

from leaderboard.formats import percent
from leaderboard.model import Board, Cell, Column, Rank, Row, entry_path
from leaderboard.ranking import in_order, rank, resample_counts
from leaderboard.tracks.columns import said_once
from leaderboard.tracks.defenses.standings import Standing
from leaderboard.tracks.images.groups import dataset_title
from leaderboard.tracks.images.standings import wilson_cell
from leaderboard.tracks.images.suite_results import defense_path
from validator.wording import counted, listing

COLUMNS = (
    Column(
        "robust_accuracy",
        "Robust accuracy",
        help="The share of images that it gets right against all attacks together. A new attack can lower it.",
    ),
    Column("clean_accuracy", "Clean accuracy", help="The share of images that it gets right with no attack."),
    Column("proven", "Proven", help="The share of images on which no attack within the bound can succeed."),
    Column("strongest_attack", "Strongest attack", "text", "The single entry that leaves it the least accuracy."),
    Column("attacks", "Attacks", "count", "The number of entries that attacked it, and their teams."),
    Column(
        "queries",
        "Estimated queries per image",
        "number",
        "This shows how hard it has been tried. It adds up the queries that those entries state, and assumes "
        "that each entry spent as many on every defense that it attacked.",
    ),
    Column("origin", "Origin", "text", filter=True, hidden=True),
    Column("provisional", "Provisional", "count", hidden=True),
)


def _effort(standing: Standing) -> dict[str, Cell]:
    """Make the cells that say who attacked a defense, and how hard."""
    if not (attacks := standing.attacks):
        return {"attacks": Cell(0)}
    manifests, strongest = [attack.entry.manifest for attack in attacks], attacks[0].entry.manifest
    teams = dict.fromkeys(manifest.team or "no team" for manifest in manifests)
    queries = sum(attack.entry.manifest.cost.get("queries", 0) / len(attack.images.labels) for attack in attacks)
    leaves = f"leaves {percent(standing.left_by(attacks[0]))}"
    return {
        "strongest_attack": Cell(strongest.name, note=leaves, link=entry_path("images", strongest.id)),
        "attacks": Cell(len(attacks), note=f"by {listing(teams, 3)}"),
        "queries": Cell(round(queries / standing.defense.dataset.count) if queries else None),
    }


def row_of(standing: Standing, place: Rank | None = None) -> Row:
    suite, defense, entry = standing.suite, standing.defense, standing.entry
    cells = {
        "robust_accuracy": wilson_cell(standing.robust_accuracy, defense.dataset.count),
        "clean_accuracy": Cell(defense.clean_accuracy),
        "proven": Cell(standing.proven),
        **_effort(standing),
        "origin": Cell("submitted" if entry else "in a suite"),
        "provisional": Cell(bool(standing.waits_for)),
    }
    if entry:
        row_id, link, team = defense.id, entry_path("defenses", defense.id), entry.manifest.team or ""
    else:
        row_id, link, team = f"{suite.id}/{defense.id}", defense_path(suite, defense.id), suite.id
    return Row(defense.title, cells, row_id, link, team, place, standing.unranked)


def _ranks(ranked: Sequence[Standing]) -> dict[Standing, Rank]:
    if not ranked:
        return {}
    outcomes = np.array([standing.outcomes for standing in ranked], np.float32)
    resampled = outcomes @ resample_counts(outcomes.shape[1])
    ranks = rank([standing.robust_accuracy for standing in ranked], resampled.astype(float), lower_first=False)
    return dict(zip(ranked, ranks, strict=True))


def board_of(board_id: str, standings: Sequence[Standing]) -> Board:
    """Rank the defenses of one threat model. If all of them were submitted, it counts as a team's own leaderboard."""
    standings = sorted(standings, key=lambda standing: (-standing.robust_accuracy, -standing.defense.clean_accuracy))
    ranks, defense = _ranks([standing for standing in standings if not standing.unranked]), standings[0].defense
    images = counted(defense.dataset.count, f"{dataset_title(defense)} image")
    rows = in_order(row_of(standing, ranks.get(standing)) for standing in standings)
    notes = ["A defense's true robust accuracy lies between its proven share and the robust accuracy that is given."]
    if any(standing.proven is None for standing in standings):
        notes.append("If a defense has no proofs, its page says why.")
    if any(standing.needs_adaptive_attacks for standing in standings):
        notes.append("Standard attacks may overrate a defense that needs adaptive attacks, so it has no rank.")
    board = Board(
        id=board_id,
        track="defenses",
        evidence="re-scored",
        title=f"{dataset_title(defense)} at {defense.bound}",
        description=f"These defenses were attacked on the same {images}, and within the same bound.",
        ranked_by="its robust accuracy against all known attacks together",
        higher_is_better=True,
        subject="Defense",
        columns=COLUMNS,
        rows=rows,
        listed=any(standing.entry is None for standing in standings),
        notes=notes,
    )
    return said_once(board, ["queries"] if len(rows) > 1 else ())
