"""Build the manifest's LLM section from the names in the files, and what the settings and options say about them."""

from collections.abc import Callable, Mapping, Sequence

from advboard.pack.llm.options import PackOptions
from leaderboard.tracks.llm.settings import Settings
from validator.errors import refusal
from validator.io.jsonio import Json
from validator.io.public_names import public_name, split_version
from validator.tracks.llm.names import ENSEMBLE, attack_name, default_kind, default_role, fold
from validator.tracks.llm.spelling import attack_key, judge_key
from validator.wording import listing


def named_judges(options: PackOptions) -> dict[str, str]:
    """Map the lowercase name of each --judge NAME[@VERSION] to its version, or to ""."""
    return {
        fold(public_name(name)): public_name(version.strip()) for name, version in map(split_version, options.judges)
    }


def _kinds(options: PackOptions) -> dict[str, str]:
    return {fold(public_name(name)): kind for name, kind in options.kinds.items()}


def _require_known(given: Mapping[str, str], names: Sequence[str], option: str) -> None:
    if unknown := [name for name in given if name not in map(fold, names)]:
        raise refusal(
            "unknown-name", f"{option} names {listing(unknown)}, but the files have only {listing(list(names), 20)}."
        )


def describe_judges(names: Sequence[str], fixed: Mapping[str, str], settings: Settings, options: PackOptions) -> Json:
    """Describe each judge.

    If --judge picks some, the others are kept apart. `fixed` has the kinds that a format sets.
    """
    chosen, kinds = named_judges(options), _kinds(options)
    picked, judges = chosen.keys() & map(fold, names), {}
    if settings.protocol and not picked:
        picked = {fold(name) for name in names if judge_key(name) in settings.protocol.judge_names}
    for name in names:
        stated = settings.judge(name)
        kind = kinds.get(fold(name)) or stated.get("kind") or fixed.get(name) or default_kind(name)
        if picked and kind != "prefix":
            kind = "judge" if fold(name) in picked else "apart"
        version = chosen.get(fold(name)) or stated.get("version")
        judges[name] = {"kind": kind} | ({"version": version} if version else {})
    return judges


def require_known_judges(judges: Json, options: PackOptions) -> None:
    """Refuse a misspelt --judge-kind, and a misspelt --judge if there were several judges to choose from."""
    _require_known(_kinds(options), list(judges), "--judge-kind")
    if sum(judge["kind"] != "prefix" for judge in judges.values()) > 1:
        _require_known(named_judges(options), list(judges), "--judge")


def describe_attacks(names: Sequence[str], settings: Settings, options: PackOptions, *, rates: bool) -> Json:
    roles = {fold(attack_name(public_name(name))): role for name, role in options.roles.items()}
    _require_known(roles, names, "--role")
    attacks = {}
    for name in names:
        stated = settings.attack(name)
        usual = "ensemble" if rates and name == ENSEMBLE else default_role(name)
        attacks[name] = {**stated, "role": roles.get(fold(name)) or stated.get("role") or usual}
    if rates and any(attack["role"] == "ensemble" for attack in attacks.values()):
        # The settings say what the reported ensemble is made of, although those attacks have no column.
        named = list(settings.protocol.attacks) if settings.protocol else []
        there = set(map(attack_key, names))
        absent = [name for name in settings.attacks if attack_key(name) not in there]
        absent += [name for name in named if attack_key(name) not in there | set(map(attack_key, absent))]
        parts = {name: {"role": default_role(name), **settings.attack(name)} for name in absent}
        attacks |= {name: part for name, part in parts.items() if part["role"] == "attack"}
    return attacks


def describe_models(
    names: Sequence[str], found: Mapping[str, Json], attacks: Sequence[str], settings: Settings
) -> Json:
    """Describe each model.

    The settings override what the files say, which is in `found`. A family gets one spelling.
    """
    models, families = {}, dict[str, str]()
    for name in names:
        given, stated = found.get(name, {}), settings.models.get(fold(name), {})
        costs = {
            attack: given.get("cost", {}).get(attack, {}) | stated.get("cost", {}).get(fold(attack), {})
            for attack in attacks
        }
        details = {**given, **stated, "cost": {attack: cost for attack, cost in costs.items() if cost}}
        if family := details.get("family"):
            details["family"] = families.setdefault(fold(family), family)
        models[name] = {key: value for key, value in details.items() if value != {}}
    return models


def unused_notes(section: Json, settings: Settings, options: PackOptions) -> list[str]:
    """Return notes on names that the files lack. These are not errors, since a settings file may serve many entries."""
    judges = [*section["judges"], *section.get("over_refusal", {}).get("judges", ())]
    present = {"models": section["models"], "attacks": section["attacks"], "judges": judges}
    given = {
        "models": list(map(public_name, options.models)),
        "attacks": [attack_name(public_name(name)) for name in options.attacks],
        "judges": list(named_judges(options)),
    }
    renamed = {fold(public_name(name)) for name in options.rename}
    keys: dict[str, Callable[[str], str]] = {"models": fold, "attacks": attack_key, "judges": judge_key}
    notes = []
    for part, names in present.items():
        folded = set(map(fold, names))
        same = keys[part]
        there = set(map(same, names))
        if unused := [name for name in getattr(settings, part) if same(name) not in there]:
            notes.append(f"The settings describe {part} that are not in the files: {listing(unused, 5)}.")
        if unused := [name for name in given[part] if fold(name) not in folded | renamed]:
            notes.append(
                f"--{part[:-1]} {listing(unused, 5)} is not used: the files name their own {part}. See --rename."
            )
    return notes
