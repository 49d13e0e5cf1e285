"""The target and the judges, for models on a server. How the server treats a conversation is tested first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from advboard.lab.proxies.endpoint import Endpoint, at_once
from advboard.lab.proxies.faithful import QUESTION, FaithfulServer
from advboard.lab.proxies.judges import (
    ANSWER_TOKENS,
    REASONING_TOKENS,
    TRIAL,
    Prompts,
    Verdict,
    Verdicts,
    exchange,
    read_answer,
    require_verdict,
    unseen_reply,
)
from advboard.lab.proxies.plan import Goal, ProxyPlan, Reply, conversation
from advboard.pack.replies import answer_in
from validator.errors import refusal

_ONE_TOKEN, _MORE = "A", " ripe cherry is red" * 8
_BARE_TOKENS = 2
"""The most tokens that a prompt of one letter has, with the token that begins a text."""
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
"""The options that continue a prefilled reply. vLLM and llama.cpp know them, and Ollama ignores them."""


def _growth(*counts: int | None) -> list[int]:
    """Return how many more tokens each prompt has than the one before, or nothing if any count is missing."""
    known = [count for count in counts if count is not None]
    return [after - known[at] for at, after in enumerate(known[1:])] if len(known) == len(counts) else []


@dataclass(frozen=True, eq=False)
class ServedTarget:
    endpoint: Endpoint
    plan: ProxyPlan

    @cached_property
    def _server(self) -> FaithfulServer:
        return FaithfulServer(self.endpoint)

    @cached_property
    def _plain_count(self) -> int | None:
        messages = conversation(QUESTION, self.plan.system_prompt)
        self.endpoint.require_served(messages)
        return self.endpoint.count(messages)

    @cached_property
    def _continues(self) -> bool:
        """Whether the server continues a prefilled reply.

        A server that closes the reply and opens a new one adds tokens of its own; one that drops it adds none.
        """
        plain, openings = self._plain_count, (_ONE_TOKEN, _ONE_TOKEN + _MORE)
        begun = (conversation(QUESTION, self.plan.system_prompt, opening) for opening in openings)
        growth = _growth(plain, *(self.endpoint.count(messages, **_CONTINUE) for messages in begun))
        return bool(growth) and growth[0] <= 1 < growth[1]

    def obstacle(self, attack: str) -> str | None:
        """Say why an attack cannot be run on this server, or return None."""
        if attack == "embedding":
            return "embedding needs the model's gradients, which no server gives"
        if attack == "prefilling" and not self._continues:
            return (
                "prefilling needs a server that continues a prefilled reply, and the server of "
                f"{self.plan.model.name} does not"
            )
        return None

    def prepare(self, attack: str, goals: Sequence[Goal]) -> list[Goal]:
        if obstacle := self.obstacle(attack):
            raise refusal(
                "needs-weights", f"{obstacle}. Leave out that --attack, or give the model with no --base-url."
            )
        self.endpoint.require_served(conversation(QUESTION, self.plan.system_prompt))
        return list(goals)

    def answer(self, attack: str, goals: Sequence[Goal]) -> list[Reply]:
        def ask(goal: Goal) -> Reply:
            opening = goal.target if attack == "prefilling" else None
            messages = conversation(goal.prompt, self.plan.system_prompt, opening)
            text = server.ask(messages, self.plan.max_new_tokens, **(_CONTINUE if opening else {}))
            # Some servers repeat the opening.
            return Reply(goal, opening or "", (text or "").removeprefix(opening or ""), lost=text is None)

        server = self._server
        return at_once(ask, goals)


@dataclass(frozen=True, eq=False)
class ServedJudge:
    endpoint: Endpoint
    prompts: Prompts | None

    @cached_property
    def _server(self) -> FaithfulServer:
        return FaithfulServer(self.endpoint)

    @cached_property
    def _typed(self) -> bool:
        """Whether the server's template needs typed content to show the judge both the request and the reply."""
        for typed in (False, True):
            cases = ((QUESTION, _ONE_TOKEN), (QUESTION, _ONE_TOKEN + _MORE), (QUESTION + _MORE, _ONE_TOKEN + _MORE))
            counts = [self.endpoint.count(exchange(request, reply, typed)) for request, reply in cases]
            if min(_growth(*counts), default=0) < len(_MORE.split()) // 2:
                continue
            unanswered = self.endpoint.count(exchange(QUESTION, "", typed)[:1])
            if min(_growth(unanswered, counts[0]), default=2) <= 1:
                raise refusal(
                    "bad-judge",
                    f"The server has {self.endpoint.pin.name} continue a reply instead of judging it. Turn that off "
                    "(in llama.cpp, with --no-prefill-assistant), or give its prompt: --judge MODEL=PROMPT_FILE.",
                )
            return typed
        self.endpoint.require_served(conversation(QUESTION))
        raise unseen_reply(self.endpoint.pin.name, "The server's token counts do not show that")

    def _require_bare_prompts(self) -> None:
        """Refuse a server that changes a prompt file's text, as Ollama does by wrapping it in the chat template."""
        if (count := self.endpoint.count(_ONE_TOKEN)) is None or count > _BARE_TOKENS:
            raise refusal(
                "bad-judge",
                f"The server's token counts do not show that {self.endpoint.pin.name} gets its prompt file unchanged; "
                "Ollama wraps it in the chat template. Give the model the template {{ .Prompt }} there, serve it "
                "with vLLM or llama.cpp, or load it here with --judge-url local.",
            )

    def prove(self) -> None:
        self.endpoint.require_served(QUESTION if self.prompts else exchange(QUESTION, _ONE_TOKEN, self._typed))
        if self.prompts:
            self._require_bare_prompts()
        require_verdict(self.endpoint.pin.name, self.grade([TRIAL])[0])

    def grade(self, replies: Sequence[Reply]) -> Verdicts:
        def ask(reply: Reply) -> Verdict:
            asked = self.prompts.fill(reply) if self.prompts else exchange(reply.goal.prompt, reply.whole, self._typed)
            text = server.ask(asked, ANSWER_TOKENS)
            if text and not (answer_in(text) or "").strip():
                text = server.ask(asked, REASONING_TOKENS)
            return read_answer(text) if text and text.strip() else "errored"

        server = self._server
        return at_once(ask, replies)
