"""The board's reference attacks. Their files are not stored, so they are made in tasks, joined and then scored."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from advboard.lab.attacks import PART, code_hashes, find_method, merged_settings
from advboard.lab.tasks import Done, Task, do_tasks
from validator.errors import BoardFailure, Problem, Refused, refusal
from validator.io.files import cache_dir
from validator.io.jsonio import hash_json
from validator.io.saved import SavedWork
from validator.progress import Progress
from validator.records.entry import MANIFEST, Reference, Source, describe_files
from validator.scoring.cache import code_hash
from validator.scoring.entries import Scored, score_entry
from validator.scoring.pending import Report, check_made, find_pending
from validator.scoring.settings import Settings
from validator.suites.images import images_to_bytes
from validator.tracks.board import Entry, entry_name
from validator.tracks.checking import Checked, check_manifest
from validator.tracks.images.store import file_for, submitted

PIECES = "pieces"
"""The folder, inside that of the shards, in which the tasks are saved."""


@dataclass(frozen=True, eq=False)
class AttackTask(Task):
    """A reference attack on `count` images of one defense, from the row `start`. With no count, on all of them."""

    method: str
    seed: int
    start: int
    count: int | None

    @property
    def key(self) -> str:
        work = [self.suite.sha256, self.defense, self.method, self.seed, self.start, self.count]
        return hash_json([work, code_hashes(), code_hash()])

    @property
    def loads(self) -> Sequence[str]:
        """A method that never looks at its defense attacks another of the suite in its place."""
        if find_method(self.method).blind and not self.suite.kind.one_set:
            return list(self.suite.defenses)
        return [name for name in self.suite.defenses if name in (self.defense, "undefended")]

    def do(self, device: str) -> Done:
        from advboard.lab.attacks.run import attack_rows

        rows = slice(self.start, self.start + self.count) if self.count else None
        found, settings = attack_rows(self.suite, self.method, self.defense, rows, self.seed, device)
        if found is None:
            return {"settings": settings}, b""
        cost = {"seconds": found.seconds, "queries": found.queries, "backward": found.backward}
        return {"settings": settings, "cost": cost}, images_to_bytes(found.images)


def tasks_of(checked: Checked) -> dict[str, list[AttackTask]]:
    """The tasks that make each defense's images. A blind method's are shared by all with one dataset and bound."""
    suite, source = checked.suite, checked.manifest.source.reference
    assert suite and source
    method, tasks = find_method(source.method), {}
    size = PART if suite.kind.one_set else source.images_per_task or method.images_per_task
    first: dict[object, str] = {}
    for defense in map(suite.defense, [suite.surrogate] if suite.surrogate else submitted(checked.manifest, suite)):
        name = first.setdefault((defense.dataset.name, defense.bound), defense.id) if method.blind else defense.id
        starts = range(0, defense.dataset.count, size) if size else [0]
        tasks[defense.id] = [AttackTask(suite, name, source.method, source.seed, start, size) for start in starts]
    return tasks


def _distinct(tasks: Mapping[str, Sequence[AttackTask]]) -> dict[str, AttackTask]:
    return {task.key: task for group in tasks.values() for task in group}


def _assemble(checked: Checked, saved: SavedWork, out: Path) -> bool:
    """Write the entry with its files to the new folder `out`. Returns False if a task is not done yet."""
    suite, manifest, tasks = checked.suite, checked.manifest, tasks_of(checked)
    assert suite and manifest.source.reference
    facts = {key: piece.facts for key in _distinct(tasks) if (piece := saved.recall(key))}
    if len(facts) < len(_distinct(tasks)):
        return False
    out.mkdir(parents=True)
    for name, group in tasks.items():
        parts = [load(piece.data)["images"] for task in group if (piece := saved.recall(task.key)) and piece.data]
        if parts:  # Otherwise the method cannot run against this defense.
            (out / file_for(suite, name)).write_bytes(images_to_bytes(np.concatenate(parts)))
    if not (files := describe_files(out)):
        raise refusal("no-images", f"{manifest.source.reference.method} cannot run against any of its defenses.")
    # The settings are this release's, so the manifest must state those and not the ones that it had.
    settings = merged_settings((suite.defenses[name], facts[group[0].key]["settings"]) for name, group in tasks.items())
    source: Reference = manifest.source.reference.replace(settings=settings)
    made = manifest.replace(files=files, source=Source(reference=source))
    if files != manifest.files:  # Other images came at another cost.
        costs = [each["cost"] for each in facts.values() if "cost" in each]
        made = made.replace(cost={unit: round(sum(cost[unit] for cost in costs), 1) for unit in costs[0]})
    made.write(out / MANIFEST)
    return True


def _forget(checked: Checked, saved: SavedWork) -> None:
    for key in _distinct(tasks_of(checked)):
        (saved.folder / key).unlink(missing_ok=True)


def make_and_score(checked: Checked, settings: Settings, progress: Progress) -> Scored:
    """Score any entry, whether its files are at hand or have to be made. Writes nothing to the board."""
    if checked.files:
        return score_entry(checked, settings, progress)
    with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
        saved, out = SavedWork(cache_dir() / PIECES if settings.cache else Path(scratch), {}), Path(scratch, "made")
        if failures := do_tasks(_distinct(tasks_of(checked)).values(), saved, settings, progress):
            raise BoardFailure("\n".join(sorted(set(failures.values()))))
        if not _assemble(checked, saved, out):
            raise BoardFailure(f"The attack could not be saved in {saved.folder}. Make room, or pass --no-cache.")
        scored = score_entry(check_made(checked, out), settings, progress)
        _forget(checked, saved)
        return scored


def score_unmade(report: Report, settings: Settings, progress: Progress) -> None:
    """Make, score and store the reference attacks that a run left, with that run's seed."""
    while report.unmade:
        checked = report.unmade.pop(0)
        with report.attempt(checked.folder):
            report.keep(checked, make_and_score(checked, replace(settings, seed=report.seed), progress))


