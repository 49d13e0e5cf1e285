"""What every call to the Hub shares: a deadline, and errors that say whose fault they are."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from huggingface_hub import HfApi, RepoFile
from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError

from validator.errors import BoardFailure, Refused
from validator.hub.retry import retrying
from validator.io.download import cause_of, status_of
from validator.records.entry import FileInfo

DATASET = "dataset"
DEADLINE = 400.0
"""The most seconds for one request to the Hub. The client may wait five minutes for a rate limit to end."""
WAITS = (2.0, 10.0, 30.0)
"""The seconds to wait before each new try after a 429, for the calls that the client does not repeat itself."""

T = TypeVar("T")


@contextmanager
def outage(doing: str, advice: str = "Nothing is wrong with the submission; try again later.") -> Iterator[None]:
    """Report any error in the block, other than a refusal, as a failure of the Hub or the network."""
    try:
        yield
    except (Refused, BoardFailure):
        raise
    except Exception as error:  # The client raises its own errors, its HTTP library's and plain ValueErrors.
        if status_of(error) in (401, 403):
            advice += " If it fails again, the token in use may have expired or may lack a permission."
        raise BoardFailure(f"Could not {doing} on the Hugging Face Hub ({cause_of(error)}). {advice}") from error


def wait_out_rate_limit(call: Callable[[], T]) -> T:
    """Try again after a 429, which says that the request was not carried out."""
    return retrying(WAITS, lambda error: isinstance(error, HfHubHTTPError) and status_of(error) == 429)(call)


def ask(call: Callable[[], T]) -> T:
    """Make a short request with a deadline, which the client's own listings lack."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(wait_out_rate_limit(call))
        except BaseException as error:
            answer.set_exception(error)

    # An executor is not used, because its stuck thread would keep the process from ending.
    threading.Thread(target=work, daemon=True).start()
    return answer.result(DEADLINE)


@dataclass(frozen=True)
class Item:
    """A file or folder in a listing. `oid` is git's id. A folder has no size, and only an LFS file has a sha256."""

    oid: str
    size: int | None = None
    sha256: str | None = None

    def is_copy_of(self, path: Path, info: FileInfo) -> bool:
        if self.size != info.size:
            return False
        if self.sha256:
            return self.sha256 == info.sha256
        blob = b"blob %d\0" % info.size + path.read_bytes()
        return hashlib.new("sha256" if len(self.oid) == 64 else "sha1", blob).hexdigest() == self.oid


def list_folder(repo: str, revision: str, path: str) -> Mapping[str, Item]:
    """Return what is directly in a folder of a dataset, by name. A folder that does not exist is empty."""
    try:
        found = ask(lambda: list(HfApi().list_repo_tree(repo, path or None, revision=revision, repo_type=DATASET)))
    except RemoteEntryNotFoundError:
        return {}
    return {
        item.path.rpartition("/")[2]: (
            Item(item.blob_id, item.size, item.lfs.sha256 if item.lfs else None)
            if isinstance(item, RepoFile)
            else Item(item.tree_id)
        )
        for item in found
    }


def history(repo: str, revision: str) -> list[str]:
    """Return the commits that lead to a revision, newest first."""
    commits = ask(lambda: HfApi().list_repo_commits(repo, revision=revision, repo_type=DATASET))
    return [commit.commit_id for commit in commits]


def open_pull_requests(repo: str, author: str | None = None, status: Literal["open", "all"] = "open") -> dict[int, str]:
    """Return the titles of the open pull requests, by number. The status `all` adds merged and closed ones."""
    found = HfApi().get_repo_discussions
    listed = ask(
        lambda: list(
            found(repo, author=author, discussion_type="pull_request", discussion_status=status, repo_type=DATASET)
        )
    )
    return {item.num: item.title for item in listed}
