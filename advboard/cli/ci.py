"""The commands under `advboard ci`, which are the steps of the workflows that `advboard init` writes."""

import json
import re
from dataclasses import replace
from pathlib import Path

import click

from advboard.cli import options
from advboard.cli.output import progress_display, report_problems, say, show
from advboard.cli.review import dataset_option, no_score_option
from validator.errors import BoardFailure, Problem, refusal
from validator.io.files import write_atomic
from validator.io.jsonio import read_json
from validator.io.outputs import require_free_file
from validator.scoring.settings import Settings

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group()
def ci() -> None:
    """Run one step of the leaderboard's GitHub workflows."""


@ci.command()
@click.argument("number", type=click.IntRange(1))
@click.option("--head", metavar="SHA", help="The commit to review. Default: the last commit of the pull request.")
@click.option("--out", type=_FILE, required=True, help="The JSON file that `ci comment` reads.")
@no_score_option
@dataset_option
@options.device_option
@options.root_option
def review(
    number: int, head: str | None, out: Path, no_score: bool, dataset: str | None, device: str, root: Path
) -> None:
    """Fetch a pull request without running its code, and write its report to the step summary."""
    from advboard.ci.github import add_summary, set_outputs
    from advboard.ci.pulls import fetch_pull_request, find_pull
    from advboard.ci.render import render_report
    from advboard.ci.report import EXIT_CODES
    from advboard.ci.reviewing import Reviewer
    from validator.scoring.pending import fresh_seed

    require_free_file(out, lambda path: re.match(rb'{"format": \d+, "ok": ', path.read_bytes()) is not None, force=True)
    pull = find_pull(number)
    pull = replace(pull, head=head or pull.head)
    proposed = fetch_pull_request(root, pull, dataset)
    set_outputs(head=pull.head)
    with progress_display() as progress:
        reviewer = Reviewer(root, None if no_score else Settings(fresh_seed(), device), progress)
        report = reviewer.review_pull_request(proposed, pull.head)
    write_atomic(out, json.dumps(report.to_json()).encode())
    add_summary(markdown := render_report(report.to_json()))
    show(markdown)
    raise SystemExit(EXIT_CODES[report.verdict])


@ci.command()
@click.argument("number", type=click.IntRange(1))
@dataset_option
@options.root_option
def extras(number: int, dataset: str | None, root: Path) -> None:
    """Write a pull request's last commit, the extras that it needs, and whether its check needs torch, as a job's
    outputs.
    """
    from advboard.ci.github import set_outputs
    from advboard.ci.pulls import fetch_pull_request, find_pull
    from advboard.ci.steps import extras_for

    proposals = fetch_pull_request(root, pull := find_pull(number), dataset).proposals
    manifests = [proposal.manifest for proposal in proposals if proposal.manifest]
    needed = " ".join(extras_for(root, manifests))
    has_defense = any(manifest.track == "defenses" and not manifest.withdrawn for manifest in manifests)
    set_outputs(head=pull.head, extras=needed, torch=json.dumps(has_defense))
    show(f"Extras: {needed or 'none'}.")


@ci.command()
@click.argument("report", type=_FILE)
@click.option("--head", metavar="SHA", required=True, help="The commit that was reviewed.")
@dataset_option
@options.root_option
def comment(report: Path, head: str, dataset: str | None, root: Path) -> None:
    """Post a report as a comment on the pull request whose last commit is --head. It replaces the earlier report."""
    from advboard.ci.pulls import post_report

    numbers = post_report(root, report, head, dataset)
    show("No open submission ends in that commit." if numbers else "No open submission ends there.")


@ci.command()
@click.argument("plan", type=_FILE)
@click.option("--most", type=click.IntRange(1, 256), default=4, show_default=True, help="The most jobs to start.")
@click.option("--make-later", is_flag=True, help="Leave the audits and reference attacks to another run.")
@options.root_option
def matrix(plan: Path, most: int, make_later: bool, root: Path) -> None:
    """Turn the JSON of `score --pending --plan` into a job's outputs."""
    from advboard.ci.git import Git
    from advboard.ci.github import set_outputs
    from advboard.ci.steps import extras_for, read_manifests, shard_names

    try:
        document = read_json(plan)
        seed, entries, units = int(document["seed"]), len(document["entries"]), int(document["units"])
        tasks = int(document["tasks"])
        manifests = read_manifests(root, document["entries"])
    except (KeyError, TypeError, ValueError):
        raise refusal("bad-field", f"{plan} is not the output of `advboard score --pending --plan --json`.") from None
    shards, makers = shard_names(units, most), shard_names(0 if make_later else tasks, most, 1)
    set_outputs(commit=Git(root).run("rev-parse", "HEAD"), seed=seed, entries=entries, shards=json.dumps(shards))
    extras = " ".join(extras_for(root, manifests))
    set_outputs(makers=json.dumps(makers), later=json.dumps(make_later and tasks > 0), extras=extras)
    show(f"Pending: {entries} entries, {units} units, {len(shards)} shards, {tasks} tasks of reference attacks.")


@ci.command()
@click.argument("scored", type=_FILE)
@options.root_option
def outcome(scored: Path, root: Path) -> None:
    """Set the exit code from the JSON of `score --pending`.

    A refusal that an earlier run reported does not fail again.
    """
    from advboard.ci.outcome import judge_run

    problems = judge_run(root, scored)
    report_problems(problem for problem in problems if problem.code != "board-failure")
    if failures := [problem.message for problem in problems if problem.code == "board-failure"]:
        raise BoardFailure("\n".join(failures))
    raise SystemExit(int(any(not problem.warning for problem in problems)))


@ci.command()
@click.option("--branch", default="main", show_default=True, help="The branch of origin to push to.")
@options.root_option
def push(branch: str, root: Path) -> None:
    """Commit the new results on top of the branch and push them. If another push came first, try again."""
    from advboard.ci.results import push_results

    pushed = push_results(root, branch)
    for name in pushed.overtaken:
        say(f"{name} changed on {branch} while it was scored, so this result is dropped.")
    show(f"Pushed the results of {', '.join(pushed.entries)}." if pushed.entries else "There is no result to push.")


@ci.command("merge-hub")
@dataset_option
@options.root_option
def merge_hub(dataset: str | None, root: Path) -> None:
    """Merge each scored entry's Hub pull request, if it ends in the pinned commit and changes only that entry."""
    from advboard.ci import steps

    if not dataset:
        raise click.UsageError("Name the leaderboard's dataset with --repo or ADVBOARD_DATASET.")
    failed = False
    for merge in steps.merge_hub(root, dataset):
        what = f"{merge.entry}: Hub pull request {merge.number}"
        if merge.outcome == "merged":
            show(f"{what} is merged.")
        elif merge.outcome == "left":
            report_problems([Problem("hub-pull-request", f"{what} stays open: {merge.reason}.", warning=True)])
        else:
            failed = True
            say(f"failed: {what}: {merge.reason}")
    raise SystemExit(3 if failed else 0)


@ci.command("set-aside")
@click.argument("out", metavar="DIR", type=options.PATH)
@options.root_option
def set_aside(out: Path, root: Path) -> None:
    """Move entries that cannot be read to DIR, so that they do not stop the build."""
    from advboard.ci import steps

    for name, refused in steps.set_aside(root, out):
        report_problems(Problem(item.code, f"{name} is set aside: {item.message}", True) for item in refused.problems)
