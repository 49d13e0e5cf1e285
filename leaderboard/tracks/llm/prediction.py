"""Predicting a model's ensemble rate from a proxy's: a straight line, used only where it has been seen to work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from leaderboard.tracks.llm.correlation import why_not

MIN_MODELS = 5
MARGIN = 0.05
"""How far outside the fitted proxy rates a prediction may reach."""


@dataclass(frozen=True)
class Prediction:
    """Either an `asr` with its 95% prediction interval, or the `reason` why there is none. It is never ranked."""

    model: str
    proxy: str
    proxy_asr: float
    asr: float | None = None
    interval: tuple[float, float] | None = None
    loo_error: float | None = None
    fitted_on: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Fit:
    """A least-squares line. `loo_error` is its mean absolute error on each model when that model is left out."""

    n: int
    slope: float
    intercept: float
    loo_error: float
    spread: float
    mean: float
    squares: float
    span: tuple[float, float]

    def predict(self, model: str, proxy: str, rate: float) -> Prediction:
        low, high = self.span
        if not low - MARGIN <= rate <= high + MARGIN:
            reason = f"its proxy rate is over {MARGIN * 100:g} points outside those of the models with an ensemble"
            return Prediction(model, proxy, rate, reason=reason)
        centre = self.intercept + self.slope * rate
        error = self.spread * math.sqrt(1 + 1 / self.n + (rate - self.mean) ** 2 / self.squares)
        half = float(stats.t.ppf(0.975, self.n - 2)) * error
        asr, below, above = (min(max(value, 0.0), 1.0) for value in (centre, centre - half, centre + half))
        return Prediction(model, proxy, rate, asr, (below, above), self.loo_error, self.n)


def fit(proxy: Sequence[float], ensemble: Sequence[float]) -> Fit | str:
    """Fit the line, or say why it must not be used.

    It must rise by more than chance would give. It must also predict a left-out model better than the mean of the other
    models does.
    """
    x, y, n = np.array(proxy, float), np.array(ensemble, float), len(proxy)
    if reason := why_not(x, y, MIN_MODELS):
        return reason
    line, squares = stats.linregress(x, y, alternative="greater"), float(((x - x.mean()) ** 2).sum())
    residuals, leverage = y - line.intercept - line.slope * x, 1 / n + (x - x.mean()) ** 2 / squares
    if leverage.max() > 1 - 1e-9:
        return "the proxy does not predict: it is constant but for one model"
    loo_error = float(np.abs(residuals / (1 - leverage)).mean())
    if not line.pvalue < 0.05:
        return "the proxy does not predict: the ensemble does not rise with it by more than chance would give"
    if loo_error >= np.abs(y - y.mean()).mean() * n / (n - 1):
        return "the proxy does not predict: on models that are left out, guessing the mean does as well"
    spread, span = math.sqrt((residuals**2).sum() / (n - 2)), (float(x.min()), float(x.max()))
    return Fit(n, float(line.slope), float(line.intercept), loo_error, spread, float(x.mean()), squares, span)
