"""Admitting a merged defense: it is audited, and the leaderboard's attacks on it are entered as pending.

After that they are reference attacks like any other, and shards and Ray share their tasks.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from advboard.lab.attacks import METHODS
from advboard.lab.defenses.audit import audited
from advboard.lab.references import PIECES, find_unmade, make_share
from validator.errors import BoardFailure, Problem, Refused
from validator.io.confined import CHILD
from validator.io.files import write_atomic
from validator.io.jsonio import Json, dump_json, hash_json
from validator.io.saved import SavedWork
from validator.progress import Progress
from validator.records.entry import MANIFEST, RESULT, Details, FileInfo, Reference, Source
from validator.scoring.board_attacks import entry_of, images_per_task, methods_for, task_count
from validator.scoring.cache import code_hash
from validator.scoring.pending import Report, find_pending
from validator.scoring.settings import Settings
from validator.suites.catalog import list_suites
from validator.suites.submitted import as_defense
from validator.tracks.board import Entry, entry_folder, entry_folders, entry_name, read_entry, read_entry_manifest
from validator.tracks.checking import check_manifest
from validator.tracks.defenses.check import forward_seconds
from validator.tracks.defenses.track import DefenseTrack
from validator.tracks.images.priority import dated
from validator.tracks.images.section import ImageManifest, ImageSection, SuitePin, image_section
from validator.tracks.images.store import file_name

_UNMADE = FileInfo(sha256="0" * 64, size=0)
_AUDITING = "Auditing defenses"


def board_attack(entry: Entry, method: str, *, proves: bool) -> ImageManifest:
    """The manifest of an attack on an audited defense. Its file has no hash until it is made."""
    assert entry.audit
    about, defense = METHODS[method], entry.audit.defense
    size = images_per_task(method, as_defense(entry.manifest).defenses.multiply_adds)
    source = Reference(method=method, seed=0, images_per_task=size, proves=proves and not defense.randomized)
    return ImageManifest.of(
        Details(name=about.name, team="advboard", description=about.description, access=about.access),
        f"{defense.id[:50]}-{method}",
        files={file_name(defense.id): _UNMADE},
        images=ImageSection(suite=SuitePin.of(entry.audit.suite)),
        source=Source(reference=source),
    )


def _readable_entries(root: Path) -> Iterator[Entry]:
    """Every entry with a sound manifest. One whose result is damaged counts as pending."""
    suites = list_suites(root)
    for folder in entry_folders(root) if any(suite.lender for suite in suites.values()) else ():
        with suppress(Refused, OSError):
            try:
                yield read_entry(folder, suites)
            except Refused:
                yield Entry(folder, read_entry_manifest(folder), None, "pending")


def _free_id(root: Path, wanted: str) -> str:
    """The wanted id, with a number after it if another image entry has taken it."""
    ids = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    return next(each for each in ids if not entry_folder(root, "images", each).exists())


def _enter_attacks(root: Path) -> list[Entry]:
    """Write a manifest for each reference attack that an audited defense still lacks. Returns the new entries."""
    entries, written = list(_readable_entries(root)), []
    for entry, audit in ((entry, entry.audit) for entry in entries if entry.audit):
        for method in (methods := methods_for(audit.defense, audit.signs)):
            manifest = board_attack(entry, method, proves=method == methods[-1])
            earlier = entry_of(entries, audit.suite.id, method)
            if earlier and image_section(earlier.manifest).suite == manifest.images.suite:
                continue
            manifest = manifest.replace(id=earlier.manifest.id if earlier else _free_id(root, manifest.id))
            manifest.write((folder := entry_folder(root, "images", manifest.id)) / MANIFEST)
            written.append(Entry(folder, manifest, None, "pending"))
    return written


def _waiting(root: Path) -> list[Entry]:
    """The defenses that have not been audited, the smallest first."""
    found = [entry for entry in find_pending(root, Report()) if entry.manifest.track == "defenses"]
    return sorted(found, key=lambda entry: as_defense(entry.manifest).defenses.multiply_adds)


def planned_tasks(root: Path) -> Iterator[int]:
    """For each defense that has not been audited, about how many tasks it will need, the audit included."""
    for manifest in (as_defense(entry.manifest) for entry in _waiting(root)):
        tasks = 1
        with suppress(Refused):
            tasks += task_count(DefenseTrack().suite(manifest, root).listed[0], manifest.defenses.multiply_adds)
        yield tasks


def _audit_seconds(entry: Entry, root: Path) -> float:
    """About how long one CPU core takes for the clean and the shifted images."""
    manifest = as_defense(entry.manifest)
    try:
        (defense,) = DefenseTrack().suite(manifest, root).listed
    except Refused:
        return 0
    return 2 * defense.dataset.count * defense.draws * forward_seconds(manifest.defenses.multiply_adds)


def _audit(entry: Entry, root: Path, settings: Settings) -> Json:
    """The result or the refusal, as JSON. The job that records either then needs neither the net nor torch."""
    try:
        with CHILD.within(settings.time_limit):
            result = audited(check_manifest(entry.manifest, entry.folder, root), settings).result
        return {"result": dated(result, entry.manifest, entry.result).to_json()}
    except Refused as refused:
        return {"refused": [problem.to_json() for problem in refused.problems if not problem.warning]}


def _key(entry: Entry) -> str:
    return f"audit-{hash_json([entry.manifest.to_json(), code_hash()])}"


def audit_pending(root: Path, settings: Settings, report: Report, progress: Progress) -> None:
    """Audit each defense that has no result, and add the leaderboard's attacks on it to `report.unmade`."""
    for done, entry in enumerate(waiting := _waiting(root)):
        progress(_AUDITING, done, len(waiting))
        with report.attempt(entry.folder):
            _record(entry, _audit(entry, root, settings), report)
        progress(_AUDITING, done + 1, len(waiting))
    report.unmade += find_unmade(_enter_attacks(root), root)


