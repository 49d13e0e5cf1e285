"""advboard pack defense"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from advboard.cli import options
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.output import percent, report_problems, show
from advboard.lab.authoring.epsilon import read_bound
from advboard.lab.authoring.export import choose_dataset
from advboard.lab.authoring.factories import parse_factory
from validator.bounds import Bound
from validator.errors import refusal
from validator.records.entry import Details
from validator.suites.catalog import find_suite, stored_suite_ids
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.suites.submitted import DEFENSE_NORMS, DefenseNorm
from validator.wording import listing

if TYPE_CHECKING:
    from advboard.pack.defenses.surgery import Layout


def _numbers(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[float, ...]:
    if text is None:
        return ()
    from advboard.pack.defenses.hints import per_channel

    try:
        numbers = per_channel(text)
    except (ValueError, ArithmeticError):
        raise click.BadParameter("give one number, or one for each channel, as in 0.49,0.48,0.45.") from None
    if param.name == "std" and min(numbers) <= 0:
        raise click.BadParameter("give numbers above 0.")
    return numbers


def _bound(suite: Suite, dataset: Dataset, norm: DefenseNorm | None, epsilon: str | None) -> Bound:
    """The bound that the options give, or else the suite's only one. A minimal suite has no fixed bound."""
    own = [] if suite.kind.by_distance else list(dict.fromkeys(d.bound for d in suite.listed if d.dataset is dataset))
    if epsilon is None:
        if len(own) != 1 or norm not in (None, own[0].norm):
            has = f"{suite.id} has the bounds {listing(own)}" if own else f"{suite.id} has no fixed bound"
            raise refusal("bad-epsilon", f"{has}. Give the defense's bound, as in --norm linf --epsilon 8/255.")
        bound = own[0]
    else:
        bound, warnings = read_bound(norm or dataset.norm, epsilon)
        report_problems(warnings)
    if bound.norm not in DEFENSE_NORMS:
        raise refusal("bad-epsilon", "AutoAttack has no L0 version, so an L0 defense cannot be entered. Pass --norm.")
    return bound


@click.command("defense", cls=HeadedCommand)
@click.argument("model_name", metavar="MODEL")
@heading("Choose the images and the bound")
@click.option(
    "--on", "suite_name", metavar="SUITE", required=True, help="The suite on whose images the defense is attacked."
)
@click.option("--dataset", "dataset_name", help="Which of the suite's datasets to use, if it has several.")
@click.option("--norm", type=click.Choice(DEFENSE_NORMS), help="The norm of the bound. Default: the suite's.")
@click.option(
    "--epsilon", metavar="E", help="The size of the bound, such as 8/255 or 0.5. Default: the suite's, if it has one."
)
@heading("Describe the model")
@click.option(
    "--mean", metavar="A,B,C", callback=_numbers, help="The mean to subtract from each channel before the model runs."
)
@click.option(
    "--std", metavar="A,B,C", callback=_numbers, help="The standard deviation by which each channel is then divided."
)
@click.option(
    "--layout",
    type=click.Choice(["nchw", "nhwc", "flat"]),
    help="The layout of the model's input. Default: found from the input shape of an ONNX file.",
)
@click.option("--training", callback=options.no_secret, help="A sentence on the training data and method.")
@click.option("--licence", callback=options.no_secret, help="The licence of the weights.")
@click.option(
    "--url",
    callback=options.no_secret,
    help="For a leaderboard's maintainers: the address at which this exact file is published.",
)
@heading("Write the submission")
@options.out_option
@options.force_option
@options.details_options()
@heading(GENERAL)
@options.root_option
@options.data_option
def pack_defense(
    model_name: str,
    suite_name: str,
    out: Path,
    dataset_name: str | None,
    norm: DefenseNorm | None,
    epsilon: str | None,
    mean: tuple[float, ...],
    std: tuple[float, ...],
    layout: "Layout | None",
    training: str | None,
    licence: str | None,
    url: str | None,
    force: bool,
    details: Details,
    entry_id: str | None,
    root: Path,
) -> None:
    """Pack a classifier as a defense, for the leaderboard and everyone else to attack.

    MODEL is FILE.onnx, or python:FILE.py:FACTORY for a function that returns a torch module. The packed net takes NCHW
    pixels from 0 to 1 and gives logits. Any normalization and change of layout are added to it.
    """
    from advboard.pack.defenses import pack

    factory = parse_factory(model_name) if model_name.startswith("python:") else None
    if url and (factory or mean or std or layout):
        raise click.UsageError("--url takes an ONNX file as it is, with no --mean, --std or --layout.")
    if not (file := factory.file if factory else Path(model_name).expanduser()).is_file():
        raise refusal("missing-file", f"There is no file {file}. Give FILE.onnx or python:FILE.py:FACTORY.")
    named = find_suite(suite_name, root)
    bound = _bound(named, dataset := choose_dataset(named, dataset_name), norm, epsilon)
    suite = named.lender or named
    model = pack.Model(file, factory.function if factory else None, layout, mean, std, url)
    packed = pack.pack_defense(
        model,
        suite,
        dataset,
        bound,
        details,
        out,
        root,
        entry_id=entry_id,
        training=training,
        licence=licence,
        force=force,
    )
    report_problems(packed.warnings)
    for note in packed.manifest.notes:
        show(note)
    show(f"The net is right on {percent(packed.accuracy)} of the first {packed.images:,} {dataset.name} images.")
    show(f"Packed {packed.manifest.id} into {out}, to be attacked at {bound}.")
    flags = ["--root", str(root)] if root != Path() else []
    if suite.id not in stored_suite_ids(root):
        flags += ["--suite", suite_name]
    show(f"Next: {shlex.join(['advboard', 'score', str(out), *flags])}")
