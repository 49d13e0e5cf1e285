"""The rules on what a submission's pull request may change, and who may change it. They need only git."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from validator.errors import Problem, Refused, refusal
from validator.hub.layout import detail_warnings, hub_path
from validator.hub.submit import changed_defense, is_maintainer
from validator.io.jsonio import parse_json
from validator.records.entry import MANIFEST, RESULT, TRACKS, Manifest
from validator.tracks.registry import parse_manifest

MAX_ENTRIES = 10
Action = Literal["add", "update", "withdraw", "restore"]
REGULAR, ABSENT = "100644", "000000"
_GUIDE = "submissions/README.md"


@dataclass(frozen=True)
class Change:
    """One changed path. `mode` and `oid` are those after the change; a deleted file has the mode ABSENT."""

    path: str
    mode: str
    oid: str
    old_oid: str


class Git(Protocol):
    """What the rules read of the leaderboard's repository."""

    def changes(self, base: str, head: str) -> list[Change]: ...
    def files(self, commit: str, folder: str) -> dict[str, str]: ...
    def read(self, oid: str, name: str, limit: int) -> bytes: ...


@dataclass(frozen=True)
class Rules:
    """`author` opened the pull request, and `dataset` is the leaderboard's own. Either may be unknown."""

    author: str | None = None
    dataset: str | None = None


@dataclass(frozen=True)
class Proposal:
    """One entry, `track/id`, as it would be after the merge. It has no manifest if that could not be read.

    `earlier` is its manifest on the leaderboard.
    """

    name: str
    action: Action
    manifest: Manifest | None
    problems: tuple[Problem, ...] = ()
    earlier: Manifest | None = None


@dataclass(frozen=True)
class PullRequest:
    """A judged pull request.

    `problems` concern its changed files. With no problem or proposal, it is not a submission.
    """

    proposals: tuple[Proposal, ...] = ()
    problems: tuple[Problem, ...] = ()


def read_committed_manifest(git: Git, oid: str, path: str) -> Manifest:
    return parse_manifest(parse_json(git.read(oid, path, Manifest.max_bytes), path), path)


def _in_submissions(path: str) -> bool:
    return path.lower().split("/")[0] == "submissions" and path != _GUIDE


def _path_problem(change: Change) -> Problem | None:
    path, parts = change.path, change.path.split("/")
    if not _in_submissions(path):
        what = "a suite" if parts[0] == "suites" or parts[:2] == ["validator", "suites"] else "not part of an entry"
        return Problem("forbidden-change", f"{path} is {what}. Put that change in a pull request of its own.")
    if parts[-1].lower() == RESULT:
        return Problem(
            "forbidden-change", f"{path} is a result, which only the leaderboard's scorer writes. Undo that change."
        )
    if change.mode not in (REGULAR, "100755", ABSENT):
        return Problem("link", f"{path} is a symbolic link or a submodule. Only a regular {MANIFEST} is accepted.")
    if parts[-1] != MANIFEST:
        return Problem("forbidden-change", f"{path} is not a {MANIFEST}. Data files go to the Hub: `advboard submit`.")
    if len(parts) != 4 or parts[0] != "submissions" or parts[1] not in TRACKS:
        return Problem("wrong-folder", f"{path} must be submissions/<{'|'.join(TRACKS)}>/<id>/{MANIFEST}.")
    if change.mode == ABSENT:
        return Problem(
            "forbidden-change", f"{path} is deleted, but an entry's page must last. Use `advboard withdraw`."
        )
    return None


def scripted_problems(manifest: Manifest) -> list[Problem]:
    if manifest.is_scripted:
        return [
            Problem("scripted-run", "A scripted stand-in made this run, not a model, so it cannot go on a leaderboard.")
        ]
    return []


def _source_problems(manifest: Manifest, rules: Rules) -> Iterator[Problem]:
    source = manifest.source.hub
    if manifest.source.url:
        yield Problem("not-uploaded", "source.url is for the leaderboard's own maintainers. Run `advboard submit`.")
    elif manifest.source.reference:
        yield Problem("not-uploaded", "source.reference is for the leaderboard's own attacks. Run `advboard submit`.")
    elif source is None:
        yield Problem("not-uploaded", "source.hub is missing: the files are not on the Hub. Run `advboard submit`.")
    elif source.path != hub_path(manifest):
        yield Problem("wrong-source", f"source.hub.path must be {hub_path(manifest)}. Run `advboard submit`.")
    elif rules.dataset and source.repo.lower() != rules.dataset.lower():
        yield Problem(
            "wrong-source", f"source.hub.repo must be the leaderboard's dataset. Pass --repo {rules.dataset}."
        )


