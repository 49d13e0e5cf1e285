"""advboard attack"""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from advboard.cli import options
from advboard.cli.output import progress_display, report_problems, say, show
from advboard.lab.attacks import METHODS, OWN_PREFIX
from advboard.pack.images.transfer import read_surrogates
from validator.errors import Problem, refuse_if_any
from validator.records.entry import Details
from validator.suites.catalog import find_suite
from validator.tracks.images.section import image_section
from validator.tracks.images.store import submitted
from validator.wording import did_you_mean


def _method(ctx: click.Context, param: click.Parameter, name: str) -> str:
    if name in METHODS or name.startswith(OWN_PREFIX):
        return name
    choices = f"{', '.join(METHODS)} or {OWN_PREFIX}FILE.py:FUNCTION"
    raise click.BadParameter(f"{name!r} is not one of {choices}.{did_you_mean(name, METHODS)}")


@click.command()
@click.argument("suite_name", metavar="SUITE")
@click.option(
    "--method",
    callback=_method,
    required=True,
    help=f"Your own function, as {OWN_PREFIX}FILE.py:FUNCTION, or a reference attack: {', '.join(METHODS)}.",
)
@click.option("--defense", "defenses", multiple=True, metavar="ID", help="Attack only this one; may be repeated.")
@click.option("--seed", type=options.SEED, default=0, help="Seeds the attack's random choices. Default: 0.")
@click.option("--max-queries", type=click.IntRange(1), help="Stop your function at this many forward passes an image.")
@options.surrogate_option
@options.out_option
@options.force_option
@options.device_option
@options.root_option
@options.data_option
@options.details_options(name_required=False)
def attack(
    suite_name: str,
    method: str,
    defenses: tuple[str, ...],
    seed: int,
    max_queries: int | None,
    surrogates: tuple[str, ...],
    out: Path,
    force: bool,
    device: str,
    root: Path,
    details: Details,
    entry_id: str | None,
) -> None:
    """Run an attack on a suite, and pack it as a submission.

    Your function gets the defense, a batch of images, its labels and the bound, and returns the adversarial batch.
    A run that was stopped goes on from its finished defenses when you give the same command again.

    In a transfer suite, the attack runs on the surrogate. Name any other model that your function uses with
    --surrogate.
    """
    if method in METHODS and (max_queries or surrogates or entry_id or details.details):
        raise click.UsageError(f"--max-queries, --name and the entry's other details go with a {OWN_PREFIX} method.")
    suite = find_suite(suite_name, root)
    from advboard.lab.attacks.own import OwnAttack
    from advboard.lab.attacks.run import run_attack, run_own_attack

    faults: list[Problem] = []
    with progress_display() as progress, redirect_stdout(sys.stderr):
        if method in METHODS:
            manifest = run_attack(
                suite, method, out, seed=seed, defenses=defenses, device=device, force=force, progress=progress
            )
        else:
            named, warnings = read_surrogates([suite.surrogate, *surrogates] if suite.surrogate else surrogates, suite)
            report_problems(warnings)
            own = OwnAttack.load(method, max_queries)
            manifest, faults = run_own_attack(
                suite,
                own,
                out,
                details,
                entry_id=entry_id,
                surrogates=named,
                seed=seed,
                defenses=defenses,
                device=device,
                force=force,
                progress=progress,
            )
    for note in manifest.notes:
        say(f"note: {note}")
    for reason in image_section(manifest).skipped.values():
        say(f"left out: {reason}")
    cost = manifest.cost
    show(
        f"Packed {manifest.id} in {out}: {len(submitted(manifest, suite))} of {len(suite.defenses)} defenses, "
        f"{cost['queries']:,} queries, {cost['backward']:,} backward passes, {cost['seconds']:.0f} s."
    )
    refuse_if_any(faults)
    where = ([] if suite_name == suite.id else ["--suite", suite_name]) + ([] if root == Path() else ["--root", root])
    say(f"Next: {shlex.join(map(str, ['advboard', 'score', out, *where]))}")
