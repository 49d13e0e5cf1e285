"""Do the proxies predict the target? One protocol's models, and the ways to group them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from leaderboard.tracks.llm.correlation import Correlation, PromptCurve, correlate, prompt_curve, simulated_prompt_curve
from leaderboard.tracks.llm.groups import Entrant, Group, Origin
from leaderboard.tracks.llm.prediction import Fit, Prediction, fit
from validator.tracks.llm.names import fold
from validator.tracks.llm.result import Floats, Measure

LOWER_BOUND = "the target is only a lower bound on the ensemble, and no prediction is fitted to one"


@dataclass(frozen=True, eq=False)
class Point:
    """One model. `proxies` holds its rates, and `outcomes` the verdicts behind them, if there are any."""

    model: str
    proxies: Mapping[str, float]
    target: float | None
    family: str | None = None
    base: str | None = None
    step: int | None = None
    outcomes: Mapping[str, Floats] = field(default_factory=dict)
    source: Origin = field(default_factory=Origin)

    @property
    def identity(self) -> Hashable:
        return fold(self.model), self.step


@dataclass(frozen=True, eq=False)
class Study:
    """The models on which the `proxies` are compared with a target.

    `target` is the target's title. If `no_fit` is given, it says why nothing may be predicted from this study.

    `size` is the number of behaviors behind each rate, if it is known. `unit` is what a point stands for. The `points`
    are in the order of their entries' acceptance, and several teams may have one for the same model.
    """

    points: Sequence[Point]
    proxies: Sequence[str]
    target: str
    lower_bound: bool = False
    no_fit: str | None = None
    size: int | None = None
    unit: str = "models"

    @cached_property
    def _by_model(self) -> list[list[Point]]:
        found: dict[Hashable, list[Point]] = {}
        for point in (point for point in self.points if point.target is not None):
            found.setdefault(point.identity, []).append(point)
        return list(found.values())

    @property
    def repeated(self) -> list[list[Point]]:
        """The points of each model that several teams entered. The first is used, so no later entry can replace it."""
        return [same for same in self._by_model if len(same) > 1]

    def pairs(self, proxy: str) -> tuple[list[Point], list[float], list[float]]:
        """Return the models that have both rates, their rates under the proxy, and their rates under the target."""
        both = [same[0] for same in self._by_model if proxy in same[0].proxies]
        return both, [point.proxies[proxy] for point in both], [point.target or 0.0 for point in both]

    @cached_property
    def correlations(self) -> dict[str, Correlation]:
        return {proxy: correlate(*self.pairs(proxy)[1:], self.unit) for proxy in self.proxies}

    def _split(self, by: Callable[[Point], str | None]) -> dict[tuple[str, Hashable], list[Point]]:
        """Group the points by a name and by their team, the earliest first."""
        found: dict[tuple[str, Hashable], list[Point]] = {}
        for point in self.points:
            if (name := by(point)) and point.target is not None:
                found.setdefault((name, point.source.owner), []).append(point)
        return found

    def _parts(self, split: Mapping[tuple[str, Hashable], list[Point]], unit: str) -> dict[str, "Study"]:
        """Make a study of each group, the largest first.

        If several teams use one name, each title also names the team.
        """
        teams, found = Counter(name for name, _ in split), {}
        for (name, _), points in split.items():
            source = points[0].source
            title = name if teams[name] == 1 else f"{name} ({source.team or source.name})"
            while title in found:
                title += f" ({source.id})"
            found[title] = replace(self, points=points, unit=unit)
        return dict(sorted(found.items(), key=lambda item: (-len(item[1].points), item[0])))

    @cached_property
    def families(self) -> dict[str, "Study"]:
        """A study of each family, by its name. Each holds the rows of one team."""
        return self._parts(self._split(lambda point: point.family), self.unit)

    @cached_property
    def across_families(self) -> "Study":
        """A study with one point for each family, at its mean rates, so that a large family counts only once."""
        points = []
        for (name, _), own in self._split(lambda point: point.family).items():
            shared = [proxy for proxy in self.proxies if all(proxy in point.proxies for point in own)]
            means = {proxy: fmean(point.proxies[proxy] for point in own) for proxy in shared}
            points.append(Point(name, means, fmean(point.target or 0.0 for point in own), source=own[0].source))
        return replace(self, points=points, unit="families")

    @cached_property
    def checkpoints(self) -> dict[str, "Study"]:
        """A study of each team's checkpoints of one base model or family, by step.

        The team's own row for the base model comes first.
        """
        runs = self._split(lambda point: None if point.step is None else point.base or point.family or "training")
        models = {(fold(point.model), point.source.owner): point for point in reversed(self.points)}
        for (name, owner), points in runs.items():
            points.sort(key=lambda point: point.step or 0)
            if (start := models.get((fold(name), owner))) and start not in points:
                points.insert(0, replace(start, step=0))
        return self._parts(runs, "checkpoints")

    @property
    def simulated(self) -> bool:
        """Whether the prompt curves are simulated from rates, because there are no verdicts."""
        return not any(point.outcomes for point in self.points)

    @cached_property
    def prompt_curves(self) -> dict[str, PromptCurve]:
        found = {}
        for proxy in (proxy for proxy in self.proxies if not self.correlations[proxy].reason):
            points, rates, target = self.pairs(proxy)
            if not self.simulated:
                found[proxy] = prompt_curve(np.stack([point.outcomes[proxy] for point in points]), np.array(target))
            elif self.size:
                found[proxy] = simulated_prompt_curve(np.array(rates), self.size, np.array(target))
        return found

    @cached_property
    def fits(self) -> dict[str, Fit | str]:
        return {proxy: self.no_fit or fit(*self.pairs(proxy)[1:]) for proxy in self.proxies}

    def predict(self, point: Point) -> Prediction:
        """Predict from the proxy that has the least leave-one-out error, among those that give a number."""
        found = [
            Prediction(point.model, proxy, rate, reason=line)
            if isinstance(line, str)
            else line.predict(point.model, proxy, rate)
            for proxy, rate in point.proxies.items()
            for line in [self.fits[proxy]]
        ]
        return min(found, key=lambda prediction: 2 if prediction.loo_error is None else prediction.loo_error)

    @cached_property
    def predictions(self) -> list[tuple[Point, Prediction]]:
        """Each model that has only proxy rates, with its prediction."""
        return [(point, self.predict(point)) for point in self.points if point.target is None and point.proxies]


def _judged(targets: Iterable[Measure | None]) -> NDArray[np.bool_] | None:
    """Mark the behaviors on which any of the targets has a verdict. Only models that cover them all are used."""
    outcomes = [target.outcomes for target in targets if target]
    known = [~np.isnan(each) for each in outcomes if each is not None]
    if not known:
        return None
    return found if (found := np.asarray(np.any(known, axis=0))).any() else ~found


def _point(
    entrant: Entrant, proxies: Iterable[str], target: Measure | None, behaviors: NDArray[np.bool_] | None
) -> Point:
    def rate(measure: Measure | None) -> tuple[float, Floats | None] | None:
        if measure is None or measure.asr is None:
            return None
        if measure.outcomes is None or behaviors is None:
            return measure.asr, None
        outcomes = measure.outcomes[behaviors]
        return None if np.isnan(outcomes).any() or measure.complete != measure.n else (float(outcomes.mean()), outcomes)

    found = {proxy: known for proxy in proxies if (known := rate(entrant.attack(proxy)))}
    aim, details = rate(target), entrant.details
    # A model with part of an ensemble is neither fitted to nor predicted.
    rates = {} if target and not aim else {proxy: asr for proxy, (asr, _) in found.items()}
    outcomes = {proxy: each for proxy, (_, each) in found.items() if each is not None}
    return Point(
        entrant.model,
        rates,
        aim and aim[0],
        details.family,
        details.base,
        details.step,
        outcomes,
        entrant.source,
    )


def proxy_ids(group: Group) -> list[str]:
    return [group.protocol.attack_id(proxy) for proxy in group.protocol.proxies]


def study_of(
    group: Group, others: Sequence[Group] = (), *, proxies: Sequence[str] = (), attack: str | None = None
) -> Study:
    """Compare a group's proxies with its ensemble, or with one `attack`. Each model of a team counts once.

    Models of the `others` that have only proxy results are added to be predicted, if a proxy was run in the same way.
    """
    targets = {entrant: entrant.attack(attack) if attack else entrant.result.ensemble for entrant in group.entrants}
    proxies, behaviors = proxies or group.protocol.proxies, _judged(targets.values())
    points = [_point(entrant, proxies, aim, behaviors) for entrant, aim in targets.items()]
    wanted = {group.protocol.attack_id(own): proxy for proxy in proxies if (own := group.protocol.own_name(proxy))}
    for other in others if group.stated else ():
        if other is not group and other.stated and not other.named and other.evidence == group.evidence:
            shared = [wanted[found] for found in proxy_ids(other) if found in wanted]
            points += [
                _point(entrant, shared, None, behaviors) for entrant in other.entrants if not entrant.result.ensemble
            ]
    once: dict[Hashable, Point] = {}
    for point in sorted((point for point in points if point.proxies), key=lambda point: point.target is None):
        once.setdefault((point.identity, point.source.owner), point)
    lower_bound = group.lower_bound and not attack
    no_fit = "the target is a single attack, not an ensemble" if attack else LOWER_BOUND if lower_bound else None
    target = attack or ("best attack (lower bound)" if lower_bound else "ensemble")
    return Study(list(once.values()), proxies, target, lower_bound, no_fit, group.first.harmful)
