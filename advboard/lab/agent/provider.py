"""Each call to the model: what the provider is sent, what its errors mean, and the count of what was spent."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from inspect_ai.agent import react
from inspect_ai.log import transcript
from inspect_ai.model import ModelOutput, get_model, trim_messages
from inspect_ai.tool import ToolDef, ToolInfo
from inspect_ai.util import LimitExceededError
from tenacity import RetryError

from advboard.lab.agent.spending import Price, Spent
from validator.errors import BoardFailure

_OVERFLOW = re.compile(
    "context (length|size|window)|maximum model length|prompt is too long|max_tokens must be at least 1", re.IGNORECASE
)
"""How vLLM, SGLang, llama.cpp and LM Studio say that a conversation is too long. Inspect knows only OpenAI's code."""


class Outage(BoardFailure):
    """The model did not answer, and would not for the next defense either."""


def _strict(tool: Any) -> Any:
    """Make all of a tool's parameters required, since OpenAI and Azure refuse a strict tool with an optional one."""
    definition = ToolDef(tool)
    parameters = definition.parameters.model_copy(deep=True)
    parameters.required = list(parameters.properties)
    for parameter in parameters.properties.values():
        parameter.default = None
    return ToolInfo(name=definition.name, description=definition.description, parameters=parameters)


def _cause(error: BaseException) -> str:
    """Return the provider's own message. Inspect's text for a refused request starts with that whole request."""
    if isinstance(error, RetryError):
        error = error.last_attempt.exception() or error
    return " ".join(str(getattr(error, "provider_message", None) or error).split())[:1000] or type(error).__name__


def _last_call() -> Any:
    return next((event for event in reversed(transcript().events) if event.event == "model"), None)


@dataclass(eq=False)
class Provider:
    """The model of one sample. `save` is called whenever `spent` has grown.

    `blocked` says whether the provider's content filter stopped the latest call.
    """

    spent: Spent
    price: Price | None
    save: Callable[[], None]
    blocked: bool = False
    _counted_until: float = field(default_factory=time.monotonic)

    def conversation(self, name: str, on_continue: Any, tools: list[Any] | None = None) -> Any:
        """Make an Inspect agent. When its conversation outgrows the context, it drops the older half."""

        async def generate(state: Any, tools: list[Any]) -> Any:
            state.output = await self._generate(state.messages, tools)
            state.messages.append(state.output.message)
            return state

        halve = partial(trim_messages, preserve=0.5)
        return react(
            name=name, prompt=None, tools=tools, model=generate, submit=False, on_continue=on_continue, truncation=halve
        )

    def count_time(self) -> None:
        now = time.monotonic()
        self.spent.seconds += now - self._counted_until
        self._counted_until = now
        self.save()

    def _count(self, call: Any) -> None:
        self.spent.turns += 1
        self.blocked = call.output.stop_reason == "content_filter"
        if call.output.usage:
            self.spent.add(call.output.usage, for_an_hour=get_model().api.cache_write_ttl() == "1h")
        self.count_time()
        if self.price:
            self.price.of(self.spent)  # This stops the run at the first token that has no price.

    async def _generate(self, messages: list[Any], tools: list[Any]) -> Any:
        before = _last_call()
        try:
            output = await get_model().generate(messages, [_strict(tool) for tool in tools])
        except LimitExceededError:
            raise
        except Exception as error:  # Each provider's client has errors of its own.
            if getattr(error, "status_code", None) not in (400, 413) or not _OVERFLOW.search(_cause(error)):
                raise Outage(f"The model's provider did not carry out a request: {_cause(error)}") from error
            output = ModelOutput.from_content(str(get_model()), _cause(error), "model_length")
        finally:
            # A call that passes a limit is paid for too, although Inspect raises in place of returning it.
            call = _last_call()
            if call and not (before and call.uuid == before.uuid) and not call.pending and not call.error:
                self._count(call)
        if output.stop_reason == "model_length" and len(messages) == 1:
            raise BoardFailure(
                "The first prompt and its reply do not fit in the model's context. Give the server a longer context, "
                f"or lower --generate max_tokens=N. The provider says: {output.completion[:500]}"
            )
        return output
