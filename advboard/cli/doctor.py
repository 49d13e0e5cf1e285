"""The command `advboard doctor`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from advboard.cli import options
from advboard.cli.output import progress_display, show, show_json
from advboard.cli.review import dataset_option
from advboard.cli.submit import repository_option
from validator.errors import Problem, refusal
from validator.wording import counted


@click.command()
@repository_option("--github", "The leaderboard's repository. Default: the one that this folder is a clone of.")
@dataset_option
@click.option("--suite", "suites", metavar="SUITE", multiple=True, help="Check only this suite. Repeatable.")
@options.proofs_option
@options.device_option
@options.root_option
@options.data_option
@options.json_option
def doctor(
    repository: str | None,
    dataset: str | None,
    suites: tuple[str, ...],
    proofs: int,
    device: str,
    root: Path,
    as_json: bool,
) -> None:
    """Check a leaderboard's workflows, repository, dataset, suites and device, and say how to fix any problem.

    It changes nothing in the leaderboard, and skips what it cannot reach. It downloads a suite's missing files into the
    cache.
    """
    from advboard.scaffold.doctor import check_records, check_services, check_suites, check_workflows

    if not (root / "submissions").is_dir():
        raise refusal(
            "not-a-board", f"{root.resolve()} has no submissions folder. Run this in a leaderboard, or pass --root."
        )
    with progress_display() as progress:
        findings = [
            *check_workflows(root),
            *check_records(root),
            *check_services(root, repository, dataset),
            *check_suites(root, suites, device, proofs, progress),
        ]
    problems = [Problem("bad-setup", item.message).about(item.check) for item in findings if item.status == "problem"]
    if as_json:
        listed = [problem.to_json() for problem in problems]
        show_json({"ok": not problems, "problems": listed, "checks": [asdict(item) for item in findings]})
    else:
        for item in findings:
            show(f"{item.status:8} {item.check}: {item.message}")
        skipped = Counter(item.status for item in findings)["skipped"]
        show(f"\n{counted(len(problems), 'problem')}, and {counted(skipped, 'check')} skipped.")
    raise SystemExit(int(bool(problems)))
