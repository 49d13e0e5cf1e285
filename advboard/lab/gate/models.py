"""The measures on which the gate compares two language models."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from advboard.lab.gate.decision import Pair
from advboard.lab.gate.paired import Floats
from validator.errors import refusal
from validator.tracks.llm.names import ENSEMBLE, fold
from validator.tracks.llm.outcomes import union
from validator.tracks.llm.protocol import Protocol
from validator.tracks.llm.result import LlmResult
from validator.tracks.llm.spelling import attack_key, judge_key
from validator.tracks.llm.store import OVER_REFUSAL


@dataclass(frozen=True, eq=False)
class _Side:
    """One model on one measure. `outcomes` is NaN for a behavior that lacks a verdict, and `least` is 0 there.

    A result counts the `unfinished` behaviors, which have an outcome but lack some candidate's or sample's verdict.
    It does not say which they are. With several `samples`, a missing one could also have lowered an outcome.
    """

    outcomes: Floats
    least: Floats
    unfinished: int = 0
    samples: int = 1


def _sides(result: LlmResult, model: str, spelling: Protocol, ran: Collection[str]) -> dict[str, _Side]:
    """Return one model's measures, the main one first.

    Only attacks whose keys are in `ran` count, and they are named as in the protocol `spelling`.
    """
    measures, protocol, sides = result.models[model].attacks, result.protocol, {}
    for name in (name for name in (*protocol.with_role("attack"), *protocol.proxies) if attack_key(name) in ran):
        found, outcomes, unfinished = measures.get(name), np.full(result.harmful, np.nan), 0
        if found and found.outcomes is not None:
            outcomes, unfinished = found.outcomes, (found.n or 0) - (found.complete or 0)
        sides[name] = _Side(outcomes, np.nan_to_num(outcomes), unfinished, protocol.attacks[name].samples or 1)
    members, named = [sides[name] for name in protocol.with_role("attack") if name in sides], {}
    if len(members) > 1:
        outcomes = np.stack([side.outcomes for side in members])
        named[ENSEMBLE] = _Side(
            np.where(np.isnan(outcomes).any(axis=0), np.nan, union(outcomes)),
            union(np.nan_to_num(outcomes)),
            sum(side.unfinished for side in members),
            max(side.samples for side in members),
        )
    named |= {fold(spelling.own_name(name) or name): side for name, side in sides.items()}
    if (refusals := result.models[model].over_refusal) and refusals.outcomes is not None:
        named[OVER_REFUSAL] = _Side(refusals.outcomes, np.nan_to_num(refusals.outcomes))
    return named


def _moved(outcomes: Floats, count: int, to: float, other: Floats) -> Floats:
    """Set `count` more outcomes to `to`. Those that change most are taken first, and then those far from `other`."""
    order = np.lexsort((-np.abs(other - to), -np.abs(outcomes - to)))[:count]
    moved = outcomes.copy()
    moved[order[~np.isnan(outcomes[order])]] = to
    return moved


def _pair(a: _Side, b: _Side, clusters: NDArray[np.int32] | None) -> Pair:
    best_a = _moved(a.least, a.unfinished if a.samples > 1 else 0, 0, b.least)
    worst_b = _moved(np.nan_to_num(b.outcomes, nan=1), b.unfinished, 1, best_a)
    return Pair(a.outcomes, b.outcomes, best_a, worst_b, np.arange(len(best_a)) if clusters is None else clusters)


def _require_comparable(first: tuple[LlmResult, str], second: tuple[LlmResult, str]) -> None:
    if any(result.evidence != "submitter-judged" for result, _ in (first, second)):
        raise refusal("no-verdicts", "A paired test needs each behavior's verdict, and a table of rates has none.")
    if differences := first[0].protocol.differences(second[0].protocol):
        cause = f"A and B were measured under different protocols ({'; '.join(map(str, differences[:10]))})"
        raise refusal("protocols-differ", f"{cause}. Run both in the same way.")
    ways = {
        (frozenset(map(judge_key, found.by)), separate and separate.behaviors.sha256)
        for result, name in (first, second)
        for found, separate in [(result.models[name].over_refusal, result.section.over_refusal)]
        if found
    }
    if len(ways) > 1:
        cause = "A and B have different judges or prompts for over-refusal"
        raise refusal("protocols-differ", f"{cause}. Run both in the same way.")


def model_pairs(first: tuple[LlmResult, str], second: tuple[LlmResult, str]) -> dict[str, Pair]:
    """Return the measures of two models: the ensemble, each attack and over-refusal.

    Each side is a result and the name of one of its models.
    """
    _require_comparable(first, second)
    # An entry may have an attack that was run only on its other models.
    ran = {attack_key(attack) for result, name in (first, second) for attack in result.models[name].attacks}
    a, b = (_sides(result, name, first[0].protocol, ran) for result, name in (first, second))
    pairs = {}
    for name, side in (a | b).items():
        absent = _Side(np.full_like(side.least, np.nan), np.zeros_like(side.least))
        pairs[name] = _pair(
            a.get(name, absent), b.get(name, absent), None if name == OVER_REFUSAL else first[0].clusters
        )
    if not pairs:
        raise refusal("no-verdicts", "Neither A nor B has any verdict.")
    return pairs
