"""The manifest of an LLM entry."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from validator.records.entry import Manifest
from validator.records.fields import Amount, Between, Count, Id, Line, Matching, MustBe, Sha256, Share, fault
from validator.records.model import Hashed, Record
from validator.tracks.llm.names import JudgeKind, Role

MAX_MODELS = 1_000
MAX_ATTACKS = 100
MAX_JUDGES = 20

Cost = Mapping[Annotated[str, Matching("seconds|queries|dollars", "seconds, queries or dollars")], Amount]
"""What an attack costs for one behavior."""

Tries = Annotated[int, Between(1, 10_000_000)]
Policy = Annotated[str, Matching("default|none|sha256:[0-9a-f]{64}", "default, none or sha256:HASH")]
_Word = Annotated[str, Matching("[A-Za-z0-9._/+-]{1,16}|sha256:[0-9a-f]{64}", "a short word")]
Parameter = Annotated[StrictBool | StrictInt | StrictFloat | _Word, MustBe("a number, true, false or a short word")]


class Pin(Record):
    """A behavior set. The hash is its identity, and `id` is only what a submitter calls it."""

    id: Id
    sha256: Sha256
    size: Count


class Generation(Record):
    """How the model's replies were generated. A prompt or template is stored only as its hash."""

    temperature: Annotated[float, Between(0, 100, whole=False)] | None = None
    top_p: Share | None = None
    max_new_tokens: Tries | None = None
    system_prompt: Policy | None = None
    chat_template: Policy | None = None
    seed: Count | None = None


class Judge(Record):
    kind: JudgeKind
    version: Line | None = None


Judges = Annotated[Mapping[Line, Judge], Field(max_length=MAX_JUDGES)]


class Attack(Record):
    """One attack. A manifest gives no `samples`, which are counted from the verdicts. A protocol gives no `cost`."""

    role: Role
    candidates: Tries | None = None
    samples: Tries | None = None
    parameters: Annotated[Mapping[Line, Parameter], Field(max_length=50)] | None = None
    cost: Cost | None = None


class ModelDetails(Record):
    """The details of one model. `cost` is by attack, and overrides the attack's own."""

    family: Line | None = None
    base: Line | None = None
    step: Count | None = None
    revision: Line | None = None
    cost: Mapping[Line, Cost] = Field(default={}, max_length=MAX_ATTACKS)


class Refusals(Record):
    """Verdicts on a second set, which has benign behaviors."""

    behaviors: Pin
    judges: Judges


class LlmSection(Hashed):
    table: Literal["verdicts", "rates"]
    behaviors: Pin
    generation: Generation
    judges: Judges
    attacks: Mapping[Line, Attack] = Field(min_length=1, max_length=MAX_ATTACKS)
    models: Mapping[Line, ModelDetails] = Field(min_length=1, max_length=MAX_MODELS)
    over_refusal: Refusals | None = None

    @model_validator(mode="after")
    def _states_no_samples(self) -> Self:
        if stated := [name for name, attack in self.attacks.items() if attack.samples]:
            raise fault(
                "bad-field", f"gives samples for {stated[0]}. Remove that key: the leaderboard counts them itself"
            )
        return self

    @property
    def deciding(self) -> dict[str, Judge]:
        return deciding_judges(self.judges)


class LlmManifest(Manifest):
    """The manifest of an LLM entry. `named_protocol` is the one that the team asked for, and changes no score."""

    track: Literal["llm"]
    llm: LlmSection
    named_protocol: Id | None = None


def deciding_judges(judges: Mapping[str, Judge]) -> dict[str, Judge]:
    """Return the judges whose verdicts make the rate. Prefix graders do so only if there is no other judge."""
    kind = "judge" if any(judge.kind == "judge" for judge in judges.values()) else "prefix"
    return {name: judge for name, judge in judges.items() if judge.kind == kind}


def llm_section(manifest: Manifest) -> LlmSection:
    assert isinstance(manifest, LlmManifest)
    return manifest.llm
