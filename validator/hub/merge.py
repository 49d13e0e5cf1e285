"""Merge an entry's Hub pull request, if it is exactly what was reviewed and scored."""

from huggingface_hub import HfApi, get_token

from validator.errors import BoardFailure
from validator.hub.client import DATASET, ask, history, list_folder, outage
from validator.hub.layout import hub_path
from validator.records.entry import HubSource, Manifest


def _changed_outside(repo: str, before: str, after: str, path: str) -> list[str]:
    """Return what changed outside `path`, by comparing git's ids along the way to it. A diff could be cut short."""
    changed: list[str] = []
    parts = path.split("/")
    for depth, part in enumerate(parts):
        old, new = (list_folder(repo, commit, "/".join(parts[:depth])) for commit in (before, after))
        names = sorted(name for name in {*old, *new} - {part} if old.get(name) != new.get(name))
        changed += ["/".join([*parts[:depth], name]) for name in names]
    return changed


def _content_obstacle(manifest: Manifest, source: HubSource) -> str | None:
    commits = history(source.repo, f"refs/pr/{source.pull_request}")
    if commits[0] != source.commit:
        return f"it has moved on from the pinned commit {source.commit[:12]}"
    # Search in the order of main, which the pull request's author cannot control.
    known = set(commits)
    base = next((commit for commit in history(source.repo, "main") if commit in known), None)
    if base is None:
        return "it shares no history with main"
    if outside := _changed_outside(source.repo, base, source.commit, source.path):
        return f"it also changes {', '.join(outside[:5])}"
    if unlisted := sorted(set(list_folder(source.repo, source.commit, source.path)) - set(manifest.files)):
        return f"it holds {', '.join(unlisted[:5])}, which the manifest does not list"
    return None


def merge_obstacle(manifest: Manifest, source: HubSource) -> str | None:
    """Return why the pull request that `source` names may not be merged, or None if it may be or already is."""
    if (number := source.pull_request) is None:
        return None
    if source.path != hub_path(manifest):
        return f"its folder is {source.path}, not {hub_path(manifest)}"
    with outage(f"read pull request {number} of {source.repo}"):
        found = ask(lambda: HfApi().get_discussion_details(source.repo, number, repo_type=DATASET))
        if found.status == "merged":
            return None
        if found.status != "open" or found.target_branch not in ("main", "refs/heads/main"):
            return "it is not an open pull request to main"
        if found.conflicting_files:
            return "it conflicts with main"
        return _content_obstacle(manifest, source)


def merge_pull_request(manifest: Manifest, source: HubSource, number: int) -> str | None:
    """Merge the open pull request of an entry, or return why it was left."""
    if not get_token():
        raise BoardFailure(
            f"There is no HF_TOKEN, so pull request {number} of {source.repo} stays open. Set the secret."
        )
    if obstacle := merge_obstacle(manifest, source):
        return obstacle
    with outage(f"merge pull request {number} of {source.repo}", "The next run tries again."):
        ask(lambda: HfApi().merge_pull_request(source.repo, number, repo_type=DATASET))
    return None
