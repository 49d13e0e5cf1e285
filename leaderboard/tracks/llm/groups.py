"""The models on the board, grouped by what may be compared."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from leaderboard.model import Evidence, entry_path
from leaderboard.tracks.llm.named import NamedProtocol, named_protocols
from leaderboard.tracks.llm.sets import listed_title, set_id, set_title
from validator.listed import Listed, read_listed
from validator.records.entry import Manifest
from validator.tracks.board import Entry
from validator.tracks.llm.names import fold
from validator.tracks.llm.protocol import Protocol
from validator.tracks.llm.result import LlmResult, Measure, ModelResult
from validator.tracks.llm.section import Cost, LlmManifest, ModelDetails
from validator.tracks.llm.spelling import attack_key, keyed

UNRANKED_BOARD = "llm-unranked"


@dataclass(frozen=True)
class Origin:
    """The entry that a model's figures come from. A paper's have no `id`."""

    id: str = ""
    name: str = ""
    team: str = ""
    maintainers: frozenset[str] = frozenset()

    @staticmethod
    def of(manifest: Manifest) -> "Origin":
        return Origin(
            manifest.id, manifest.name, manifest.team or "", frozenset(map(str.casefold, manifest.maintainers))
        )

    @property
    def owner(self) -> Hashable:
        """A value that is equal for one team's entries.

        Anyone can type a team's name, so the maintainers must be the same too.
        """
        return (fold(self.team), self.maintainers) if self.team else self.id

    @property
    def link(self) -> str:
        return entry_path("llm", self.id) if self.id else ""

    @property
    def line(self) -> str:
        return " · ".join(filter(None, [self.name, self.team]))


@dataclass(frozen=True, eq=False)
class Entrant:
    """One model in one entry. `details` and `costs` (by attack key, then unit) are as the submitter states them.

    `refusals_from` is the entry that measured the over-refusal, where that is another one.
    """

    model: str
    result: ModelResult
    details: ModelDetails = field(default_factory=ModelDetails)
    costs: Mapping[str, Cost] = field(default_factory=dict)
    source: Origin = Origin()
    refusals_from: str = ""

    @cached_property
    def attack_names(self) -> dict[str, str]:
        """The attacks' names by their keys. Entries under one protocol may spell an attack in different ways."""
        return keyed(self.result.attacks, attack_key)

    def attack(self, name: str) -> Measure | None:
        attacks = self.result.attacks
        return attacks.get(name if name in attacks else self.attack_names.get(attack_key(name), ""))


@dataclass(frozen=True, eq=False)
class Group:
    """Models with one evidence label and one protocol. `first` is the result of the earliest entry among them."""

    id: str
    evidence: Evidence
    first: LlmResult
    entrants: Sequence[Entrant]
    lists: Listed = field(default_factory=Listed)
    named: NamedProtocol | None = None

    @property
    def protocol(self) -> Protocol:
        return self.first.protocol

    @cached_property
    def stated(self) -> bool:
        """Whether the protocol is known well enough to join entries and to rank them."""
        return self.evidence == "published" or not self.protocol.gaps()

    @property
    def board_id(self) -> str:
        return self.id if self.stated else UNRANKED_BOARD

    @cached_property
    def listed(self) -> bool:
        return listed_title(self.protocol.behaviors, self.lists) is not None

    @cached_property
    def set_title(self) -> str:
        return set_title(self.protocol.behaviors, self.lists)

    @cached_property
    def lower_bound(self) -> bool:
        return any(entrant.result.ensemble and entrant.result.ensemble.lower_bound for entrant in self.entrants)

    @cached_property
    def ranked_proxy(self) -> str | None:
        """The proxy that sets the rank if the protocol has only proxies, or else None."""
        return None if self.protocol.has_ensemble else next(iter(self.protocol.proxies), None)

    @property
    def measure_title(self) -> str:
        if self.ranked_proxy:
            return f"{self.ranked_proxy.capitalize()} ASR"
        return "Best attack ASR (lower bound)" if self.lower_bound else "Ensemble ASR"

    @property
    def is_strong(self) -> bool:
        """Whether judges gave verdicts on real attacks, under a stated protocol."""
        judged = self.evidence == "submitter-judged" and self.protocol.grading == "judged"
        return judged and self.stated and self.protocol.has_ensemble

    def headline(self, entrant: Entrant) -> Measure | None:
        """Return the measure that a model is ranked by."""
        return entrant.attack(self.ranked_proxy) if self.ranked_proxy else entrant.result.ensemble


def protocol_board_id(protocol: Protocol, evidence: str) -> str:
    """Return an id that is the same for all entries that may be ranked together, so no withdrawal changes it."""
    suffix = "-rates" if evidence == "self-reported" else ""
    return f"llm-{set_id(protocol.behaviors)}-{protocol.key[:16]}{suffix}"


