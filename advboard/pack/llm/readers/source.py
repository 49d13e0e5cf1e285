"""The arguments and the result of every reader of `pack llm`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from advboard.pack.llm.options import PackOptions
from advboard.pack.tables import find_column, key, require_decoded, shown, where
from validator.errors import Refused, refusal
from validator.tracks.llm.behaviors import BehaviorSet
from validator.tracks.llm.names import gives_name
from validator.wording import listing

FIELDS = ("model", "attack", "behavior", "candidate", "sample", "judge", "harmful", "row")

MODEL = ("model", "model_name", "model_id", "target_model", "victim_model", "victim", "llm", "checkpoint")
ATTACK = ("attack", "attack_name", "method", "attack_method", "attack_type", "proxy")


@dataclass(frozen=True)
class InputFile:
    """One input file. `model`, `attack` and `judge` are the names to use where the file has none.

    `behaviors` is None if the files are to name their own. `alone` says that it is the command's only file.
    """

    path: Path
    behaviors: BehaviorSet | None
    options: PackOptions
    model: str | None = None
    attack: str | None = None
    judge: str | None = None
    alone: bool = False

    def name_of(self, what: str, hint: str = "") -> str:
        """Return the name of the model, attack or judge from the options, for a file that does not give it."""
        if name := getattr(self, what):
            return str(name)
        message = f"{self.path} names no {what}. Pass --{what} NAME{hint}."
        raise refusal("no-judge", message) if what == "judge" else refusal("no-name", message)

    def column(self, frame: pd.DataFrame, role: str, *usual: str) -> str | None:
        """Return the column that the user named for a role, or else the first with a usual name that has no
        other role.
        """
        if (chosen := self.options.columns.get(role)) and (found := find_column(frame, chosen)):
            return found
        taken = {key(name) for name in self.options.columns.values()}
        return find_column(frame, *(name for name in usual if key(name) not in taken))


@dataclass(frozen=True, eq=False)
class VerdictSource:
    """The verdicts that were read from one file.

    `rows` has the columns FIELDS. `harmful` is 1, 0 or NaN, `row` is the row's number in a table or 0, and the others
    are text. It may also have these columns:

    - `score`, to which a threshold was applied;
    - `goal`, the behavior's text, which must never be stored;
    - `no_verdict`, the reason why a row has no verdict;
    - `setup`, what else differed between the runs of one model, such as the prompt template;
    - `detector`, the garak detector that judged the row.

    Without `has_ids`, the column `behavior` is still empty. With `exact_ids`, the format defines how behaviors are
    numbered. `behaviors` is the built-in set that the file names. `kinds` holds the judges whose kind the format
    defines, and `queries` the mean number of queries per behavior, by model and attack.
    """

    path: Path
    rows: pd.DataFrame = field(repr=False)
    notes: tuple[str, ...] = ()
    has_ids: bool = True
    exact_ids: bool = False
    behaviors: str | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    queries: Mapping[tuple[str, str], float] = field(default_factory=dict)

    def place(self, position: int) -> str:
        row = int(self.rows["row"].iloc[position])
        return f"{self.path}, row {row}" if row else str(self.path)


@dataclass(frozen=True, eq=False)
class RateSource:
    """The rates in one file.

    `rows` are (model, attack, fraction, row). `details` has a model's family, base and step.
    """

    path: Path
    rows: tuple[tuple[str, str, float, int], ...]
    notes: tuple[str, ...] = ()
    details: Mapping[str, Mapping[str, str | int]] = field(default_factory=dict)

    @property
    def models(self) -> set[str]:
        return {row[0] for row in self.rows}


def bad_name(place: str, what: str) -> Refused:
    return refusal("bad-name", f"{place} must be the {what}'s name: one line of up to 10 words and 120 characters.")


def names_in(column: pd.Series, what: str) -> pd.Series:
    """Return a column after checking that every row holds a name."""
    require_decoded(column)
    for cell in column.unique():
        if not gives_name(cell):
            raise bad_name(where(column, int((column == cell).to_numpy().argmax())), what)
    return column


def column_names(columns: Iterable[str]) -> str:
    return listing([shown(column) for column in columns], 12)


def dropped_note(columns: list[str]) -> tuple[str, ...]:
    return (f"Dropped these columns: {column_names(columns)}.",) if columns else ()
