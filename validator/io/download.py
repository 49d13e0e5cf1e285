"""Download one file whose hash is known, from a URL or from the Hugging Face Hub."""

import filecmp
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from validator.errors import BoardFailure
from validator.io.files import sha256_file

Address = str | Mapping[str, str]
"""A URL, or a file on the Hub: its `repo`, `commit`, `file` and, unless the repository is a dataset, its `type`."""


class Unreachable(BoardFailure):
    """The network or the server failed. Nothing is known to be wrong with the file."""


class WrongFile(BoardFailure):
    """The address gave the same wrong bytes twice, so the file there is not the one that was expected."""


def status_of(error: BaseException | None) -> int | None:
    """Return the HTTP status behind an error, which the Hub's client may have wrapped in another."""
    while error is not None:
        if status := getattr(getattr(error, "response", None), "status_code", None):
            return int(status)
        error = error.__cause__
    return None


def cause_of(error: Exception) -> str:
    """Say in a few words why a request failed. The error's own text is left out, because it can hold a signed URL."""
    if status := status_of(error):
        return f"HTTP {status}"
    return getattr(error, "strerror", None) or type(error).__name__


def _from_hub(hub: Mapping[str, str], folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    # The client's own cache is not used: it checks no hash, and would serve a corrupt file for ever.
    kind = hub.get("type", "dataset")
    saved = hf_hub_download(
        hub["repo"], hub["file"], repo_type=kind, revision=hub["commit"], local_dir=folder, cache_dir=folder
    )
    return Path(saved)


def _from_url(url: str, folder: Path) -> Path:
    import httpx2
    from tqdm import tqdm

    path = folder / "file"
    with httpx2.stream("GET", url, follow_redirects=True, timeout=30) as response, path.open("wb") as stream:
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0))
        # With `disable=None`, the bar is shown only on a terminal. A quick download shows none.
        with tqdm.wrapattr(stream, "write", total=size, disable=None, delay=2) as shown:
            for chunk in response.iter_bytes():
                shown.write(chunk)
    return path


def _is_page(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(1024).lstrip().lower().startswith((b"<!doctype html", b"<html"))


def download(
    name: str,
    address: Address,
    target: Path,
    sha256: str,
    *,
    hash_of: Callable[[Path], str | None] = sha256_file,
    advice: str = "",
) -> None:
    """Put the file at `target` if `hash_of` gives `sha256` for it. Otherwise, `target` stays as it was.

    A file with another hash is downloaded once more. A failure's message starts with `name` and ends with `advice`.
    """
    source = address if isinstance(address, str) else f"{address['repo']} on the Hugging Face Hub"
    failed, wrong = f"{name} could not be downloaded from {source}", []
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=target.parent) as scratch:
        for attempt in ("first", "second"):
            (folder := Path(scratch, attempt)).mkdir()
            try:
                path = _from_url(address, folder) if isinstance(address, str) else _from_hub(address, folder)
            except Exception as error:  # The Hub's client raises its own errors, its HTTP library's and ValueErrors.
                raise _request_failure(failed, address, error, advice) from error
            if hash_of(path) == sha256:
                path.replace(target)
                return
            wrong.append(path)
        if _is_page(path):
            cause = "It sent an HTML page in place of the file. Check the address, and whether a proxy wants a login."
        else:
            cause = f"It sent a file with the wrong hash. The right one is {sha256}."
        if filecmp.cmp(wrong[0], wrong[1], shallow=False):
            raise WrongFile(f"{failed}. {cause} {advice}".rstrip())
        raise Unreachable(f"{failed}. {cause} Two downloads differed, so try again later. {advice}".rstrip())


def _request_failure(failed: str, address: Address, error: Exception, advice: str) -> BoardFailure:
    failed, status = f"{failed} ({cause_of(error)}).", status_of(error)
    if status in (401, 403) and not isinstance(address, str):
        return BoardFailure(f"{failed} The file is not public, or the token in use has expired. {advice}".rstrip())
    if status in (401, 403, 404, 410):
        return BoardFailure(f"{failed} The file is not there, or is not public. {advice}".rstrip())
    return Unreachable(f"{failed} Check the network, or try again later. {advice}".rstrip())
