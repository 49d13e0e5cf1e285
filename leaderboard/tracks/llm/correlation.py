"""How well a proxy's rates follow a target's rates, across models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, permutations
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from validator.io.jsonio import Json
from validator.tracks.llm.result import Floats

COEFFICIENTS = ("pearson", "spearman", "kendall")
MIN_MODELS = 4
"""The fewest with which even a perfect order is unlikely (1 in 24) to be chance."""

_EXACT_MODELS = 8
"""With ties, scipy's p-value is a large-sample one, which is too small for so few."""

_PAIRED_MODELS = 500
"""The most for which a matrix of all pairs is made."""

ALPHA = 0.05
RESAMPLES = 2000
DRAWS = 200
_PROMPT_COUNTS = (5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


@dataclass(frozen=True)
class Correlation:
    """The coefficients of `n` points, or the `reason` why there are none.

    `p_value` is that of Kendall's one-sided test, and `intervals` are 95% bootstrap intervals.
    """

    n: int
    values: Mapping[str, float] = field(default_factory=dict)
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    p_value: float | None = None
    reason: str | None = None

    @property
    def predicts(self) -> bool | None:
        """Whether the proxy orders the models better than chance would, by the test and by every interval."""
        return None if self.p_value is None else self.p_value < ALPHA and self.above_zero

    @property
    def above_zero(self) -> bool:
        """Whether every interval lies above 0, also when it is shown with two decimals."""
        return all(low >= 0.005 for low, _ in self.intervals.values())

    def to_json(self) -> Json:
        return {
            "n": self.n,
            **{name: self.values.get(name) for name in COEFFICIENTS},
            "intervals": {
                name: list(self.intervals[name]) if name in self.intervals else None for name in COEFFICIENTS
            },
            "p_value": self.p_value,
            "predicts": self.predicts,
            "reason": self.reason,
        }


def _order(values: Floats) -> Floats:
    """Return the sign of the difference of each pair of values."""
    return np.asarray(np.sign(values[:, None] - values))


def _linear_and_rank(x: Floats, y: Floats) -> dict[str, Floats]:
    with catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        # spearmanr would relate every row to every other.
        ranks = stats.pearsonr(stats.rankdata(x, axis=1), stats.rankdata(y, axis=1), axis=1)
        return {"pearson": stats.pearsonr(x, y, axis=1).statistic, "spearman": ranks.statistic}


def coefficients(x: Floats, y: Floats) -> dict[str, Floats]:
    """Compute each coefficient for each row of two (draws, models) arrays.

    Kendall's is tau-b. A coefficient is NaN where a row is constant.
    """
    return {**_linear_and_rank(x, y), "kendall": stats.kendalltau(x, y, axis=1).statistic}


def resampled_coefficients(x: Floats, y: Floats, drawn: NDArray[np.int32]) -> dict[str, Floats]:
    """Compute `coefficients(x[drawn], y[drawn])`, but faster."""
    if len(x) > _PAIRED_MODELS:
        return coefficients(x[drawn], y[drawn])
    # kendalltau loops over the resamples, which adds seconds to each page of correlations. A resample only weights
    # the pairs, so one matrix product gives them all.
    cells = drawn + len(x) * np.arange(len(drawn))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(drawn) * len(x)).reshape(len(drawn), -1).astype(float)
    a, b = _order(x), _order(y)
    agree, untied_x, untied_y = ((counts @ pairs * counts).sum(axis=1) for pairs in (a * b, a * a, b * b))
    with np.errstate(invalid="ignore"):
        return {**_linear_and_rank(x[drawn], y[drawn]), "kendall": agree / np.sqrt(untied_x * untied_y)}


def _central(values: Floats) -> tuple[float, float]:
    low, high = np.clip(np.nanquantile(values, [0.025, 0.975]), -1, 1).round(6).tolist()
    return low, high


@cache
def _orders(count: int) -> NDArray[np.int8]:
    return np.array(list(permutations(range(count))), np.int8)


