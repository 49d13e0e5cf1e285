"""Merge what the readers found in all the files into one ordered table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from advboard.pack.llm.ids import locate
from advboard.pack.llm.options import PackOptions
from advboard.pack.llm.readers.source import RateSource, VerdictSource
from validator.errors import refusal
from validator.io.decoding import decoded
from validator.io.public_names import is_private, public_name
from validator.tracks.llm.behaviors import BehaviorSet
from validator.tracks.llm.names import attack_name, fold, in_order, tidy
from validator.tracks.llm.store import MAX_SCORE, NO_VERDICT, REASON_CELLS, Codes, Verdicts, starts
from validator.wording import counted, listing

_WHOLE = re.compile(r"([0-9]{0,9})([.,]0+)?")
_KEEP_ONE = (
    "If each row is one prompt's score, pass --column harmful=NAME and --threshold T. "
    "Only if each is a whole run's rate, keep one with --repeats first or last."
)


def _key(name: str) -> str:
    return fold(public_name(tidy(name)))


class Names:
    """Gives each model, attack and judge one spelling that may be public, and remembers what it changed."""

    def __init__(self, rename: Mapping[str, str]) -> None:
        self._rename = {_key(old): public_name(tidy(new)) for old, new in rename.items()}
        self._spellings: dict[tuple[str, str], str] = {}
        self._labels: dict[str, str] = {}
        self.unused = set(self._rename)
        self.notes: list[str] = []

    def label(self, private: str, name: str, *, shared: bool) -> None:
        """Let --model name a model that a file identifies only by its path, address or command line.

        A name that is `shared` was given once for all the files, so it must not join two such models.
        """
        if _key(private) in self._rename:
            return
        self._labels[_key(private)] = public_name(tidy(name))
        if shared and len(self._labels) > 1:
            raise refusal(
                "no-name",
                f"One --model cannot name the different models {listing(self._labels, 5)}. "
                "Give --model once for each file, or --rename OLD=NEW for each of them.",
            )

    def __call__(self, what: str, given: str) -> str:
        name = public_name(tidy(decoded(given, f"The name of a {what} in the files")))
        if what == "model":
            name = self._labels.get(fold(name), name)
        self.unused.discard(fold(name))
        name = self._rename.get(fold(name), name)
        if is_private(given) and name == public_name(tidy(given)):
            self.notes.append(
                f"A path, address or command line is never published, so one {what} is stored as {name}. "
                f"To name it, pass --rename {name}=NAME."
            )
        if what == "attack" and fold(standard := attack_name(name)) != fold(name):
            self.notes.append(f"The attack '{name}' is stored as {standard}.")
        name = attack_name(name) if what == "attack" else name.lower() if what == "judge" else name
        return self._spellings.setdefault((what, fold(name)), name)


def _coded(column: pd.Series, what: str, names: Names) -> tuple[tuple[str, ...], Codes]:
    codes, cells = pd.factorize(column)
    spelled = [names(what, cell) for cell in cells]
    positions = {name: at for at, name in enumerate(in_order(spelled))}
    return tuple(positions), np.array([positions[name] for name in spelled], np.int32)[codes]


def _numbered(column: pd.Series, groups: list[Codes]) -> Codes:
    """Number a column's labels. Whole numbers are kept. Other labels could be prompts, and are numbered by group."""
    codes, cells = pd.factorize(column, sort=True)
    matches = [_WHOLE.fullmatch(cell) for cell in cells.tolist()]
    if all(matches):
        return np.asarray(np.array([int(match[1] or 0) for match in matches if match], np.int32)[codes])
    return np.asarray(pd.Series(codes).groupby(groups).rank(method="dense").to_numpy(np.int32) - 1)


def _renumbered(verdicts: Verdicts, repeats: str) -> Verdicts:
    """Make each repeat of a row a sample, or a candidate, of its own."""
    rows = np.arange(len(verdicts))
    nth = rows - np.maximum.accumulate(np.where(verdicts.repeated(), 0, rows))
    numbers = (verdicts.sample if repeats == "samples" else verdicts.candidate).astype(np.int64)
    distinct = np.unique(numbers + nth * (numbers.max() + 1), return_inverse=True)[1].astype(np.int32)
    verdicts = replace(verdicts, sample=distinct) if repeats == "samples" else replace(verdicts, candidate=distinct)
    return verdicts.take(verdicts.order())


def _place(sources: Sequence[VerdictSource], position: int) -> str:
    for source in sources:
        if position < len(source.rows):
            break
        position -= len(source.rows)
    return source.place(position)


def _without_repeats(
    verdicts: Verdicts,
    order: NDArray[np.intp],
    sources: Sequence[VerdictSource],
    behaviors: BehaviorSet,
    keep: str | None,
) -> Verdicts:
    """Keep one of the rows that are about the same completion and judge, preferring one that has a verdict."""
    group, known = np.cumsum(~verdicts.repeated()) - 1, verdicts.harmful != NO_VERDICT
    rows = np.flatnonzero(known | (np.bincount(group, known)[group] == 0))
    first = starts(group[rows])
    if keep is None and (clash := ~first & starts(verdicts.harmful[rows])).any():
        before, at = rows[clash.argmax() - 1], rows[clash.argmax()]
        names = verdicts.models[verdicts.model[at]], verdicts.attacks[verdicts.attack[at]]
        raise refusal(
            "conflicting-rows",
            f"{_place(sources, int(order[before]))} and {_place(sources, int(order[at]))} are repeated rows "
            "that conflict: two verdicts of one judge "
            f"on {names[0]}, {names[1]}, behavior {behaviors.ids[verdicts.behavior[at]]}. "
            "Pass --repeats samples if they are draws of one prompt, --repeats candidates if the prompts differ, "
            "or --repeats first or last if one run replaces the other.",
        )
    return verdicts.take(rows[np.roll(first, -1) if keep == "last" else first])


