"""The command `advboard suite audit`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from advboard.cli.options import data_option, device_option, json_option, root_option
from advboard.cli.output import progress_display, report_problems, say, show, show_json, show_table
from validator.errors import Problem
from validator.io.jsonio import Json
from validator.suites.catalog import find_suite
from validator.wording import counted

if TYPE_CHECKING:
    from advboard.lab.authoring.audit import Findings


def _to_json(findings: "Findings") -> Json:
    return {
        "ok": findings.ok,
        "problems": [problem.to_json() for problem in findings.problems if not problem.warning],
        "warnings": [problem.to_json() for problem in findings.problems if problem.warning],
        "failure": findings.failure,
    }


def _refusals(found: Sequence["Findings"]) -> Iterator[Problem]:
    for findings in found:
        yield from (problem.about(findings.defense) for problem in findings.problems if not problem.warning)
        if findings.failure:
            yield Problem("board-failure", findings.failure)


def _print(suite_id: str, found: Sequence["Findings"]) -> None:
    rows = []
    for findings in found:
        report_problems(problem.about(findings.defense) for problem in findings.problems)
        if findings.failure:
            say(f"failed: {findings.failure}")
        outcome = "admitted" if findings.ok else "could not run" if findings.failure else "refused"
        rows.append((findings.defense, outcome, ", ".join(problem.code for problem in findings.problems)))
    show_table(("defense", "audit", "findings"), rows, left=3)
    show(f"\n{suite_id}: {sum(findings.ok for findings in found)} of {counted(len(found), 'defense')} admitted")


@click.command("audit")
@click.argument("name", metavar="SUITE")
@click.option("--defense", "defenses", multiple=True, metavar="ID", help="Audit only this defense. Repeatable.")
@click.option(
    "--probes",
    type=click.IntRange(3),
    default=48,
    show_default=True,
    help="How many images the tests use. The recorded clean predictions are always checked on all images.",
)
@device_option
@root_option
@data_option
@json_option
def suite_audit(name: str, defenses: tuple[str, ...], probes: int, device: str, root: Path, as_json: bool) -> None:
    """Test that a suite's defenses can be scored fairly.

    The clean predictions must match the recorded ones, the size and order of a batch must not matter, and any
    randomness must be declared and follow the seed. Signs of masked gradients give warnings. The exit code is 1 if a
    defense is refused, and 3 if one cannot run.
    """
    suite = find_suite(name, root)
    from advboard.lab.authoring.audit import audit_suite

    # What a defense prints must not get into the JSON.
    with progress_display() as progress, redirect_stdout(sys.stderr):
        found = audit_suite(suite, defenses, probes=probes, device=device, progress=progress)
    ok = all(findings.ok for findings in found)
    if as_json:
        defenses_json = {each.defense: _to_json(each) for each in found}
        problems = [problem.to_json() for problem in _refusals(found)]
        show_json({"suite": suite.id, "ok": ok, "problems": problems, "defenses": defenses_json})
    else:
        _print(suite.id, found)
    if not ok:
        raise SystemExit(3 if any(findings.failure for findings in found) else 1)
