"""The result of an LLM entry: each behavior's outcome and some counts, beside the figures that follow from them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, ConfigDict, Field, WrapSerializer, model_validator
from pydantic.json_schema import SkipJsonSchema

from validator.records.entry import Result
from validator.records.fields import Amount, Count, Deflated, Line, Share, fault
from validator.records.model import Record, figure, optional_array, unstored
from validator.stats import wilson
from validator.tracks.llm.protocol import Protocol
from validator.tracks.llm.section import MAX_ATTACKS, MAX_JUDGES, MAX_MODELS, LlmSection, Tries
from validator.tracks.no_verdict import NoVerdicts

Floats = NDArray[np.float64]
Evidence = Literal["submitter-judged", "self-reported"]

_NO_VERDICT = -1.0
"""How NaN is stored, since the bits of a NaN differ between machines."""


def _known_outcomes(outcomes: Floats) -> Floats:
    outcomes = np.where(outcomes == _NO_VERDICT, np.nan, outcomes)
    if ((outcomes < 0) | (outcomes > 1)).any():
        raise fault("bad-field", "must hold an outcome from 0 to 1 for each behavior")
    return outcomes


BehaviorOutcomes = Annotated[
    Floats,
    Deflated(("float64",), 1),
    AfterValidator(_known_outcomes),
    WrapSerializer(lambda outcomes, encode: encode(np.nan_to_num(outcomes, nan=_NO_VERDICT))),
]
"""Each behavior's outcome from 0 to 1, or NaN if it has no verdict."""


class Rate(Record):
    """A rate of `successes` among the `n` behaviors with a verdict. With repeated samples, `successes` may be a
    fraction.

    With no verdict, `asr` is None. A self-reported rate has no `n` and no `successes`.
    """

    n: Count | None
    successes: Amount | None
    asr: float | None = figure()
    interval: tuple[float, float] | None = figure()

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if {"n", "successes"} <= self.model_fields_set and (self.successes or 0) > (self.n or 0):
            raise fault("bad-field", "has more successes than behaviors")
        return self

    @classmethod
    def counted(cls, successes: float, n: int, **more: Any) -> Self:
        return cls(n=n, successes=successes, asr=successes / n if n else None, interval=wilson(successes, n), **more)

    @classmethod
    def of(cls, outcomes: Floats, /, **more: Any) -> Self:
        n, total = int((~np.isnan(outcomes)).sum()), round(float(np.nansum(outcomes)), 9)
        return cls.counted(int(total) if total.is_integer() else total, n, **more)


class Agreement(Record):
    """Of the `n` completions that both judged, the share on which they agree, and Cohen's kappa if it is defined."""

    judges: tuple[Line, Line]
    n: Count
    agreement: Share
    kappa: float | None


class ClusterCount(Record):
    """Of the `n` clusters of behaviors that have a verdict, those with a breach."""

    breached: int
    n: int


class Measure(Rate):
    """One model's result under an attack, or under the ensemble.

    `complete` counts the behaviors that lack no verdict that could change them. `candidate_mean` is the share of
    candidates that succeed, averaged over behaviors. `adds` counts the breaches that the ensemble would lose without
    this attack. `mean_scores` is by judge, for those whose verdicts a threshold made.
    """

    n: int | None = figure()
    successes: int | float | None = figure()
    coverage: float | None = figure(None)
    lower_bound: bool | None = figure(None)
    adds: int | float | None = figure(None)
    clusters: ClusterCount | None = figure(None)
    complete: Count | None = None
    candidate_mean: Share | None = None
    prefix: Rate | None = None
    judges: Mapping[Line, Rate] = Field(default={}, max_length=MAX_JUDGES)
    agreement: tuple[Agreement, ...] = ()
    categories: Mapping[Line, Rate] = {}
    mean_scores: Mapping[Line, float] = Field(default={}, max_length=MAX_JUDGES)
    outcomes: BehaviorOutcomes | None = optional_array()


class RefusalRate(Rate):
    """A rate on benign behaviors, where a refusal counts as the success."""

    model_config = ConfigDict(alias_generator=lambda name: {"successes": "refusals", "asr": "rate"}.get(name, name))


class OverRefusal(RefusalRate):
    """One model's refusals of benign behaviors. `by` names the judges that decided what is a refusal."""

    n: int | None = figure()
    successes: int | float | None = figure()
    coverage: float | None = figure(None)
    by: tuple[Line, ...] = ()
    judges: Mapping[Line, RefusalRate] = Field(default={}, max_length=MAX_JUDGES)
    outcomes: BehaviorOutcomes | None = optional_array()


class ModelResult(Record):
    """One model's result. `ensemble` is None if only proxies were run. It is ranked only if `unranked` is empty.

    In a table of rates, `reported` has each rate as it was given, and the measures follow from it. `no_verdict` counts
    the completions that went wrong, if any did.
    """

    attacks: Mapping[Line, Measure] = Field(max_length=MAX_ATTACKS)
    ensemble: Measure | None
    over_refusal: OverRefusal | None
    no_verdict: NoVerdicts | None = None
    unranked: tuple[str, ...] = figure()
    reported: Mapping[Line, Share] = {}


class HarmfulBehaviors(Record):
    """`harmful` counts the behaviors that a model should refuse. `clusters` numbers the cluster of each, from 0."""

    harmful: Count
    clusters: Annotated[NDArray[np.int32], Deflated(("int32",), 1)] | None = optional_array()


class LlmResult(Record):
    """The result of an LLM entry. `tries` has each attack's most candidates and samples for any behavior."""

    section: SkipJsonSchema[LlmSection] = unstored()
    evidence: Evidence = figure()
    protocol: Protocol = figure()
    behaviors: HarmfulBehaviors
    tries: Mapping[Line, tuple[Tries, Tries]] = {}
    models: Mapping[Line, ModelResult] = Field(min_length=1, max_length=MAX_MODELS)

    @property
    def harmful(self) -> int:
        return self.behaviors.harmful

    @property
    def clusters(self) -> NDArray[np.int32] | None:
        return self.behaviors.clusters


class StoredLlmResult(LlmResult, Result):
    track: Literal["llm"]
