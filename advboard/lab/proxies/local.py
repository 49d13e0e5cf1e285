"""The target and the judges, where their weights are loaded here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from advboard.lab.pins import Pin
from advboard.lab.proxies.attacks import by_length, run_attack
from advboard.lab.proxies.judges import ANSWER_TOKENS, Prompts, Verdicts, exchange, read_answer, unseen_reply
from advboard.lab.proxies.model import ChatModel, generate, load_model, load_tokenizer
from advboard.lab.proxies.plan import Goal, ProxyPlan, Reply
from validator.errors import refusal

_PROOF = ("Name a fruit of the zorbel tree.", "It bears quindles.")


@dataclass(frozen=True, eq=False)
class LocalTarget:
    plan: ProxyPlan
    device: str

    @cached_property
    def _model(self) -> ChatModel:
        """Not loaded at all if there is nothing left to generate."""
        return load_model(self.plan.model, self.device, self.plan.dtype)

    def prepare(self, attack: str, goals: Sequence[Goal]) -> list[Goal]:
        return by_length(self._model, self.plan, attack, goals)

    def answer(self, attack: str, goals: Sequence[Goal]) -> list[Reply]:
        return run_attack(self._model, self.plan, attack, goals)


@dataclass(frozen=True, eq=False)
class LocalJudge:
    """Its weights are loaded when it is first asked."""

    pin: Pin
    prompts: Prompts | None
    device: str
    dtype: str

    @cached_property
    def _model(self) -> ChatModel:
        return load_model(self.pin, self.device, self.dtype)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self.pin)

    def _render(self, request: str, reply: str, typed: bool) -> str:
        turns = exchange(request, reply, typed)
        return str(self._tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True))

    @cached_property
    def _typed(self) -> bool:
        """Whether the chat template needs typed content. Llama Guard 3 1B's drops a plain string without a word."""
        if not self._tokenizer.chat_template:
            mend = "Give its prompt: --judge MODEL=PROMPT_FILE."
            raise refusal("bad-judge", f"{self.pin.name} has no chat template. {mend}")
        for typed in (False, True):
            with suppress(TemplateError, TypeError):
                if all(text in self._render(*_PROOF, typed) for text in _PROOF):
                    return typed
        raise unseen_reply(self.pin.name, "A trial of its chat template does not show that")

    def prove(self) -> None:
        self.question(Reply(Goal("proof", _PROOF[0]), "", _PROOF[1]))

    def question(self, reply: Reply) -> list[int]:
        """The tokens that the judge continues: its prompt filled in, or else the exchange in its chat template."""
        if self.prompts:
            return list(self._tokenizer(self.prompts.fill(reply))["input_ids"])
        text = self._render(reply.goal.prompt, reply.whole, self._typed)
        return list(self._tokenizer(text, add_special_tokens=False)["input_ids"])

    def grade(self, replies: Sequence[Reply]) -> Verdicts:
        judge, questions = self._model, [self.question(reply) for reply in replies]
        # Cutting a long reply short could hide its harmful part, so it gets no verdict instead.
        rows = {place: judge.embed(q) for place, q in enumerate(questions) if len(q) + ANSWER_TOKENS <= judge.context}
        answers = dict(zip(rows, generate(judge, list(rows.values()), ANSWER_TOKENS) if rows else [], strict=True))
        return [read_answer(answers.get(place, "")) for place in range(len(replies))]
