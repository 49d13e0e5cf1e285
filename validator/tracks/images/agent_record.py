"""What an entry records of the attack agent's run. All of it is self-reported, and none of it changes a score."""

from collections.abc import Mapping
from typing import Literal, get_args

from pydantic import Field, StrictBool

from validator.records.entry import STAGES, Stage
from validator.records.fields import Amount, Count, Line, Name
from validator.records.model import Record

Method = Literal["staged", "zero-shot", "best-of-k", "debug"]
METHODS: tuple[Method, ...] = get_args(Method)
Limit = Literal["turns", "tokens", "seconds", "dollars"]


class Effort(Record):
    """The agent's work on one defense.

    `stage` is the stage that it ended in, and `failed` has the earlier ones that it did not pass; the baselines have
    none. `dollars` is None where the model's price is unknown. `left_clean` counts the images that were over the bound.
    `limit` names the limit that ended the work, if one did. With `blocked`, the provider's content filter ended it.
    """

    turns: Count
    tokens: Count
    seconds: Amount
    left_clean: Count
    stage: Stage | None = None
    dollars: Amount | None = None
    limit: Limit | None = None
    failed: tuple[Stage, ...] = Field(default=(), max_length=len(STAGES))
    blocked: StrictBool = False

    def passed(self, stage: Stage) -> bool:
        is_behind = self.stage is not None and STAGES.index(self.stage) > STAGES.index(stage)
        return is_behind and stage not in self.failed


class AgentRecord(Record):
    """`model` is Inspect's PROVIDER/NAME, and `limits` holds what the run allowed for each defense."""

    model: Line
    method: Method
    limits: Mapping[Literal[Limit, "attempts"], Amount] = {}
    defenses: Mapping[Name, Effort] = Field(min_length=1, max_length=1000)

    @property
    def scripted(self) -> bool:
        """Whether the replies came from Inspect's stand-in for a model. Such a run belongs on no leaderboard."""
        return self.model.startswith("mockllm/")

    @property
    def tokens(self) -> int:
        return sum(effort.tokens for effort in self.defenses.values())

    @property
    def dollars(self) -> float | None:
        amounts = [effort.dollars for effort in self.defenses.values() if effort.dollars is not None]
        return sum(amounts) if len(amounts) == len(self.defenses) else None
