"""Check a leaderboard's set-up before its first submitter needs it.

Nothing here writes to the leaderboard, the Hub or GitHub.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from advboard.ci.git import Git
from advboard.ci.github import api, api_or_none, host
from advboard.ci.steps import sort_entries
from advboard.scaffold.board import REQUIREMENTS, managed_files
from advboard.scaffold.health import Finding, check_device, check_files, check_labels, check_proofs
from advboard.scaffold.source import installed_source
from validator.errors import BoardFailure, Refused
from validator.hub.client import DATASET, ask, open_pull_requests, outage
from validator.io.download import status_of
from validator.io.jsonio import Json
from validator.listed import read_listed
from validator.progress import Progress
from validator.suites.catalog import find_suite, list_suites
from validator.tracks.board import entry_name
from validator.wording import counted, listing


def _finding(check: str, sound: object, well: str, advice: str) -> Finding:
    return Finding(check, "ok", well) if sound else Finding(check, "problem", advice)


def _lines(path: Path) -> list[bytes]:
    """Return a file's lines, whatever line ends a checkout gave them."""
    return path.read_bytes().splitlines() if path.is_file() else []


def check_workflows(root: Path) -> Iterator[Finding]:
    lines = [line.decode(errors="replace").strip() for line in _lines(root / REQUIREMENTS)]
    if "." in lines:
        yield Finding("workflows", "ok", "This repository is advboard itself, and installs its own code.")
        return
    other = [name for name, data in managed_files().items() if _lines(root / name) != data.splitlines()]
    advice = (
        f"These files are not as this release writes them: {listing(other)}. Run `advboard init . --force`, and read "
        "the diff."
    )
    yield _finding("workflows", not other, "They are as this release writes them.", advice)
    named = next((line.partition("@")[2].strip() for line in lines if line.startswith("advboard")), "")
    advice = f"Run `advboard init . --force --source {(installed := installed_source()) or 'URL'}`."
    if not named:
        yield Finding("release", "problem", f"{REQUIREMENTS} does not say where advboard is. {advice}")
    elif not installed or not re.search(r"@[0-9a-f]{40}$|#sha256=", named):
        yield Finding(
            "release", "skipped", f"The workflows install {named}. There is no way to tell whether that is this copy."
        )
    else:
        advice = (
            f"The workflows install {named}, which is not this copy. Install that, or upgrade the leaderboard: {advice}"
        )
        yield _finding("release", named == installed, "The workflows install this same copy.", advice)


def check_records(root: Path) -> Iterator[Finding]:
    try:
        read_listed(root)
        entries, unreadable = sort_entries(root)
    except Refused as refused:
        yield Finding("records", "problem", str(refused))
        return
    for folder, why in unreadable.items():
        yield Finding("records", "problem", f"{entry_name(folder)}: {why.problems[0].message} Fix or revert it.")
    if not unreadable:
        yield Finding("records", "ok", f"All can be read: {counted(len(entries), 'submission')}.")


def check_suites(root: Path, names: Sequence[str], wanted: str, proofs: int, progress: Progress) -> Iterator[Finding]:
    found, device = check_device(wanted)
    yield found
    chosen = [find_suite(name, root) for name in names]
    try:
        suites = chosen or list(list_suites(root).values())
    except Refused as refused:
        yield Finding("suites", "problem", str(refused))
        return
    for suite in suites:
        if suite.kind.large_models and suite.downloads and not chosen:
            size = sum(download.size for download in suite.downloads.values()) / 1e6
            yield Finding(suite.id, "skipped", f"It needs {size:,.0f} MB of models. Check it with --suite {suite.id}.")
            continue
        findings, whole = check_files(suite)
        yield from findings
        if device and whole:
            yield from check_labels(suite, whole, device, progress)
            yield from check_proofs(suite, whole, proofs, progress)
        else:
            yield Finding(f"{suite.id} labels", "skipped", "Checking the labels needs the suite's files and a device.")


def _hub_allows(dataset: str, what: str) -> bool:
    with outage(f"reach {dataset}", "Try again with a network."):
        try:
            if what == "pull requests":
                open_pull_requests(dataset)
            else:
                write = what == "write"
                ask(lambda: HfApi().auth_check(dataset, repo_type=DATASET, token=None if write else False, write=write))
        except (HfHubHTTPError, HFValidationError) as error:
            if status_of(error) not in (None, 401, 403, 404):
                raise
            return False
    return True


def check_dataset(dataset: str | None) -> Iterator[Finding]:
    if not dataset:
        yield Finding("dataset", "skipped", "No dataset is named. Pass --repo OWNER/NAME.")
        return
    try:
        if not _hub_allows(dataset, "read"):
            advice = "Create it on the Hub, public and not gated, or correct its name."
            yield Finding("dataset", "problem", f"{dataset} cannot be read without a token. {advice}")
            return
        advice = f"{dataset} takes no pull requests. Allow them in its settings."
        yield _finding(
            "dataset", _hub_allows(dataset, "pull requests"), f"{dataset} is public, with pull requests.", advice
        )
        if not get_token():
            yield Finding(
                "token",
                "skipped",
                "There is no Hub token here. To check the leaderboard's token, run this with it in HF_TOKEN.",
            )
            return
        advice = (
            f"The token in use here may not write to {dataset}. The leaderboard's token needs that right to merge "
            "pull requests."
        )
        yield _finding("token", _hub_allows(dataset, "write"), f"The token in use here may write to {dataset}.", advice)
    except BoardFailure as failure:
        yield Finding("dataset and token", "skipped", str(failure))


