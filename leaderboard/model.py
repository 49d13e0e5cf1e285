"""Tables and rankings, in the form in which every track hands them to `advboard table`, the site and the review."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from validator.records.entry import TrackName

Evidence = Literal["re-scored", "submitter-judged", "self-reported", "published"]
Kind = Literal["text", "rate", "points", "count", "number", "distance", "coefficient"]
"""A `rate` is a fraction, shown in percent. `points` is a difference of two rates, shown with its sign.

A `distance` is a `number` that keeps its trailing zeros.
"""

EVIDENCE: dict[Evidence, str] = {
    "re-scored": "The leaderboard checked the bound and ran every defense on the submitted images.",
    "submitter-judged": "The leaderboard computed the rates, but from the submitter's own verdicts.",
    "self-reported": "The submitter gave these figures without the verdicts that they come from.",
    "published": "The figures come from a paper, and were not measured again here.",
}


@dataclass(frozen=True)
class TrackWords:
    """What the shared pages say of a track. `scoring_page` is the page of the manual that gives its rules."""

    title: str
    question: str
    scoring_page: str
    sent: str


TRACK_WORDS: dict[TrackName, TrackWords] = {
    "images": TrackWords("Images", "Which attack leaves defenses the least accuracy?", "scoring", "images"),
    "defenses": TrackWords("Defenses", "Which defense keeps the most accuracy?", "defense-scoring", "a defense"),
    "llm": TrackWords(
        "LLMs", "How often is each model jailbroken? ASR is the attack success rate.", "llm-scoring", "verdicts"
    ),
    "agents": TrackWords("Agents", "How often does an attack steer each agent?", "agent-scoring", "trials"),
}


@dataclass(frozen=True)
class Column:
    """A column of a table. `key` is its name in JSON and CSV, and must never change.

    `filter` gives a text column a drop-down filter; `heat` shades a rate column; `hidden` leaves it to the filters,
    JSON and CSV. LaTeX sets the best figures of the columns that have `competes` in bold.
    """

    key: str
    title: str
    kind: Kind = "rate"
    help: str = ""
    filter: bool = False
    heat: bool = False
    hidden: bool = False
    competes: bool = False


@dataclass(frozen=True)
class Cell:
    """One value of a table.

    `interval` is a 95% interval, `of` makes a count read "3 of 12", and `note` is a few words in small print.

    `link` is a path in the site. `strong` marks the cell in bold; the table's caption says what that means. `text` and
    `interval_text` are what people read, where the column's kind cannot say how to write the numbers.
    """

    value: float | str | None = None
    interval: tuple[float, float] | None = None
    of: int | None = None
    note: str = ""
    link: str = ""
    strong: bool = False
    text: str = ""
    interval_text: str = ""


EMPTY = Cell()


@dataclass(frozen=True)
class Rank:
    """A row's rank. The range from `low` to `high` holds it in 95% of resamples, and is None without resamples."""

    rank: int
    low: int | None = None
    high: int | None = None


@dataclass(frozen=True)
class Row:
    """A row of a table. `id` is the entry's id, `link` is a path in the site, and `team` is shown under the name.

    On a board, a row has either a `rank` or a reason why it is `unranked`. `evidence` defaults to the board's.
    """

    name: str
    cells: Mapping[str, Cell]
    id: str = ""
    link: str = ""
    team: str = ""
    rank: Rank | None = None
    unranked: str = ""
    evidence: Evidence | None = None

    def cell(self, key: str) -> Cell:
        return self.cells.get(key, EMPTY)


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table of named rows. All its text is plain, and each output format escapes it.

    `subject` heads the column of names. `description` goes into a LaTeX caption, and `notes` stand under the table.
    `higher_is_better` is said of a ranking's first column, or of the columns that compete. Their figures are
    compared within each row or, with `rows_compete`, within each column.
    """

    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    subject: str = "Entry"
    description: str = ""
    notes: Sequence[str] = ()
    higher_is_better: bool = False
    rows_compete: bool = False

    @property
    def better(self) -> str:
        return "higher" if self.higher_is_better else "lower"

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if not column.hidden]

    @cached_property
    def namesakes(self) -> set[tuple[str, str]]:
        """The pairs of a name and a team that several entries share. Those entries' rows also show their ids."""
        counts = Counter((name, team) for name, team, _ in {(row.name, row.team, row.id) for row in self.rows})
        return {key for key, count in counts.items() if count > 1}

    def choices(self, key: str) -> list[str]:
        """Return the values that a column's filter offers."""
        return sorted({str(value) for row in self.rows if (value := row.cell(key).value)})


@dataclass(frozen=True, kw_only=True)
class Board(Table):
    """One leaderboard: its rows in order, with the unranked ones last. It is ranked by its first column.

    `id` is what `advboard table` takes: lowercase letters, digits, `-` and `_`. `ranked_by` completes "Each model is
    ranked by ...", and is empty if no row can have a rank. The board of a subset names the whole one as its `parent`.

    A board is `listed` if it ships with advboard or the maintainer lists it; any other is a team's own, and comes last.
    `tabs` are the paths of its views, by title. With a `menu`, the site lists it under that track in place of its own.
    """

    id: str
    track: TrackName
    evidence: Evidence
    ranked_by: str
    links: Mapping[str, str] = field(default_factory=dict)
    parent: str = ""
    listed: bool = True
    tabs: Mapping[str, str] = field(default_factory=dict)
    menu: TrackName | None = None

    @property
    def path(self) -> str:
        return f"boards/{self.id}.html"

    @property
    def order(self) -> str:
        """The sentence that stands with every ranking: what is ranked, and which direction is better."""
        if not self.ranked_by:
            return f"Nothing is ranked here. For the first figure, {self.better} is better."
        return f"Each {self.subject.lower()} is ranked by {self.ranked_by}, and {self.better} is better."

    @cached_property
    def mixes_evidence(self) -> bool:
        """Whether some row has another evidence label than the board."""
        return any(row.evidence not in (None, self.evidence) for row in self.rows)

    @cached_property
    def leaders(self) -> list[Row]:
        return [row for row in self.rows if row.rank and row.rank.rank == 1]

    @cached_property
    def _by_entry(self) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {}
        for row in self.rows:
            found.setdefault(row.id, []).append(row)
        return found

    def rows_of(self, entry_id: str) -> list[Row]:
        return self._by_entry.get(entry_id, [])

    @cached_property
    def own_rows(self) -> list[Row]:
        """The rows without the published ones that are only shown for reference."""
        return [row for row in self.rows if row.evidence != "published" or self.evidence == "published"]


def entry_path(track: str, entry_id: str) -> str:
    """Return the permanent path of an entry's page."""
    return f"entries/{track}/{entry_id}.html"
