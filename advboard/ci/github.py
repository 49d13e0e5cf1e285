"""Send requests to GitHub's REST API, and write the files through which a job reports its outputs and summary."""

import os
import subprocess
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from validator.errors import BoardFailure, refusal
from validator.hub.retry import retrying
from validator.io.download import cause_of, status_of
from validator.io.jsonio import Json

BOT = "github-actions[bot]"
WAITS = (2.0, 10.0)
"""Seconds before each new try, when GitHub or the network has failed."""
_PAGE = 100


class GitHubFailure(BoardFailure):
    """A request that was not carried out. `status` is the HTTP status, if GitHub answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def _api_url() -> str:
    return os.environ.get("GITHUB_API_URL", "https://api.github.com").rstrip("/")


def host() -> str:
    """Return the name of the server whose API is used, such as github.com."""
    return str(urlsplit(_api_url()).hostname).removeprefix("api.")


def _token() -> str:
    """Return the token that `gh` itself would use: the one in the environment, or else its login for this server."""
    if token := os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN"):
        return token
    try:
        done = subprocess.run(["gh", "auth", "token", "--hostname", host()], capture_output=True, text=True)
    except FileNotFoundError:
        raise refusal("no-gh", "GitHub's `gh` is not installed. Get it from https://cli.github.com.") from None
    if done.returncode:
        raise refusal("no-gh", "`gh` is not logged in to GitHub. Run `gh auth login`.")
    return done.stdout.strip()


def _is_temporary(error: BaseException) -> bool:
    return isinstance(error, GitHubFailure) and (error.status is None or error.status == 429 or error.status >= 500)


def _send(method: str, path: str, body: Json | None) -> Any:
    import httpx2

    url = f"{_api_url()}/{path}"
    headers = {"Accept": "application/vnd.github+json", "Authorization": f"Bearer {_token()}"}
    try:
        response = httpx2.request(method, url, json=body, headers=headers, timeout=60, follow_redirects=True)
        return response.raise_for_status().json()
    except (httpx2.HTTPError, ValueError) as error:
        message = f"GitHub did not carry out {method} {path} ({cause_of(error)})."
        if isinstance(error, httpx2.HTTPStatusError):
            message += f" It answered: {' '.join(error.response.text.split())[:300]}"
        raise GitHubFailure(message, status_of(error)) from error


def api(path: str, body: Json | None = None, *, method: str = "POST") -> Any:
    """Return GitHub's answer to a GET of `path`, or to sending `body` to it with `method`."""
    if body is None:
        method = "GET"
    if method == "POST":  # If its answer was lost, it may have been carried out, so it is not sent again.
        return _send(method, path, body)
    return retrying(WAITS, _is_temporary)(_send, method, path, body)


def api_or_none(path: str) -> Any:
    """GET `path`, and return None for a 404. GitHub also answers 404 for what the user may not see."""
    try:
        return api(path)
    except GitHubFailure as failure:
        if failure.status != 404:
            raise
        return None


def all_pages(path: str) -> Iterator[Json]:
    """Yield each item of a list that GitHub returns in pages."""
    for page in count(1):
        yield from (items := api(f"{path}?per_page={_PAGE}&page={page}"))
        if len(items) < _PAGE:
            return


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as stream:
            stream.write(text)


def set_outputs(**outputs: object) -> None:
    """Set a step's outputs. Each value must be one line, and must not come from a submitter."""
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)