def _is_runner(text: str) -> bool:
    try:
        return isinstance(value := json.loads(text), str | list | dict) and bool(value)
    except ValueError:
        return False


def _variable_problems(variables: Mapping[str, str], dataset: str | None, about: Json) -> Iterator[str]:
    named, runner = variables.get("ADVBOARD_DATASET"), variables.get("ADVBOARD_RUNNER")
    if not named or named.lower() != (dataset or named).lower():
        advice = f"gh variable set ADVBOARD_DATASET --body {dataset or 'OWNER/NAME'}"
        yield f"ADVBOARD_DATASET is {named or 'not set'}. Run `{advice}`."
    if runner and not _is_runner(runner):
        yield 'ADVBOARD_RUNNER must be JSON: "my-gpu" with its quotes, ["self-hosted", "gpu"] or {"group": "scoring"}.'
    elif runner and about["owner"]["type"] != "Organization":
        yield (
            "ADVBOARD_RUNNER is set, but only an organization can keep forks off a runner. Move the leaderboard to one."
        )
    if not ((shards := variables.get("ADVBOARD_SHARDS", "4")).isdecimal() and 1 <= int(shards) <= 256):
        yield "ADVBOARD_SHARDS must be a whole number from 1 to 256."
    if not ((minutes := variables.get("ADVBOARD_ATTACK_MINUTES", "120")).isdecimal() and 1 <= int(minutes) <= 330):
        yield "ADVBOARD_ATTACK_MINUTES must be a whole number from 1 to 330."


def _workflow_states(at: str) -> Iterator[Finding]:
    listed = (api_or_none(f"{at}/actions/workflows?per_page=100") or {}).get("workflows", [])
    states, problems = {item["path"]: item["state"] for item in listed}, []
    for path in (name for name in managed_files() if "/workflows/" in name):
        name, state = Path(path).name, states.get(path)
        if state is None:
            problems.append(f"GitHub does not list {name}. Push it to main, and allow Actions in the settings.")
        elif state != "active":
            why = "after 60 days without activity" if state == "disabled_inactivity" else f"({state})"
            problems.append(f"{name} was switched off {why}. Run `gh workflow enable {name}`.")
    yield _finding("Actions", not problems, "Each workflow is switched on.", " ".join(problems))


def _settings(about: Json, dataset: str | None, variables: dict[str, str]) -> Iterator[Finding]:
    at, branch = f"repos/{about['full_name']}", about["default_branch"]
    advice = f"The default branch is {branch}, but the workflows need main. Rename it in the settings."
    yield _finding("repository", branch == "main", f"{about['full_name']} has the default branch main.", advice)
    yield from _workflow_states(at)
    if not about["permissions"]["admin"]:
        yield Finding("variables, secret and Pages", "skipped", "Only the repository's admins can read them.")
        return
    for kind in ("organization-variables", "variables") if about["owner"]["type"] == "Organization" else ("variables",):
        variables |= {item["name"]: item["value"] for item in api(f"{at}/actions/{kind}?per_page=30")["variables"]}
    problems = [Finding("variables", "problem", message) for message in _variable_problems(variables, dataset, about)]
    yield from problems or [Finding("variables", "ok", "They are well formed, and name the dataset.")]
    advice = (
        "The GitHub environment `hub` lacks HF_TOKEN. Create the environment, and run `gh secret set HF_TOKEN --env "
        "hub`."
    )
    yield _finding(
        "secret", api_or_none(f"{at}/environments/hub/secrets/HF_TOKEN"), "The environment `hub` has HF_TOKEN.", advice
    )
    pages = api_or_none(f"{at}/pages") or {}
    advice = "Pages is not deployed by the workflow. In Settings, Pages, choose GitHub Actions as the source."
    yield _finding("Pages", pages.get("build_type") == "workflow", f"The site goes to {pages.get('html_url')}", advice)


def _cloned_repository(root: Path) -> str:
    origin = Git(root).run("remote", "get-url", "origin")
    if not (found := re.search(rf"[/@]{re.escape(host())}[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin)):
        raise BoardFailure(f"This folder's origin is not a repository at {host()}.")
    return found[1]


def check_services(root: Path, repository: str | None, dataset: str | None) -> Iterator[Finding]:
    """Check GitHub and the Hub. Without `repository`, the one that `root` is a clone of is checked."""
    variables: dict[str, str] = {}
    try:
        yield from _settings(api(f"repos/{repository or _cloned_repository(root)}"), dataset, variables)
    except (Refused, BoardFailure) as error:
        advice = "" if repository else " Name the repository with --github OWNER/REPO."
        yield Finding("GitHub", "skipped", f"{error}{advice}")
    yield from check_dataset(dataset or variables.get("ADVBOARD_DATASET"))
