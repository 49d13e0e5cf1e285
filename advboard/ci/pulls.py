"""Fetch a pull request from GitHub without running its code, and post its report."""

import os
from dataclasses import dataclass
from pathlib import Path

from advboard.ci.git import Git
from advboard.ci.github import BOT, all_pages, api, api_or_none
from advboard.ci.render import render_report
from advboard.ci.report import Report
from advboard.ci.reviewing import rules_report
from validator.errors import BoardFailure, Refused, refusal
from validator.io.jsonio import Json, read_json
from validator.review.policy import PullRequest, Rules, read_pull_request

MARKER = "<!-- advboard report -->"
MAX_REPORT_BYTES = 2**21


@dataclass(frozen=True)
class Pull:
    number: int
    author: str
    head: str


def _pull(document: Json) -> Pull:
    return Pull(int(document["number"]), (document["user"] or {}).get("login", "ghost"), document["head"]["sha"])


def _repository() -> str:
    """Return the API path of the repository whose workflow is running."""
    if missing := [name for name in ("GITHUB_REPOSITORY", "GITHUB_TOKEN") if not os.environ.get(name)]:
        raise BoardFailure(f"This command runs in GitHub Actions, and needs {', '.join(missing)}.")
    return f"repos/{os.environ['GITHUB_REPOSITORY']}"


def find_pull(number: int) -> Pull:
    if (document := api_or_none(f"{_repository()}/pulls/{number}")) is None:
        raise refusal("unknown-pull-request", f"There is no pull request {number}.")
    return _pull(document)


def _put_comment(number: int, text: str, *, create: bool) -> bool:
    """Replace the leaderboard's own comment on a pull request, or create it. Return whether anything was written."""
    body, issues = {"body": f"{MARKER}\n{text}"}, f"{_repository()}/issues"
    for comment in all_pages(f"{issues}/{number}/comments"):
        # Anyone can type the marker.
        if (comment["user"] or {}).get("login") == BOT and comment["body"].startswith(MARKER):
            api(f"{issues}/comments/{int(comment['id'])}", body, method="PATCH")
            return True
    if create:
        api(f"{issues}/{number}/comments", body)
    return create


def fetch_pull_request(root: Path, pull: Pull, dataset: str | None) -> PullRequest:
    """Judge a pull request against HEAD. Its objects are fetched, and never checked out."""
    git = Git(root)
    git.require_top()
    git.remote("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "origin", f"refs/pull/{pull.number}/head")
    if (head := git.commit(pull.head)) is None:
        raise BoardFailure(f"Pull request {pull.number} no longer holds the commit {pull.head[:12]}.")
    return read_pull_request(git, "HEAD", head, Rules(pull.author, dataset))


def _render_artifact(path: Path, head: str) -> str:
    try:
        document = read_json(path, limit=MAX_REPORT_BYTES)
        if isinstance(document, dict) and document.get("head") == head:
            return render_report(document)
    except Refused:
        pass
    return render_report({**Report(head).to_json(), "verdict": "missing"})


def post_report(root: Path, artifact: Path, head: str, dataset: str | None) -> list[int]:
    """Comment on the open pull requests that end in `head`, and return their numbers.

    A fork can make its run write any report, but only by changing more than manifests. So the rules on changed files
    are applied again here, and the artifact is used only if they pass.
    """
    posted = []
    # GitHub lists the open pull requests by default. A run's own list of them is empty for a fork.
    for pull in map(_pull, all_pages(f"{_repository()}/pulls")):
        if pull.head != head:
            continue
        own = rules_report(fetch_pull_request(root, pull, dataset), head)
        text = _render_artifact(artifact, head) if own.verdict == "passed" else render_report(own.to_json())
        # A pull request that is not a submission gets no new comment, but an earlier comment is replaced.
        if _put_comment(pull.number, text, create=own.verdict != "not-a-submission"):
            posted.append(pull.number)
    return posted
