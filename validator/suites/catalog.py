"""Find suites: those that ship with advboard, those in a leaderboard's `suites/`, and its submitted defenses."""

from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from pathlib import Path

from validator.errors import Refused, refusal
from validator.records.entry import MANIFEST, RESULT
from validator.suites.model import SUITE_FILE, Suite, read_suite
from validator.suites.submitted import DefenseManifest, DefenseResult, suite_of
from validator.wording import listing

_FIRST = ("mnist-v1", "cifar10-v1")


def _shipped() -> dict[str, Path]:
    """Return the built-in suites' folders: those of the first release first, and MNIST before CIFAR-10."""
    found = {path.parent.name: path.parent for path in Path(str(resources.files(__package__))).glob(f"*/{SUITE_FILE}")}
    order = sorted(found, key=lambda name: (name not in _FIRST, not name.startswith("mnist"), name))
    return {name: found[name] for name in order}


def _folders(root: Path) -> dict[str, Path]:
    """Return each stored suite's folder. If a later release ships an id that a leaderboard uses, its own suite wins."""
    own = {path.parent.name: path.parent for path in sorted((root / "suites").glob(f"[!.]*/{SUITE_FILE}"))}
    if taken := [folder for name, folder in own.items() if name in _FIRST]:
        raise refusal("bad-suite", f"{taken[0]} has the id of a suite that ships with advboard. Rename it.")
    return _shipped() | own


def is_shipped(suite: Suite) -> bool:
    return suite.folder in (folder.resolve() for folder in _shipped().values())


def shipped_suite(suite_id: str) -> Suite:
    if not (folder := _shipped().get(suite_id)):
        raise refusal("unknown-suite", f"No suite {suite_id!r} ships with this release. Upgrade advboard.")
    return read_suite(folder)


def _read_listed(folder: Path) -> Suite:
    suite = read_suite(folder)
    if suite.id != folder.name:
        raise refusal("bad-suite", f"{folder} holds the suite {suite.id}. Give the folder that name.")
    return suite


def stored_suite_ids(root: Path) -> list[str]:
    """Return the ids of the suites that have a suite.json, which a submitted defense does not."""
    return list(_folders(root))


def _submitted_folders(root: Path) -> dict[str, Path]:
    found = sorted((root / "submissions" / "defenses").glob(f"[!.]*/{MANIFEST}"))
    return {path.parent.name: path.parent for path in found}


def _submitted(folder: Path, lender: Callable[[str], Suite | None]) -> Suite | None:
    """Return a submitted defense as a suite, or None if it has not been audited or its records are damaged."""
    with suppress(Refused, OSError):
        manifest, result = DefenseManifest.read(folder / MANIFEST), DefenseResult.read(folder / RESULT)
        is_audited = (manifest.id, manifest.identity) == (folder.name, result.submission)
        if is_audited and (suite := lender(manifest.defenses.suite)):
            submitted_at = result.received_at or result.accepted_at
            return suite_of(manifest, suite, folder, result.clean).replace(submitted_at=submitted_at)
    return None


def list_suites(root: Path) -> dict[str, Suite]:
    """Return every suite of the leaderboard at `root`, by id: the built-in ones, its own, and its submitted
    defenses.
    """
    stored = {name: _read_listed(folder) for name, folder in _folders(root).items()}
    submitted = {name: _submitted(folder, stored.get) for name, folder in _submitted_folders(root).items()}
    return stored | {name: suite for name, suite in submitted.items() if suite and name not in stored}


def suite_by_id(suite_id: str, root: Path, advice: str) -> Suite:
    folders, submitted = _folders(root), _submitted_folders(root)
    if suite_id in folders:
        return _read_listed(folders[suite_id])
    if suite_id not in submitted:
        has = listing([*folders, *submitted], 30)
        raise refusal("unknown-suite", f"There is no suite {suite_id!r}; this leaderboard has {has}. {advice}")
    if suite := _submitted(submitted[suite_id], lambda name: _read_listed(folders[name]) if name in folders else None):
        return suite
    message = f"The defense {suite_id} has not been audited yet, so it is not a suite."
    raise refusal("unknown-suite", f"{message} Pull the leaderboard again later, or run `advboard score --pending`.")


def find_suite(name: str | Path, root: Path) -> Suite:
    """Find a suite by its id, or by the path of its folder."""
    if str(name) not in _folders(root) and (Path(name) / SUITE_FILE).is_file():
        return read_suite(Path(name))
    return suite_by_id(str(name), root, f"A path must lead to a folder with a {SUITE_FILE}.")
