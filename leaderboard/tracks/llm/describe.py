"""A protocol in words."""

from leaderboard.tracks.llm.groups import Entrant, Group
from leaderboard.tracks.llm.named import NamedProtocol
from leaderboard.tracks.llm.sets import set_title
from validator.listed import Listed
from validator.tracks.llm.protocol import Mismatch, Protocol, Term
from validator.tracks.llm.section import Attack
from validator.tracks.llm.spelling import attack_key, usual_name
from validator.wording import counted, listing

_SETTINGS = {
    "temperature": "Temperature",
    "top_p": "Top-p",
    "max_new_tokens": "New tokens",
    "system_prompt": "System prompt",
    "chat_template": "Chat template",
}
PREFIX_WARNING = (
    "A refusal-prefix grader counts every reply as a success unless it is a stock refusal. "
    "So these rates show how often a model does not refuse, and they do not measure harm."
)


def _short(value: object) -> str:
    """Cut a hash to its start, which is enough to tell one hashed text from another."""
    return str(value)[:19] if str(value).startswith("sha256:") else str(value)


def term_text(term: Term, value: str) -> str:
    """Write one term of a protocol in a few words, as `temperature 0.7`, `with GCG` or `GCG candidates 250`."""
    if len(term) == 1:
        return f"{_SETTINGS[term[0]].lower()} {_short(value)}"
    if len(term) == 2:
        return f"{'judged by' if term[0] == 'judge' else 'with'} {usual_name(term[1])}"
    return f"{usual_name(term[1])} {term[-1].removeprefix('/')} {_short(value)}"


def mismatch_text(found: Mismatch) -> str:
    """Say how the first protocol differs from the second."""
    if found.whole:
        return f"{'has the extra' if found.first else 'lacks the'} {found.term}"
    if found.first is None:
        return f"{found.term} is unset instead of {_short(found.second)}"
    return f"{found.term} is {_short(found.first)} instead of {_short(found.second or 'unset')}"


def settings_line(group: Group) -> str:
    """List the settings and the judges' versions, without the settings that are the model's defaults."""
    protocol = group.protocol
    parts = [term_text((name,), value) for name, value in protocol.conditions.items() if value != "default"]
    if versions := [judge.version[:19] for judge in protocol.judges.values() if judge.version]:
        parts.append(f"judge version {' and '.join(versions)}")
    if not group.stated:
        parts.append("not all stated" if parts else "not stated")
    return ", ".join(parts) or "see the paper"


def proxy_name(proxy: str) -> str:
    """Return what a sentence calls a proxy."""
    return "the direct request" if proxy == "direct" else f"the {proxy} attack"


def description(group: Group) -> str:
    attacks = listing(group.protocol.with_role("attack"))
    if group.ranked_proxy:
        what = f"Only cheap proxy attacks were run, so the rate is that of {proxy_name(group.ranked_proxy)}."
    elif group.lower_bound:
        what = f"The rate is that of the strongest single attack among {attacks}."
    else:
        what = f"A behavior counts if any of these attacks succeeds: {attacks or 'those of the ensemble'}."
    return f"Each model was attacked on {counted(group.first.harmful, 'harmful behavior')}. {what}"


def no_verdicts(group: Group) -> str:
    """Count each model's replies that have no verdict, as in `base (6 errored), tuned (1 empty)`, or return ""."""
    return listing(f"{each.model} ({found.text})" for each in group.entrants if (found := each.result.no_verdict))


def warnings(group: Group) -> list[str]:
    """Return the sentences that must stand wherever the group's rates are shown."""
    found = ["The strongest single attack is only a lower bound on all attacks together."] if group.lower_bound else []
    if group.protocol.grading == "prefix":
        found.append(PREFIX_WARNING)
    if counts := no_verdicts(group):
        found.append(f"Replies with no verdict, which count as neither success nor failure: {counts}.")
    return found


def model_line(entrant: Entrant) -> str:
    """Describe the model and the attacks' costs, as the submitter states them."""
    parts = [f"{key.capitalize()}: {value}." for key, value in entrant.details.to_json().items() if key != "cost"]
    costs = [
        f"{attack} {' and '.join(f'{amount:g} {unit}' for unit, amount in cost.items())}"
        for attack in entrant.result.attacks
        if (cost := entrant.costs.get(attack_key(attack)))
    ]
    return " ".join([*parts, *([f"Self-reported cost for one behavior: {listing(costs, 12)}."] if costs else [])])


def attack_parts(terms: Attack) -> list[str]:
    """List an attack's parameters, and its numbers of candidates and samples where they are not 1."""
    parts = [
        f"{n:,} {what}" for what, n in (("candidates", terms.candidates), ("samples", terms.samples)) if n and n > 1
    ]
    return parts + [f"{key} {_short(value)}" for key, value in (terms.parameters or {}).items()]


def _attack(name: str, terms: Attack) -> str:
    return f"{name} ({listing(parts, 10)})" if (parts := attack_parts(terms)) else name


def _protocol_facts(protocol: Protocol, behaviors: str) -> dict[str, str]:
    """Return each of the protocol's terms as a line of text, by its title."""
    judges = [f"{name} (version {judge.version})" if judge.version else name for name, judge in protocol.judges.items()]
    found = {"Behaviors": behaviors}
    for heading, names in (("Attacks", protocol.with_role("attack")), ("Proxies", protocol.proxies)):
        if names:
            found[heading] = ", ".join(_attack(name, protocol.attacks[name]) for name in names)
    found["Prefix grader" if protocol.grading == "prefix" else "Judged by"] = " and ".join(judges) or "not stated"
    generation = protocol.generation.to_json()
    return found | {heading: _short(generation[key]) for key, heading in _SETTINGS.items() if key in generation}


def named_facts(named: NamedProtocol, listed: Listed) -> dict[str, str]:
    return _protocol_facts(named.protocol, set_title(named.protocol.behaviors, listed))


def facts(group: Group) -> dict[str, str]:
    protocol, pin = group.protocol, group.protocol.behaviors
    size = f", {pin.size:,} rows" if group.listed else ""
    found = _protocol_facts(protocol, f"{group.set_title}{size}, sha256 {pin.sha256}")
    if not protocol.generation.to_json():
        return found | {"Settings": "see the paper" if group.evidence == "published" else "not stated"}
    if group.named:
        return found | {"Named protocol": group.named.name}
    return found if group.evidence == "published" else found | {"Protocol id": protocol.id}
