"""The command `advboard pack images`."""

import functools
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.options import (
    data_option,
    details_options,
    device_option,
    force_option,
    out_option,
    root_option,
    surrogate_option,
    where_flags,
)
from advboard.cli.output import progress_display, report_problems, show
from advboard.pack.images import pack
from advboard.pack.images.choice import Chosen
from advboard.pack.images.layouts import Values
from advboard.pack.images.transfer import pack_transfer, read_surrogates
from validator.errors import Refused, refusal
from validator.io.arrays import Images
from validator.records.entry import Details
from validator.suites.catalog import find_suite, list_suites
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.images.store import submitted
from validator.wording import listing


def _report(packed: pack.Packed, suite: Suite, out: Path, suite_flags: list[str]) -> None:
    report_problems(packed.warnings)
    for note in packed.manifest.notes:
        show(note)
    given = submitted(packed.manifest, suite)
    what = "one image set for all" if suite.kind.one_set else f"{len(given)} of the"
    show(f"Packed {what} {len(suite.defenses)} defenses of {suite.id} into {out}.")
    if rest := [defense_id for defense_id in suite.defenses if defense_id not in given]:
        show(f"These defenses have no images, so they score their {suite.kind.baseline_name}: {listing(rest)}.")
    show(f"Next: {shlex.join(['advboard', 'score', str(out), *suite_flags])}")


def _repair(suite: Suite, device: str, defense: Defense, clean: Images, levels: Values) -> Chosen:
    """Enlarge the perturbations that rounding defeats. This imports torch, so 8-bit images never come here."""
    from advboard.lab.best import repair_quickly

    return repair_quickly(suite, device, defense, clean, levels)


@click.command("images", cls=HeadedCommand)
@click.argument("suite_name", metavar="SUITE")
@click.argument("sources", metavar="ID=FILE...", nargs=-1, required=True)
@heading("Read the images")
@click.option("--key", help="The KEY to use for every FILE that is given without one.")
@click.option("--partial", is_flag=True, help="Use the clean image wherever an image is missing or all NaN.")
@click.option(
    "--project",
    is_flag=True,
    help="Clip the images to the bound and to the pixel range, and record that this was done.",
)
@click.option("--best", is_flag=True, help="Run the defenses, and keep the best candidate for each image.")
@surrogate_option
@heading("Write the submission")
@out_option
@force_option
@details_options()
@heading(GENERAL)
@device_option
@root_option
@data_option
def pack_images(
    suite_name: str,
    sources: tuple[str, ...],
    out: Path,
    project: bool,
    best: bool,
    partial: bool,
    key: str | None,
    surrogates: tuple[str, ...],
    device: str,
    force: bool,
    details: Details,
    entry_id: str | None,
    root: Path,
) -> None:
    """Pack adversarial images for the defenses of SUITE.

    FILE is a .npy, .npz, .safetensors, .pt or .pth file, or a folder, zip or tar of PNGs. The layout and the range of
    its values are found by comparing it with the clean images. Floats are rounded to 8 bits. If that defeats the
    attack on an image, its perturbation is enlarged until it works, which runs the defense.

    \b
    ID=FILE       the images for one defense
    all=FILE      the images for every defense that has none of its own, and whose bound they keep
    ID=FILE:KEY   one of several arrays or folders in a file
    FOLDER        files that are named for their defenses, as <ID>.npy or <ID>.tar

    With --best, every image set in every file is a candidate, and an ID may be given several times.

    A transfer suite takes one FILE for all its defenses, and needs --surrogate. No defense is run.
    """
    suite, on_board = find_suite(suite_name, root), {}
    # The other suites only improve messages, so a fault in one of them must not stop the command.
    with suppress(Refused):
        on_board = list_suites(root)
    others = tuple(other for other in on_board.values() if other.id != suite.id)
    options = pack.Options(
        project, key, force, entry_id, others, partial, repair=functools.partial(_repair, suite, device)
    )
    if best and suite.kind.one_set:
        raise refusal("bad-option", f"--best runs the defenses, and an attack on {suite.id} must not query them.")
    if best:
        from advboard.lab.best import choose_best

        options = replace(options, best=functools.partial(choose_best, suite, device))
    named, warnings = read_surrogates(surrogates, suite)
    if suite.kind.one_set:
        packed = pack_transfer(suite, sources, named, details, out, options)
    else:
        with progress_display() as progress:
            packed = pack.pack_images(suite, sources, details, out, options, progress)
    report_problems(warnings)
    listed = suite.id in on_board and on_board[suite.id].sha256 == suite.sha256
    flags = where_flags(None, root) if listed else ["--suite", suite_name]
    _report(packed, suite, out, flags)