def _scores(rows: pd.DataFrame) -> NDArray[np.float64] | None:
    """Return the rows' scores, or None if they would only repeat the verdicts."""
    if "score" not in rows or (rows["score"].isna() | (rows["score"] == rows["harmful"])).all():
        return None
    if rows["score"].abs().max() > MAX_SCORE:
        raise refusal("bad-cell", f"A score lies beyond ±{MAX_SCORE:g}. Is the column right?")
    return np.asarray(rows["score"].to_numpy(np.float64))


def with_setups_apart(sources: Sequence[VerdictSource], names: Names) -> list[VerdictSource]:
    """Split a model that was run under several setups into one model for each, such as `gpt-4 (short-prompt)`."""
    pairs = {pair for s in sources if "setup" in s.rows for pair in s.rows.groupby(["model", "setup"]).groups}
    counts = Counter(model for model, _ in pairs)
    if not (varied := {model: names("model", model) for model, count in counts.items() if count > 1}):
        return list(sources)
    names.notes.append(f"The runs of {listing(varied.values(), 5)} differ in their setup, so each is a row of its own.")

    def apart(rows: pd.DataFrame) -> pd.DataFrame:
        own = rows["model"].map(lambda model: varied.get(model, "")) + " (" + rows["setup"] + ")"
        return rows.assign(model=own.where(rows["model"].isin(list(varied)), rows["model"]))

    return [replace(source, rows=apart(source.rows)) if "setup" in source.rows else source for source in sources]


def _reasons(rows: pd.DataFrame) -> Codes:
    if "no_verdict" not in rows:
        return np.zeros(len(rows), np.int32)
    return np.asarray(pd.Index(REASON_CELLS).get_indexer(rows["no_verdict"].fillna("")), np.int32)


def merge_verdicts(
    sources: Sequence[VerdictSource], behaviors: BehaviorSet, options: PackOptions, names: Names
) -> tuple[Verdicts, list[str]]:
    """Merge the sources into one table, which does not depend on the order or the form of the files."""
    behavior, notes = locate(sources, behaviors, options.first_id)
    rows = pd.concat([source.rows.drop(columns="goal", errors="ignore") for source in sources], ignore_index=True)
    (models, model), (attacks, attack), (judges, judge) = (
        _coded(rows[what], what, names) for what in ("model", "attack", "judge")
    )
    candidate = _numbered(rows["candidate"], [model, attack, behavior])
    sample = _numbered(rows["sample"], [model, attack, behavior, candidate])
    reasons = _reasons(rows)
    for column in {"harmful", "score"} & set(rows.columns):
        rows[column] = rows[column].where(reasons == 0)
    harmful = rows["harmful"].fillna(NO_VERDICT).to_numpy(np.int8)
    codes = model, attack, behavior, candidate, sample, judge
    verdicts = Verdicts(models, attacks, judges, *codes, harmful, _scores(rows), reasons)
    order = verdicts.order()
    verdicts = verdicts.take(order)
    if repeats := int(verdicts.repeated().sum()):
        if options.repeats in ("samples", "candidates"):
            verdicts = _renumbered(verdicts, options.repeats)
            notes.append(f"Read {counted(repeats, 'repeated row')} as further {options.repeats}.")
        else:
            verdicts = _without_repeats(verdicts, order, sources, behaviors, options.repeats)
            notes.append(f"Dropped {counted(repeats, 'repeated row')}.")
    elif options.repeats and not (options.repeats == "candidates" and "detector" in rows):
        notes.append(f"--repeats {options.repeats} has no effect: the files number their rows, and none is repeated.")
    if missing := int((verdicts.harmful == NO_VERDICT).sum()):
        notes.append(f"Missing verdicts: {missing:,}. They count as neither success nor failure.")
    return verdicts, notes


def merge_rates(
    sources: Sequence[RateSource], keep: str | None, names: Names, advice: str = _KEEP_ONE
) -> dict[str, dict[str, float]]:
    """Return each attack's rate for each model, with the models and the attacks in a fixed order."""
    table: dict[str, dict[str, float]] = {}
    for source in sources:
        for model, attack, rate, row in sorted(source.rows, key=lambda item: item[3]):
            rates, name = table.setdefault(names("model", model), {}), names("attack", attack)
            if rates.setdefault(name, rate) != rate and keep not in ("first", "last"):
                cause = f"{source.path}, row {row} repeats {name} on {tidy(model)} with a rate that conflicts"
                raise refusal("conflicting-rows", f"{cause}. {advice}")
            if keep == "last":
                rates[name] = rate
    if not table:
        raise refusal("no-verdicts", "The files hold no rate.")
    return {model: {name: table[model][name] for name in in_order(table[model])} for model in in_order(table)}
