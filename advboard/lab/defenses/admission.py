"""Taking a merged defense onto the board: it is audited, and the board's attacks on it are entered as pending.

From there on they are reference attacks like any other, which shards and Ray make in tasks.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from advboard.lab.attacks import METHODS
from advboard.lab.defenses.audit import audited
from advboard.lab.references import find_unmade
from validator.errors import Problem, Refused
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
from validator.tracks.board import Entry, entry_folder, entry_folders, entry_name, read_entry
from validator.tracks.checking import check_manifest
from validator.tracks.defenses.track import DefenseTrack
from validator.tracks.images.section import ImageManifest, ImageSection, SuitePin, image_section
from validator.tracks.images.store import file_name

_UNMADE = FileInfo(sha256="0" * 64, size=0)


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


def _enter_attacks(root: Path) -> list[Entry]:
    """Write the manifests that an audited defense still lacks, and return the new entries."""
    suites, entries, written = list_suites(root), [], []
    for folder in entry_folders(root) if any(suite.lender for suite in suites.values()) else ():
        with suppress(Refused):
            entries.append(read_entry(folder, suites))
    for entry, audit in ((entry, entry.audit) for entry in entries if entry.audit):
        for method in (methods := methods_for(audit.defense, audit.signs)):
            manifest = board_attack(entry, method, proves=method == methods[-1])
            if earlier := entry_of(entries, audit.suite.id, method):
                if image_section(earlier.manifest).suite == manifest.images.suite:
                    continue
                manifest = manifest.replace(id=earlier.manifest.id)
            elif entry_folder(root, "images", manifest.id).exists():
                manifest = manifest.replace(id=f"{manifest.id}-{audit.suite.sha256[:8]}")
            manifest.write((folder := entry_folder(root, "images", manifest.id)) / MANIFEST)
            written.append(Entry(folder, manifest, None, "pending"))
    return written


def _waiting(root: Path) -> list[Entry]:
    """The cheapest first."""
    found = [entry for entry in find_pending(root, Report()) if entry.manifest.track == "defenses"]
    return sorted(found, key=lambda entry: as_defense(entry.manifest).defenses.multiply_adds)


def planned_tasks(root: Path) -> Iterator[int]:
    """For each defense that has not been audited, about how many tasks it will need, the audit included."""
    for manifest in (as_defense(entry.manifest) for entry in _waiting(root)):
        count = 1
        with suppress(Refused):
            count += task_count(DefenseTrack().suite(manifest, root).listed[0], manifest.defenses.multiply_adds)
        yield count


def _audit(entry: Entry, root: Path, settings: Settings) -> Json:
    """A refusal is saved too, so that the job which records it needs neither the net nor torch."""
    try:
        with CHILD.within(settings.time_limit):
            return {"result": audited(check_manifest(entry.manifest, entry.folder, root), settings).result.to_json()}
    except Refused as refused:
        return {"refused": [problem.to_json() for problem in refused.problems if not problem.warning]}


def _key(entry: Entry) -> str:
    return f"audit-{hash_json([entry.manifest.to_json(), code_hash()])}"


def audit_pending(
    root: Path, settings: Settings, report: Report, progress: Progress, saved: SavedWork | None = None
) -> None:
    """Audit each defense that has no result, and keep the outcome in `saved`. Its attacks join the unmade ones."""
    for done, entry in enumerate(waiting := _waiting(root)):
        progress("Auditing defenses", done, len(waiting))
        with report.attempt(entry.folder):
            facts = _audit(entry, root, settings)
            if saved:
                saved.remember(_key(entry), facts)
            _record(entry, facts, report)
        progress("Auditing defenses", done + 1, len(waiting))
    report.unmade += find_unmade(_enter_attacks(root), root)


def record_audits(root: Path, saved: SavedWork, report: Report) -> None:
    """The same, from the audits that another machine has saved. No net is run."""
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
