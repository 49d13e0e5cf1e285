"""The command `advboard attack`."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import click

from advboard.cli import options
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.output import progress_display, report_problems, say, show
from advboard.lab.attacks import METHODS, OWN_PREFIX
from advboard.pack.images.transfer import read_surrogates
from validator.errors import Problem, refusal, refuse_if_any
from validator.records.entry import Details
from validator.suites.catalog import find_suite
from validator.suites.model import Suite
from validator.tracks.images.section import image_section
from validator.tracks.images.store import submitted
from validator.wording import did_you_mean


def _method(ctx: click.Context, param: click.Parameter, name: str) -> str:
    if name in METHODS or name.startswith(OWN_PREFIX):
        return name
    choices = f"{', '.join(METHODS)} or {OWN_PREFIX}FILE.py:FUNCTION"
    raise click.BadParameter(f"{name!r} is not one of {choices}.{did_you_mean(name, METHODS)}")


def _open_images(suite: Suite, names: Sequence[str], root: Path) -> dict[str, list[int]]:
    """Return the indices of each defense's open images. A defense that has none is left out."""
    from leaderboard.tracks.images.records import known_of, read_suite_entries, why_no_records

    if suite.kind.one_set:
        raise refusal("bad-option", f"An attack on {suite.id} must not use the targets' answers. Leave out --open.")
    entries, warnings = read_suite_entries(root, suite)
    report_problems(warnings)
    found = {}
    for known in known_of(suite, entries, map(suite.defense, dict.fromkeys(names or suite.defenses))):
        if images := known.images("open"):
            found[known.defense.id] = images
        elif known.defense.randomized:
            say(f"left out: {why_no_records(known.defense)}")
        else:
            say(f"left out: {known.defense.id} has no open image.")
    if not found:
        raise refusal("no-images", "No image is open, so --open leaves nothing to attack.")
    return found


@click.command(cls=HeadedCommand)
@click.argument("suite_name", metavar="SUITE")
@heading("Choose the attack")
@click.option(
    "--method",
    callback=_method,
    required=True,
    help=f"Your own function, as {OWN_PREFIX}FILE.py:FUNCTION, or a reference attack: {', '.join(METHODS)}.",
)
@click.option("--seed", type=options.SEED, default=0, help="The seed of the attack's random choices. Default: 0.")
@click.option(
    "--max-queries", type=click.IntRange(1), help="Stop your function after this many forward passes per image."
)
@options.surrogate_option
@heading("Choose what to attack")
@click.option("--defense", "defenses", multiple=True, metavar="ID", help="Attack only this defense. Repeatable.")
@click.option("--open", "open_only", is_flag=True, help="Attack only the open images, and leave the others clean.")
@heading("Write the submission")
@options.out_option
@options.force_option
@options.details_options(name_required=False)
@heading(GENERAL)
@options.device_option
@options.root_option
@options.data_option
def attack(
    suite_name: str,
    method: str,
    defenses: tuple[str, ...],
    open_only: bool,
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
    """Run an attack on a suite, and pack its images as a submission.

    Your own function receives the defense, a batch of images, their labels and the bound, and returns the adversarial
    batch. If a run is stopped, give the same command again: the defenses that are finished are not attacked twice.

    An image is open if no entry has fooled the defense on it, and no proof shows that this is impossible.

    In a transfer suite, the attack runs on the surrogate model. Name any other model that your function uses with
    --surrogate.
    """
    is_reference = method in METHODS and not open_only
    if (method in METHODS and (max_queries or surrogates)) or (is_reference and (entry_id or details.details)):
        raise click.UsageError(
            f"--max-queries, --surrogate, --name and the entry's other details go with a {OWN_PREFIX} method, not "
            "with a reference attack."
        )
    suite = find_suite(suite_name, root)
    only = _open_images(suite, defenses, root) if open_only else {}
    from advboard.lab.attacks.own import OwnAttack
    from advboard.lab.attacks.run import run_attack, run_own_attack

    faults: list[Problem] = []
    with progress_display() as progress, redirect_stdout(sys.stderr):
        if is_reference:
            manifest = run_attack(
                suite, method, out, seed=seed, defenses=defenses, device=device, force=force, progress=progress
            )
        else:
            named, warnings = read_surrogates([suite.surrogate, *surrogates] if suite.surrogate else surrogates, suite)
            report_problems(warnings)
            own = method if method in METHODS else OwnAttack.load(method, max_queries)
            manifest, faults = run_own_attack(
                suite,
                own,
                out,
                details,
                entry_id=entry_id,
                surrogates=named,
                only=only,
                seed=seed,
                defenses=list(only) or defenses,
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
    where = options.where_flags(None if suite_name == suite.id else suite_name, root)
    say(f"Next: {shlex.join(map(str, ['advboard', 'score', out, *where]))}")
