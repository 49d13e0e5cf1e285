"""Find the uploads to the leaderboard's dataset, and the times at which the Hub received them."""

import re
from collections.abc import Set
from dataclasses import dataclass
from datetime import UTC, datetime

from huggingface_hub import DiscussionCommit, DiscussionWithDetails, HfApi
from huggingface_hub.errors import HfHubHTTPError

from validator.hub.client import DATASET, ask, list_folder, open_pull_requests, outage
from validator.io.download import status_of
from validator.records.entry import FileInfo, HubSource

_TITLE = re.compile(r"Add ((?:images|defenses)/[\w-]+) ", re.ASCII)


@dataclass(frozen=True)
class Upload:
    """One commit of a Hub pull request. `time` is that of the Hub's own event for the commit.

    No other time can be trusted: a commit's date is whatever its author writes, and a pull request can be opened empty
    and filled later.
    """

    source: HubSource
    author: str
    time: datetime

    def files(self) -> dict[str, FileInfo]:
        """Return the files that are stored in LFS, as image sets are. The Hub gives no sha256 for the others."""
        source = self.source
        with outage(f"list pull request {source.pull_request} of {source.repo}"):
            listed = list_folder(source.repo, source.commit, source.path)
        return {
            name: FileInfo(sha256=item.sha256, size=item.size)
            for name, item in listed.items()
            if item.sha256 and item.size
        }


def _uploads(repo: str, number: int, path: str) -> list[Upload]:
    """Return an upload for each commit of a pull request, oldest first."""
    with outage(f"read pull request {number} of {repo}"):
        try:
            found: DiscussionWithDetails = ask(lambda: HfApi().get_discussion_details(repo, number, repo_type=DATASET))
        except HfHubHTTPError as error:
            if status_of(error) == 404:  # A manifest may name any number.
                return []
            raise
    return [
        Upload(HubSource(repo=repo, commit=event.oid, path=path, pull_request=number), found.author, event.created_at)
        for event in found.events
        if isinstance(event, DiscussionCommit)
    ]


def upload_of(source: HubSource) -> Upload | None:
    """Return the upload of a pinned commit, or None if the pull request that the manifest names did not bring it."""
    uploads = _uploads(source.repo, source.pull_request, source.path) if source.pull_request else []
    return next((upload for upload in uploads if upload.source == source), None)


def first_arrivals(source: HubSource, hashes: Set[str]) -> dict[str, str]:
    """Return the UTC time at which the Hub first received each of these files for an entry, by its sha256.

    This is the time of the pinned commit, unless its author's earlier upload for the entry already had the file.
    """
    if (pinned := upload_of(source)) is None:
        return {}
    with outage(f"list the pull requests of {source.repo}"):
        titles = open_pull_requests(source.repo, pinned.author, "all")
    numbers = [number for number, title in titles.items() if _folder_of(title) == source.path]
    times = dict.fromkeys(hashes, pinned.time)
    for upload in (upload for number in numbers for upload in _uploads(source.repo, number, source.path)):
        if upload.time < pinned.time:
            for sha256 in hashes & {info.sha256 for info in upload.files().values()}:
                times[sha256] = min(times[sha256], upload.time)
    return {sha256: f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for sha256, time in times.items()}


def _folder_of(title: str) -> str:
    """Return the entry's folder if `submit` made this pull request for images or a defense, and otherwise ""."""
    return f"submissions/{found[1]}" if (found := _TITLE.match(title)) else ""


def open_image_uploads(repo: str) -> dict[int, str]:
    """Return the folder of each open pull request that `submit` made for images, by its number, oldest first."""
    with outage(f"list the pull requests of {repo}"):
        titles = open_pull_requests(repo)
    folders = {number: _folder_of(titles[number]) for number in sorted(titles)}
    return {number: folder for number, folder in folders.items() if folder.startswith("submissions/images/")}


def latest_upload(repo: str, number: int, path: str) -> Upload | None:
    return next(reversed(_uploads(repo, number, path)), None)
