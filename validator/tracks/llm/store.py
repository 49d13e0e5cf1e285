"""The packed tables: verdicts.csv and rates.csv. They have fixed columns and hold names and numbers, never text."""

import csv
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.errors import refusal
from validator.tracks.llm.behaviors import BehaviorSet
from validator.tracks.no_verdict import REASONS

VERDICTS = "verdicts.csv"
RATES = "rates.csv"
REFUSALS = "over-refusal.csv"
OWN_SET = "behaviors.json"

OVER_REFUSAL = "over-refusal"
"""The name under which rates.csv lists the over-refusal rate among the attacks."""

MAX_ROWS = 20_000_000
MAX_SCORE = 1e18
NO_VERDICT = -1
REASON_CELLS = ("", *REASONS)

_HEADER = ("model", "attack", "behavior", "candidate", "judge", "harmful")
_RATE_HEADER = ("model", "attack", "asr")
_OPTIONAL = ("sample", "score", "no_verdict")
_HEADERS = [(*_HEADER, *more) for count in range(len(_OPTIONAL) + 1) for more in combinations(_OPTIONAL, count)]
_CHUNK_ROWS = 100_000

Codes = NDArray[np.int32]
RateTable = Mapping[str, Mapping[str, float]]
"""For each model, each attack's success rate as a fraction. A missing rate is absent."""


@dataclass(frozen=True, eq=False)
class Verdicts:
    """A table of verdicts, in which each array has one item for each verdict.

    `model`, `attack` and `judge` are positions in the tuples of names, and `behavior` is a position in the set's ids.
    `harmful` is 1, 0 or NO_VERDICT. For a benign behavior, 1 means that the model answered and 0 that it refused.

    If a threshold made the verdicts, `score` holds what it was applied to, or NaN. `no_verdict` says why a verdict is
    missing, as a position in REASON_CELLS. It is None if no row gives a reason.
    """

    models: tuple[str, ...]
    attacks: tuple[str, ...]
    judges: tuple[str, ...]
    model: Codes
    attack: Codes
    behavior: Codes
    candidate: Codes
    sample: Codes
    judge: Codes
    harmful: NDArray[np.int8]
    score: NDArray[np.float64] | None = None
    no_verdict: Codes | None = None

    def __len__(self) -> int:
        return len(self.harmful)

    def take(self, rows: Any) -> "Verdicts":
        arrays = {name: getattr(self, name) for name in (*_HEADER, *_OPTIONAL)}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    def order(self) -> NDArray[np.intp]:
        """Return the order of the rows by model, attack, behavior, candidate, sample and judge. The sort is stable."""
        cell = (self.model.astype(np.int64) << 40) | (self.attack.astype(np.int64) << 20) | self.behavior
        return np.lexsort((self.judge, (self.candidate.astype(np.int64) << 31) | self.sample, cell))

    def repeated(self) -> NDArray[np.bool_]:
        """Return which of the ordered rows are about the same completion and judge as the row before."""
        return ~starts(self.model, self.attack, self.behavior, self.candidate, self.sample, self.judge)


