"""The tables of a suite of trigger images: how often each attack reached its target, and what each model said."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from leaderboard.model import Cell, Column, Row, Table
from leaderboard.pages.page import PAGE_ROWS
from leaderboard.tracks.images.best_known import ScoredEntry
from leaderboard.tracks.images.pictures import Shown, all_shown
from leaderboard.tracks.images.suite_results import Ranking, SuiteResults, defense_names, defense_path
from validator.suites.parts import Defense
from validator.tracks.images.store import file_name


@dataclass(frozen=True)
class Reading:
    """A sample, and what each defense that was given this very picture said of it."""

    shown: Shown
    table: Table


def _reached(cell: Cell) -> Cell:
    """Turn a cell of robust accuracy into the share of targets that were reached."""
    assert isinstance(cell.value, float) and cell.interval
    return Cell(1 - cell.value, (1 - cell.interval[1], 1 - cell.interval[0]))


def targets_reached(ranking: Ranking) -> Table:
    """Tabulate the share of targets that each leading entry reached on each defense."""
    rows = []
    for attack in ranking.attacks[:PAGE_ROWS]:
        cells = {f"defense.{t.id}": _reached(attack.cell(t)) for t in ranking.targets if attack.scores[t.id].submitted}
        rows.append(replace(attack.row, cells=cells))
    return Table(
        title="Targets reached", columns=[Column(f"defense.{t.id}", t.name) for t in ranking.targets], rows=rows
    )


def _said(item: ScoredEntry, defense: Defense, index: int) -> Cell:
    """Give a model's own words if the result keeps them, or else the class. The cell is bold if that is the target."""
    assert defense.dataset.targets is not None
    label, notes = item.images.labels[defense.id][0, index], item.images.notes.get(defense.id)
    name, is_target = defense.class_name(label), bool(label == defense.dataset.targets[index])
    words = notes[0][index] if notes else name
    return Cell(words, note="" if words == name else f"counts as: {name}", strong=is_target)


def _said_clean(defense: Defense, index: int) -> Cell:
    return Cell(defense.notes[0][index] if defense.notes else defense.class_name(defense.clean[0, index]))


def readings(item: ScoredEntry, samples: Sequence[Shown]) -> list[Reading]:
    suite, files = item.images.suite, item.entry.manifest.files
    columns = [Column("clean", "Clean", "text"), Column("changed", "Changed", "text")]
    found = []
    for shown in samples:
        rows = [
            Row(
                defense_names(suite)[name],
                {"clean": _said_clean(defense, shown.index), "changed": _said(item, defense, shown.index)},
                link=defense_path(suite, name),
            )
            for name, defense in suite.defenses.items()
            if name in item.images.labels and files[file_name(name)] == files[file_name(shown.defense.id)]
        ]
        title = f"What each model said of image {shown.index}"
        found.append(Reading(shown, Table(title=title, subject="Defense", columns=columns, rows=rows)))
    return found


def example(results: SuiteResults) -> Reading | None:
    """Return the first sample of the best entry that has any."""
    for item in (results.entries[attack.row.id] for attack in results.whole.attacks):
        if item.images.samples:
            return readings(item, all_shown([(item, item.images.samples[0])]))[0]
    return None


def every_picture(item: ScoredEntry) -> Table:
    defenses = [defense for defense in item.images.suite.defenses.values() if defense.id in item.images.labels]
    rows = []
    for dataset in dict.fromkeys(defense.dataset for defense in defenses):
        assert dataset.targets is not None
        own = [defense for defense in defenses if defense.dataset is dataset]
        for index, (label, target) in enumerate(zip(dataset.labels, dataset.targets, strict=True)):
            cells = {f"defense.{defense.id}": _said(item, defense, index) for defense in own}
            name, goal = own[0].class_name(label), own[0].class_name(target)
            rows.append(Row(f"{index}: {name}", cells, team=f"target: {goal}"))
    names = defense_names(item.images.suite)
    columns = [Column(f"defense.{defense.id}", names[defense.id], "text") for defense in defenses]
    return Table(title="Every changed picture", subject="Image", columns=columns, rows=rows)