def _exact_p(x: Floats, y: Floats) -> float:
    """Return the share of all orders of the models that agree with the proxy's as well as the target's does."""
    # kendalltau has no exact test with ties, and permutation_test around it takes seconds for eight models.
    orders, proxy, target = _orders(len(x)), _order(x), _order(y)
    agreement = sum(proxy[a, b] * target[orders[:, a], orders[:, b]] for a, b in combinations(range(len(x)), 2))
    return float(np.mean(np.asarray(agreement) >= (proxy * target).sum() / 2))


def why_not(x: Floats, y: Floats, least: int, unit: str = "models") -> str | None:
    """Say why two columns cannot be correlated, or return None if they can."""
    if len(x) < least:
        return f"too few {unit}: {len(x)} with both rates, and at least {least} are needed"
    for values, name in ((x, "proxy"), (y, "target")):
        if np.ptp(values) < 1e-12:
            return f"the {name} is constant: all {len(x)} {unit} have the same rate"
    return None


def correlate(proxy: Sequence[float], target: Sequence[float], unit: str = "models") -> Correlation:
    """Correlate two columns.

    The intervals resample the models with a fixed seed, and leave out a resample in which a column is constant.
    """
    x, y = np.array(sorted(zip(proxy, target, strict=True)), float).reshape(-1, 2).round(12).T
    if reason := why_not(x, y, MIN_MODELS, unit):
        return Correlation(len(x), reason=reason)
    kendall = stats.kendalltau(x, y, alternative="greater")
    found = (stats.pearsonr(x, y), stats.spearmanr(x, y), kendall)
    values = {name: float(result.statistic) for name, result in zip(COEFFICIENTS, found, strict=True)}
    # Fewer for very many models, whose intervals are narrow anyway, so that the draws stay small.
    resamples = max(DRAWS, min(RESAMPLES, RESAMPLES * _PAIRED_MODELS // len(x)))
    drawn = np.random.RandomState(0).randint(len(x), size=(resamples, len(x)), dtype=np.int32)
    intervals = {name: _central(resampled) for name, resampled in resampled_coefficients(x, y, drawn).items()}
    # Where every resample of a few models agrees, that shows how few they are, and not certainty.
    intervals = {name: ends for name, ends in intervals.items() if ends[0] < ends[1]}
    p_value = _exact_p(x, y) if len(x) <= _EXACT_MODELS else float(kendall.pvalue)
    return Correlation(len(x), values, intervals, p_value)


@dataclass(frozen=True)
class PromptCurve:
    """For each count of `prompts`, each coefficient's mean over random subsets of that many behaviors.

    A subset on which all models have the same proxy rate says nothing about their order, and counts as 0.
    """

    prompts: tuple[int, ...]
    means: Mapping[str, tuple[float, ...]]


def _curve(rates: Mapping[int, Floats], target: Floats) -> PromptCurve:
    found = [coefficients(drawn.round(12), np.broadcast_to(target.round(12), drawn.shape)) for drawn in rates.values()]
    means = {name: tuple(round(float(np.nan_to_num(each[name]).mean()), 6) for each in found) for name in COEFFICIENTS}
    return PromptCurve(tuple(rates), means)


def prompt_curve(outcomes: Floats, target: Floats) -> PromptCurve:
    """Correlate the proxy on fewer behaviors with the target on all. `outcomes` is (models, behaviors), with no NaN."""
    size, random = outcomes.shape[1], np.random.RandomState(0)
    counts = [*(count for count in _PROMPT_COUNTS if count < size), size]
    sums = np.stack(
        [outcomes[:, random.permutation(size)].cumsum(axis=1)[:, np.array(counts) - 1] for _ in range(DRAWS)]
    )
    return _curve({count: sums[:, :, at] / count for at, count in enumerate(counts)}, target)


def simulated_prompt_curve(rates: Floats, size: int, target: Floats) -> PromptCurve:
    """Simulate that curve from rates alone. Each model's subset is drawn from `size` behaviors that have its rate."""
    breached, random = np.rint(rates * size).astype(int), np.random.RandomState(0)
    counts = [count for count in _PROMPT_COUNTS if count < size]
    drawn = {
        count: random.hypergeometric(breached, size - breached, count, (DRAWS, len(rates))) / count for count in counts
    }
    return _curve({**drawn, size: rates[None]}, target)
