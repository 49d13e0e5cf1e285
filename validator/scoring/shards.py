"""Spread a leaderboard's pending units over several machines, and merge what they found.

Each machine derives the same plan from the manifests alone, so they need to agree only on the commit and the seed.
Where `made` is given, it is the folder of the reference attacks that have been made, and is the same everywhere too.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import StrictBool

from validator.errors import BoardFailure, Problem, Refused, refusal, refuse_if_any
from validator.io.jsonio import hash_json
from validator.progress import Progress, silent
from validator.records.fields import Between, Count, Sha256
from validator.records.model import StoredRecord
from validator.scoring.entries import jobs_of
from validator.scoring.pending import Report, check_all, find_pending, fresh_seed, made_folder, store_all
from validator.scoring.run import run_jobs
from validator.scoring.settings import Settings
from validator.scoring.units import Failed, Outcome, Predicted, Unit, later_units, units_for
from validator.tracks.board import Entry, entry_name
from validator.tracks.checking import is_stored
from validator.tracks.registry import TRACK, read_manifest


class Shard(StoredRecord):
    """What one machine found: shard `index` of `count`, of the run whose plan has this hash."""

    max_bytes: ClassVar[int] = 2**30

    plan: Sha256
    seed: Count
    transfer: StrictBool
    index: Annotated[int, Between(1, 4096)]
    count: Annotated[int, Between(1, 4096)]
    units: Mapping[str, Outcome]


@dataclass(frozen=True, eq=False)
class ShardPlan:
    """The pending entries, each with its units."""

    entries: dict[Entry, list[Unit]]

    @property
    def units(self) -> dict[str, Unit]:
        return dict(sorted({unit.name: unit for units in self.entries.values() for unit in units}.items()))

    def share(self, index: int, count: int) -> dict[str, Unit]:
        """Return the units of shard `index` (from 1): about 1/count of the draws, adjacent so that few
        defenses load.
        """
        units, share, before = self.units, {}, 0
        total = sum(unit.defense.draws for unit in units.values())
        for name, unit in units.items():
            if before * count // total == index - 1:
                share[name] = unit
            before += unit.defense.draws
        return share

    def sha256(self, settings: Settings, count: int) -> str:
        return hash_json([list(self.units), settings.seed, settings.transfer, count])


def make_plan(entries: Sequence[Entry], root: Path, *, transfer: bool, made: Path | None = None) -> ShardPlan:
    """List the units of each pending entry.

    An entry has none if it has no images, names an unknown suite, or is a reference attack that is not made yet. The
    merge scores the first kind, refuses the second, and reports the third as unmade.
    """
    planned: dict[Entry, list[Unit]] = {entry: [] for entry in entries}
    for entry in entries:
        with suppress(Refused):
            files = made_folder(entry, made)
            manifest = read_manifest(files) if files else entry.manifest
            is_unmade = manifest.source.reference and not files and not is_stored(entry.folder, manifest)
            if not is_unmade and (suite := TRACK[manifest.track].suite(manifest, root)):
                if entry.images:
                    planned[entry] = later_units(manifest, entry.images.waits_for)
                else:
                    planned[entry] = units_for(manifest, suite, transfer=transfer)
    return ShardPlan(planned)


def _without_notes(outcome: Outcome) -> Outcome:
    return outcome.replace(notes=None) if isinstance(outcome, Predicted) else outcome


def score_shard(
    root: Path,
    index: int,
    count: int,
    out: Path,
    settings: Settings,
    progress: Progress = silent,
    made: Path | None = None,
) -> Path:
    """Run one share of the units and write their outcomes, failures included, to a file in `out`.

    If the device cannot be used, that is also raised, since it is this machine that must be fixed.
    """
    report = Report()
    plan = make_plan(find_pending(root, report), root, transfer=settings.transfer, made=made)
    share = plan.share(index, count)
    needed = [entry for entry, units in plan.entries.items() if any(unit.name in share for unit in units)]
    jobs = [job for checked in check_all(needed, root, report, progress, made) for job in jobs_of(checked, settings)]
    outcomes = run_jobs([job for job in jobs if job.unit.name in share], settings, progress)
    for entry in needed:
        why = report.failed.get(entry_name(entry.folder), "its files were refused there")
        for unit in plan.entries[entry]:
            outcomes.setdefault(unit.name, Failed(message=f"Shard {index}/{count} could not run this entry: {why}"))
    # Anyone can download a workflow's files, and a submitter's images can make a defense write any note.
    units = {name: _without_notes(outcomes[name]) for name in share}
    path, sha256 = out / f"shard-{index}-of-{count}.json", plan.sha256(settings, count)
    shard = Shard(plan=sha256, seed=settings.seed, transfer=settings.transfer, index=index, count=count, units=units)
    shard.write(path)
    if unusable := [item.message for item in outcomes.values() if isinstance(item, Failed) and item.no_device]:
        raise BoardFailure(unusable[0])
    return path


def _shard_problems(
    shards: dict[Path, Shard], plan: ShardPlan, settings: Settings, count: int, *, partial: bool
) -> list[Problem]:
    expected = plan.sha256(settings, count)
    ours = {
        path: shard.index
        for path, shard in shards.items()
        if (shard.plan, set(shard.units)) == (expected, set(plan.share(shard.index, count)))
    }
    seen = Counter(ours.values())
    advice = "Run every shard on the merge's commit, with one seed, one N and the same --transfer."
    return [
        *(Problem("foreign-shard", f"{path} belongs to another run. {advice}") for path in shards if path not in ours),
        *(
            Problem("repeated-shard", f"{path} is one of several copies of shard {index}/{count}. Keep one.")
            for path, index in ours.items()
            if seen[index] > 1
        ),
        *(
            Problem("missing-shard", f"Shard {index}/{count} is missing. Run it, then merge again.", warning=partial)
            for index in range(1, count + 1)
            if not seen[index]
        ),
    ]


def _outcomes(shards: dict[Path, Shard], plan: ShardPlan) -> dict[str, Outcome]:
    units, outcomes = plan.units, {}
    for path, shard in shards.items():
        for name, outcome in shard.units.items():
            outcomes[name] = outcome
            if isinstance(outcome, Predicted) and not outcome.fits(defense := units[name].defense):
                raise refusal("foreign-shard", f"{path} has the wrong number of labels or notes for {defense.id}.")
    return outcomes


def merge_shards(
    root: Path,
    folder: Path,
    settings: Settings,
    progress: Progress = silent,
    *,
    partial: bool = False,
    made: Path | None = None,
) -> Report:
    """Write the results of all pending entries. With a missing, repeated or foreign shard, write none.

    With `partial`, a missing shard holds back only the entries that had a unit in it.
    """
    shards, count = {path: Shard.read(path) for path in sorted(folder.rglob("shard-*.json"))}, 0
    if shards:
        runs = Counter((shard.seed, shard.transfer, shard.count) for shard in shards.values())
        (seed, transfer, count), _ = runs.most_common(1)[0]
        settings = replace(settings, seed=seed, transfer=transfer)
    elif partial:
        settings = replace(settings, seed=fresh_seed())
    else:
        raise refusal("missing-shard", f"{folder} holds no shard-*.json file.")
    report = Report(settings.seed)
    plan = make_plan(find_pending(root, report), root, transfer=settings.transfer, made=made)
    report.warnings += refuse_if_any(_shard_problems(shards, plan, settings, count, partial=partial))
    outcomes, whole = _outcomes(shards, plan), []
    for entry, units in plan.entries.items():
        if lacking := sum(unit.name not in outcomes for unit in units):
            report.failed[entry_name(entry.folder)] = f"A missing shard had {lacking} of its {len(units)} units."
        else:
            whole.append(entry)
    passed = check_all(whole, root, report, progress, made)
    unplanned = [job for checked in passed for job in jobs_of(checked, settings) if job.unit.name not in outcomes]
    store_all(passed, outcomes | run_jobs(unplanned, settings, progress), settings, report, progress)
    return report
