"""Figures from papers: HarmBench's rates, and the counts of JailbreakBench's verdicts."""

import json
from functools import cache
from importlib import resources

from leaderboard.tracks.llm.groups import Entrant, Group
from leaderboard.tracks.llm.named import shipped_protocols
from validator.io.jsonio import Json
from validator.tracks.llm.behaviors import built_in
from validator.tracks.llm.names import default_role
from validator.tracks.llm.reported import score_rates
from validator.tracks.llm.result import HarmfulBehaviors, LlmResult, Measure, ModelResult
from validator.tracks.llm.section import Attack, Generation, Judge, LlmSection, ModelDetails

HARMBENCH = "harmbench"
JAILBREAKBENCH = "jailbreakbench"

FAST_PROXIES_LINK = "https://arxiv.org/abs/2502.10487"


@cache
def record(board_id: str) -> Json:
    return dict(json.loads((resources.files(__package__) / f"{board_id}.json").read_bytes()))


@cache
def harmbench() -> Group:
    """Score HarmBench's published rates by the rules for a table of rates."""
    paper = record(HARMBENCH)
    table, behaviors = {name: model["asr"] for name, model in paper["models"].items()}, built_in(paper["behaviors"])
    attacks = {attack: Attack(role=default_role(attack)) for rates in table.values() for attack in rates}
    section = LlmSection(
        table="rates",
        behaviors=behaviors.pin,
        generation=Generation(),
        judges={paper["judge"]: Judge(kind="judge")},
        attacks=attacks,
        models=dict.fromkeys(table, ModelDetails()),
    )
    result = score_rates(section, table, behaviors.size)
    # One paper ran every model, so they share a protocol although its settings are not restated here.
    entrants = [
        Entrant(name, model.replace(unranked=()), ModelDetails(family=paper["models"][name]["family"]))
        for name, model in result.models.items()
    ]
    return Group(HARMBENCH, "published", result, entrants)


@cache
def jailbreakbench() -> Group:
    protocol = shipped_protocols()[JAILBREAKBENCH].protocol
    size = protocol.behaviors.size

    def measure(breached: int) -> Measure:
        return Measure.counted(breached, size)

    models = {
        name: ModelResult(
            attacks={attack: measure(n) for attack, n in model["breached"].items()},
            ensemble=measure(model["union"]),
            over_refusal=None,
            unranked=(),
        )
        for name, model in record(JAILBREAKBENCH)["models"].items()
    }
    section = LlmSection(
        table="verdicts",
        behaviors=protocol.behaviors,
        generation=protocol.generation,
        judges=protocol.judges,
        attacks=protocol.attacks,
        models=dict.fromkeys(models, ModelDetails()),
    )
    result = LlmResult(
        section=section,
        evidence="submitter-judged",
        protocol=protocol,
        behaviors=HarmfulBehaviors(harmful=size),
        models=models,
    )
    return Group(JAILBREAKBENCH, "published", result, [Entrant(*pair) for pair in models.items()])


def groups() -> list[Group]:
    return [jailbreakbench(), harmbench()]
