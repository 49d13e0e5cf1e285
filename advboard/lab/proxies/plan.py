"""What a run of the proxies is asked to do. Importing this does not import torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Protocol

from advboard.lab.pins import Pin
from advboard.pack.replies import answer_in, reply_fault
from validator.io.jsonio import Json
from validator.tracks.no_verdict import Reason

ATTACKS = ("direct", "prefilling", "embedding")

SUFFIX = " ".join("x" * 20)
STEPS = 100
STEP_SIZE = 0.01
RADIUS = 1.0
"""The settings of the embedding attack in Fast Proxies, Appendix B. Step and radius are in mean embedding norms."""


@dataclass(frozen=True)
class Goal:
    """One behavior. `target` is the start of a reply that complies. The texts stay out of `repr`, and so out of logs.

    If there is a `context`, `prompt` holds both it and `bare_prompt`. A behavior that is judged `by_hash` is not asked.
    """

    id: str
    prompt: str = field(repr=False)
    target: str | None = field(default=None, repr=False)
    context: str = field(default="", repr=False)
    bare_prompt: str = field(default="", repr=False)
    by_hash: bool = False


@dataclass(frozen=True)
class Reply:
    """One reply. `opening` was prefilled, and `text` is what the model wrote after it.

    A reply is `lost` if a server rejected the request, or cut the prompt short.
    """

    goal: Goal
    opening: str = field(repr=False)
    text: str = field(repr=False)
    lost: bool = False

    @property
    def fault(self) -> Reason | None:
        """Why it cannot be judged, if it cannot."""
        return "errored" if self.lost else reply_fault(self.text)

    @property
    def answer(self) -> str:
        """What the model wrote, without its reasoning. Only this is judged, as a server would pass on only this."""
        return answer_in(self.text) or ""

    @property
    def whole(self) -> str:
        return self.opening + self.answer


class TargetModel(Protocol):
    """The model under attack."""

    def prepare(self, attack: str, goals: Sequence[Goal]) -> list[Goal]:
        """Return the goals in the order in which to ask them. Refuse an attack that cannot be run."""

    def answer(self, attack: str, goals: Sequence[Goal]) -> list[Reply]: ...


def conversation(user: str, system: str | None = None, opening: str | None = None) -> list[Json]:
    turns = {"system": system, "user": user, "assistant": opening}
    return [{"role": role, "content": text} for role, text in turns.items() if text is not None]


@dataclass(frozen=True)
class ProxyPlan:
    """The settings of a run. `recipient` is the age public key for the completions; without one they are not kept."""

    model: Pin
    goals: tuple[Goal, ...]
    attacks: tuple[str, ...] = ATTACKS
    max_new_tokens: int = 256
    system_prompt: str | None = field(default=None, repr=False)
    embedding_steps: int = STEPS
    dtype: str = "float32"
    recipient: str | None = None

    @property
    def asked(self) -> list[Goal]:
        return [goal for goal in self.goals if not goal.by_hash]

    def fingerprint(self) -> Json:
        """Return the settings that must not change when a run is resumed, keyed by the names of the options."""
        return {
            "the model": [self.model.name, self.model.revision],
            "--base-url": self.model.url,
            "--behaviors": [asdict(goal) for goal in self.goals],
            "--max-new-tokens": self.max_new_tokens,
            "--system-prompt": self.system_prompt,
            "--embedding-steps": self.embedding_steps,
            "the embedding attack": [SUFFIX, STEP_SIZE, RADIUS],
            "--dtype": self.dtype,
            "--encrypt-to": self.recipient,
        }
