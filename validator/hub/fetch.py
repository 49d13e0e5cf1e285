"""Fetch a submission's files from its pinned commit. Their sizes are checked first, and then their hashes."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from huggingface_hub.errors import DisabledRepoError, HFValidationError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

from validator.errors import Problem, Refused, refusal, refuse_if_any
from validator.hub.client import Item, list_folder, outage
from validator.io.download import WrongFile, download
from validator.io.files import cache_dir, sha256_file
from validator.io.jsonio import hash_json
from validator.records.entry import FileInfo, HubSource, Manifest

_MEND = "Run `advboard submit` again."


def _listing(source: HubSource) -> Mapping[str, Item] | None:
    """List the entry's folder at its pinned commit, or return None if the commit is gone."""
    with outage(f"list {source.repo}"):
        try:
            return list_folder(source.repo, source.commit, source.path)
        except RevisionNotFoundError:
            return None
        except (RepositoryNotFoundError, DisabledRepoError, HFValidationError):
            message = f"source.hub.repo: the Hub has no public dataset {source.repo}."
            raise refusal("unknown-dataset", f"{message} {_MEND}") from None


def _listing_problems(files: Mapping[str, FileInfo], listed: Mapping[str, Item], where: str) -> Iterator[Problem]:
    for name, info in files.items():
        item = listed.get(name)
        if item is None or item.size is None:
            yield Problem("missing-file", f"files.{name} is not in {where}. {_MEND}")
        elif item.size != info.size:
            sizes = f"is {info.size:,}, but the file in {where} has {item.size:,} bytes"
            yield Problem("wrong-size", f"files.{name}.size {sizes}. {_MEND}")
        elif item.sha256 not in (None, info.sha256):
            yield Problem("wrong-hash", f"files.{name}.sha256 is not the hash of the file in {where}. {_MEND}")


def _fetch(source: HubSource, target: Path, info: FileInfo) -> Iterator[Problem]:
    address = {"repo": source.repo, "commit": source.commit, "file": f"{source.path}/{target.name}"}
    try:
        with disable_progress_bars():
            download(target.name, address, target, info.sha256, advice="Nothing is wrong with the submission.")
    except WrongFile:
        altered = f"two downloads from {source.repo} gave the same other bytes, so the file there is altered"
        yield Problem("wrong-hash", f"files.{target.name}.sha256 does not match: {altered}. {_MEND}")


def _is_cached(path: Path, info: FileInfo) -> bool:
    return path.is_file() and not path.is_symlink() and sha256_file(path) == info.sha256


def _fetch_listed(source: HubSource, files: Mapping[str, FileInfo], listed: Mapping[str, Item], cache: bool) -> Path:
    refuse_if_any(_listing_problems(files, listed, f"{source.repo}/{source.path} at {source.commit[:12]}"))
    # The source is part of the key: the same hashes at another commit have not been seen to be there.
    hashes = {name: info.sha256 for name, info in files.items()}
    folder = cache_dir() / "hub" / hash_json([source.repo, source.commit, source.path, hashes])
    folder.mkdir(parents=True, exist_ok=True)
    wanted = {name: info for name, info in files.items() if not (cache and _is_cached(folder / name, info))}
    refuse_if_any(problem for name, info in wanted.items() for problem in _fetch(source, folder / name, info))
    return folder


def fetch_from(source: HubSource, files: Mapping[str, FileInfo], *, cache: bool = True) -> Path:
    """Return a folder in the cache that holds `files`, each as a regular file with the right hash.

    The pinned commit is listed even if everything is cached, since an entry whose files have vanished cannot be
    verified. If the commit is gone, the dataset's main is used: the Hub offers to delete a merged pull request's ref.
    """
    if (listed := _listing(source)) is not None:
        return _fetch_listed(source, files, listed, cache)
    main = source.model_copy(update={"commit": "main"})  # A record may not name a branch, so this is not validated.
    try:
        return _fetch_listed(main, files, _listing(main) or {}, cache)
    except Refused:
        message = f"source.hub.commit: {source.repo} has no commit {source.commit}, and its main lacks these files."
        raise refusal("missing-commit", f"{message} Was it squashed or deleted? {_MEND}") from None


def fetch_files(manifest: Manifest, *, cache: bool = True) -> Path:
    if not manifest.source.hub:
        raise refusal("not-uploaded", f"{manifest.id} names no Hub commit. Run `advboard submit`.")
    return fetch_from(manifest.source.hub, manifest.files, cache=cache)
