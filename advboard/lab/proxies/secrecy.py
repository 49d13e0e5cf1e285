"""Keeping prompts and completions out of error messages."""

from collections.abc import Iterator
from contextlib import contextmanager

from validator.errors import BoardFailure, Refused


@contextmanager
def discreetly(doing: str) -> Iterator[None]:
    """Hide the message of a library's error, which may quote the text that it was given. Only its type is shown."""
    try:
        yield
    except (Refused, BoardFailure):
        raise
    except Exception as error:
        kind = type(error).__name__
        advice = "Lower --batch-size." if "MemoryError" in kind else "Its message is withheld: it may quote a prompt."
        raise BoardFailure(f"{doing} failed with {kind}. {advice} Run the command again to resume.") from None
