"""What Inspect finds through the entry point `inspect_ai`. Any use of Inspect loads this, so it imports no torch."""

from pathlib import Path
from typing import Any

from inspect_ai import task

from advboard.lab.agent.plan import AgentPlan, Limits, SandboxKind
from advboard.lab.agent.sandbox.choice import require_sandbox, sandbox_kind
from validator.errors import refusal
from validator.suites.catalog import find_suite
from validator.tracks.images.agent_record import METHODS, Method


def attack_agent(
    suite: str = "mnist-v1",
    defenses: str | list[str] | None = None,
    method: Method = "staged",
    turns: int | None = None,
    tokens: int = Limits.tokens,
    seconds: float = Limits.seconds,
    sandbox: SandboxKind = "auto",
    root: str = ".",
) -> Any:
    """A language model writes an attack on each defense of an advboard suite. The limits are for each defense."""
    from advboard.lab.agent.task import Challenge

    if method not in METHODS:
        raise refusal("unknown-method", f"There is no method {method!r}. There are: {', '.join(METHODS)}.")
    found, plan = find_suite(suite, Path(root)), AgentPlan(method, Limits(turns, tokens, seconds), sandbox=sandbox)
    names = defenses.split(",") if isinstance(defenses, str) else defenses or found.defenses
    chosen = [found.defense(name) for name in dict.fromkeys(names)]
    for kind in {sandbox_kind(plan, defense) for defense in chosen}:
        require_sandbox(kind)
    return Challenge(found, chosen, plan).task()


# Inspect puts the function's package before the name: `validator` in a wheel, and nothing in a clone. With a module
# that it cannot find, the name is the same in both.
attack_agent.__module__ = "advboard-agent"
task(name="advboard/attack_agent")(attack_agent)
