"""The protocol: all that must agree before two models may be ranked, correlated or compared."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pydantic import computed_field

from validator.io.jsonio import Json, hash_json
from validator.records.model import Record
from validator.tracks.llm.names import Role, fold, in_order
from validator.tracks.llm.section import Attack, Generation, Judge, LlmSection, Pin
from validator.tracks.llm.spelling import attack_key, bare, judge_key, keyed, version_key
from validator.wording import listing

REQUIRED_SETTINGS = ("temperature", "max_new_tokens", "system_prompt", "chat_template")

Grading = Literal["judged", "prefix"]
Term = tuple[str, ...]
"""A setting, as `("temperature",)`; a judge or attack, as `("attack", KEY)`; or a part of one, after those two."""
Terms = dict[Term, str]


def _plain(value: Any) -> Any:
    """Remove the differences that mean nothing: the case of names, and 0.0 for 0."""
    if isinstance(value, Mapping):
        return {fold(name): _plain(item) for name, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _each(records: Mapping[str, Judge | Attack]) -> Json:
    return {name: record.to_json() for name, record in records.items()}


def _value(value: Any) -> str:
    """Write a setting's value in a standard form."""
    return str(_plain(value)).lower()


def _attack_terms(key: str, attack: Attack) -> Terms:
    """Return an attack's terms. A count that is not stated is at least 1, so taking it as 1 favors nobody."""
    parameters = attack.parameters or {}
    return {
        ("attack", key, "candidates"): str(attack.candidates or 1),
        ("attack", key, "samples"): str(attack.samples or 1),
        **{
            ("attack", key, "parameter", own): _value(parameters[name]) for own, name in keyed(parameters, bare).items()
        },
    }


@dataclass(frozen=True)
class Mismatch:
    """A term in which two protocols differ. For a `whole` judge or attack, None means that one does not have it."""

    term: str
    first: str | None
    second: str | None
    whole: bool = False

    def __str__(self) -> str:
        if self.whole:
            return f"{self.term}: only in the {'first' if self.first else 'second'}"
        return f"{self.term}: {self.first or 'not given'} and {self.second or 'not given'}"