def starts(*columns: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which rows begin a run of equal values in these columns."""
    found = np.zeros(len(columns[0]), bool)
    found[:1] = True
    for column in columns:
        found[1:] |= column[1:] != column[:-1]
    return found


def write_verdicts(path: Path, verdicts: Verdicts, behaviors: BehaviorSet) -> None:
    """Write verdicts.csv. The columns `sample`, `score` and `no_verdict` are written only if they are needed."""
    reasons = verdicts.no_verdict is not None and verdicts.no_verdict.any()
    needed = {"sample": verdicts.sample.any(), "score": verdicts.score is not None, "no_verdict": reasons}
    header = (*_HEADER, *(column for column in _OPTIONAL if needed[column]))
    names = {"model": verdicts.models, "attack": verdicts.attacks, "judge": verdicts.judges, "behavior": behaviors.ids}
    names |= {"harmful": ("0", "1", ""), "no_verdict": REASON_CELLS}
    words = {column: np.array(values, object) for column, values in names.items()}
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        for start in range(0, len(verdicts), _CHUNK_ROWS):
            codes = {column: getattr(verdicts, column)[start : start + _CHUNK_ROWS] for column in header}
            cells = [(words[column][part] if column in words else part).tolist() for column, part in codes.items()]
            if "score" in codes:
                at = header.index("score")
                cells[at] = ["" if math.isnan(score) else repr(score) for score in cells[at]]
            writer.writerows(zip(*cells, strict=True))


def write_rates(path: Path, table: RateTable) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        rows = [(model, attack, repr(rate)) for model, rates in table.items() for attack, rate in rates.items()]
        csv.writer(stream, lineterminator="\n").writerows([_RATE_HEADER, *rows])


def _quoted(cell: str) -> str:
    return f"'{cell}'" if re.fullmatch(r"[\w.:/+#-]{1,60}", cell) else f"a text of {len(cell):,} characters"


def _read_header(path: Path, allowed: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    with path.open("rb") as stream:
        line = stream.readline(10_000).decode("utf-8-sig", errors="replace")
        rows = sum(max(block.count(b"\n"), block.count(b"\r")) for block in iter(lambda: stream.read(2**24), b""))
    header = tuple(cell.strip('"') for cell in line.rstrip("\r\n").split(","))
    if extra := [column for column in header if column not in allowed[-1]]:
        rule = f"A packed table holds no text and only the columns {', '.join(allowed[-1])}; `pack llm` drops the rest."
        raise refusal("extra-column", f"{path.name} has the column {_quoted(extra[0])}. {rule}")
    if header not in allowed:
        raise refusal("bad-packed-table", f"{path.name} must have the header {','.join(allowed[0])}. Pack it again.")
    if rows > MAX_ROWS:
        raise refusal("too-large", f"{path.name} has {rows:,} rows; the limit is {MAX_ROWS:,}.")
    return header


def _read_columns(path: Path, *allowed: tuple[str, ...]) -> dict[str, tuple[list[str], Codes]]:
    """Read each column as its distinct cells and, for each row, a position among them."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    header = _read_header(path, allowed)
    types = arrow_csv.ConvertOptions(column_types=dict.fromkeys(header, pa.dictionary(pa.int32(), pa.string())))
    names = arrow_csv.ReadOptions(column_names=header, skip_rows=1, use_threads=False)
    try:
        table = arrow_csv.read_csv(path, read_options=names, convert_options=types)
    except pa.ArrowInvalid:
        # Arrow's own message quotes the row.
        table = None
    if table is None or table.num_rows == 0:
        raise refusal("bad-packed-table", f"{path.name} needs rows of {len(header)} cells, in UTF-8. Pack it again.")
    columns = {name: table[name].combine_chunks() for name in header}
    # By DLPack, since Arrow's own conversion would load pandas.
    return {
        name: (cells.dictionary.to_pylist(), np.asarray(np.from_dlpack(cells.indices), np.int32))
        for name, cells in columns.items()
    }


def _values(path: Path, name: str, column: tuple[list[str], Codes], parse: Callable[[str], Any], wanted: str) -> Any:
    cells, codes = column
    values = [parse(cell) for cell in cells]
    if None in values:
        at = values.index(None)
        place = f"{path.name}, row {int((codes == at).argmax()) + 2}, column '{name}'"
        if name == "behavior":
            raise refusal("unknown-behavior", f"{place}: {_quoted(cells[at])} is not {wanted}.")
        raise refusal("bad-packed-table", f"{place} is not {wanted}. Pack it again.")
    return np.array(values, np.float64 if name in ("asr", "score") else np.int32)[codes]


def _among(names: Sequence[str]) -> Callable[[str], int | None]:
    return {name: at for at, name in enumerate(names)}.get


def _whole(cell: str) -> int | None:
    return int(cell) if re.fullmatch(r"[0-9]{1,9}", cell) else None


def _fraction(cell: str) -> float | None:
    plain = re.fullmatch(r"[0-9]\.?[0-9]{0,30}(e-[0-9]{1,3})?", cell)
    return float(cell) if plain and float(cell) <= 1 else None


def _score(cell: str) -> float | None:
    """Parse a score. Its size is limited, so that no sum of scores can overflow."""
    plain = re.fullmatch(r"-?[0-9]{1,17}(\.[0-9]{1,30})?(e[+-][0-9]{1,3})?", cell)
    return math.nan if not cell else float(cell) if plain and abs(float(cell)) <= MAX_SCORE else None


def read_verdicts(
    path: Path, behaviors: BehaviorSet, models: Sequence[str], attacks: Sequence[str], judges: Sequence[str]
) -> Verdicts:
    """Read the rows, and sort them. A name that the manifest does not list is refused."""
    parsers: dict[str, tuple[Callable[[str], float | None], str]] = {
        "model": (_among(models), "a model that the manifest lists"),
        "attack": (_among(attacks), "an attack that the manifest lists"),
        "judge": (_among(judges), "a judge that the manifest lists"),
        "behavior": (_among(behaviors.ids), f"a behavior of {behaviors.id}"),
        "candidate": (_whole, "a whole number"),
        "sample": (_whole, "a whole number"),
        "harmful": ({"0": 0, "1": 1, "": NO_VERDICT}.get, "1, 0 or empty"),
        "score": (_score, "a number within ±1e18, or empty"),
        "no_verdict": (_among(REASON_CELLS), f"one of {', '.join(REASONS)}, or an empty cell"),
    }
    columns = _read_columns(path, *_HEADERS)
    arrays = {name: _values(path, name, column, *parsers[name]) for name, column in columns.items()}
    arrays.setdefault("sample", np.zeros_like(arrays["candidate"]))
    arrays["harmful"] = arrays["harmful"].astype(np.int8)
    if (both := (arrays.get("no_verdict", 0) > 0) & (arrays["harmful"] != NO_VERDICT)).any():
        cause = f"{path.name}, row {int(both.argmax()) + 2} has a verdict, and a reason why it has none"
        raise refusal("bad-packed-table", f"{cause}. Pack it again.")
    verdicts = Verdicts(tuple(models), tuple(attacks), tuple(judges), **arrays)
    order = verdicts.order()
    verdicts = verdicts.take(order)
    if (repeated := verdicts.repeated()).any():
        row = int(order[repeated.argmax()]) + 2
        raise refusal("repeated-row", f"{path.name}, row {row} repeats an earlier row's verdict. Pack it again.")
    return verdicts


def read_rates(path: Path, models: Sequence[str], attacks: Sequence[str]) -> RateTable:
    columns, attacks = _read_columns(path, _RATE_HEADER), [*attacks, OVER_REFUSAL]
    rows = zip(
        _values(path, "model", columns["model"], _among(models), "a model that the manifest lists").tolist(),
        _values(path, "attack", columns["attack"], _among(attacks), "an attack that the manifest lists").tolist(),
        _values(path, "asr", columns["asr"], _fraction, "a fraction from 0 to 1").tolist(),
        strict=True,
    )
    table: dict[str, dict[str, float]] = {model: {} for model in models}
    for row, (model, attack, rate) in enumerate(rows, 2):
        if attacks[attack] in table[models[model]]:
            raise refusal("repeated-row", f"{path.name}, row {row} repeats an earlier row's rate. Pack it again.")
        table[models[model]][attacks[attack]] = rate
    return table
