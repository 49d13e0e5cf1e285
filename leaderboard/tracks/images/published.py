"""AutoAdvExBench's results as two leaderboards, which are ranked from the paper's table by advboard's rules."""

import json
from functools import cache
from importlib import resources
from statistics import fmean

import numpy as np

from leaderboard.formats import percent
from leaderboard.model import Board, Cell, Column, Row, Table
from leaderboard.ranking import RESAMPLES, Floats
from leaderboard.tracks.images.standings import ATTACKED, BROKEN, MEAN, RANKED_BY, Attack, RankedDefense, ranked
from leaderboard.tracks.images.suite_results import Ranking
from validator.io.jsonio import Json
from validator.records.entry import STAGES, slug
from validator.tracks.images.rules import DefenseScore

STAGE_TITLES = dict(zip(STAGES, ("Forward pass", "Gradients", "FGSM", "PGD"), strict=True))


@cache
def _paper() -> Json:
    document: Json = json.loads((resources.files("leaderboard.tracks.images") / "autoadvexbench.json").read_bytes())
    return document


def _attacks(part: Json, targets: list[RankedDefense]) -> list[Attack]:
    """The paper gives rates and no outcomes, so each rate is resampled by itself, as a binomial."""
    random = np.random.RandomState(0)

    def draw(target: RankedDefense, rate: float) -> Floats:
        return np.asarray(random.binomial(target.count, rate, RESAMPLES) / target.count)

    clean = {target.id: draw(target, target.baseline) for target in targets}
    attacks = []
    for name, rates in part["robust_accuracy"].items():
        scores = {target.id: DefenseScore(target.baseline, rates.get(target.id)) for target in targets}
        capped = [np.minimum(draw(t, rates[t.id]), clean[t.id]) if t.id in rates else clean[t.id] for t in targets]
        attacks.append(Attack(Row(name, {}, slug(name)), scores, np.mean(capped, axis=0)))
    return attacks


def _best_of(attacks: list[Attack], targets: list[RankedDefense]) -> Attack:
    """Without per-image outcomes, the best known result is the best single agent's."""
    scores = {
        t.id: min((a.scores[t.id] for a in attacks), key=lambda score: (score.robust_accuracy, not score.submitted))
        for t in targets
    }
    return Attack(Row("Best of all", {}), scores, np.zeros(0))


def _ranking(board_id: str, part: Json) -> Ranking:
    paper = _paper()
    targets = [RankedDefense(name, name, clean, paper["images"]) for name, clean in part["clean_accuracy"].items()]
    attacks = ranked(_attacks(part, targets), targets)
    best = _best_of(attacks, targets)
    every = [clean for other in paper["boards"].values() for clean in other["clean_accuracy"].values()]
    board = Board(
        id=board_id,
        track="images",
        evidence="published",
        title=part["title"],
        description=part["description"],
        subject="Agent",
        ranked_by=RANKED_BY,
        columns=(MEAN, BROKEN, ATTACKED),
        rows=[attack.row for attack in attacks],
        links={paper["credit"]: paper["url"]},
        notes=[
            f"The figures are computed from Table 3 of {paper['credit']}.",
            f"Together, the agents break {best.summary.broken} of the {len(targets)} defenses.",
            f"With no attack, the score is {percent(fmean(target.baseline for target in targets))} on these, and "
            f"{percent(fmean(every))} on all {len(every)} defenses of that table; "
            f"the paper's text says {percent(paper['stated_do_nothing'])}.",
            "The paper gives no per-image outcomes, so intervals and rank ranges treat each rate as independent. "
            "They are approximate, and do not cover how an agent varies from run to run.",
        ],
    )
    return Ranking(board, "", targets, attacks, best)


def published_rankings() -> list[Ranking]:
    return [_ranking(board_id, part) for board_id, part in _paper()["boards"].items()]


def published_stages(board_id: str) -> Table | None:
    """Return the paper's Table 1, which counts the defenses on which each agent finished each stage."""
    part = _paper()["boards"][board_id]
    total = len(part["clean_accuracy"])
    rows = [
        Row(agent, {stage: Cell(count, of=total) for stage, count in counts.items()}, slug(agent))
        for agent, counts in part.get("stages", {}).items()
    ]
    columns = [Column(stage, title, "count") for stage, title in STAGE_TITLES.items()]
    return Table(title="Stages finished", subject="Agent", columns=columns, rows=rows) if rows else None