def audit_and_attack(root: Path, index: int, shares: int, shards: Path, settings: Settings, progress: Progress) -> None:
    """Audit the new defenses, and do share `index` (from 1) of the leaderboard's tasks.

    Every machine needs an audit before it can attack that defense, and the first machine saves it. The tasks that are
    quicker than an audit come before it, so that no small defense waits for a large one.
    """
    audits, saved = Report(), SavedWork(shards / PIECES, {})
    _enter_attacks(root)
    for done, entry in enumerate(waiting := _waiting(root)):
        with suppress(BoardFailure):  # The last round tries a failed task again, and reports it.
            make_share(root, index, shares, shards, settings, progress, _audit_seconds(entry, root))
        progress(_AUDITING, done, len(waiting))
        with audits.attempt(entry.folder):
            facts = _audit(entry, root, settings)
            if index == 1:
                saved.remember(_key(entry), facts)
            _record(entry, facts, audits)
        progress(_AUDITING, done + 1, len(waiting))
        _enter_attacks(root)
    make_share(root, index, shares, shards, settings, progress)
    if audits.failed:
        raise BoardFailure("\n".join(f"{name}: {message}" for name, message in audits.failed.items()))


def record_audits(root: Path, saved: SavedWork, report: Report) -> None:
    """Record the audits that another machine has saved, and enter the attacks. No net is run."""
    for entry in _waiting(root):
        with report.attempt(entry.folder):
            if piece := saved.recall(_key(entry)):
                _record(entry, piece.facts, report)
            else:
                message = f"{entry_name(entry.folder)} waits for its audit, which `score --make` does."
                report.warnings.append(Problem("unfinished-attack", message, warning=True))
    _enter_attacks(root)


def _record(entry: Entry, facts: Json, report: Report) -> None:
    if "refused" in facts:
        raise Refused(*(Problem(**problem) for problem in facts["refused"]))
    write_atomic(entry.folder / RESULT, dump_json(facts["result"]).encode())
    report.scored.append(entry_name(entry.folder))
