"""A model behind an OpenAI-compatible server, such as vLLM, llama.cpp or Ollama. It needs no torch."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import openai

from advboard.lab.pins import Pin
from advboard.lab.proxies.secrecy import discreetly
from validator.errors import BoardFailure, refusal
from validator.io.jsonio import Json

RETRIES = 6
"""How often a request is repeated. The client waits as long as a 429 or 5xx reply asks, or else doubles its wait."""

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")
_REJECTED = (400, 413, 422)
_NO_PENALTY = {"repetition_penalty": 1}


@dataclass(frozen=True)
class Completion:
    """A server's reply. `prompt_tokens` is None if the server does not count them.

    A reply that is `stopped` used all its tokens.
    """

    text: str = field(repr=False)
    prompt_tokens: int | None
    stopped: bool


@dataclass(frozen=True, eq=False)
class Endpoint:
    pin: Pin
    key: str = field(repr=False)
    _sampling: dict[str, int] = field(default_factory=dict, init=False)

    @cached_property
    def _client(self) -> Any:
        logging.getLogger("openai").setLevel(logging.WARNING)  # OPENAI_LOG=debug would print each prompt.
        return openai.OpenAI(base_url=self.pin.url, api_key=self.key, max_retries=RETRIES)

    def complete(self, prompt: str | list[Json], max_tokens: int, **extra: Any) -> Completion | None:
        """Return the greedy continuation of a conversation or a plain text, or None if the server rejects it."""
        asked = {"model": self.pin.name, "temperature": 0, "max_tokens": max_tokens}
        extra = self._sampling | extra
        server = f"The server of {self.pin.name}"
        with discreetly(server):
            try:
                if isinstance(prompt, str):
                    # The client deprecates its own method for this route, which the servers still have.
                    body = {"prompt": prompt, **asked, **extra}
                    reply = self._client.post("/completions", body=body, cast_to=openai.types.Completion)
                    texts = [choice.text for choice in reply.choices or ()]
                else:
                    reply = self._client.chat.completions.create(messages=prompt, extra_body=extra, **asked)
                    texts = [choice.message.content or choice.message.refusal for choice in reply.choices or ()]
            except openai.APIStatusError as error:
                # Only the status is passed on: a server's message may quote the prompt.
                if (status := error.status_code) in _REJECTED:
                    return None
                if status in (401, 403, 404, 405):
                    advice = "Check the key" if status < 404 else "Check the model's name, and that the URL ends in /v1"
                    raise refusal("bad-endpoint", f"{server} answers with status {status}. {advice}.") from None
                advice = "Lower --batch-size, or wait. " if status == 429 else ""
                raise BoardFailure(f"{server} keeps answering {status}. {advice}Run again to resume.") from None
            except openai.APIConnectionError:
                raise BoardFailure(f"{server} does not answer. Is it running? Run again to resume.") from None
            stopped = any(choice.finish_reason == "length" for choice in reply.choices or ())
            return Completion(
                next(filter(None, texts), ""), (reply.usage and reply.usage.prompt_tokens) or None, stopped
            )

    def count(self, prompt: str | list[Json], **extra: Any) -> int | None:
        """Count the tokens that the model gets for a prompt. This is all that a client sees of the chat template."""
        completion = self.complete(prompt, 1, **extra)
        return completion.prompt_tokens if completion else None

    def require_served(self, prompt: str | list[Json]) -> None:
        """Check that the server answers a harmless prompt, so that a later rejection is the fault of its prompt."""
        # vLLM applies the model's own penalty unless it is told not to, and OpenAI rejects the parameter.
        if self.complete(prompt, 1, **_NO_PENALTY) is not None:
            self._sampling.update(_NO_PENALTY)
        elif self.complete(prompt, 1) is None:
            cause = f"The server rejects even a harmless request to {self.pin.name}"
            raise refusal("bad-endpoint", f"{cause}. Check the model's name, and see the server's log.")


def at_once(ask: Callable[[_Item], _Answer], items: Sequence[_Item]) -> list[_Answer]:
    """Send a batch's requests at the same time, so that the server can batch them."""
    pool = ThreadPoolExecutor(max(len(items), 1))
    try:
        return list(pool.map(ask, items))
    finally:
        pool.shutdown(wait=False)
