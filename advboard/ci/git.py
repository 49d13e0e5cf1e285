"""The git commands that the review and the workflows need. A pull request is read from git's objects alone."""

import base64
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from validator.errors import BoardFailure, refusal
from validator.review.policy import Change


class GitFailure(BoardFailure):
    """git ended with an error."""


def _token_header() -> dict[str, str]:
    """Return the environment that gives git the workflow's token, only for its own server and without writing it to
    disk.
    """
    token, server = os.environ.get("GITHUB_TOKEN"), os.environ.get("GITHUB_SERVER_URL")
    if not token or not server:
        return {}
    index = int(os.environ.get("GIT_CONFIG_COUNT", "0"))
    secret = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return {
        "GIT_CONFIG_COUNT": str(index + 1),
        f"GIT_CONFIG_KEY_{index}": f"http.{server}/.extraheader",
        f"GIT_CONFIG_VALUE_{index}": f"AUTHORIZATION: basic {secret}",
    }


@dataclass(frozen=True)
class Git:
    """The repository whose top folder is `root`."""

    root: Path

    def raw(self, *args: str, env: Mapping[str, str] | None = None) -> bytes:
        environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", **(env or {})}
        try:
            done = subprocess.run(["git", *args], cwd=self.root, env=environment, capture_output=True, timeout=600)
        except (FileNotFoundError, subprocess.TimeoutExpired) as error:
            raise BoardFailure(f"git {args[0]} could not be run to its end ({type(error).__name__}).") from error
        if done.returncode:
            raise GitFailure(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()[-600:]}")
        return done.stdout

    def run(self, *args: str, env: Mapping[str, str] | None = None) -> str:
        return self.raw(*args, env=env).decode(errors="replace").removesuffix("\n")

    def remote(self, *args: str) -> str:
        """Run a git command that talks to the server."""
        return self.run(*args, env=_token_header())

    def require_top(self) -> None:
        try:
            if not self.run("rev-parse", "--show-prefix"):
                return
        except GitFailure:
            pass
        raise refusal("not-a-clone", f"{self.root.resolve()} is not the top folder of a git repository. Pass --root.")

    def commit(self, revision: str) -> str | None:
        try:
            return self.run("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        except GitFailure:
            return None

    def changes(self, base: str, head: str) -> list[Change]:
        """Return what `head` changed since it branched from `base`.

        A rename is listed as a deletion and an addition.
        """
        flags = ("--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
        fields = self.run("diff", *flags, f"{base}...{head}", "--").split("\0")
        lines = ((line.split(), path) for line, path in zip(fields[::2], fields[1::2], strict=False))
        return [Change(path, mode, oid, old_oid) for (_, mode, old_oid, oid, _), path in lines]

    def files(self, commit: str, folder: str) -> dict[str, str]:
        """Return the object id of each file under a folder, by its path."""
        lines = (line.partition("\t") for line in self.run("ls-tree", "-rz", commit, "--", folder).split("\0") if line)
        return {path: info.split()[2] for info, _, path in lines}

    def read(self, oid: str, name: str, limit: int) -> bytes:
        if (size := int(self.run("cat-file", "-s", oid))) > limit:
            raise refusal("too-large", f"{name} has {size:,} bytes; the limit is {limit:,}.")
        return self.raw("cat-file", "blob", oid)
