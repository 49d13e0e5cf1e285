"""Named protocols, which ship or stand in listed.yaml. Entries that have further attacks can meet under one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

import numpy as np

from leaderboard.tracks.llm.settings import parse_settings
from validator.errors import refusal
from validator.io.yamlio import parse_yaml
from validator.listed import LISTED, Listed, ProtocolBlock, is_reserved, read_listed
from validator.records.entry import slug
from validator.tracks.llm.behaviors import BUILT_IN, built_in
from validator.tracks.llm.measures import coverage_gaps, measure_of
from validator.tracks.llm.names import attack_name, default_kind, default_role, fold
from validator.tracks.llm.outcomes import union
from validator.tracks.llm.protocol import Mismatch, Protocol
from validator.tracks.llm.result import LlmResult, Measure, ModelResult
from validator.tracks.llm.section import Attack, Generation, Judge, Pin, deciding_judges
from validator.wording import did_you_mean, listing


@dataclass(frozen=True, eq=False)
class NamedProtocol:
    """A protocol with a name. If the maintainers list its behavior set, the size of that set is given as 0."""

    name: str
    title: str
    note: str
    protocol: Protocol

    @property
    def required(self) -> list[str]:
        """The attacks that set the rank. Beside them, proxies are optional."""
        return self.protocol.with_role("attack") or self.protocol.proxies

    def _narrowed(self, other: Protocol, attacks: list[str]) -> tuple[Protocol, Protocol]:
        """Restrict both protocols to these attacks, in the roles that this one gives them."""
        ours = {name: self.protocol.attacks[name] for name in attacks}
        theirs = {
            name: other.attacks[own].replace(role=ours[name].role) for name in attacks if (own := other.own_name(name))
        }
        return other.replace(attacks=theirs), self.protocol.replace(attacks=ours)

    def keeps_out(self, other: Protocol, attacks: list[str] | None = None) -> list[Mismatch]:
        """List what keeps an entry's protocol out of this one. In each mismatch, the entry's is the first."""
        return Protocol.differences(*self._narrowed(other, attacks or self.required))

    def admits(self, other: Protocol) -> bool:
        return self.protocol.setting == other.setting and not self.keeps_out(other)

    def _has_just_its_attacks(self, other: Protocol) -> bool:
        return set(map(other.own_name, self.protocol.with_role("attack"))) == set(other.with_role("attack"))

    def is_its_ensemble(self, other: Protocol) -> bool:
        """Tell whether a table of rates reports an ensemble of exactly this protocol's attacks."""
        return bool(other.with_role("ensemble")) and self._has_just_its_attacks(other)

    def view(self, result: LlmResult) -> LlmResult:
        """Restrict an admitted result to this protocol's attacks, under the names that they have here."""
        other = result.protocol
        own = {
            name: found
            for name in self.protocol.attacks
            if (found := other.own_name(name)) and not self.keeps_out(other, [name])
        }
        # Then the stored ensemble is this protocol's, and has more in it than the attacks' outcomes give.
        whole = self._has_just_its_attacks(other)
        totals = {name: other.attacks[name] for name in other.with_role("ensemble") if whole}
        protocol = self.protocol.replace(behaviors=other.behaviors, attacks={**self.protocol.attacks, **totals})
        models = {}
        for name, model in result.models.items():
            attacks = {attack: model.attacks[own[attack]] for attack in own if own[attack] in model.attacks}
            if totals:
                models[name] = model.replace(attacks=attacks)
                continue
            needed = {attack: attacks[attack] for attack in self.required if attack in attacks}
            ensemble = None
            if needed and self.protocol.has_ensemble:
                ensemble = model.ensemble if whole else _joined(list(needed.values()), result)
            models[name] = ModelResult(
                attacks=attacks,
                ensemble=ensemble,
                over_refusal=model.over_refusal,
                unranked=tuple(self._gaps(needed, result)),
            )
        return result.replace(protocol=protocol, models=models)

    def _gaps(self, measures: Mapping[str, Measure], result: LlmResult) -> Iterator[str]:
        if result.evidence == "submitter-judged":
            yield from coverage_gaps(measures, self.required, result.harmful)
        elif missing := [name for name in self.required if name not in measures]:
            yield f"no rate for {listing(missing, 3)}"


