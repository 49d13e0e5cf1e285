"""Pack what attack tools saved as an image submission. Only one set is in memory at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from advboard.pack.images import choice
from advboard.pack.images.convert import Converted, read_values
from advboard.pack.images.diagnosis import ONLY_TOO_FAR, Expected
from advboard.pack.images.readers.sets import load_sets
from advboard.pack.images.readers.wanted import Loaded, Wanted
from advboard.pack.images.sources import FilesByDefense, ImageSource, plan_sources, repeated_defense
from validator.bounds import Bound
from validator.errors import Problem, Refused, refuse_if_any
from validator.io.arrays import Images
from validator.io.outputs import require_outside
from validator.progress import Progress, silent
from validator.records.entry import Details, Manifest
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.tracks.images.section import Places, places_of
from validator.tracks.images.store import require_details, write_submission
from validator.wording import listing

MEAN = "mean_robust_accuracy"
_MAX_NOTES = 500
_FOR_OTHER_DATA = ("wrong-shape", "wrong-images", "wrong-count")

Sets = Iterator[tuple[str, Images]]
Pool = dict[ImageSource, list[choice.Candidate]]


@dataclass(frozen=True)
class Options:
    """The options of `pack images`.

    `project` clips to the bound, `partial` leaves missing images clean, and `best` chooses image by image. `key`
    applies to every file that has no key of its own. `others` are the leaderboard's other suites, so that a message can
    say that a file was made for one of them. Without `best`, `repair` restores the successes that rounding undoes.
    """

    project: bool = False
    key: str | None = None
    force: bool = False
    entry_id: str | None = None
    others: Sequence[Suite] = ()
    partial: bool = False
    best: choice.Chooser | None = None
    repair: choice.Repairer | None = None


@dataclass(frozen=True)
class Packed:
    manifest: Manifest
    warnings: tuple[Problem, ...]


class _Packer:
    """Converts every set of a plan. It goes on past a refusal, so that one run reports all problems."""

    def __init__(self, suite: Suite, plan: FilesByDefense, options: Options, access: str | None) -> None:
        self.suite, self.plan, self.options, self.access = suite, plan, options, access
        self.problems = list(plan.problems)
        self.notes: list[str] = []
        self.attacked: dict[str, Places] = {}
        self._flags = {"clip": options.project, "partial": options.partial}
        self._steps: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._given: dict[str, ImageSource] = {}
        self._used: dict[ImageSource, set[Dataset]] = defaultdict(set)
        self._unfit: dict[ImageSource, list[tuple[list[str], Problem]]] = defaultdict(list)
        self._clean: dict[str, Images] = {}

    def _groups(self, ids: Iterable[str]) -> list[list[str]]:
        """Group the defenses that take the same images."""
        groups: dict[tuple[Dataset, Bound, object], list[str]] = defaultdict(list)
        for defense in map(self.suite.defense, ids):
            groups[defense.dataset, defense.bound, self.plan.own.get(defense.id)].append(defense.id)
        return list(groups.values())

    def _target(self, ids: list[str], source: ImageSource | None = None) -> Expected:
        defense, name = self.suite.defenses[ids[0]], listing(ids, 3) + (f": {source}" if source else "")
        if defense.dataset.name not in self._clean:
            self._clean = {defense.dataset.name: clean_images(self.suite, defense.dataset)}
        return Expected(name, self.suite, defense.dataset, defense.bound, self._clean[defense.dataset.name])

    def _open(self, source: ImageSource, ids: list[str]) -> tuple[Iterator[Loaded], Expected]:
        target, options = self._target(ids, source), self.options
        wanted = Wanted(
            target.name, self.suite, target.dataset, target.all_clean, source.key, options.partial, options.others
        )
        return load_sets(source.path, wanted), target

    def _turn_down(self, source: ImageSource, ids: list[str], problems: Sequence[Problem]) -> None:
        """Record a file's problems.

        An `all=` file need not fit the defenses of another dataset or bound, if it fits some.
        """
        dataset = self.suite.defenses[ids[0]].dataset
        bounds = {defense.bound for defense in self.suite.defenses.values() if defense.dataset is dataset}
        excused = [
            *(_FOR_OTHER_DATA if len(self.suite.datasets) > 1 else ()),
            *((*ONLY_TOO_FAR, "wrong-images", "several-candidates") if len(bounds) > 1 else ()),
        ]
        unfit = [Problem(found.code, found.message) for found in problems if found.code in excused]
        if unfit and source not in self.plan.own.get(ids[0], ()):
            self._unfit[source] += [(ids, problem) for problem in unfit]
        else:
            self._used[source].add(dataset)
            self.problems += problems

    def _settle_shared(self) -> None:
        """Refuse an `all=` file that fits no defense.

        If it fits only some of a dataset's defenses, warn about the rest.
        """
        for source, unfit in self._unfit.items():
            if not self._used[source]:
                problems = [problem for _, problem in unfit]
                self.problems += [problem for problem in problems if problem.code not in _FOR_OTHER_DATA] or problems
            for ids, problem in unfit:
                defense, left = self.suite.defenses[ids[0]], [name for name in ids if name not in self._given]
                if left and defense.dataset in self._used[source]:
                    several = problem.code == "several-candidates"
                    why = problem.message if several else f"It is over their bound, {defense.bound}."
                    message = f"{source} is not packed for {listing(left, 100)}. {why}"
                    self.problems.append(Problem("left-out", message, warning=True))

    def _take(self, done: Converted, defense_id: str) -> tuple[str, Images]:
        self.problems += done.warnings
        self._steps[done.steps].append(defense_id)
        if self.options.partial:
            self.attacked[defense_id] = places_of(done.attacked)
        return defense_id, done.images

    def _convert(self, source: ImageSource, ids: list[str]) -> Sets:
        try:
            sets, target = self._open(source, ids)
            done = choice.only_candidate(sets, target, **self._flags)
        except Refused as refused:
            return self._turn_down(source, ids, refused.problems)
        may_be_for_others = ids[0] not in self.plan.own and len(self.suite.datasets) > 1
        if may_be_for_others and any(warning.code in _FOR_OTHER_DATA for warning in done.warnings):
            return self._turn_down(source, ids, done.warnings)
        if ids[0] in self._given:
            self.problems.append(repeated_defense(listing(ids, 3), self._given[ids[0]], source))
        self._used[source].add(self.suite.defenses[ids[0]].dataset)
        self._given |= dict.fromkeys(ids, source)
        for defense_id in ids:
            yield self._take(self._repaired(done, defense_id), defense_id)

    def _repaired(self, done: Converted, defense_id: str) -> Converted:
        """Restore what rounding undid, unless it is already certain that the images will be refused."""
        if self.options.repair is None or not all(problem.warning for problem in self.problems):
            return done
        return choice.repaired(done, self.suite.defenses[defense_id], self.options.repair, self.access)

    def _as_given(self, progress: Progress) -> Sets:
        jobs = [(self.plan.own[ids[0]][0], ids) for ids in self._groups(self.plan.own)]
        rest = self._groups(defense_id for defense_id in self.suite.defenses if defense_id not in self.plan.own)
        jobs += [(source, ids) for source in self.plan.shared for ids in rest]
        for done, job in enumerate(jobs, 1):
            yield from self._convert(*job)
            progress("Reading", done, len(jobs))
        self._settle_shared()

    def _pool(self, ids: list[str]) -> Pool:
        own, pool = self.plan.own.get(ids[0], ()), {}
        for source in dict.fromkeys((*own, *self.plan.shared)):
            try:
                sets, target = self._open(source, ids)
                pool[source], warnings = choice.look_over(sets, target, **self._flags)
                self.problems += warnings
            except Refused as refused:
                self._turn_down(source, ids, refused.problems)
        candidates = [candidate for found in pool.values() for candidate in found]
        if pool and not self.suite.kind.by_distance and (problems := choice.beyond_the_budget(candidates)):
            for source in pool:
                self._turn_down(source, ids, problems)
            return {}
        for source in pool:
            self._used[source].add(self.suite.defenses[ids[0]].dataset)
        return pool

    def _the_best(self, choose: choice.Chooser, progress: Progress) -> Sets:
        """Choose the best images.

        The files are read twice, so that any fault in them is found before a defense runs.
        """
        groups, options = self._groups(self.suite.defenses), self.options
        pools = {defense_id: pool for ids in groups if (pool := self._pool(ids)) for defense_id in ids}
        self._settle_shared()
        refuse_if_any(dict.fromkeys(self.problems))
        for done, (defense_id, pool) in enumerate(pools.items(), 1):
            defense, target = self.suite.defenses[defense_id], self._target([defense_id])
            levels = (
                choice.candidate_levels(read_values(loaded, target, partial=options.partial), clip=options.project)
                for source, usable in pool.items()
                for loaded in self._open(source, [defense_id])[0]
                if any(candidate.key == loaded.key for candidate in usable)
            )
            chosen = choose(defense, target.all_clean, levels)
            candidates = [candidate for usable in pool.values() for candidate in usable]
            yield self._take(choice.report_choice(chosen, defense, candidates, target), defense_id)
            progress("Choosing", done, len(pools))

    def image_sets(self, progress: Progress) -> Sets:
        yield from self._the_best(self.options.best, progress) if self.options.best else self._as_given(progress)
        self.problems = refuse_if_any(dict.fromkeys(self.problems))
        self.notes += _notes(self._steps)


def _notes(ids_by_steps: dict[tuple[str, ...], list[str]]) -> list[str]:
    """Write the steps as notes that fit the manifest's limits. They are published, so they name no file."""
    notes = [
        f"{', '.join(group)}: {'; '.join(steps)}."
        for steps, ids in ids_by_steps.items()
        for group in _fitting(ids, 990 - len("; ".join(steps)))
    ]
    if len(notes) > _MAX_NOTES:
        clipped = sum("--project" in note for note in notes[_MAX_NOTES - 1 :])
        notes[_MAX_NOTES - 1 :] = [f"{len(notes) - _MAX_NOTES + 1} more notes are left out; {clipped} report clipping."]
    return notes


