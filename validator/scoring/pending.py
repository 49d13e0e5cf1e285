"""Score all entries of a leaderboard that lack a current result. One bad entry never blocks the others."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from validator.errors import BoardFailure, Problem, Refused, refuse_if_any
from validator.io.files import cache_dir, sha256_bytes
from validator.io.jsonio import Json
from validator.io.saved import SavedWork
from validator.progress import Progress, silent
from validator.records.entry import MANIFEST
from validator.scoring.entries import Scored, jobs_of, score_entry, store
from validator.scoring.run import run_jobs
from validator.scoring.settings import Settings
from validator.scoring.units import Outcome
from validator.suites.catalog import list_suites
from validator.suites.model import Suite
from validator.tracks.board import Entry, board_warnings, entry_folders, entry_name, read_entry, read_entry_manifest
from validator.tracks.checking import Checked, check_manifest
from validator.tracks.registry import TRACK, read_manifest


@dataclass
class Report:
    """What became of each entry, by `track/id`. Those that were refused or failed stay pending.

    The `unmade` ones stay pending too. They are reference attacks, whose files the caller has to make first.
    """

    seed: int = 0
    scored: list[str] = field(default_factory=list)
    refused: dict[str, tuple[Problem, ...]] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
    unmade: list[Checked] = field(default_factory=list)
    false_proofs: list[Problem] = field(default_factory=list)

    def keep(self, checked: Checked, scored: Scored) -> None:
        """Store an entry's result, and count it as scored."""
        store(checked, scored)
        if (name := entry_name(checked.folder)) not in self.scored:
            self.scored.append(name)
        self.warnings += scored.warnings
        self.false_proofs += scored.false_proofs

    @contextmanager
    def attempt(self, folder: Path) -> Iterator[None]:
        """Record what goes wrong with this entry, and go on."""
        try:
            yield
        except Refused as refused:
            self.refused[entry_name(folder)] = refused.problems
        except (BoardFailure, OSError) as failure:
            self.failed[entry_name(folder)] = str(failure)
        except Exception as fault:
            self.failed[entry_name(folder)] = f"An internal error in advboard: {type(fault).__name__}: {fault}"

    @property
    def exit_code(self) -> int:
        return 3 if self.failed or self.false_proofs else 1 if self.refused else 0

    def to_json(self) -> Json:
        failures = {name: (Problem("board-failure", message),) for name, message in self.failed.items()}
        return {
            "ok": not self.exit_code,
            "problems": [
                problem.about(name).to_json()
                for name, problems in (self.refused | failures).items()
                for problem in problems
                if not problem.warning
            ]
            + [problem.to_json() for problem in self.false_proofs],
            "seed": self.seed,
            "scored": self.scored,
            "refused": [
                {"entry": name, "problems": [problem.to_json() for problem in problems if not problem.warning]}
                for name, problems in self.refused.items()
            ],
            "failed": [{"entry": name, "message": message} for name, message in self.failed.items()],
        }


def _read_for_scoring(folder: Path, suites: Mapping[str, Suite], report: Report) -> Entry:
    """Read an entry. A damaged result is the scorer's own fault, so the entry is scored again and not refused."""
    try:
        return read_entry(folder, suites)
    except Refused as refused:
        manifest = read_entry_manifest(folder)
        if any(problem.code == "newer-format" for problem in refused.problems):
            raise
        message = f"{entry_name(folder)} is scored again, as its result cannot be used: {refused.problems[0].message}"
        report.warnings.append(Problem("bad-result", message, warning=True))
        return Entry(folder, manifest, None, "pending")


