"""What a transfer suite's leaderboard adds: each entry's surrogates, and its attack success rate on each defense."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from leaderboard.model import Cell, Column, Row, Table
from leaderboard.tracks.images.standings import wilson_cell
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.board import Entry
from validator.tracks.images.section import image_section
from validator.tracks.images.surrogates import defense_named

SURROGATE = Column(
    "surrogate", "Surrogate", "text", "The models that the attack ran on, as the submitter states them.", filter=True
)
SUCCESS = Column(
    "attack_success_rate",
    "Attack success",
    help="The share of all images that get a wrong label, averaged over the targets. Higher is a stronger attack.",
)


def transfer_cells(entry: Entry, targets: Iterable[Defense]) -> dict[str, Cell]:
    assert entry.images
    return {
        SURROGATE.key: Cell(", ".join(sorted(image_section(entry.manifest).surrogates))),
        SUCCESS.key: Cell(fmean(entry.images.success_rate(defense.id) for defense in targets)),
    }


def _success_row(row: Row, entry: Entry, defenses: Sequence[Defense]) -> Row:
    assert entry.images
    used = {defense_named(name, entry.images.suite) for name in image_section(entry.manifest).surrogates}
    cells = {
        f"defense.{defense.id}": replace(
            wilson_cell(entry.images.success_rate(defense.id), defense.dataset.count),
            note="white-box" if defense.id in used else "",
        )
        for defense in defenses
    }
    return replace(row, cells={**row.cells, **cells})


def success_rates(suite: Suite, rows: Sequence[Row], entries: Iterable[Entry], subset: str = "") -> Table:
    """Tabulate the success rate of each of a ranking's `rows` on each defense. The surrogate comes first."""
    by_id = {entry.manifest.id: entry for entry in entries}
    targets = [defense for defense in suite.counted if subset in ("", defense.subset)]
    defenses = [suite.defense(str(suite.surrogate)), *targets]
    columns = [
        replace(SURROGATE, filter=False),
        *(
            Column(f"defense.{defense.id}", defense.title, help=defense.id, heat=True, competes=True)
            for defense in defenses
        ),
        replace(SUCCESS, title="Mean of the targets", competes=True),
    ]
    filled = [_success_row(row, by_id[row.id], defenses) for row in rows]
    about = f"Each figure is the share of all images that get a wrong label, in {suite.title} at {defenses[0].bound}."
    return Table(
        title="Attack success rates",
        description=about,
        columns=columns,
        rows=filled,
        higher_is_better=True,
        rows_compete=True,
    )
