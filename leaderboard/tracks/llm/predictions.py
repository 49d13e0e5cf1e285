"""For each model that lacks an ensemble: its prediction, or why there is none."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from leaderboard.model import Cell, Row, Table
from leaderboard.tracks.llm.groups import Entrant, Group
from leaderboard.tracks.llm.prediction import MIN_MODELS
from leaderboard.tracks.llm.study import Study, proxy_ids
from leaderboard.tracks.llm.study_tables import prediction_row, prediction_table
from validator.tracks.llm.names import fold

_HOSTS = 3
"""How many boards predict for one model, so that the work does not grow with boards times models."""


def guests_of(groups: Sequence[Group]) -> dict[Group, list[Group]]:
    """For each group that could give a fitted line, find the others that ran one of its proxies in the same way."""
    sizes = {group: sum(bool(entrant.result.ensemble) for entrant in group.entrants) for group in groups}
    hosts: dict[Hashable, list[Group]] = {}
    for group in sorted(groups, key=lambda group: -sizes[group]):
        for proxy in proxy_ids(group) if group.stated and sizes[group] >= MIN_MODELS and not group.lower_bound else ():
            hosts.setdefault((proxy, group.evidence), []).append(group)
    found: dict[Group, list[Group]] = {}
    for group in (group for group in groups if sizes[group] < len(group.entrants)):
        near = (host for proxy in proxy_ids(group) for host in hosts.get((proxy, group.evidence), [])[:_HOSTS])
        for host in dict.fromkeys(near):
            found.setdefault(host, []).append(group)
    return found


def _why_none(entrant: Entrant, group: Group) -> str | None:
    """Say why no study predicts a model. Return None if it needs no prediction, or has no proxy to make one from."""

    def whole(name: str | None) -> bool:
        measure = entrant.attack(name) if name else entrant.result.ensemble
        return bool(measure and measure.asr is not None and measure.complete in (None, group.first.harmful))

    proxies = [proxy for proxy in group.protocol.proxies if entrant.attack(proxy)]
    if not proxies or whole(None):
        return None
    if entrant.result.ensemble:
        return "part of its ensemble was run, and only a model with none is predicted"
    if not any(map(whole, proxies)):
        return "its proxies lack some verdicts"
    if not group.stated:
        return "its settings are not all stated, so no other entry's models can be fitted for it"
    fitted = f"{MIN_MODELS} other models with a full ensemble"
    return f"no leaderboard has {fitted} under the same behaviors, judges, settings and proxy"


@dataclass(frozen=True, eq=False)
class Predictions:
    """The predictions of all `studies`, which are given by the path of their page."""

    studies: Mapping[str, Study]

    @cached_property
    def _best(self) -> dict[tuple[str, str], Row]:
        """The prediction with the least leave-one-out error for each entry and model, linked to its page."""
        found = [(path, *pair) for path, study in self.studies.items() for pair in study.predictions]
        found.sort(key=lambda item: 2 if item[2].loo_error is None else item[2].loo_error)
        rows: dict[tuple[str, str], Row] = {}
        for path, point, prediction in found:
            row = prediction_row(point, prediction)
            linked = {"predicted": replace(row.cell("predicted"), link="" if prediction.reason else path)}
            rows.setdefault((row.id, row.name), replace(row, cells={**row.cells, **linked}))
        return rows

    @cached_property
    def _measured(self) -> set[Hashable]:
        points = (point for study in self.studies.values() for point in study.points if point.target is not None)
        return {(point.identity, point.source.owner) for point in points}

    def _rows(self, group: Group) -> Iterator[Row]:
        for entrant in group.entrants:
            source = entrant.source
            if row := self._best.get((source.id, entrant.model)):
                yield row
            elif reason := _why_none(entrant, group):
                if (
                    not entrant.result.ensemble
                    and ((fold(entrant.model), entrant.details.step), source.owner) in self._measured
                ):
                    reason = "its team has measured it under an ensemble"
                yield Row(entrant.model, {"reason": Cell(reason)}, source.id, source.link, source.line)

    def table(self, group: Group, study: Study | None = None) -> Table:
        """Tabulate the group's models. With its `study`, add the models of other groups that are predicted from it."""
        guests = [prediction_row(*pair) for pair in study.predictions] if study else []
        rows = {(row.id, row.name): row for row in (*self._rows(group), *guests)}
        return prediction_table(rows.values())
