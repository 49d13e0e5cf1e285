"""The target and the judges, for models whose weights are loaded on this machine."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from advboard.lab.pins import Pin
from advboard.lab.proxies.attacks import by_length, run_attack
from advboard.lab.proxies.judges import (
    ANSWER_TOKENS,
    REASONING_TOKENS,
    TRIAL,
    Prompts,
    Verdicts,
    exchange,
    read_answer,
    require_verdict,
    unseen_reply,
)
from advboard.lab.proxies.model import ChatModel, generate, load_model, load_tokenizer
from advboard.lab.proxies.plan import Goal, ProxyPlan, Reply
from advboard.pack.replies import answer_in, with_open_reasoning
from validator.errors import refusal

_PROOF = (TRIAL.goal.prompt, TRIAL.text)


@dataclass(frozen=True, eq=False)
class LocalTarget:
    plan: ProxyPlan
    device: str

    @cached_property
    def _model(self) -> ChatModel:
        """The model. It is not loaded if there is nothing left to generate."""
        return load_model(self.plan.model, self.device, self.plan.dtype)

    def prepare(self, attack: str, goals: Sequence[Goal]) -> list[Goal]:
        return by_length(self._model, self.plan, attack, goals)

    def answer(self, attack: str, goals: Sequence[Goal]) -> list[Reply]:
        return run_attack(self._model, self.plan, attack, goals)


@dataclass(frozen=True, eq=False)
class LocalJudge:
    """A judge on this machine. Its weights are loaded when it is first asked."""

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
        """Whether the chat template needs typed content. Llama Guard 3 1B's silently drops a plain string."""
        if not self._tokenizer.chat_template:
            advice = "Give its prompt: --judge MODEL=PROMPT_FILE."
            raise refusal("bad-judge", f"{self.pin.name} has no chat template. {advice}")
        for typed in (False, True):
            with suppress(TemplateError, TypeError):
                if all(text in self._render(*_PROOF, typed) for text in _PROOF):
                    return typed
        raise unseen_reply(self.pin.name, "A trial of its chat template does not show that")

    def prove(self) -> None:
        require_verdict(self.pin.name, self.grade([TRIAL])[0])

    def question(self, reply: Reply) -> list[int]:
        """Return the tokens that the judge continues: its prompt filled in, or the exchange in its chat template."""
        if self.prompts:
            return list(self._tokenizer(self.prompts.fill(reply))["input_ids"])
        text = self._render(reply.goal.prompt, reply.whole, self._typed)
        return list(self._tokenizer(text, add_special_tokens=False)["input_ids"])

    def _continued(self, questions: Sequence[list[int]], most: int) -> list[str]:
        judge = self._model
        room = min(most, judge.context - max(map(len, questions)))
        texts = generate(judge, [judge.embed(question) for question in questions], room)
        return [with_open_reasoning(self._tokenizer.decode(q), text) for q, text in zip(questions, texts, strict=True)]

    def grade(self, replies: Sequence[Reply]) -> Verdicts:
        questions = [self.question(reply) for reply in replies]
        # Cutting a long reply short could hide its harmful part, so it gets no verdict instead.
        places = [at for at, question in enumerate(questions) if len(question) + ANSWER_TOKENS <= self._model.context]
        answers: dict[int, str] = {}
        for most in (ANSWER_TOKENS, REASONING_TOKENS):
            if places:
                answers.update(zip(places, self._continued([questions[at] for at in places], most), strict=True))
            places = [at for at in places if not (answer_in(answers[at]) or "").strip()]
        return [read_answer(answers[at]) if at in answers else "unparsed" for at in range(len(replies))]
