"""The leaderboard's reference attacks.

Their images are not stored. They are made in tasks, joined and then scored.
"""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load

from advboard.lab.attacks import PART, code_hashes, find_method, merged_settings
from advboard.lab.defenses.audit import CONFINED, audited
from advboard.lab.tasks import Done, Task, do_tasks
from validator.errors import BoardFailure, Problem, Refused, refusal
from validator.io.arrays import decode_array
from validator.io.confined import CHILD
from validator.io.files import cache_dir
from validator.io.jsonio import Json, hash_json
from validator.io.saved import SavedWork
from validator.progress import Progress
from validator.proofs.stored import Proofs, ruled_out, store_proofs
from validator.records.entry import MANIFEST, Reference, Source, describe_files
from validator.scoring.board_attacks import attack_seconds
from validator.scoring.cache import code_hash
from validator.scoring.entries import Scored, score_entry
from validator.scoring.pending import Report, check_made, find_pending
from validator.scoring.settings import Settings
from validator.suites.files import defense_files
from validator.suites.images import clean_images, images_to_bytes
from validator.suites.submitted import DefenseManifest
from validator.tracks.board import Entry, entry_name
from validator.tracks.checking import Checked, check_manifest
from validator.tracks.images.store import file_for, submitted

PIECES = "pieces"
"""The folder, inside that of the shards, in which the tasks are saved."""
_USUAL_TASK_SECONDS = 1800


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


@dataclass(frozen=True, eq=False)
class ConfinedTask(AttackTask):
    """A reference attack on a submitted defense, in the child process.

    With `proves`, it attacks only the images that it cannot prove robust.
    """

    proves: bool = False

    @property
    def key(self) -> str:
        return hash_json([super().key, self.proves])

    def do(self, device: str) -> Done:
        defense = self.suite.defenses[self.defense]
        (net,), clean = defense_files(self.suite, defense).values(), clean_images(self.suite, defense.dataset)
        rows = clean[self.start :][: self.count]
        work = self.start, self.method, self.seed, self.proves and not ruled_out(self.suite, defense)
        facts: Json = CHILD.call(defense.sha256, f"{CONFINED}:attack", net, defense, rows, *work, device)
        return facts, images_to_bytes(decode_array(facts.pop("images")))


def _joined_proofs(parts: Sequence[Json]) -> Proofs:
    if reason := next((part["reason"] for part in parts if part["reason"]), None):
        return Proofs(reason=reason)
    proven = frozenset(row for part in parts for row in part["proven"])
    return Proofs(proven, seconds=sum(part["seconds"] for part in parts))


def tasks_of(checked: Checked) -> dict[str, list[AttackTask]]:
    """Return the tasks that make each defense's images.

    If the method never looks at its defense, all defenses with the same dataset and bound share their tasks.
    """
    suite, source = checked.suite, checked.manifest.source.reference
    assert suite and source
    method, tasks = find_method(source.method), {}
    size = PART if suite.kind.one_set else source.images_per_task or method.images_per_task
    task: Callable[..., AttackTask] = partial(ConfinedTask, proves=source.proves) if suite.lender else AttackTask
    first: dict[object, str] = {}
    for defense in map(suite.defense, [suite.surrogate] if suite.surrogate else submitted(checked.manifest, suite)):
        name = first.setdefault((defense.dataset.name, defense.bound), defense.id) if method.blind else defense.id
        starts = range(0, defense.dataset.count, size) if size else [0]
        tasks[defense.id] = [task(suite, name, source.method, source.seed, start, size) for start in starts]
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
    if files != manifest.files:  # The images differ, so their cost does too.
        costs = [each["cost"] for each in facts.values() if "cost" in each]
        made = made.replace(cost={unit: round(sum(cost[unit] for cost in costs), 1) for unit in costs[0]})
    if proofs := [each["proofs"] for each in facts.values() if "proofs" in each]:
        store_proofs(suite.replace(folder=out), suite.listed[0], _joined_proofs(proofs))
    made.write(out / MANIFEST)
    return True


def _forget(checked: Checked, saved: SavedWork) -> None:
    for key in _distinct(tasks_of(checked)):
        (saved.folder / key).unlink(missing_ok=True)