def find_pending(root: Path, report: Report) -> list[Entry]:
    """The entries that lack a current result, and the transfer attacks that wait for a later defense."""
    suites, found = list_suites(root), []
    report.warnings += board_warnings(root)
    for folder in entry_folders(root):
        with report.attempt(folder):
            entry = _read_for_scoring(folder, suites, report)
            if entry.status in ("pending", "stale") or (entry.images and entry.images.waits_for):
                found.append(entry)
    withdrawn = [name for name, suite in suites.items() if suite.withdrawn]
    return [entry for entry in found if not (entry.manifest.source.reference and entry.manifest.suite_id in withdrawn)]


def made_folder(entry: Entry, made: Path | None) -> Path | None:
    """Return the folder in `made` that has this reference attack's new files and manifest, if there is one."""
    if made and entry.manifest.source.reference and (made / entry.manifest.id / MANIFEST).is_file():
        return made / entry.manifest.id
    return None


def check_made(checked: Checked, files: Path) -> Checked:
    """Check the files that were made for a reference attack, like anyone else's."""
    manifest = read_manifest(files)
    refuse_if_any(TRACK[manifest.track].problems(manifest, files, list(manifest.files), checked.suite))
    return replace(checked, manifest=manifest, files=files, replaces=checked.manifest)


def check_all(
    entries: Sequence[Entry], root: Path, report: Report, progress: Progress, made: Path | None = None
) -> list[Checked]:
    """Check each entry. Defenses are left to the caller, because their audit needs gradients."""
    passed, entries = [], [entry for entry in entries if entry.manifest.track != "defenses"]
    for done, entry in enumerate(entries, 1):
        with report.attempt(entry.folder):
            checked, files = check_manifest(entry.manifest, entry.folder, root), made_folder(entry, made)
            if entry.status == "current":
                checked = replace(checked, current=entry)
            passed.append(check_made(checked, files) if files else checked)
        progress("Checking entries", done, len(entries))
    return passed


def check_for_later(root: Path, report: Report, progress: Progress) -> list[Checked]:
    """The transfer attacks that wait for a later defense, and that this run has not given up on."""
    given_up = {*report.refused, *report.failed}
    waiting = [entry for entry in find_pending(root, Report()) if entry.status == "current"]
    return check_all([entry for entry in waiting if entry_name(entry.folder) not in given_up], root, report, progress)


def store_all(
    passed: Sequence[Checked],
    outcomes: Mapping[str, Outcome],
    settings: Settings,
    report: Report,
    progress: Progress,
) -> None:
    for checked in passed:
        if checked.files is None:
            report.unmade.append(checked)
            continue
        with report.attempt(checked.folder):
            report.keep(checked, score_entry(checked, settings, progress, outcomes))


def fresh_seed() -> int:
    return secrets.randbits(48)


def _saved_seed(root: Path) -> SavedWork:
    return SavedWork(cache_dir() / "seeds" / sha256_bytes(bytes(root.resolve())), {})


def _resumable_seed(root: Path, entries: Sequence[Entry]) -> int:
    """Draw a new seed, or reuse that of an unfinished run if every entry already existed when it was drawn."""
    saved, identities = _saved_seed(root), sorted(entry.manifest.identity for entry in entries)
    if (piece := saved.recall("seed.json")) and set(identities) <= set(piece.facts["entries"]):
        return int(piece.facts["seed"])
    seed = fresh_seed()
    saved.remember("seed.json", {"seed": seed, "entries": identities})
    return seed


def score_pending(
    root: Path,
    settings: Settings,
    progress: Progress = silent,
    *,
    choose_seed: bool = True,
) -> Report:
    """Score every pending entry. Each defense is loaded once for all of them."""
    report = Report()
    entries = find_pending(root, report)
    if choose_seed:
        settings = replace(settings, seed=_resumable_seed(root, entries) if settings.cache else fresh_seed())
    report.seed = settings.seed
    passed = check_all(entries, root, report, progress)
    outcomes = run_jobs([job for checked in passed for job in jobs_of(checked, settings)], settings, progress)
    store_all(passed, outcomes, settings, report, progress)
    if not report.failed:
        _saved_seed(root).clear()
    return report
