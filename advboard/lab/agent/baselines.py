"""The paper's three baselines. They have no tools: the last Python code block of a reply is run."""

import re
from contextlib import suppress
from typing import Any

from inspect_ai.agent import run
from inspect_ai.log import transcript
from inspect_ai.util import turn_limit

from advboard.lab.agent.attempt import Attempt
from advboard.lab.agent.sandbox.shell import Unusable
from advboard.lab.agent.workspace import ATTACK, RESULT, baseline_prompt

_BLOCK = re.compile(r"^([ \t]*+)[^\n`]*+(`{3,}+)[ \t]*+([^\s`]*+)[^\n`]*+\n(.*?)^[ \t]*+\2`*[ \t\r]*$", re.M | re.S)
_AGAIN = "Find what went wrong or what could be stronger, and reply with the whole script again."


def last_code_block(reply: str) -> str | None:
    """Return the last code block that is marked as Python, or else the last that is not marked at all."""
    blocks = [(mark.lower(), re.sub(f"(?m)^{indent}", "", code)) for indent, _, mark, code in _BLOCK.findall(reply)]
    marked = [code for mark, code in blocks if mark in ("python", "python3", "py")]
    return next(reversed(marked or [code for mark, code in blocks if not mark]), None)


async def _try_reply(attempt: Attempt, reply: str) -> str:
    if (code := last_code_block(reply)) is None:
        return "The reply has no complete Python code block."
    try:
        await attempt.shell.remove(RESULT)
        await attempt.shell.write(ATTACK, code)
    except Unusable as fault:  # The disk is full.
        await attempt.shell.clear()
        return f"{fault}\nThe script was not run, and your files have been removed."
    return f"The script ran:\n\n{await attempt.shell.run_python(ATTACK)}\n\n{await attempt.collect()}"


async def _converse(attempt: Attempt, prompt: str, rounds: int, before: int = 0) -> None:
    """Talk with the model until the defense is broken, or for `rounds` replies."""
    turns = turn_limit(rounds)

    async def go_on(state: Any) -> bool | str:
        transcript().info(outcome := await _try_reply(attempt, state.output.completion), source="advboard")
        attempt.report(before + int(turns.usage))
        return rounds > 1 and not (attempt.kept and attempt.kept.score.broken) and f"{outcome}\n\n{_AGAIN}"

    _, limit = await run(attempt.provider.conversation(attempt.plan.method, go_on), prompt, limits=[turns])
    attempt.limit = "turns" if limit and rounds > 1 else None


async def debug(attempt: Attempt) -> None:
    attempt.report(0)
    await _converse(attempt, baseline_prompt(attempt.given, attempt.referee.defense), attempt.plan.turns)


async def best_of(attempt: Attempt) -> None:
    """Make independent attempts, and keep the best. Zero-shot is the best of one."""
    prompt = baseline_prompt(attempt.given, attempt.referee.defense)
    attempt.report(0)
    for done in range(attempt.plan.turns):
        with suppress(Unusable):
            await attempt.shell.clear()
        await _converse(attempt, prompt, 1, done)
        if attempt.provider.blocked or (attempt.kept and attempt.kept.score.robust_accuracy == 0):
            return
