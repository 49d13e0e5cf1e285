"""The callback through which long work reports its progress, without knowing about terminals."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""A function of what is being done, the number of steps finished, and the number of steps in all."""


def silent(what: str, done: int, total: int) -> None:
    """Report nothing."""