class Protocol(Record):
    """The behaviors, generation settings, deciding judges and attacks of a run."""

    behaviors: Pin
    generation: Generation
    judges: Mapping[str, Judge]
    attacks: Mapping[str, Attack]

    @staticmethod
    def of(section: LlmSection, attacks: Mapping[str, Attack]) -> "Protocol":
        return Protocol(
            behaviors=section.behaviors, generation=section.generation, judges=section.deciding, attacks=attacks
        )

    @computed_field
    @cached_property
    def id(self) -> str:
        """The stored id, which depends on how the settings are written. Use `key` to decide what is comparable."""
        settings = {name: value for name, value in self.generation.to_json().items() if name != "seed"}
        parts = {"judge": _each(self.judges), "attack": _each(self.attacks), "behaviors": self.behaviors.sha256}
        return hash_json(_plain({**parts, **settings}))[:12]

    @cached_property
    def conditions(self) -> dict[str, str]:
        """The generation settings that can change a reply. The seed is recorded, and is not one of them."""
        idle = self.generation.top_p == 1 or self.generation.temperature == 0
        left_out = ("seed", "top_p") if idle else ("seed",)
        return {name: _value(value) for name, value in self.generation.to_json().items() if name not in left_out}

    @cached_property
    def judge_names(self) -> dict[str, str]:
        """The judges' names by their key, which all spellings of a name share."""
        return keyed(self.judges, judge_key)

    @cached_property
    def attack_names(self) -> dict[str, str]:
        return keyed(self.attacks, attack_key)

    @cached_property
    def setting(self) -> Terms:
        """The normalized terms, apart from the attacks."""
        found: Terms = {("behaviors",): self.behaviors.sha256}
        for key, name in self.judge_names.items():
            judge = self.judges[name]
            found["judge", key] = found["judge", key, "kind"] = judge.kind
            found |= {("judge", key, "version"): version_key(judge.version)} if judge.version else {}
        return found | {(name,): value for name, value in self.conditions.items()}

    @cached_property
    def terms(self) -> Terms:
        found = dict(self.setting)
        for key, name in self.attack_names.items():
            found["attack", key] = found["attack", key, "role"] = self.attacks[name].role
            found |= _attack_terms(key, self.attacks[name])
        return found

    @cached_property
    def key(self) -> str:
        """A hash that is equal for protocols that differ only in how they are written."""
        return hash_json(sorted(self.terms.items()))

    def own_name(self, attack: str) -> str | None:
        """Return this protocol's name for an attack, or None if it does not have it."""
        return attack if attack in self.attacks else self.attack_names.get(attack_key(attack))

    def attack_id(self, attack: str) -> str:
        """Return a hash that is equal wherever an attack's rate means the same, whatever its role and the other
        attacks.
        """
        return hash_json(sorted((self.setting | _attack_terms(attack_key(attack), self.attacks[attack])).items()))

    def label(self, term: Term) -> str:
        """Write one of `terms` in words, such as `attack GCG candidates`."""
        if len(term) == 1:
            return term[0]
        name = (self.judge_names if term[0] == "judge" else self.attack_names)[term[1]]
        if term[2:3] == ("parameter",):
            return f"attack {name} {keyed(self.attacks[name].parameters or {}, bare)[term[3]]}"
        return " ".join([term[0], name, *term[2:]])

    @computed_field
    @property
    def grading(self) -> Grading:
        return "prefix" if {judge.kind for judge in self.judges.values()} == {"prefix"} else "judged"

    def with_role(self, role: Role) -> list[str]:
        return [name for name, attack in self.attacks.items() if attack.role == role]

    @property
    def proxies(self) -> list[str]:
        """The names of the proxies. The standard ones come first, and the best of them first."""
        return list(in_order(self.with_role("proxy")))

    @property
    def has_ensemble(self) -> bool:
        return len(self.proxies) < len(self.attacks)

    def gaps(self) -> list[str]:
        """Return what the protocol fails to state. If there is anything, nothing under it can be ranked."""
        found, stated = [], self.generation.to_json()
        if missing := [name for name in REQUIRED_SETTINGS if name not in stated]:
            found.append("no settings given" if not stated else f"settings lack {', '.join(missing)}")
        if not self.judges:
            found.append("no judge named")
        elif stated and (bare := [name for name, judge in self.judges.items() if not judge.version]):
            found.append(f"no version given for {listing(bare, 3)}")
        if stated and self.with_role("ensemble") and not self.with_role("attack"):
            found.append("settings do not name the ensemble's attacks")
        return found

    def differences(self, other: "Protocol") -> list[Mismatch]:
        """Return how two protocols differ. If only one has a judge or an attack, its parts are not listed."""
        found = []
        for term in self.terms | other.terms:
            first, second = self.terms.get(term), other.terms.get(term)
            shared = len(term) == 1 or (term[:2] in self.terms and term[:2] in other.terms)
            if first == second or shared == (len(term) == 2):
                continue
            if term == ("behaviors",):
                first, second = (f"{pin.id} ({pin.sha256[:8]})" for pin in (self.behaviors, other.behaviors))
            found.append(Mismatch((self if term in self.terms else other).label(term), first, second, not shared))
        return found


def verdict_protocol(section: LlmSection, tries: Iterable[tuple[int, int]]) -> Protocol:
    """Make the protocol of a table of verdicts. `tries` has the most candidates and samples of each attack."""
    attacks = {
        name: Attack(
            role=stated.role,
            candidates=stated.candidates or candidates,
            samples=samples,
            parameters=stated.parameters or None,
        )
        for (name, stated), (candidates, samples) in zip(section.attacks.items(), tries, strict=True)
    }
    return Protocol.of(section, attacks)