def _owner_problems(earlier: Manifest, rules: Rules) -> Iterator[Problem]:
    """Check the author against the manifest on the leaderboard, since the new one says whatever its author likes."""
    if rules.author and is_maintainer(rules.author, earlier):
        return
    who = ", ".join(earlier.maintainers) or "the leaderboard's own maintainers"
    if rules.author:
        advice = f"{rules.author} may not. If this is another attack, give it another id with --id."
    else:
        advice = "Say who opened the pull request with --author."
    yield Problem(
        "not-maintainer", f"{earlier.track}/{earlier.id} is on the leaderboard, and only {who} may change it. {advice}"
    )


def _action(manifest: Manifest, earlier: Manifest | None) -> Action:
    if earlier is None:
        return "add"
    return "withdraw" if manifest.withdrawn else "restore" if earlier.withdrawn else "update"


def _entry_problems(manifest: Manifest, earlier: Manifest | None, rules: Rules) -> Iterator[Problem]:
    if earlier:
        yield from _owner_problems(earlier, rules)
    if manifest.withdrawn:
        if earlier is None or (earlier.identity, earlier.source) != (manifest.identity, manifest.source):
            yield Problem(
                "bad-withdrawal",
                "Only an entry that is on the leaderboard can be withdrawn, with its files as they are.",
            )
        return
    yield from changed_defense(manifest, earlier)
    yield from _source_problems(manifest, rules)
    yield from scripted_problems(manifest)
    yield from detail_warnings(manifest)
    if rules.author and manifest.maintainers and not is_maintainer(rules.author, manifest):
        # Entries with the same team and maintainers share figures, so nobody may write in another team's name.
        message = f"{rules.author} opened the pull request, and so must be among the entry's maintainers."
        yield Problem("not-maintainer", f"{message} Pass --maintainer {rules.author}.")


def _earlier(git: Git, change: Change, on_board: Mapping[str, str]) -> Manifest | None:
    folder = change.path.removesuffix(MANIFEST)
    if clash := next((path for path in on_board if path.lower().startswith(folder.lower())), None):
        if change.path not in on_board:
            raise refusal("id-taken", f"{folder} takes the id of {clash.rpartition('/')[0]}. Choose another with --id.")
        try:
            return read_committed_manifest(git, on_board[change.path], change.path)
        except Refused:
            message = (
                f"{change.path} cannot be read on the leaderboard, so only the leaderboard's own maintainers may "
                "change it."
            )
            raise refusal("not-maintainer", message) from None
    return None


def _proposal(git: Git, change: Change, on_board: Mapping[str, str], rules: Rules) -> Proposal:
    name = "/".join(change.path.split("/")[1:3])
    try:
        earlier = _earlier(git, change, on_board)
        manifest = read_committed_manifest(git, change.oid, change.path)
        if name != f"{manifest.track}/{manifest.id}":
            raise refusal("wrong-folder", f"{change.path} holds {manifest.track}/{manifest.id}; the two must agree.")
    except Refused as refused:
        return Proposal(name, "update" if change.path in on_board else "add", None, refused.problems)
    problems = list(_entry_problems(manifest, earlier, rules))
    if earlier and on_board[change.path] not in (change.old_oid, change.oid):
        # git could merge the two texts into a manifest that nobody has reviewed.
        problems.append(
            Problem("out-of-date", f"{change.path} has since changed on the leaderboard. Update your branch.")
        )
    return Proposal(name, _action(manifest, earlier), manifest, tuple(problems), earlier)


def read_pull_request(git: Git, base: str, head: str, rules: Rules) -> PullRequest:
    """Judge the commits from `base`, which is the leaderboard as it is now, to `head`."""
    changes = git.changes(base, head)
    if not any(_in_submissions(change.path) for change in changes):
        return PullRequest()
    found = {change: _path_problem(change) for change in changes}
    problems = [problem for problem in found.values() if problem]
    manifests = [change for change, problem in found.items() if not problem]
    if len(manifests) > MAX_ENTRIES:
        message = f"This changes {len(manifests):,} entries. Send at most {MAX_ENTRIES} in one pull request."
        return PullRequest((), (Problem("too-many-entries", message), *problems))
    on_board = git.files(base, "submissions")
    return PullRequest(tuple(_proposal(git, change, on_board, rules) for change in manifests), tuple(problems))
