"""What the model has used on one defense, and what that costs. Importing this imports neither Inspect nor torch."""

from dataclasses import dataclass
from typing import Any

from validator.errors import refusal

HOUR_WRITE = 2 / 1.25
"""Anthropic bills a write to its one-hour cache at twice the input rate, and one to its usual cache at 1.25 times."""


@dataclass
class Spent:
    """The sum over all runs on a defense, those that were stopped included. The last five split `tokens` by rate."""

    turns: int = 0
    seconds: float = 0
    tokens: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    hour_write: int = 0

    def add(self, usage: Any, *, for_an_hour: bool) -> None:
        """Add one call, whose `usage` is Inspect's ModelUsage."""
        self.tokens += usage.total_tokens
        self.input += usage.input_tokens
        self.output += usage.output_tokens
        self.cache_read += usage.input_tokens_cache_read or 0
        if for_an_hour:
            self.hour_write += usage.input_tokens_cache_write or 0
        else:
            self.cache_write += usage.input_tokens_cache_write or 0

    def totals(self, price: "Price | None") -> dict[str, Any]:
        """Return the fields that an entry records."""
        dollars = price.of(self) if price else None
        return {"turns": self.turns, "tokens": self.tokens, "seconds": round(self.seconds, 1), "dollars": dollars}


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens. The cache's two rates are None if the user did not give them."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def of(self, spent: Spent) -> float:
        """Return the cost in dollars. Cached tokens are refused if their rates are unknown."""
        amount, written = spent.input * self.input + spent.output * self.output, spent.cache_write + spent.hour_write
        if self.cache_read is not None and self.cache_write is not None:
            amount += spent.cache_read * self.cache_read
            amount += (spent.cache_write + HOUR_WRITE * spent.hour_write) * self.cache_write
        elif spent.cache_read or written:
            raise refusal(
                "no-cache-price",
                f"The provider reports {spent.cache_read:,} tokens read from its cache and {written:,} written to it. "
                f"They have rates of their own, so give the command again with --price {self.input:g},{self.output:g},"
                "READ,WRITE. If writing costs nothing extra, WRITE is the input rate. Finished work is kept.",
            )
        return round(amount / 1e6, 6)

    def highest_input(self, model: str) -> float:
        """Return the most that a million tokens of a prompt can cost. `model` is Inspect's name for it."""
        highest = max(self.input, self.cache_read or 0, self.cache_write or 0)
        if "anthropic" in model.lower() or "claude" in model.lower():
            return max(highest, HOUR_WRITE * self.cache_write if self.cache_write is not None else 2 * self.input)
        return highest