def find_unmade(entries: Sequence[Entry], root: Path) -> list[Checked]:
    """The reference attacks among them whose files have to be made. A refused one is left to the merge."""
    found = []
    for entry in entries:
        with suppress(Refused):
            if source := entry.manifest.source.reference:
                find_method(source.method)
                found.append(check_manifest(entry.manifest, entry.folder, root))
    return [checked for checked in found if checked.files is None]


def board_tasks(root: Path) -> list[Task]:
    """All that the pending entries need, in the same order on every machine.

    The first task of every image set comes before the second of any, so that one slow defense holds up no other.
    """
    unmade = find_unmade(find_pending(root, Report()), root)
    tasks = {key: task for checked in unmade for key, task in _distinct(tasks_of(checked)).items()}
    return sorted(tasks.values(), key=lambda task: task.start // (task.count or 1))


def make_share(root: Path, index: int, count: int, shards: Path, settings: Settings, progress: Progress) -> None:
    """Do share `index` (from 1) of the board's tasks. A task that fails stops no other, and is raised at the end."""
    share = board_tasks(root)[index - 1 :: count]
    if failures := do_tasks(share, SavedWork(shards / PIECES, {}), settings, progress):
        raise BoardFailure("\n".join(sorted(set(failures.values()))))


@contextmanager
def assembled(root: Path, shards: Path) -> Iterator[Path]:
    """A folder that holds, by id, each pending reference attack whose tasks are all saved among the shards."""
    with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
        for checked in find_unmade(find_pending(root, Report()), root):
            with suppress(Refused):
                _assemble(checked, SavedWork(shards / PIECES, {}), Path(scratch, checked.manifest.id))
        yield Path(scratch)


def leave_unmade(report: Report, shards: Path) -> None:
    """Say how far each reference attack that is not whole has come. Of the saved tasks, only theirs are kept."""
    saved, needed = SavedWork(shards / PIECES, {}), set()
    for checked in report.unmade:
        with report.attempt(checked.folder), tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
            keys = _distinct(tasks_of(checked)).keys()
            _assemble(checked, saved, Path(scratch, "made"))  # It raises the cause if the tasks left no images.
            done = sum(saved.recall(key) is not None for key in keys)
            message = f"{entry_name(checked.folder)} waits for `score --make`: {done} of {len(keys)} tasks are done."
            report.warnings.append(Problem("unfinished-attack", message, warning=True))
            needed |= keys
    if not report.failed:
        saved.clear(keep=needed)
