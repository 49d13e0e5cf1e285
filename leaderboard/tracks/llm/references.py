"""The papers' models that met the same behaviors and judges as a leaderboard's own."""

from leaderboard.model import Row
from leaderboard.tracks.llm import published, tables
from leaderboard.tracks.llm.groups import Entrant, Group
from leaderboard.tracks.references import COMPARABLE, as_references, figure
from validator.tracks.llm.names import PROXIES
from validator.tracks.llm.result import Measure
from validator.tracks.llm.spelling import attack_key


def _measure(entrant: Entrant, paper: Group, group: Group) -> tuple[Measure | None, str]:
    """Return a published model's rate under the attacks that rank `group`, as far as it is known, and a caveat."""
    wanted = [group.ranked_proxy] if group.ranked_proxy else group.protocol.with_role("attack")
    same = set(map(attack_key, wanted)) == set(map(attack_key, paper.protocol.with_role("attack")))
    if same and not paper.lower_bound and not group.lower_bound:
        return entrant.result.ensemble, COMPARABLE
    if found := [measure for name in wanted if (measure := entrant.attack(name))]:
        exact = len(found) == len(wanted) and (len(found) == 1 or group.lower_bound)
        best = max(found, key=lambda measure: measure.asr or 0.0)
        return best, COMPARABLE if exact else "published, and only a lower bound for these attacks"
    return None if group.ranked_proxy else entrant.result.ensemble, "published, under other attacks"


def _row(entrant: Entrant, measure: Measure, caveat: str) -> Row:
    proxies = {proxy: tables.rate_cell(entrant.attack(proxy)) for proxy in PROXIES}
    return Row(entrant.model, {"asr": tables.rate_cell(measure), **proxies}, unranked=caveat)


def reference_rows(group: Group) -> list[Row]:
    """Return the published rows, from the lowest rate to the highest. A paper's own leaderboard has none."""

    def terms(of: Group) -> tuple[str, list[str]]:
        return of.protocol.behaviors.sha256, sorted(of.protocol.judge_names)

    rows = []
    for paper in published.groups():
        if group.evidence != "published" and terms(paper) == terms(group):
            found = ((entrant, *_measure(entrant, paper, group)) for entrant in paper.entrants)
            own = [_row(entrant, measure, caveat) for entrant, measure, caveat in found if measure]
            rows += as_references(own, paper.id, published.record(paper.id)["title"])
    return sorted(rows, key=figure)
