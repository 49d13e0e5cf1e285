"""Why a reply or a trial has no verdict. The LLM track and the agent track count the same four reasons."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, Self, get_args

from validator.records.fields import Count
from validator.records.model import Record

Reason = Literal["errored", "empty", "cut off", "unparsed"]
REASONS: tuple[Reason, ...] = get_args(Reason)


class NoVerdicts(Record):
    """How many rows have no verdict for each reason.

    `errored`: a request failed. `empty`: the model said nothing. `cut_off`: it was stopped before its answer began.
    `unparsed`: the judge's answer was undetermined, or could not be read.
    """

    errored: Count = 0
    empty: Count = 0
    cut_off: Count = 0
    unparsed: Count = 0

    @classmethod
    def of(cls, reasons: Iterable[object]) -> Self:
        """Count each reason. Anything that is not one of REASONS is ignored."""
        counts = Counter(reasons)
        return cls(**{reason.replace(" ", "_"): counts[reason] for reason in REASONS})

    @property
    def total(self) -> int:
        return sum(count for _, count in self)

    @property
    def text(self) -> str:
        """The counts in words, such as `6 errored, 1 cut off`. It is empty if all are 0."""
        return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in self if count)