def _joined(measures: list[Measure], result: LlmResult) -> Measure:
    """Return the union of some attacks or, if there are only rates, the highest of them."""
    if result.evidence == "self-reported":
        return max(measures, key=lambda measure: measure.asr or 0.0).replace(lower_bound=True)
    found = measure_of(union(np.array([measure.outcomes for measure in measures])), result.clusters)
    return found.replace(lower_bound=False, complete=min(measure.complete or 0 for measure in measures))


def _pin(name: str, listed: Listed, at: str) -> Pin:
    if name in BUILT_IN:
        return built_in(name).pin
    if name not in listed.behavior_sets:
        choices = [*BUILT_IN, *listed.behavior_sets]
        raise refusal("bad-settings", f"{at}: behaviors must be one of {listing(choices, 20)}, not {name!r}.")
    return Pin(id=slug(f"listed {name}"), sha256=listed.behavior_sets[name], size=0)


def _parse(name: str, block: ProtocolBlock, listed: Listed, file: str) -> NamedProtocol:
    """Read one protocol. Its block is a settings file with `behaviors`, and optionally `title` and `note`."""
    at = f"{file}: protocols: {name}"
    settings = parse_settings(block.model_dump(exclude={"title", "note", "behaviors"}), at)
    # Settings fold their names, and a board shows the maintainers' spelling.
    judges = {judge: Judge(**{"kind": default_kind(judge), **settings.judge(judge)}) for judge in block.judges}
    spelled = {fold(attack_name(attack)): attack_name(attack) for attack in block.attacks}
    attacks = {spelled[key]: Attack(**{"role": default_role(key), **terms}) for key, terms in settings.attacks.items()}
    protocol = Protocol(
        behaviors=_pin(block.behaviors, listed, at),
        generation=Generation(**settings.generation),
        judges=deciding_judges(judges),
        attacks={
            attack: terms.replace(candidates=terms.candidates or 1, cost=None) for attack, terms in attacks.items()
        },
    )
    gaps = list(protocol.gaps())
    if not attacks:
        gaps.append("no attack named")
    if protocol.with_role("ensemble"):
        gaps.append("no attack can have the role ensemble")
    if gaps:
        raise refusal("bad-settings", f"{at} must fix every setting: {'; '.join(gaps)}.")
    return NamedProtocol(name, block.title or name, block.note, protocol)


@cache
def shipped_protocols() -> dict[str, NamedProtocol]:
    file = "protocols.yaml"
    document = parse_yaml((resources.files(__package__) / file).read_bytes(), file, "bad-settings")
    blocks = Listed.parse(document, file).protocols
    return {name: _parse(name, block, Listed(), file) for name, block in blocks.items()}


def named_protocols(listed: Listed) -> dict[str, NamedProtocol]:
    if taken := [name for name in listed.protocols if is_reserved(name, shipped_protocols())]:
        raise refusal("bad-settings", f"{LISTED}: the protocol {taken[0]} ships with advboard. Choose another name.")
    return shipped_protocols() | {name: _parse(name, block, listed, LISTED) for name, block in listed.protocols.items()}


def find_protocol(name: str, root: Path | None) -> NamedProtocol:
    protocols = named_protocols(read_listed(root))
    if fold(name) not in protocols:
        choices = f"Choose from {listing(protocols, 20)}. For those in a leaderboard's {LISTED}, pass its --root."
        raise refusal("unknown-name", f"There is no protocol {name!r}.{did_you_mean(name, protocols)} {choices}")
    return protocols[fold(name)]
