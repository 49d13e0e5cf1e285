"""How transfer attacks fare on the defenses that arrived after them. This figure is shown, and never ranked."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from leaderboard.formats import percent
from leaderboard.model import Cell, Column, Row, Table
from leaderboard.tracks.images.standings import wilson_cell
from validator.tracks.board import Entry
from validator.wording import counted

LATER = Column(
    "later_success_rate",
    "Success on later defenses",
    help="The mean attack success rate on the defenses that were submitted after this entry. It is not ranked.",
)
REFERENCE = Column(
    "later_reference_rate",
    "Best reference attack on them",
    help="The highest such mean of any reference attack, on the same defenses.",
)


def _rates(entry: Entry) -> dict[str, float]:
    """Return the attack success rate on each later defense that the entry has been run on, by the defense's id."""
    later = entry.images.later if entry.images else {}
    return {name: rate for name, defense in later.items() if (rate := defense.success_rate) is not None}


def _best_reference(entries: Iterable[Entry], defenses: Collection[str]) -> Cell:
    means = [
        (fmean(rates[name] for name in defenses), entry.manifest.name)
        for entry in entries
        if entry.manifest.source.reference and (rates := _rates(entry)).keys() >= set(defenses)
    ]
    return Cell(max(means)[0], note=max(means)[1]) if means else Cell(None)


def later_cells(entry: Entry, entries: Iterable[Entry]) -> dict[str, Cell]:
    """Return an entry's cells in the ranking. It has none until a later defense has been run."""
    if not (rates := _rates(entry)):
        return {}
    reference, note = _best_reference(entries, rates), f"on {counted(len(rates), 'defense')}"
    if reference.value is not None and not entry.manifest.source.reference:
        note += f"; {reference.note} has {percent(float(reference.value))}"
    return {LATER.key: Cell(fmean(rates.values()), note=note), REFERENCE.key: reference}


def later_rates(rows: Sequence[Row], entries: Iterable[Entry]) -> Table:
    """Tabulate a ranking's `rows` by the later defenses, in the order in which those arrived."""
    by_id = {entry.manifest.id: entry for entry in entries if _rates(entry)}
    rows = [row for row in rows if row.id in by_id]
    run_on = [images.later[name] for e in by_id.values() if (images := e.images) for name in _rates(e)]
    suites = {item.suite.id: item.suite for item in sorted(run_on, key=lambda item: str(item.suite.submitted_at))}

    def cells(row: Row) -> dict[str, Cell]:
        return {
            f"defense.{name}": wilson_cell(rate, suites[name].listed[0].dataset.count)
            for name, rate in _rates(by_id[row.id]).items()
        }

    columns = [Column(f"defense.{name}", suite.title, help=name, heat=True) for name, suite in suites.items()]
    filled = [replace(row, cells={**row.cells, **cells(row)}) for row in rows]
    return Table(title="Defenses that arrived later", columns=[*columns, LATER, REFERENCE], rows=filled)
