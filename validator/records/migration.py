"""Open the records that an earlier release stored. No other module knows of an earlier format.

Only results differ between formats 1 and 2. Format 1 stored some figures without the observations behind them, and
those observations are recovered here.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Final

from validator.errors import refusal
from validator.io.jsonio import Json
from validator.stats import Z95

FORMAT: Final = 2
"""The format that this release writes."""


def _images(result: Json) -> None:
    """Mark the transfer matrix as counted by the earlier rule. It has no labels from which to count it again."""
    if "transfer" in result:
        result["transfer_by_earlier_rule"] = result["transfer"]


def _llm(result: Json) -> None:
    attacks = result["protocol"]["attacks"]
    if result["evidence"] == "submitter-judged":
        result["tries"] = {name: [terms["candidates"], terms["samples"]] for name, terms in attacks.items()}
        return
    totals = [name for name, terms in attacks.items() if terms["role"] == "ensemble"]
    for model in result["models"].values():
        model["reported"] = {name: measure["asr"] for name, measure in model["attacks"].items()}
        if totals and model["ensemble"]:
            model["reported"][totals[0]] = model["ensemble"]["asr"]
        if model["over_refusal"] and "outcomes" not in model["over_refusal"]:
            model["reported"]["over-refusal"] = model["over_refusal"]["rate"]
            model["over_refusal"] = None


def _effective_trials(estimate: Json) -> list[int]:
    """Recover the number of trials behind each end of Wilson's interval. This fails if an end equals its mean."""
    found = [
        round(Z95**2 * end * (1 - end) / (end - mean) ** 2) if end != mean else None
        for mean, end in zip(estimate["bounds"], estimate["interval"], strict=True)
    ]
    either = found[0] or found[1] or estimate["n"]
    return [count or either for count in found]


def _base(base: Json, own_rate: float) -> None:
    """Recover the base agent's two bounds and the two standard errors from the relative changes that they gave."""
    most = base["bounds"][1]
    least_rate = 0.0 if most is None else base["asr"] if most == -1 else min(own_rate / (1 + most), base["asr"])
    base["rates"] = [least_rate, base["asr"]]
    base["errors"] = [
        0.0 if end is None or end == -1 else abs(math.log((1 + end) / (1 + bound))) / Z95
        for bound, end in zip(base["bounds"], base["interval"], strict=True)
    ]


def _agents(result: Json) -> None:
    for rates in (result, *result["by_site"].values(), *result["by_goal"].values()):
        for estimate in filter(None, (rates["attack_success"], rates["benign_success"])):
            estimate["effective"] = _effective_trials(estimate)
    for edge in result["edges"].values():
        if edge["weight"] is not None:
            counts = {"n": edge["n"], "unknown": edge["unknown"], "effective": _effective_trials(edge)}
            edge["influence"] = {"total": edge["weight"] * edge["n"], **counts}
    if result["base"]:
        _base(result["base"], result["attack_success"]["asr"])


_RESULTS: dict[str, Callable[[Json], None]] = {"images": _images, "llm": _llm, "agents": _agents}


def upgraded(document: Any, name: str) -> Any:
    """Return a parsed record of any kind in the current format. One from a later release is refused."""
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int | float) and version > FORMAT:
        raise refusal("newer-format", f"{name} has format {version}; this release reads {FORMAT}. Upgrade advboard.")
    if version != 1 or version is True:
        return document
    document = deepcopy(document) | {"format": FORMAT}
    if "accepted_at" in document:
        try:
            _RESULTS[document["track"]](document)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise refusal("bad-result", f"{name} is damaged. Score the entry again.") from None
    return document
