"""Commit new results on top of the branch's latest commit, without touching the working tree."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from advboard.ci.git import Git, GitFailure
from advboard.ci.github import BOT
from advboard.ci.outcome import KNOWN_REFUSALS
from validator.errors import BoardFailure, Refused
from validator.hub.retry import retrying
from validator.proofs.stored import PROOFS_FILE
from validator.records.entry import MANIFEST, RESULT
from validator.review.policy import REGULAR, read_committed_manifest
from validator.tracks.board import entry_folder

WAITS = (2.0, 5.0, 15.0, 45.0)
"""Seconds before each new try."""

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", BOT), ("EMAIL", f"41898282+{BOT}@users.noreply.github.com"))
}

Files = Mapping[str, str]
"""The git object id of each file, by its path."""


@dataclass(frozen=True)
class Pushed:
    """The entries whose results were pushed, by `track/id`.

    The `overtaken` ones changed on the branch during the run, so the next run scores them.
    """

    entries: tuple[str, ...] = ()
    overtaken: tuple[str, ...] = ()


def _written(git: Git) -> dict[str, Files]:
    """Return the files that the scorer wrote, by entry: results, proofs, and the manifests of reference attacks."""
    listed = git.run("ls-files", "-z", "--modified", "--others", "--exclude-standard", "--", "submissions")
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for path in map(PurePosixPath, sorted(set(listed.split("\0")))):
        if len(path.parts) == 4 and path.name in (MANIFEST, RESULT, PROOFS_FILE) and (git.root / path).is_file():
            found["/".join(path.parts[1:3])][str(path)] = git.run("hash-object", "-w", "--", str(path))
    return {
        name: files
        for name, files in found.items()
        if list(files) != [f"submissions/{name}/{MANIFEST}"] or _is_entered_by_board(git, name, files)
    }


def _is_entered_by_board(git: Git, name: str, written: Files) -> bool:
    """Return whether an entry is one of the attacks that the scorer enters against a submitted defense."""
    with suppress(Refused, KeyError):
        manifest = read_committed_manifest(git, written[path := f"submissions/{name}/{MANIFEST}"], path)
        return bool(manifest.source.reference) and entry_folder(git.root, "defenses", str(manifest.suite_id)).is_dir()
    return False


def _still_applies(git: Git, name: str, written: Files, start: Files, tip: Files) -> bool:
    manifest = f"submissions/{name}/{MANIFEST}"
    if any(start.get(path) != tip.get(path) for path in written):
        return False
    if manifest not in start or manifest not in tip:
        return _is_entered_by_board(git, name, written)
    try:
        return len({read_committed_manifest(git, files[manifest], manifest).identity for files in (start, tip)}) == 1
    except Refused:
        return False


def _known_refusals(git: Git) -> Files:
    """Return the file that lists the known refusals, if this run changed it."""
    changed = git.run("status", "--porcelain", "--", KNOWN_REFUSALS) and (git.root / KNOWN_REFUSALS).is_file()
    return {KNOWN_REFUSALS: git.run("hash-object", "-w", "--", KNOWN_REFUSALS)} if changed else {}


def _commit(git: Git, parent: str, entries: Mapping[str, Files], refusals: Files) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": str(Path(scratch) / "index")}
        git.run("read-tree", parent, env=index)
        for files in (*entries.values(), refusals):
            for path, oid in files.items():
                git.run("update-index", "--add", "--cacheinfo", REGULAR, oid, path, env=index)
        tree = git.run("write-tree", env=index)
    subject = f"Score {next(iter(entries))}" if len(entries) == 1 else f"Score {len(entries)} entries"
    return git.run(
        "commit-tree", tree, "-p", parent, "-m", subject if entries else "Note the refused entries", env=_IDENTITY
    )


def _try_push(git: Git, branch: str, written: Mapping[str, Files], refusals: Files) -> Pushed:
    git.remote("fetch", "--quiet", "origin", f"refs/heads/{branch}")
    parent = git.run("rev-parse", "FETCH_HEAD")
    start, tip = git.files("HEAD", "submissions"), git.files(parent, "submissions")
    # An earlier push may have arrived even though its answer was lost.
    arrived = [name for name, files in written.items() if files.items() <= tip.items()]
    fresh = {name: files for name, files in written.items() if _still_applies(git, name, files, start, tip)}
    if fresh or not refusals.items() <= tip.items():
        git.remote("push", "--quiet", "origin", f"{_commit(git, parent, fresh, refusals)}:refs/heads/{branch}")
    return Pushed((*arrived, *fresh), tuple(name for name in written if name not in (*arrived, *fresh)))


def push_results(root: Path, branch: str) -> Pushed:
    """Push the results that differ from HEAD. This never forces: if another push came first, it tries again on top."""
    git = Git(root)
    git.require_top()
    written, refusals = _written(git), _known_refusals(git)
    if not written and not refusals:
        return Pushed()
    try:
        return retrying(WAITS, lambda error: isinstance(error, GitFailure))(_try_push, git, branch, written, refusals)
    except GitFailure as last:
        message = f"The results could not be pushed, so their entries stay pending for the next run. {last}"
        raise BoardFailure(message) from last
