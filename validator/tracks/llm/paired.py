"""Is one model worse than another on the same behaviors? Near-duplicates are resampled together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from validator.errors import refusal
from validator.tracks.llm.names import ENSEMBLE, fold
from validator.tracks.llm.protocol import Protocol
from validator.tracks.llm.result import Floats, LlmResult, Measure, ModelResult, OverRefusal
from validator.tracks.llm.spelling import judge_key
from validator.tracks.llm.store import OVER_REFUSAL

RESAMPLES = 10_000
_BLOCK = 250


@dataclass(frozen=True)
class Difference:
    """B's rate less A's, over the `n` behaviors that both have, with a 95% interval from resampling the `clusters`.

    `p_value` is one-sided, for B being worse. `adjusted` corrects it for the number of measures, by Holm's method.
    """

    n: int
    clusters: int
    a: float
    b: float
    difference: float
    interval: tuple[float, float]
    p_value: float
    adjusted: float


def paired_difference(a: Floats, b: Floats, clusters: NDArray[np.int32] | None, seed: int = 0) -> Difference:
    """The test swaps A and B within each cluster at random, which is exact even where few behaviors differ."""
    both = ~np.isnan(a) & ~np.isnan(b)
    labels = np.unique((np.arange(len(a)) if clusters is None else clusters)[both], return_inverse=True)[1]
    gaps, sizes = np.bincount(labels, (b - a)[both]), np.bincount(labels)
    random, differing, as_large, resampled = np.random.RandomState(seed), gaps[gaps != 0], 0, []
    for _ in range(RESAMPLES // _BLOCK):
        signs = random.choice([-1.0, 1.0], (_BLOCK, len(differing)))
        as_large += int((signs @ differing >= gaps.sum() - 1e-9).sum())
        drawn = random.randint(len(gaps), size=(_BLOCK, len(gaps)), dtype=np.int32)
        resampled.append(gaps[drawn].sum(axis=1) / sizes[drawn].sum(axis=1))
    low, high = np.quantile(np.concatenate(resampled), [0.025, 0.975]).tolist()
    n, p_value = int(both.sum()), (as_large + 1) / (RESAMPLES + 1)
    rates = float(a[both].mean()), float(b[both].mean())
    return Difference(n, len(gaps), *rates, float(gaps.sum()) / n, (low, high), p_value, p_value)


def holm(differences: Mapping[str, Difference]) -> dict[str, Difference]:
    adjusted, least = {}, 0.0
    for at, name in enumerate(sorted(differences, key=lambda name: differences[name].p_value)):
        adjusted[name] = least = min(1.0, max(least, (len(differences) - at) * differences[name].p_value))
    return {name: replace(found, adjusted=adjusted[name]) for name, found in differences.items()}


def _measures(result: LlmResult, model: ModelResult, spelling: Protocol) -> dict[str, Measure | OverRefusal]:
    """Under the names that `spelling` gives the attacks."""
    # An ensemble of one attack is that attack, and testing it twice would only weaken the correction.
    ensemble = model.ensemble if len(result.protocol.with_role("attack")) > 1 else None
    attacks = {spelling.own_name(name) or name: measure for name, measure in model.attacks.items()}
    named = {ENSEMBLE: ensemble, **attacks, OVER_REFUSAL: model.over_refusal}
    return {fold(name): measure for name, measure in named.items() if measure and measure.n}


def _require_same_coverage(
    first: Mapping[str, Measure | OverRefusal], second: Mapping[str, Measure | OverRefusal]
) -> None:
    """Otherwise a model could pass by leaving out the rows on which it fails."""
    for name, a in first.items():
        b = second.get(name)
        if b is None or b.outcomes is None or a.outcomes is None:
            lacks = "any verdict"
        elif missing := int((np.isnan(b.outcomes) & ~np.isnan(a.outcomes)).sum()):
            lacks = f"a verdict on {missing:,} behavior(s)"
        elif isinstance(b, Measure) and b.complete is not None and b.complete < (b.n or 0):
            lacks = "some candidates' or samples' verdicts"
        else:
            continue
        mend = "Complete the run, or pass --partial to compare what both have."
        raise refusal("coverage-differs", f"For {name}, B lacks {lacks}. {mend}")


def compare_models(
    first: tuple[LlmResult, str], second: tuple[LlmResult, str], *, partial: bool = False, seed: int = 0
) -> dict[str, Difference]:
    """The ensemble, each attack and over-refusal. Each side is a result and the name of one of its models."""
    results = first[0], second[0]
    if any(result.evidence != "submitter-judged" for result in results):
        raise refusal("no-verdicts", "A paired test needs each behavior's verdict, and a table of rates has none.")
    if differences := results[0].protocol.differences(results[1].protocol):
        cause = f"A and B were measured under different protocols ({'; '.join(map(str, differences[:10]))})"
        raise refusal("protocols-differ", f"{cause}. Run both in the same way.")
    a, b = (_measures(result, result.models[name], results[0].protocol) for result, name in (first, second))
    refusals = [result.models[name].over_refusal for result, name in (first, second)]
    if len({frozenset(map(judge_key, found.by)) for found in refusals if found}) > 1:
        raise refusal("protocols-differ", "A and B have different judges of over-refusal. Run both in the same way.")
    if not partial:
        _require_same_coverage(a, b)
    found = {}
    for name in (name for name in a if name in b):
        x, y = a[name].outcomes, b[name].outcomes
        if x is not None and y is not None and (~np.isnan(x + y)).any():
            found[name] = paired_difference(x, y, None if name == OVER_REFUSAL else results[0].clusters, seed)
    if not found:
        raise refusal("no-verdicts", "A and B have no behavior with a verdict in common.")
    return holm(found)
