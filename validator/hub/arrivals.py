"""Uploads to the board's dataset, and when the Hub received them."""

import re
from dataclasses import dataclass
from datetime import datetime

from huggingface_hub import DiscussionCommit, DiscussionWithDetails, HfApi

from validator.hub.client import DATASET, ask, list_folder, open_pull_requests, outage
from validator.records.entry import FileInfo, HubSource

_TITLE = re.compile(r"Add (images/[\w-]+) ", re.ASCII)


@dataclass(frozen=True)
class Upload:
    """`time` is that of the Hub's own event for the commit.

    A commit's date is whatever its author writes, and a pull request can be opened empty and filled later.
    """

    source: HubSource
    author: str
    time: datetime

    def files(self) -> dict[str, FileInfo]:
        """Those that are stored in LFS, as image sets are. The Hub states no sha256 for others."""
        source = self.source
        with outage(f"list pull request {source.pull_request} of {source.repo}"):
            listed = list_folder(source.repo, source.commit, source.path)
        return {
            name: FileInfo(sha256=item.sha256, size=item.size)
            for name, item in listed.items()
            if item.sha256 and item.size
        }


def _uploads(repo: str, number: int, path: str) -> list[Upload]:
    """One for each commit of a pull request, oldest first."""
    with outage(f"read pull request {number} of {repo}"):
        found: DiscussionWithDetails = ask(lambda: HfApi().get_discussion_details(repo, number, repo_type=DATASET))
    return [
        Upload(HubSource(repo=repo, commit=event.oid, path=path, pull_request=number), found.author, event.created_at)
        for event in found.events
        if isinstance(event, DiscussionCommit)
    ]


def upload_of(source: HubSource) -> Upload | None:
    """None unless the pull request that a manifest names is indeed the one that brought its commit."""
    uploads = _uploads(source.repo, source.pull_request, source.path) if source.pull_request else []
    return next((upload for upload in uploads if upload.source == source), None)


def open_image_uploads(repo: str) -> dict[int, str]:
    """The folder of each open pull request that `submit` made for images, by its number, oldest first."""
    with outage(f"list the pull requests of {repo}"):
        titles = open_pull_requests(repo)
    return {number: f"submissions/{found[1]}" for number in sorted(titles) if (found := _TITLE.match(titles[number]))}


def latest_upload(repo: str, number: int, path: str) -> Upload | None:
    return next(reversed(_uploads(repo, number, path)), None)
