"""Derive every figure of an LLM result from its observations, both when it is scored and when it is read."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np

from validator.errors import refusal
from validator.tracks.llm.measures import added, coverage_gaps, measure_of
from validator.tracks.llm.outcomes import union
from validator.tracks.llm.protocol import Protocol, verdict_protocol
from validator.tracks.llm.reported import score_rates
from validator.tracks.llm.result import Floats, LlmResult, Measure, ModelResult, OverRefusal, Rate
from validator.tracks.llm.section import LlmSection
from validator.tracks.llm.store import OVER_REFUSAL

_Rate = TypeVar("_Rate", bound=Rate)


def _rate(counts: _Rate) -> _Rate:
    return counts.counted(counts.successes or 0, counts.n or 0)


def _rates(counts: Mapping[str, _Rate]) -> dict[str, _Rate]:
    return {name: _rate(each) for name, each in counts.items()}


def _measure(observed: Measure, outcomes: Floats, result: LlmResult, **figures: float | None) -> Measure:
    return measure_of(
        outcomes,
        result.clusters,
        complete=observed.complete,
        candidate_mean=observed.candidate_mean,
        prefix=observed.prefix and _rate(observed.prefix),
        judges=_rates(observed.judges),
        agreement=observed.agreement,
        categories=_rates(observed.categories),
        mean_scores=observed.mean_scores,
        **figures,
    )


def _over_refusal(observed: OverRefusal | None) -> OverRefusal | None:
    if observed is None or (outcomes := observed.outcomes) is None:
        return None
    coverage = float((~np.isnan(outcomes)).mean())
    return OverRefusal.of(
        outcomes, coverage=coverage, by=observed.by, judges=_rates(observed.judges), outcomes=outcomes
    )


def _judged_model(observed: ModelResult, protocol: Protocol, result: LlmResult) -> ModelResult:
    outcomes = {name: each.outcomes for name, each in observed.attacks.items() if each.outcomes is not None}
    members = [name for name in protocol.with_role("attack") if name in outcomes]
    breached = np.array([outcomes[name] for name in members])
    adds = {name: added(breached, at) for at, name in enumerate(members)}
    attacks = {name: _measure(observed.attacks[name], outcomes[name], result, adds=adds.get(name)) for name in outcomes}
    ensemble = None
    if members and observed.ensemble:
        ensemble = _measure(observed.ensemble, union(breached), result, lower_bound=False)
    return ModelResult(
        attacks=attacks,
        ensemble=ensemble,
        over_refusal=_over_refusal(observed.over_refusal),
        no_verdict=observed.no_verdict,
        unranked=(*protocol.gaps(), *coverage_gaps(attacks, list(protocol.attacks), result.harmful)),
    )


def derive(observed: LlmResult, section: LlmSection) -> LlmResult:
    """Return the result with all its figures."""
    if section.table == "verdicts":
        protocol = verdict_protocol(section, [observed.tries[name] for name in section.attacks])
        models = {name: _judged_model(model, protocol, observed) for name, model in observed.models.items()}
        return observed.replace(section=section, evidence="submitter-judged", protocol=protocol, models=models)
    scored = score_rates(section, {name: model.reported for name, model in observed.models.items()}, observed.harmful)
    models = dict(scored.models)
    for name, model in observed.models.items():
        if judged := _over_refusal(model.over_refusal):
            models[name] = models[name].replace(over_refusal=judged)
    return observed.replace(section=section, evidence="self-reported", protocol=scored.protocol, models=models)


def _model_misfits(model: ModelResult, section: LlmSection, size: int) -> Iterator[str]:
    if section.table == "verdicts":
        for name, measure in model.attacks.items():
            if name not in section.attacks or measure.outcomes is None or len(measure.outcomes) != size:
                yield f"attacks.{name}"
        if not model.ensemble and any(section.attacks[name].role == "attack" for name in model.attacks):
            yield "ensemble"
    elif not model.reported.keys() <= {*section.attacks, OVER_REFUSAL}:
        yield "reported"
    if (refusals := model.over_refusal) and refusals.outcomes is not None and np.isnan(refusals.outcomes).all():
        yield "over_refusal"


def _misfits(observed: LlmResult, section: LlmSection) -> Iterator[str]:
    """Yield the observations that cannot belong to this entry.

    Take only the first: each test relies on earlier ones.
    """
    size, clusters = observed.harmful, observed.clusters
    if size > section.behaviors.size or (clusters is not None and len(clusters) != size):
        yield "behaviors"
    if section.table == "verdicts" and observed.tries.keys() != section.attacks.keys():
        yield "tries"
    if observed.models.keys() != section.models.keys():
        yield "models"
    for name, model in observed.models.items():
        yield from (f"models.{name}.{part}" for part in _model_misfits(model, section, size))


def read_llm_result(stored: LlmResult, section: LlmSection, name: str) -> LlmResult:
    """Return a stored result with its figures, or refuse it if its observations do not fit the entry."""
    if part := next(_misfits(stored, section), None):
        raise refusal("bad-result", f"{name}: {part} does not fit the entry's manifest. Score the entry again.")
    return derive(stored, section)