def _fitting(ids: list[str], room: int) -> list[list[str]]:
    size = max(1, room // (max(map(len, ids)) + 2))
    return [ids[start : start + size] for start in range(0, len(ids), size)]


def detail_problems(details: Details, entry_id: str | None, suite: Suite) -> Iterator[Problem]:
    """Yield the problems in the entry's details now.

    Writing the manifest would find them only after every file is read.
    """
    try:
        require_details(details, entry_id, suite)
    except Refused as refused:
        yield from refused.problems
    for key in details.claimed:
        try:
            if key != MEAN:
                suite.defense(key)
        except Refused as refused:
            yield Problem("unknown-defense", f"--claim takes {MEAN} or a defense's id. {refused}")


def pack_images(
    suite: Suite, arguments: Sequence[str], details: Details, out: Path, options: Options, progress: Progress = silent
) -> Packed:
    """Write a submission to `out`, or raise every problem and write nothing. `arguments` are as in `plan_sources`."""
    plan = plan_sources(arguments, suite, options.key, best=options.best is not None)
    require_outside((source.path for sources in (*plan.own.values(), plan.shared) for source in sources), out)
    packer = _Packer(suite, plan, options, details.access)
    packer.problems += detail_problems(details, options.entry_id, suite)
    manifest = write_submission(
        out,
        suite,
        packer.image_sets(progress),
        details,
        entry_id=options.entry_id,
        attacked=packer.attacked,
        notes=packer.notes,
        force=options.force,
    )
    return Packed(manifest, tuple(packer.problems))
