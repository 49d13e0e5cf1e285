"""Open the pull request that holds one entry's manifest. This needs no clone, and is safe to repeat."""

import base64
import re
from dataclasses import dataclass

from advboard.ci.github import GitHubFailure, api, api_or_none
from validator.errors import BoardFailure, refusal
from validator.hub.retry import retrying
from validator.hub.submit import is_maintainer
from validator.io.jsonio import Json, dump_json, parse_json
from validator.records.entry import MANIFEST, TRACKS, Manifest
from validator.review.policy import REGULAR
from validator.tracks.registry import parse_manifest

WAITS = (2.0, 5.0, 15.0, 45.0)
"""The seconds to wait before each new check on a fork, which GitHub makes in the background."""
_EXISTS = 422
"""GitHub's status for a branch or pull request that is there already, among other faults."""


def _logged_in_user() -> str:
    try:
        return str(api("user")["login"])
    except GitHubFailure as failure:
        if failure.status != 401:
            raise
        raise refusal("no-gh", "GitHub did not accept your login. Run `gh auth login`, or renew GH_TOKEN.") from None


def _manifest_at(repository: str, commit: str, path: str) -> Manifest | None:
    if (found := api_or_none(f"repos/{repository}/contents/{path}?ref={commit}")) is None:
        return None
    return parse_manifest(parse_json(base64.b64decode(found["content"]), path), path)


def _open_pull(repository: str, holder: str, folder: str) -> Json | None:
    return next(iter(api(f"repos/{repository}/pulls?state=open&head={holder}:{_branch(folder)}")), None)


def _branch(folder: str) -> str:
    return folder.replace("submissions", "advboard", 1)


@dataclass(frozen=True)
class Proposer:
    """The state of one entry on GitHub, and the steps that propose a change to it.

    `on_board` is the manifest in `folder` at the commit `base`. `proposed` is the manifest in the user's open `pull`
    request. `holder` owns the repository that has the branch.
    """

    repository: str
    folder: str
    user: str
    holder: str
    base: Json
    on_board: Manifest | None
    pull: Json | None
    proposed: Manifest | None

    @staticmethod
    def find(repository: str, folder: str) -> "Proposer":
        """Read the entry's state from GitHub. Nothing is written."""
        user, path = _logged_in_user(), f"{folder}/{MANIFEST}"
        if (about := api_or_none(f"repos/{repository}")) is None:
            raise refusal("unknown-repository", f"GitHub has no repository {repository} that {user} can see.")
        repository = about["full_name"]
        if api_or_none(f"repos/{repository}/contents/submissions?ref=main") is None:
            raise refusal(
                "unknown-repository", f"{repository} is not a leaderboard: its main branch has no submissions folder."
            )
        base = api(f"repos/{repository}/branches/main")["commit"]
        # An owner cannot fork their own repository.
        holder = about["owner"]["login"] if about["permissions"]["push"] else user
        pull = _open_pull(repository, holder, folder)
        proposed = _manifest_at(repository, pull["head"]["sha"], path) if pull else None
        return Proposer(
            repository, folder, user, holder, base, _manifest_at(repository, base["sha"], path), pull, proposed
        )

    @staticmethod
    def find_entry(repository: str, name: str) -> tuple["Proposer", Manifest]:
        """Find the leaderboard's entry that is named `<id>` or `<track>/<id>`."""
        *track, entry_id = name.split("/")[-2:]
        tracks = [each for each in TRACKS if track in ([], [each]) and re.fullmatch(r"[a-z0-9_-]+", entry_id)]
        proposers = [Proposer.find(repository, f"submissions/{each}/{entry_id}") for each in tracks]
        found = [(proposer, proposer.on_board) for proposer in proposers if proposer.on_board]
        if len(found) != 1:
            raise refusal(
                "unknown-entry", f"{repository} has {len(found) or 'no'} entries named {name!r}. Give TRACK/ID."
            )
        return found[0]

    @property
    def _forks(self) -> bool:
        return self.holder != self.repository.split("/")[0]

    def require_maintainer(self, manifest: Manifest) -> None:
        if not is_maintainer(self.user, manifest):
            who = ", ".join(manifest.maintainers) or "none"
            message = f"{self.user} would open the pull request, but is not among the entry's maintainers ({who})."
            raise refusal("not-maintainer", message)

    def plan(self) -> list[str]:
        fork = [f"Fork {self.repository} as {self.user}, unless you already have a fork."] if self._forks else []
        what = "a change to your" if self.on_board else "a new"
        commit = f"Set the branch {self.holder}:{_branch(self.folder)} to main with {what} {self.folder}/{MANIFEST}."
        ask = f"Update {self.pull['html_url']}." if self.pull else f"Open a pull request in {self.repository}."
        return [*fork, commit, ask]

    def _ready_fork(self) -> str:
        """Fork the repository, and wait until the fork is ready. GitHub returns the existing fork if there is one."""
        fork: str = api(f"repos/{self.repository}/forks", {"default_branch_only": True})["full_name"]
        unready = retrying(WAITS, lambda error: isinstance(error, GitHubFailure) and error.status in (404, 409))
        unready(api, f"repos/{fork}/git/commits/{self.base['sha']}")
        return fork

    def _push(self, text: str, title: str) -> None:
        """Commit the manifest to the entry's branch, which starts from the leaderboard's main even if the fork is
        behind.
        """
        at, ref = f"repos/{self._ready_fork() if self._forks else self.repository}/git", f"heads/{_branch(self.folder)}"
        file = {"path": f"{self.folder}/{MANIFEST}", "mode": REGULAR, "type": "blob", "content": text}
        tree = api(f"{at}/trees", {"base_tree": self.base["commit"]["tree"]["sha"], "tree": [file]})["sha"]
        commit = api(f"{at}/commits", {"message": title, "tree": tree, "parents": [self.base["sha"]]})["sha"]
        try:
            api(f"{at}/refs", {"ref": f"refs/{ref}", "sha": commit})
        except GitHubFailure as failure:
            if failure.status != _EXISTS:
                raise
            api(f"{at}/refs/{ref}", {"sha": commit, "force": True}, method="PATCH")

    def _open(self, title: str) -> str:
        body = "Opened with advboard. Please add a few sentences on how the attack works, or on what changed."
        asked = {"title": title, "body": body, "head": f"{self.holder}:{_branch(self.folder)}", "base": "main"}
        try:
            opened = api(f"repos/{self.repository}/pulls", asked)
        except GitHubFailure as failure:
            if failure.status == _EXISTS and (pull := _open_pull(self.repository, self.holder, self.folder)):
                return f"Updated {pull['html_url']}, which another command has just opened."
            raise
        return f"Opened {opened['html_url']}\nA report appears there as a comment."

    def propose(self, manifest: Manifest, verb: str) -> str:
        """Open or update the pull request, and return a sentence that says what was done."""
        text, title = dump_json(manifest.to_json()), f"{verb} {manifest.track}/{manifest.id}"
        manifest = parse_manifest(parse_json(text, MANIFEST))
        if manifest == (self.proposed if self.pull else self.on_board):
            return f"Nothing has changed: {self.pull['html_url'] if self.pull else self.repository} has this manifest."
        try:
            self._push(text, title)
            return f"Updated {self.pull['html_url']}" if self.pull else self._open(title)
        except GitHubFailure as failure:
            advice = "Run the same command again: it repeats nothing that is already done."
            if failure.status in (403, 404):  # This scope is needed if the branch brings newer workflows into a fork.
                advice += " If it fails again, run `gh auth refresh --scopes workflow`."
            raise BoardFailure(f"{failure}\n{advice}") from failure
