"""Files that are too large for git: finding them, and leaving only their addresses in the suite."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from validator.errors import Problem, refusal
from validator.io.download import status_of
from validator.io.files import sha256_file
from validator.progress import Progress, silent
from validator.suites.downloads import fetch_afresh
from validator.suites.files import file_names
from validator.suites.model import SUITE_FILE, Suite
from validator.suites.parts import Download, HubFile
from validator.wording import did_you_mean, listing

GITHUB_LIMIT = 100 * 2**20
"""GitHub refuses a push with a file of more bytes."""

Address = Callable[[str], str | HubFile]
"""A function from a file's path in the suite to its URL or its place on the Hub."""


def _all_files(suite: Suite) -> list[str]:
    images = {dataset.file for dataset in suite.datasets.values() if dataset.file}
    return sorted(images.union(*(file_names(suite, defense) for defense in suite.defenses.values())))


def large_files(suite: Suite) -> list[str]:
    paths = {name: suite.folder / name for name in _all_files(suite)}
    return [name for name, path in paths.items() if path.is_file() and path.stat().st_size > GITHUB_LIMIT]


def large_file_warnings(suite: Suite, folder: Path) -> Iterator[Problem]:
    """Warn about files that GitHub would refuse. `folder` is the suite's folder as the user wrote it."""
    if names := large_files(suite):
        sizes = listing(f"{name} ({(suite.folder / name).stat().st_size / 2**20:,.0f} MiB)" for name in names)
        place = shlex.quote(str(folder))
        message = (
            f"GitHub refuses files over 100 MiB, and the suite has {sizes}. Before you commit it, move them to the "
            f"Hugging Face Hub:\n  hf upload OWNER/NAME {place} . --repo-type dataset\n"
            f"  advboard suite move {place} --hub OWNER/NAME\nFor any other server, `suite move` takes --url."
        )
        yield Problem("too-large", message, warning=True)


def choose_files(suite: Suite, given: Sequence[str]) -> list[str]:
    """Return the paths in the suite of the files that were named, or else of those that GitHub would refuse."""
    every, chosen = _all_files(suite), []
    for name in given:
        if name not in every and (path := Path(name).resolve()).is_relative_to(suite.folder):
            name = path.relative_to(suite.folder).as_posix()
        if name not in every:
            raise refusal("missing-file", f"{suite.id} reads no file {name}.{did_you_mean(name, every)}")
        chosen.append(name)
    return list(dict.fromkeys(chosen)) or large_files(suite)


def _record(suite: Suite, name: str, address: Address) -> Download:
    if (path := suite.folder / name).is_file():
        sha256, size = sha256_file(path), path.stat().st_size
    elif earlier := suite.downloads.get(name):
        sha256, size = earlier.sha256, earlier.size
    else:
        raise refusal("missing-file", f"{path} is missing. Restore it.")
    if isinstance(place := address(name), str):
        return Download(sha256=sha256, size=size, url=place)
    return Download(sha256=sha256, size=size, hub=place)


def move_files(suite: Suite, names: Sequence[str], address: Address, progress: Progress = silent) -> Suite:
    """Replace files of the suite with their addresses. The suite's hash stays the same.

    Nothing changes until every file has been downloaded from its address and checked.
    """
    if suite.lender:
        raise refusal("bad-suite", f"{suite.id} is a submitted defense, whose manifest says where its file is.")
    downloads = {name: _record(suite, name, address) for name in names}
    moved = suite.replace(downloads={**suite.downloads, **downloads})
    for done, (name, download) in enumerate(downloads.items(), 1):
        fetch_afresh(name, download)
        progress("Checking the downloads", done, len(downloads))
    moved.write(suite.folder / SUITE_FILE)
    for name in names:
        (suite.folder / name).unlink(missing_ok=True)
    return moved


def at_url(url: str) -> Address:
    """Return the addresses under a URL. If it ends in a slash, each file's path in the suite is added to it."""
    return lambda name: url + quote(name) if url.endswith("/") else url


def on_hub(repo: str, revision: str, kind: str) -> Address:
    """Return the addresses in a Hub repository, where each file has the same path as in the suite.

    If `revision` is a branch, its current commit is pinned.
    """

    def address(name: str) -> HubFile:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        from validator.hub.client import outage

        with outage(f"look up {name} in {repo}", "Nothing was moved."):
            try:
                commit = get_hf_file_metadata(hf_hub_url(repo, name, repo_type=kind, revision=revision)).commit_hash
            except Exception as error:
                if not isinstance(error, ValueError) and status_of(error) not in (401, 404):
                    raise
                message = f"The Hub has no {kind} {repo} with {name} at {revision}. Upload it first, or log in."
                raise refusal("missing-file", message) from error
        return HubFile(repo=repo, commit=str(commit), file=name, type=kind)

    return address