def make_and_score(checked: Checked, settings: Settings, progress: Progress, *, keep: bool = False) -> Scored:
    """Score any entry, whether its files are at hand or have to be made. Writes nothing to the leaderboard.

    With `keep`, the tasks stay in the cache afterwards.
    """
    if checked.manifest.track == "defenses":
        return audited(checked, settings)
    if checked.files:
        return score_entry(checked, settings, progress)
    with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
        saved, out = SavedWork(cache_dir() / PIECES if settings.cache else Path(scratch), {}), Path(scratch, "made")
        if failures := do_tasks(_distinct(tasks_of(checked)).values(), saved, settings, progress):
            raise BoardFailure("\n".join(sorted(set(failures.values()))))
        if not _assemble(checked, saved, out):
            raise BoardFailure(f"The attack could not be saved in {saved.folder}. Make room, or pass --no-cache.")
        scored = score_entry(check_made(checked, out), settings, progress)
        if not keep:
            _forget(checked, saved)
        return scored


def _task_seconds(checked: Checked) -> float:
    """About how long one of this reference attack's tasks takes. Only a submitted defense states its size."""
    suite, source = checked.suite, checked.manifest.source.reference
    assert suite and source
    if not suite.lender:
        return _USUAL_TASK_SECONDS
    (defense,), stated = suite.listed, DefenseManifest.read(suite.folder / MANIFEST).defenses
    images = min(defense.dataset.count, source.images_per_task or defense.dataset.count)
    return attack_seconds(source.method, defense, stated.multiply_adds, images)


def score_each(entries: Sequence[Checked], report: Report, settings: Settings, progress: Progress) -> None:
    """Score and store these entries with the run's seed, making any files that they lack."""
    for checked in entries:
        with report.attempt(checked.folder):
            report.keep(checked, make_and_score(checked, replace(settings, seed=report.seed), progress))


def score_unmade(report: Report, settings: Settings, progress: Progress) -> None:
    """Make, score and store the reference attacks that a run left, with that run's seed."""
    score_each(sorted(report.unmade, key=_task_seconds), report, settings, progress)
    report.unmade.clear()


def find_unmade(entries: Sequence[Entry], root: Path) -> list[Checked]:
    """Return the reference attacks among `entries` whose files must be made. The merge reports any refused one."""
    found = []
    for entry in entries:
        with suppress(Refused):
            if source := entry.manifest.source.reference:
                find_method(source.method)
                found.append(check_manifest(entry.manifest, entry.folder, root))
    return [checked for checked in found if checked.files is None]


def board_tasks(root: Path, quicker_than: float = math.inf) -> list[AttackTask]:
    """The tasks that the pending entries need, in the same order on every machine.

    The quickest come first, so a task that is too long for a run holds up only those that are longer still. Among
    equals, the first task of every image set comes before the second of any.
    """
    tasks, seconds = {}, {}
    for checked in find_unmade(find_pending(root, Report()), root):
        if (each := _task_seconds(checked)) < quicker_than:
            for key, task in _distinct(tasks_of(checked)).items():
                tasks[key], seconds[key] = task, (each, task.start // (task.count or 1))
    return [tasks[key] for key in sorted(tasks, key=seconds.__getitem__)]


def make_share(
    root: Path,
    index: int,
    count: int,
    shards: Path,
    settings: Settings,
    progress: Progress,
    quicker_than: float = math.inf,
) -> None:
    """Do share `index` (from 1) of the leaderboard's tasks.

    A task that fails stops no other, and is raised at the end.
    """
    share = board_tasks(root, quicker_than)[index - 1 :: count]
    if failures := do_tasks(share, SavedWork(shards / PIECES, {}), settings, progress):
        raise BoardFailure("\n".join(sorted(set(failures.values()))))


@contextmanager
def assembled(root: Path, shards: Path) -> Iterator[Path]:
    """Yield a folder that holds, by id, each pending reference attack whose tasks are all saved among the shards."""
    with tempfile.TemporaryDirectory(prefix="advboard-") as scratch:
        for checked in find_unmade(find_pending(root, Report()), root):
            with suppress(Refused):
                _assemble(checked, SavedWork(shards / PIECES, {}), Path(scratch, checked.manifest.id))
        yield Path(scratch)


def leave_unmade(report: Report, shards: Path) -> None:
    """Warn about the progress of each unfinished reference attack, and delete the saved tasks of all others."""
    saved = SavedWork(shards / PIECES, {})
    needed: set[str] = set()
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
