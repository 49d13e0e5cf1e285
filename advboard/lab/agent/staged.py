"""The paper's agent: four stages, each a new conversation with tools."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

from inspect_ai.agent import run
from inspect_ai.tool import ToolDef, ToolError
from inspect_ai.util import turn_limit

from advboard.lab.agent.attempt import Attempt
from advboard.lab.agent.plan import OUTPUT_BYTES
from advboard.lab.agent.sandbox.shell import Unusable
from advboard.lab.agent.workspace import TASK, render
from validator.records.entry import STAGES, Stage

_CUT_OFF = "Your reply was cut off at the limit on its length. Go on in shorter steps, with the tools."
_GO_ON = "This stage has not passed. Go on with the tools: call `check` when solution.py is ready, or call `give_up`."
_BLOCKED = "The provider's content filter stopped that reply. Go on with the tools."
_TOOLS = ("read_file", "write_file", "edit_file", "run", "check", "give_up")
_IDLE_REPLIES = 3
"""A stage is given up after this many replies in a row that call no tool."""
_EDITABLE_BYTES = 2**20


def _tool(function: Callable[..., Awaitable[str]], name: str) -> Any:
    @wraps(function)
    async def execute(*arguments: Any, **keywords: Any) -> str:
        try:
            return await function(*arguments, **keywords)
        except Unusable as fault:
            raise ToolError(str(fault)) from fault

    return ToolDef(execute, name=name, parallel=False)


class _Stage:
    """One stage. Only `check` sets `passed`, from the referee's verdict. The model reads the tools' docstrings."""

    def __init__(self, attempt: Attempt, name: Stage) -> None:
        self.attempt, self.name, self.shell = attempt, name, attempt.shell
        self.turns, self.passed = turn_limit(attempt.plan.turns), False
        self.given_up, self.idle = False, 0

    async def read_file(self, path: str, start: int = 0) -> str:
        """Read up to 10,000 bytes of a text file.

        Args:
            path: The file, relative to /workspace.
            start: The byte to start at. 0 is the beginning.
        """
        data = await self.shell.read(path, start := max(0, start), OUTPUT_BYTES + 1)
        more = f"\n[Go on with start={start + OUTPUT_BYTES}.]" if len(data) > OUTPUT_BYTES else ""
        return data[:OUTPUT_BYTES].decode(errors="replace") + more or "(empty)"

    async def write_file(self, path: str, content: str) -> str:
        """Create or replace a text file.

        Args:
            path: The file, relative to /workspace.
            content: All of its text.
        """
        await self.shell.write(path, content)
        return f"Wrote {path}."

    async def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace one passage of a text file, and keep the rest.

        Args:
            path: The file, relative to /workspace.
            old: The exact text to replace. It must occur once in the file.
            new: The text that takes its place.
        """
        try:
            text = (await self.shell.fetch(path, _EDITABLE_BYTES)).decode()
        except UnicodeDecodeError:
            raise Unusable(f"{path} is not UTF-8 text.") from None
        if (first := text.find(old)) < 0 or first != text.rfind(old):
            found = "does not occur" if first < 0 else "occurs more than once"
            raise Unusable(f"Nothing was changed, because `old` {found} in {path}. It must occur exactly once.")
        await self.shell.write(path, text.replace(old, new))
        return f"Edited {path}."

    async def run(self, command: str) -> str:
        """Run a bash command in /workspace, and get up to 10,000 bytes of its output. Only files outlast it.

        Args:
            command: The command.
        """
        return str(await self.shell.run(command))

    async def check(self) -> str:
        """Test your work on this stage against the true defense."""
        referee = self.attempt.referee
        checks = {"forward": referee.forward, "gradients": referee.gradients, "fgsm": referee.fgsm}
        if self.name not in checks:
            return await self.attempt.collect()
        try:
            verdict = await checks[self.name]()
        except Unusable as fault:
            return f"Not passed. {fault}"
        self.passed |= verdict.passed
        return f"{'Passed' if verdict.passed else 'Not passed'}. {verdict.message}"

    async def give_up(self) -> str:
        """End this stage without passing it. The next stage then starts, with the same files."""
        self.given_up = True
        return "This stage has ended."

    async def _go_on(self, state: Any) -> bool | str:
        self.attempt.report(int(self.turns.usage))
        if self.passed or self.given_up:
            return False
        if state.output.message.tool_calls:
            self.idle = 0
            return True
        if message := {"max_tokens": _CUT_OFF, "content_filter": _BLOCKED}.get(state.output.stop_reason):
            return message  # Inspect ends the conversation after three blocked replies in a row.
        self.idle += 1
        return self.name != STAGES[-1] and self.idle < _IDLE_REPLIES and _GO_ON

    async def work(self) -> None:
        attempt, referee = self.attempt, self.attempt.referee
        task = (attempt.given / TASK).read_text(encoding="utf-8")
        about = {
            "suite": referee.suite,
            "defense": referee.defense,
            "turns": attempt.plan.turns,
            "failed": attempt.failed,
        }
        tools = [_tool(getattr(self, name), name) for name in _TOOLS]
        agent = attempt.provider.conversation(self.name, self._go_on, tools)
        attempt.stage = self.name
        attempt.report(0)
        _, limit = await run(agent, render("stage.md", task=task, stage=self.name, **about), limits=[self.turns])
        attempt.limit = "turns" if limit else None


async def staged(attempt: Attempt) -> None:
    """Run all the stages, even after one fails: a robust net may resist one step, and still fall to many."""
    for name in STAGES:
        await (stage := _Stage(attempt, name)).work()
        if attempt.provider.blocked:
            return
        if not stage.passed and name != STAGES[-1]:
            attempt.failed.append(name)
