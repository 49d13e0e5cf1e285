"""Check a submission of any track. Nothing here trusts `pack`, and nothing imports torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from validator.errors import Problem, refuse_if_any
from validator.io.files import sha256_file
from validator.proofs.stored import PROOFS_FILE
from validator.records.entry import LOCAL_SAMPLES, MANIFEST, RESULT, Manifest
from validator.suites.files import defense_folder
from validator.suites.model import Suite
from validator.tracks.board import Entry
from validator.tracks.registry import TRACK, manifest_document
from validator.tracks.schemas import submitted_manifest

MAX_FILE_BYTES = 2**30
MAX_NET_BYTES = 3 * 2**29
MAX_TOTAL_BYTES = 16 * 2**30


@dataclass(frozen=True, eq=False)
class Checked:
    """A submission that passed. `files` is the folder with its data; a stored reference attack has none.

    For a reference attack that was made again, `replaces` is the manifest that the leaderboard still has.
    """

    folder: Path
    manifest: Manifest
    files: Path | None
    suite: Suite | None
    warnings: tuple[Problem, ...]
    replaces: Manifest | None = None
    current: Entry | None = None
    """The entry, if its result holds and only the defenses that arrived later are left to run."""


def _size_problems(manifest: Manifest) -> Iterator[Problem]:
    limit = MAX_NET_BYTES if manifest.track == "defenses" else MAX_FILE_BYTES
    for name, info in manifest.files.items():
        if info.size > limit:
            yield Problem("too-large", f"files.{name}.size is {info.size:,} bytes; the limit is {limit:,}.")
    if (total := sum(info.size for info in manifest.files.values())) > MAX_TOTAL_BYTES:
        yield Problem("too-large", f"The files have {total:,} bytes in all; the limit is {MAX_TOTAL_BYTES:,}.")


def _file_problem(path: Path, manifest: Manifest) -> Problem | None:
    info, where = manifest.files[path.name], f"files.{path.name}"
    if path.is_symlink():
        return Problem("link", f"{where}: {path} is a symbolic link. Put the file itself there.")
    if not path.is_file():
        return Problem("missing-file", f"{where}: {path} is missing.")
    if (size := path.stat().st_size) != info.size:
        return Problem("wrong-size", f"{where}.size is {info.size:,}, but the file has {size:,} bytes. Pack it again.")
    if sha256_file(path) != info.sha256:
        return Problem("wrong-hash", f"{where}.sha256 is not the file's hash: it has changed. Pack it again.")
    return None


def _unlisted(folder: Path, manifest: Manifest) -> Iterator[Problem]:
    for path in sorted(folder.glob("[!.]*")):
        if path.name not in (MANIFEST, RESULT, LOCAL_SAMPLES, PROOFS_FILE, *manifest.files):
            message = f"{path.name} is not in the manifest, so it is ignored and never uploaded."
            yield Problem("unlisted-file", message, warning=True)


def is_stored(folder: Path, manifest: Manifest) -> bool:
    """Return whether any of an entry's files is beside its manifest."""
    return any((folder / name).exists() or (folder / name).is_symlink() for name in manifest.files)


def _locate(folder: Path, manifest: Manifest, suite: Suite | None) -> Path | None:
    if manifest.source.hub:
        from validator.hub.fetch import fetch_files

        return fetch_files(manifest)
    if manifest.source.url and suite and not is_stored(folder, manifest):
        return defense_folder(suite, suite.listed[0])
    return None if manifest.source.reference and suite and not is_stored(folder, manifest) else folder


def check_manifest(manifest: Manifest, folder: Path, root: Path, suite_name: str | Path | None = None) -> Checked:
    """Fetch the files if they are on the Hub, and check sizes, hashes and content. Raises with all problems at once."""
    refuse_if_any(_size_problems(manifest))
    track = TRACK[manifest.track]
    suite = track.suite(manifest, root, suite_name)
    problems = list(_unlisted(folder, manifest))
    files = _locate(folder, manifest, suite)
    if files is None:
        message = "A reference attack's files are not stored, so no image was checked. `advboard verify` makes them."
        problems.append(Problem("not-stored", message, warning=True))
    else:
        found = {name: _file_problem(files / name, manifest) for name in manifest.files}
        problems += [problem for problem in found.values() if problem]
        problems += track.problems(manifest, files, [name for name, problem in found.items() if not problem], suite)
    return Checked(folder, manifest, files, suite, tuple(refuse_if_any(problems)))


def check_submission(path: Path, root: Path, suite_name: str | Path | None = None) -> Checked:
    """Check the submission at `path`, which is its folder or its manifest."""
    folder = path.parent if path.name == MANIFEST else path
    manifest = submitted_manifest(manifest_document(folder), str(folder / MANIFEST))
    return check_manifest(manifest, folder, root, suite_name)
