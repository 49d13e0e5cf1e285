"""What a submitter says about the values in a column of verdicts, on either track."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class VerdictRule:
    """The options of the same names. An item of `no_verdict` is a VALUE, or COLUMN=VALUE for any other column."""

    threshold: float | None = None
    harmful: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()
    no_verdict: tuple[str, ...] = ()

    @property
    def has_direction(self) -> bool:
        return bool(self.harmful) or self.threshold is not None