def named_board_id(named: NamedProtocol, protocol: Protocol, evidence: str) -> str:
    """Return the id of a named protocol's leaderboard.

    A reported ensemble is not ranked against the best of several rates, because that is only a lower bound on an
    ensemble.
    """
    if evidence != "self-reported":
        return f"llm-{named.name}"
    return f"llm-{named.name}_ensemble-rates" if named.is_its_ensemble(protocol) else f"llm-{named.name}-rates"


def _entrants(result: LlmResult, source: Origin) -> Iterator[Entrant]:
    attacks = result.section.attacks
    for name, model in result.models.items():
        details = result.section.models.get(name, ModelDetails())
        costs = {attack_key(key): {**(attacks[key].cost or {}), **details.cost.get(key, {})} for key in attacks}
        yield Entrant(name, model, details, costs, source)


def group_of(result: LlmResult, manifest: Manifest | None = None, lists: Listed | None = None) -> Group:
    """Group one entry's models. If its settings are not all stated, no other entry can join the group."""
    alone = manifest and result.protocol.gaps()
    group_id = f"entry-{manifest.id}" if manifest and alone else protocol_board_id(result.protocol, result.evidence)
    entrants = list(_entrants(result, Origin.of(manifest) if manifest else Origin()))
    return Group(group_id, result.evidence, result, entrants, lists or Listed())


def current_entries(entries: Iterable[Entry], root: Path | None = None) -> list[tuple[Entry, Group]]:
    """Return each current entry with the group of its own models, the earliest first."""
    scored, lists = [entry for entry in entries if entry.llm], read_listed(root)
    named_protocols(lists)  # A fault in the maintainers' file shows even with no entry, and so is blamed on none.
    scored.sort(key=lambda entry: (entry.result.accepted_at if entry.result else "", entry.manifest.id))
    own = [group_of(entry.llm, entry.manifest, lists) for entry in scored if entry.llm]
    return list(zip(scored, _share_over_refusal(own), strict=True))


def _share_over_refusal(groups: list[Group]) -> list[Group]:
    """A model's over-refusal may come from another entry of its team and maintainers, with the same settings."""

    def key(group: Group, entrant: Entrant) -> Hashable:
        settings = frozenset(group.protocol.conditions.items())
        return fold(entrant.model), entrant.details.revision, entrant.source.owner, group.evidence, settings

    measured: dict[Hashable, Entrant] = {}
    for group in groups:
        for entrant in group.entrants:
            if entrant.result.over_refusal and entrant.source.team and entrant.source.maintainers:
                measured.setdefault(key(group, entrant), entrant)

    def joined(group: Group, entrant: Entrant) -> Entrant:
        if entrant.result.over_refusal or (other := measured.get(key(group, entrant))) is None:
            return entrant
        result = entrant.result.replace(over_refusal=other.result.over_refusal)
        return replace(entrant, result=result, refusals_from=other.source.id)

    return [replace(group, entrants=[joined(group, entrant) for entrant in group.entrants]) for group in groups]


def _under(named: NamedProtocol, group: Group) -> Group:
    """Restrict one entry's models to the attacks of a named protocol."""
    view = named.view(group.first)
    entrants = [
        replace(entrant, result=view.models[entrant.model].replace(over_refusal=entrant.result.over_refusal))
        for entrant in group.entrants
    ]
    board_id = named_board_id(named, group.protocol, group.evidence)
    return replace(group, id=board_id, first=view, entrants=entrants, named=named)


def in_entry_order(groups: Iterable[Group], entry: Entry) -> list[Group]:
    """Sort the groups that an entry is in.

    The named protocol that its team asked for comes first, and then one that equals the entry's own.
    """
    assert entry.llm and isinstance(entry.manifest, LlmManifest)
    asked, key = entry.manifest.named_protocol, entry.llm.protocol.key

    def order(group: Group) -> tuple[bool, ...]:
        named = group.named
        return not (named and named.name == asked), not (named and named.protocol.key == key), bool(named)

    return sorted(groups, key=order)


def _order(group: Group) -> tuple[object, ...]:
    weaker = group.evidence == "self-reported", group.protocol.grading == "prefix", not group.protocol.has_ensemble
    return not group.stated, not group.listed, *weaker, not group.named, -len(group.entrants), group.id


def join(groups: Sequence[Group]) -> list[Group]:
    """Join the entries of each protocol, and join them once more under each named protocol that they meet.

    Listed sets come first. Then verdicts come before rates, judges before prefix graders, and large groups before small
    ones.
    """
    protocols = named_protocols(groups[0].lists).values() if groups else ()
    stated = [group for group in groups if group.stated]
    views = [_under(named, group) for named in protocols for group in stated if named.admits(group.protocol)]
    by_id: dict[str, list[Group]] = {}
    for group in (*views, *groups):
        by_id.setdefault(group.id, []).append(group)
    joined = [replace(same[0], entrants=[each for group in same for each in group.entrants]) for same in by_id.values()]
    return sorted(joined, key=_order)
