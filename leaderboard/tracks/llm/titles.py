"""Board titles that say what sets each board apart, and the boards that are nearest to one another.

A title uses only the normalized terms of protocols, and so depends on no entry's spelling or time of acceptance.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from leaderboard.model import Cell, Column, Row, Table
from leaderboard.tracks.llm import describe, published
from leaderboard.tracks.llm.groups import Group
from validator.tracks.llm.protocol import Term
from validator.tracks.llm.spelling import usual_name
from validator.wording import first_few

_MARKS = 3
_COMPARED = 50
"""Of the boards on one set, the first that are compared with each, so that the work stays linear."""
_SIBLINGS = 8
_DIFFERENCES = 4


def _plain_title(group: Group) -> str:
    protocol = group.protocol
    if group.evidence == "published":
        return f"{published.record(group.id)['title']}, as published"
    marks = ["prefix-graded"] if protocol.grading == "prefix" else []
    if group.evidence == "self-reported":
        marks.append("self-reported")
    if group.named:
        title = ", ".join([group.named.title, *marks])
        return f"{title} ensemble" if protocol.with_role("ensemble") else title
    names = sorted(protocol.attack_names.items())
    attacks = [usual_name(key) for key, name in names if protocol.attacks[name].role == "attack"]
    what = " and ".join(attacks) if len(attacks) < 3 else f"{len(attacks)} attacks"
    return ", ".join([f"{group.set_title}: {what or 'proxies'}", *marks])


def _marks(group: Group, counts: Mapping[tuple[Term, str], int], boards: int) -> Iterator[str]:
    """Yield the terms that not all of these `boards` share, the rarest first."""
    terms = group.protocol.terms
    own = [term for term, value in terms.items() if counts[term, value] < boards and term != ("behaviors",)]
    for term in sorted(own, key=lambda term: (counts[term, terms[term]], term)):
        if len(term) <= 2 or (counts[term[:2], terms[term[:2]]] == boards and term[2] not in ("role", "kind")):
            yield describe.term_text(term, terms[term])


def _alike(titles: Mapping[Group, str]) -> list[list[Group]]:
    found: dict[str, list[Group]] = {}
    for group, title in titles.items():
        found.setdefault(title.casefold(), []).append(group)
    return [same for same in found.values() if len(same) > 1]


def titles_of(groups: Sequence[Group]) -> dict[Group, str]:
    titles = {group: _plain_title(group) for group in groups}
    for same in _alike(titles):
        counts = Counter(item for group in same for item in group.protocol.terms.items())
        for group in same:
            if marks := list(_marks(group, counts, len(same)))[:_MARKS]:
                titles[group] += f" ({', '.join(marks)})"
    for group in (group for same in _alike(titles) for group in same):
        titles[group] += f" ({group.id})"
    return titles


def _differences(group: Group, other: Group) -> list[str]:
    found = [f"{other.evidence}, not {group.evidence}"] if group.evidence != other.evidence else []
    if other.id == published.HARMBENCH or group.id == published.HARMBENCH:
        return [*found, "the paper's own attacks and settings"]
    found += [describe.mismatch_text(each) for each in other.protocol.differences(group.protocol)]
    if other.named and not group.named:
        found.append("a named protocol that also ranks entries with further attacks")
    return found or ["only the entries that have no further attack"]


def _summary(differences: list[str]) -> str:
    return "; ".join(first_few(differences, _DIFFERENCES))


def sibling_tables(titles: Mapping[Group, str]) -> dict[Group, Table]:
    """For each leaderboard, tabulate those on the same behaviors that differ least from it."""
    by_set: dict[str, list[Group]] = {}
    for group in titles:
        by_set.setdefault(group.protocol.behaviors.sha256, []).append(group)
    columns = [Column("differs", "How it differs", "text"), Column("rows", "Models", "count")]
    tables = {}
    for group in titles:
        others = by_set[group.protocol.behaviors.sha256][:_COMPARED]
        differing = {other: _differences(group, other) for other in others if other is not group}
        rows = [
            Row(
                titles[other],
                {"differs": Cell(_summary(differing[other])), "rows": Cell(len(other.entrants))},
                link=f"boards/{other.id}.html",
            )
            for other in sorted(differing, key=lambda other: len(differing[other]))[:_SIBLINGS]
        ]
        tables[group] = Table(title="Other leaderboards", subject="Leaderboard", columns=columns, rows=rows)
    return tables
