"""Upload a submission's files as one Hub pull request, even if the upload is repeated or runs twice at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock
from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RepositoryNotFoundError, RevisionNotFoundError

from validator.errors import refusal
from validator.hub.client import (
    DATASET,
    ask,
    history,
    list_folder,
    open_pull_requests,
    outage,
    wait_out_rate_limit,
)
from validator.hub.layout import hub_path
from validator.io.download import status_of
from validator.io.files import cache_dir
from validator.io.jsonio import hash_json
from validator.records.entry import HubSource, Manifest

COMMIT_FILES = 99
"""The Hub asks for fewer than 100 files in a commit."""

_LOGIN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write; then run this again."


@dataclass(frozen=True)
class _Upload:
    manifest: Manifest
    files: Path
    repo: str

    @property
    def title(self) -> str:
        """The pull request's title. It identifies the content, so that a later try finds an earlier pull request."""
        return f"Add {self.manifest.track}/{self.manifest.id} ({self.manifest.identity[:16]})"

    def changes(self, revision: str) -> Mapping[str, bool]:
        """Return the changes that make the entry's folder hold exactly its files: True to add one, False to
        delete it.
        """
        listed = list_folder(self.repo, revision, hub_path(self.manifest))
        wanted = self.manifest.files
        held = {name for name in wanted if name in listed and listed[name].is_copy_of(self.files / name, wanted[name])}
        return {name: name in wanted for name in sorted({*wanted, *listed} - held)}

    def commit(self, changes: Mapping[str, bool], number: int | None) -> CommitInfo:
        """Commit to a pull request, or open one."""
        folder = hub_path(self.manifest)
        operations = [
            CommitOperationAdd(f"{folder}/{name}", self.files / name)
            if add
            else CommitOperationDelete(f"{folder}/{name}")
            for name, add in changes.items()
        ]
        return HfApi().create_commit(
            self.repo,
            operations,
            commit_message=self.title,
            repo_type=DATASET,
            revision=f"refs/pr/{number}" if number else None,
            create_pr=number is None,
        )


def _still_holds(upload: _Upload, source: HubSource) -> bool:
    if (source.repo, source.path) != (upload.repo, hub_path(upload.manifest)):
        return False
    try:
        return not upload.changes(source.commit)
    except RevisionNotFoundError:
        return False


def _earlier_try(upload: _Upload) -> tuple[int, str] | None:
    """Return the number and last commit of this user's first open pull request for exactly these files."""
    try:
        titles = open_pull_requests(upload.repo, ask(HfApi().whoami)["name"])
        number = min((number for number, title in titles.items() if title == upload.title), default=None)
        return None if number is None else (number, history(upload.repo, f"refs/pr/{number}")[0])
    except HfHubHTTPError as error:
        if status_of(error) != 404:
            raise
        return None


def _send(upload: _Upload) -> HubSource:
    number, commit = _earlier_try(upload) or (None, None)
    changes = list(upload.changes(commit or "main").items())
    for start in range(0, len(changes), COMMIT_FILES):
        made = wait_out_rate_limit(partial(upload.commit, dict(changes[start : start + COMMIT_FILES]), number))
        # A command on another machine may have opened one at the same time. Both then go on with the first.
        if number is None and made.pr_num and (first := _earlier_try(upload)) and first[0] < made.pr_num:
            ask(partial(HfApi().change_discussion_status, upload.repo, made.pr_num, "closed", repo_type=DATASET))
            return _send(upload)
        number, commit = number or made.pr_num, made.oid
    return HubSource(
        repo=upload.repo,
        commit=commit or history(upload.repo, "main")[0],
        path=hub_path(upload.manifest),
        pull_request=number,
    )


def _require_token() -> None:
    if not get_token():
        raise refusal("no-token", f"There is no Hugging Face token, so nothing was uploaded. {_LOGIN}")


def upload_files(manifest: Manifest, files: Path, repo: str, earlier: HubSource | None = None) -> HubSource:
    """Put checked files on the Hub, and return the commit to pin. `earlier` is kept if it still holds them."""
    upload = _Upload(manifest, files, repo)
    with outage(f"upload to {repo}", "Run the same command again: it goes on from what has arrived."):
        try:
            if earlier and _still_holds(upload, earlier):
                return earlier
            _require_token()
            with FileLock(cache_dir() / "locks" / hash_json([repo.lower(), upload.title])):
                return _send(upload)
        except (RepositoryNotFoundError, HFValidationError):
            raise refusal("unknown-dataset", f"The Hub has no dataset {repo} that you can see. Check --repo.") from None
        except HfHubHTTPError as error:
            if (status := status_of(error)) not in (401, 403):
                raise
            raise refusal("no-token", f"The Hub did not accept your token (HTTP {status}). {_LOGIN}") from None
