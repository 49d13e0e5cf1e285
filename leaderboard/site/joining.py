"""What a submitter needs to enter this leaderboard: its repository, its dataset, and the commands to install."""

import re
import shlex
from dataclasses import dataclass

from validator.errors import refusal
from validator.io.jsonio import Json

# On a generated page, each flag is in a span that keeps it on one line.
_DATASET = re.compile(r"(--repo(?:</span>)? )OWNER/NAME")
_REPOSITORY = re.compile(r"(--pull-request(?:</span>)? )OWNER/REPO")


@dataclass(frozen=True)
class Joining:
    """The addresses of a leaderboard. Each is empty if the maintainers have not given it."""

    repo_url: str = ""
    dataset: str = ""

    @property
    def setup(self) -> str:
        clone = [f"git clone {shlex.quote(self.repo_url)} board && cd board"] if self.repo_url else []
        return "\n".join([*clone, "pip install -r .github/requirements.txt"])

    @property
    def repository(self) -> str:
        """The repository as OWNER/REPO, or "" if it is not on GitHub."""
        found = re.fullmatch(r"https://github\.com/(\w[\w.-]*/[\w.-]+?)(?:\.git)?/?", self.repo_url, re.ASCII)
        return found[1] if found else ""

    def filled(self, text: str) -> str:
        """Put this leaderboard's dataset and repository into the commands of a page's HTML or Markdown."""
        if self.dataset:
            text = _DATASET.sub(rf"\g<1>{self.dataset}", text)
        return _REPOSITORY.sub(rf"\g<1>{self.repository}", text) if self.repository else text


def joining(settings: Json) -> Joining:
    dataset = settings["extra"].get("dataset") or ""
    if dataset and not re.fullmatch(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", str(dataset), re.ASCII):
        raise refusal("bad-site", f"The dataset must be a Hub repository, written as OWNER/NAME, not {dataset!r}.")
    return Joining(settings.get("repo_url", ""), dataset)
