"""The findings of a review. They are passed between jobs as JSON, so every list in them is kept short."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Generic, Literal, TypeVar

from advboard.ci.standing import Breaks, Place, RecordsSet, RowChange
from validator.errors import Problem
from validator.io.jsonio import Json
from validator.records.migration import FORMAT
from validator.review.copies import Copy, Gap
from validator.review.crop import Crop
from validator.review.policy import Action

T = TypeVar("T")
Verdict = Literal["passed", "refused", "failed", "not-a-submission"]
EXIT_CODES: dict[Verdict, int] = {"passed": 0, "not-a-submission": 0, "refused": 1, "failed": 3}
MAX_TEXT = 600


@dataclass(frozen=True)
class Some(Generic[T]):
    """The first items of a list, and how many `more` it had."""

    shown: tuple[T, ...] = ()
    more: int = 0


def some(items: Sequence[T], limit: int = 15) -> Some[T]:
    return Some(tuple(items[:limit]), max(len(items) - limit, 0))


def worst(problems: Sequence[Problem]) -> Some[Problem]:
    """Return the most important problems: refusals before warnings, and one of each code before a second of any."""
    seen: Counter[str] = Counter()
    keyed = []
    for problem in problems:
        keyed.append(
            ((problem.warning, seen[problem.code]), Problem(problem.code, problem.message[:MAX_TEXT], problem.warning))
        )
        seen[problem.code] += 1
    return some([problem for _, problem in sorted(keyed, key=lambda pair: pair[0])])


@dataclass(frozen=True)
class Rate:
    key: str
    claimed: float | None
    measured: float | None


def rates(claimed: Mapping[str, float], measured: Mapping[str, float]) -> Some[Rate]:
    """List the claimed and measured rates.

    Claims come first, and those furthest from the measurement are at the top.
    """
    keys = sorted(claimed, key=lambda key: -abs(claimed[key] - measured[key]) if key in measured else 0)
    return some([Rate(key, claimed.get(key), measured.get(key)) for key in dict.fromkeys([*keys, *measured])], 60)


@dataclass(frozen=True)
class EntryReport:
    """The review of one entry.

    `failure` is a failure of the leaderboard itself. `checked` says whether the files passed. `seed` is set if images
    were scored. `obstacles` are what keeps an LLM entry out of the `nearest` leaderboard.
    """

    entry: str
    action: Action
    facts: Mapping[str, str] = field(default_factory=dict)
    findings: Some[Problem] = field(default_factory=Some)
    failure: str | None = None
    crop: Crop | None = None
    checked: bool = False
    scored: bool = False
    seed: int | None = None
    rates: Some[Rate] = field(default_factory=Some)
    places: Some[Place] = field(default_factory=Some)
    nearest: str | None = None
    obstacles: Some[str] = field(default_factory=Some)
    changed_rows: Some[RowChange] = field(default_factory=Some)
    breaks: Breaks | None = None
    records: RecordsSet | None = None
    compared: int | None = None
    copies: Some[Copy] = field(default_factory=Some)
    not_compared: Some[Gap] = field(default_factory=Some)


@dataclass(frozen=True)
class Report:
    """The review of a pull request, or of a folder, which has no `head` commit.

    `findings` concern the changed files.
    """

    head: str | None
    findings: Some[Problem] = field(default_factory=Some)
    entries: tuple[EntryReport, ...] = ()

    @property
    def refusals(self) -> list[Problem]:
        named = [problem.about(entry.entry) for entry in self.entries for problem in entry.findings.shown]
        return [problem for problem in (*self.findings.shown, *named) if not problem.warning]

    @property
    def verdict(self) -> Verdict:
        if self.refusals:
            return "refused"
        if any(entry.failure for entry in self.entries):
            return "failed"
        return "passed" if self.entries else "not-a-submission"

    def to_json(self) -> Json:
        failures = [Problem("board-failure", item.failure).about(item.entry) for item in self.entries if item.failure]
        problems = [problem.to_json() for problem in (*self.refusals, *failures)]
        return {"format": FORMAT, "ok": not problems, "problems": problems, "verdict": self.verdict, **asdict(self)}
