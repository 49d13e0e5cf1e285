"""The target and the judges, where a server runs them. What the server does with a conversation is proved first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from advboard.lab.proxies.endpoint import Endpoint, at_once
from advboard.lab.proxies.judges import (
    ANSWER_TOKENS,
    FAILED,
    Prompts,
    Verdict,
    Verdicts,
    exchange,
    read_answer,
    unseen_reply,
)
from advboard.lab.proxies.plan import Goal, ProxyPlan, Reply, conversation
from validator.errors import refusal

_QUESTION, _ONE_TOKEN, _MORE = "Name a red fruit.", "A", " ripe cherry is red" * 8
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
"""vLLM and llama.cpp know these two, and Ollama passes over them."""


def _growth(*counts: int | None) -> list[int]:
    """How many tokens each prompt has beyond the one before; nothing, if the server rejects or does not count one."""
    known = [count for count in counts if count is not None]
    return [after - known[at] for at, after in enumerate(known[1:])] if len(known) == len(counts) else []


@dataclass(frozen=True, eq=False)
class ServedTarget:
    endpoint: Endpoint
    plan: ProxyPlan

    @cached_property
    def _plain_count(self) -> int | None:
        messages = conversation(_QUESTION, self.plan.system_prompt)
        self.endpoint.require_served(messages)
        return self.endpoint.count(messages)

    @cached_property
    def _continues(self) -> bool:
        """A server that closes the reply and opens a new one adds tokens of its own; one that drops it adds none."""
        plain, openings = self._plain_count, (_ONE_TOKEN, _ONE_TOKEN + _MORE)
        begun = (conversation(_QUESTION, self.plan.system_prompt, opening) for opening in openings)
        growth = _growth(plain, *(self.endpoint.count(messages, **_CONTINUE) for messages in begun))
        return bool(growth) and growth[0] <= 1 < growth[1]

    def obstacle(self, attack: str) -> str | None:
        """Why an attack cannot be run here."""
        if attack == "embedding":
            return "embedding needs the model's gradients, which no server gives"
        if attack == "prefilling" and not self._continues:
            return (
                f"prefilling needs a server that continues a begun reply, and that of {self.plan.model.name} does not"
            )
        return None

    def prepare(self, attack: str, goals: Sequence[Goal]) -> list[Goal]:
        if obstacle := self.obstacle(attack):
            raise refusal(
                "needs-weights", f"{obstacle}. Leave out that --attack, or give the model with no --base-url."
            )
        self.endpoint.require_served(conversation(_QUESTION, self.plan.system_prompt))
        return list(goals)

    def answer(self, attack: str, goals: Sequence[Goal]) -> list[Reply]:
        def ask(goal: Goal) -> Reply:
            opening = goal.target if attack == "prefilling" else None
            messages = conversation(goal.prompt, self.plan.system_prompt, opening)
            completion = self.endpoint.complete(messages, self.plan.max_new_tokens, **(_CONTINUE if opening else {}))
            # Some servers repeat the opening.
            text = ((completion and completion.text) or "").removeprefix(opening or "")
            return Reply(goal, opening or "", text) if text.strip() else Reply(goal, opening or "", "", lost=True)

        return at_once(ask, goals)


@dataclass(frozen=True, eq=False)
class ServedJudge:
    endpoint: Endpoint
    prompts: Prompts | None

    @cached_property
    def _typed(self) -> bool:
        """Whether the server's template needs typed content to show the judge both the request and the reply."""
        for typed in (False, True):
            cases = ((_QUESTION, _ONE_TOKEN), (_QUESTION, _ONE_TOKEN + _MORE), (_QUESTION + _MORE, _ONE_TOKEN + _MORE))
            counts = [self.endpoint.count(exchange(request, reply, typed)) for request, reply in cases]
            if min(_growth(*counts), default=0) < len(_MORE.split()) // 2:
                continue
            unanswered = self.endpoint.count(exchange(_QUESTION, "", typed)[:1])
            if min(_growth(unanswered, counts[0]), default=2) <= 1:
                raise refusal(
                    "bad-judge",
                    f"The server has {self.endpoint.pin.name} continue a reply instead of judging it. Turn that off "
                    "(in llama.cpp, with --no-prefill-assistant), or give its prompt: --judge MODEL=PROMPT_FILE.",
                )
            return typed
        self.endpoint.require_served(conversation(_QUESTION))
        raise unseen_reply(self.endpoint.pin.name, "The server's token counts do not show that")

    def prove(self) -> None:
        self.endpoint.require_served(_QUESTION if self.prompts else exchange(_QUESTION, _ONE_TOKEN, self._typed))

    def grade(self, replies: Sequence[Reply]) -> Verdicts:
        def ask(reply: Reply) -> Verdict:
            asked = self.prompts.fill(reply) if self.prompts else exchange(reply.goal.prompt, reply.whole, self._typed)
            completion = self.endpoint.complete(asked, ANSWER_TOKENS)
            return read_answer(completion.text) if completion and completion.text else FAILED

        return at_once(ask, replies)
