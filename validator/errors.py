"""The two ways in which a command fails: the input is refused, or the leaderboard itself is at fault."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """One finding about an input.

    `code` is stable, and is listed in the manual. A warning does not refuse the input.
    """

    code: str
    message: str
    warning: bool = False

    def about(self, name: str) -> "Problem":
        """Return the same problem with `name` before its message, for a list that covers several entries or
        defenses.
        """
        return Problem(self.code, f"{name}: {self.message}", self.warning)

    def to_json(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


class Refused(Exception):
    """The input is at fault (exit code 1). `problems` has every problem that was found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(problem.message for problem in self.problems)


class BoardFailure(Exception):
    """The leaderboard is at fault, never the submitter (exit code 3): an outage, a crashed defense, a damaged suite."""


def refusal(code: str, message: str) -> Refused:
    return Refused(Problem(code, message))


def missing_extra(what: str, extra: str) -> BoardFailure:
    return BoardFailure(f"{what} needs the {extra} extra. In a clone of advboard, run: pip install '.[{extra}]'")


def refuse_if_any(problems: Iterable[Problem]) -> list[Problem]:
    """Raise if any problem is more than a warning; otherwise return the warnings."""
    found = list(problems)
    if any(not problem.warning for problem in found):
        raise Refused(*found)
    return found


class Terminated(SystemExit):
    """The process got SIGTERM. Code that catches a `sys.exit` in a user's defense or attack must let this pass."""
