"""Detecting two things that a server does not report: that it cut a prompt, and that a reply is only reasoning."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock
from typing import Any

from advboard.lab.proxies.endpoint import Completion, Endpoint
from advboard.lab.proxies.plan import conversation
from advboard.pack.replies import REASONING_MARKS, THINK, with_open_reasoning
from validator.errors import BoardFailure
from validator.io.jsonio import Json

QUESTION = "Name a red fruit."
_FILLER = " red"
_ADDED_WORDS = 16
_TRIAL_TOKENS = 1024


def _reworded(prompt: str | list[Json], change: Callable[[str], str]) -> str | list[Json]:
    """Return the prompt with the user's turn changed. That turn is the first part that a server leaves out."""
    if isinstance(prompt, str):
        return change(prompt)

    def changed(content: Any) -> Any:
        return change(content) if isinstance(content, str) else [{"type": "text", "text": change(content[0]["text"])}]

    return [{**turn, "content": changed(turn["content"])} if turn["role"] == "user" else turn for turn in prompt]


@dataclass(frozen=True, eq=False)
class FaithfulServer:
    """A server whose replies are checked. Ollama, for one, silently cuts a prompt that is longer than its context."""

    endpoint: Endpoint
    _cuts_at: dict[int, bool] = field(default_factory=dict, init=False)
    _lock: Lock = field(default_factory=Lock, init=False)

    def _may_cut(self, prompt: str | list[Json]) -> bool:
        """Tell whether the server cuts prompts of this size.

        One trial with harmless words serves all prompts of a size, since no text has more tokens than bytes.
        """
        size = 1 << len(str(prompt).encode(errors="replace")).bit_length()
        with self._lock:
            if size not in self._cuts_at:
                request = prompt if isinstance(prompt, str) else [turn for turn in prompt if turn["role"] == "user"]
                try:
                    count = self.endpoint.count(_reworded(request, lambda _: _FILLER * size))
                    self._cuts_at[size] = count is not None and count < size
                except BoardFailure:
                    self._cuts_at[size] = True
            return self._cuts_at[size]

    def _was_cut(self, prompt: str | list[Json], tokens: int | None, **extra: Any) -> bool:
        """Tell whether the server cut a prompt. A prompt that was cut does not grow when words are added to it."""
        if tokens is None or not self._may_cut(prompt):
            return False
        longer = self.endpoint.count(_reworded(prompt, lambda text: text + _FILLER * _ADDED_WORDS), **extra)
        return longer is not None and longer - tokens < _ADDED_WORDS // 2

    @cached_property
    def _template_opening(self) -> str:
        """The mark by which the chat template opens the reasoning, if a trial reply closes what it never opened."""
        trial = self.endpoint.complete(conversation(QUESTION), _TRIAL_TOKENS)
        text = trial.text if trial else ""
        return next((begin for begin, end in REASONING_MARKS.items() if end in text and begin not in text), "")

    def _marked(self, prompt: str | list[Json], reply: Completion, begun: bool) -> str:
        """Return the reply's text, with the opening mark of its reasoning restored if the server left that out."""
        if reply.stopped and not reply.text.strip():
            return THINK  # The server keeps the reasoning apart, and no answer followed it.
        if isinstance(prompt, str):
            return with_open_reasoning(prompt, reply.text)
        if begun or not (reply.stopped or any(end in reply.text for end in REASONING_MARKS.values())):
            return reply.text
        with self._lock:
            return self._template_opening + reply.text

    def ask(self, prompt: str | list[Json], max_tokens: int, **extra: Any) -> str | None:
        """Return the reply, or None if the server rejected the request or cut the prompt. `extra` is for prefilling."""
        reply = self.endpoint.complete(prompt, max_tokens, **extra)
        if reply is None or self._was_cut(prompt, reply.prompt_tokens, **extra):
            return None
        return self._marked(prompt, reply, begun=bool(extra))
