"""The options that say what the values in a column of verdicts mean, for LLM and agent entries."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class VerdictRule:
    """Each field is the option of that name. An item of `no_verdict` is VALUE, or COLUMN=VALUE for another column."""

    threshold: float | None = None
    harmful: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()
    no_verdict: tuple[str, ...] = ()

    @property
    def has_direction(self) -> bool:
        return bool(self.harmful) or self.threshold is not None
