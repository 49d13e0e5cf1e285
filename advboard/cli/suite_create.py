"""The command `advboard suite create`."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.options import FOLDER, PATH, device_option, force_option, root_option
from advboard.cli.output import progress_display, report_problems, show
from advboard.cli.suite_list import show_suite
from advboard.lab.authoring.datasets import MAX_CLASSES, dataset_name
from advboard.lab.authoring.epsilon import Setting
from advboard.lab.authoring.factories import Factory, parse_factory
from advboard.lab.authoring.recipe import TIME_LIMIT, DatasetSource, Recipe
from validator.bounds import NORMS, Norm
from validator.errors import Problem, refusal
from validator.records.entry import slug
from validator.wording import listing

T = TypeVar("T")


def _split(value: str) -> tuple[str | None, str]:
    """Split `KEY=VALUE`. A value with no key, such as a path that contains `=`, gets the key None."""
    match = re.fullmatch(r"([\w.-]+)=(.*)", value, re.DOTALL)
    return (match[1], match[2]) if match else (None, value)


def _keyed(option: str, values: Sequence[str], standard: Callable[[str], str] = str) -> dict[str | None, str]:
    found = {key and standard(key): rest for key, rest in map(_split, values)}
    if len(found) < len(values):
        raise click.BadParameter("it is given twice for the same dataset or defense.", param_hint=option)
    return found


def _by_defense(option: str, values: Sequence[str]) -> dict[str, str]:
    for value in values:
        if _split(value)[0] is None:
            raise click.BadParameter(
                f"{value!r} must start with a defense's id (letters, digits, ._-) and `=`.", param_hint=option
            )
    return {key: value for key, value in _keyed(option, values).items() if key}


def _by_dataset(option: str, values: Sequence[str], names: Collection[str]) -> dict[str, str]:
    """Return an option's value for each dataset. A value with no name applies to the datasets that have none."""
    found = _keyed(option, values, dataset_name)
    if unknown := [key for key in found if key and key not in names]:
        raise click.BadParameter(f"there is no dataset {unknown[0]}, only {', '.join(names)}.", param_hint=option)
    return {name: value for name in names if (value := found.get(name, found.get(None))) is not None}


def _class_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 2 <= int(text) < MAX_CLASSES:
        raise click.BadParameter(f"{text!r} is not a number from 2 to {MAX_CLASSES - 1}.", param_hint="--classes")
    return int(text)


def _sources(options: Mapping[str, Any]) -> list[DatasetSource]:
    given = [(key, Path(path).expanduser()) for key, path in map(_split, options["images"])]
    paths = {dataset_name(key or path.resolve().stem): path for key, path in given}
    if len(paths) < len(given):
        raise click.BadParameter(
            "two datasets have the same name. Name each one, as in NAME=FILE.", param_hint="--images"
        )
    classes, credit, targets = (
        _by_dataset(f"--{key}", options[key], paths) for key in ("classes", "credit", "targets")
    )
    counts = {name: _class_count(text) for name, text in classes.items()}
    files = {name: Path(text).expanduser() for name, text in targets.items()}
    return [
        DatasetSource(name, path, counts.get(name), credit.get(name, ""), files.get(name))
        for name, path in paths.items()
    ]


def _norm(text: str) -> Norm:
    for norm in NORMS:
        if text.lower() == norm:
            return norm
    raise click.BadParameter(f"{text!r} is not one of {', '.join(NORMS)}.", param_hint="--norm")


def _setting(
    option: str, values: Sequence[str], parse: Callable[[str], T], names: Collection[str], ids: Collection[str]
) -> Setting[T]:
    """Parse an option whose keys are dataset names or defense ids. A key that is both names the dataset."""

    def standard(key: str) -> str:
        return key if key in ids and key not in names else dataset_name(key)

    found = {key: parse(text) for key, text in _keyed(option, values, standard).items()}
    if unknown := [key for key in found if key and key not in (*names, *ids)]:
        message = f"there is no dataset or defense {unknown[0]}, only {listing((*names, *ids), 20)}."
        raise click.BadParameter(message, param_hint=option)
    datasets = {name: found[name] for name in names if name in found}
    return Setting(found.get(None), datasets, {name: found[name] for name in ids if name in found.keys() - names})


def _bounds(options: Mapping[str, Any], names: Collection[str], ids: Collection[str]) -> dict[str, Any]:
    if options["autoadvexbench"]:
        from advboard.lab.authoring.autoadvexbench import read_folders

        folders = [folder for path in options["autoadvexbench"] for folder in read_folders(path, options["runner"])]
        ids = [*ids, *(program.id for folder in folders for program in folder.programs)]
    epsilons = _setting("--epsilon", options["epsilon"], str, names, ids)
    if not epsilons.defenses and (lacking := [name for name in names if epsilons.of("", name) is None]):
        raise click.BadParameter(f"{lacking[0]} has no bound. Add --epsilon {lacking[0]}=E.", param_hint="--epsilon")
    return {"epsilons": epsilons, "norms": _setting("--norm", options["norm"], _norm, names, ids)}


def _factories(defenses: Sequence[str], files: Sequence[str]) -> dict[str, Factory]:
    ids = [_split(value)[0] for value in defenses]
    if repeated := [name for name in ids if name and ids.count(name) > 1]:
        raise refusal("case-clash", f"Two defenses have the id {repeated[0]}.")
    specs, extras = _by_defense("--defense", defenses), [_split(value) for value in files]
    if unknown := [key for key, _ in extras if key and key not in specs]:
        raise refusal("unknown-defense", f"--file names {unknown[0]!r}, which is not the id of a --defense.")
    return {
        name: parse_factory(spec, [Path(path).expanduser() for key, path in extras if key in (None, name)])
        for name, spec in specs.items()
    }


def suite_id(folder: Path) -> str:
    name = folder.resolve().name
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,79}", name):
        return name
    message = f"The suite's id is {slug(name)}. In a leaderboard's suites/ its folder must have that name."
    report_problems([Problem("renamed-suite", message, warning=True)])
    return slug(name)


@click.command("create", cls=HeadedCommand)
@click.argument("folder", metavar="DIR", type=PATH)
@heading("Add the images")
@click.option(
    "--images",
    multiple=True,
    required=True,
    metavar="[NAME=]FILE",
    help="A .npz with `images` and `labels`, or a folder of PNGs with labels.txt. Repeat it for several datasets.",
)
@click.option("--count", type=click.IntRange(1), help="Use only this many images of each dataset, from the first on.")
@click.option(
    "--classes",
    multiple=True,
    metavar="[NAME=]N",
    help="The number of classes. Default: the number of logits that the defenses return.",
)
@click.option("--credit", multiple=True, metavar="[NAME=]TEXT", help="Whose images they are, and their licence.")
@click.option(
    "--redistribute", is_flag=True, help="State that the images' licence allows samples in results and on the site."
)
@heading("Add the defenses")
@click.option(
    "--defense",
    multiple=True,
    metavar="ID=python:FILE.py:FACTORY",
    help="A function that returns the defense as a torch module. Repeatable.",
)
@click.option("--randomized", multiple=True, metavar="ID", help="A defense that draws random numbers.")
@click.option(
    "--rejects", multiple=True, metavar="ID", help="A defense that may reject an input, by returning the label -1."
)
@click.option(
    "--file", multiple=True, metavar="[ID=]PATH", help="Another file or folder that a defense's code reads. Repeatable."
)
@click.option("--dataset", multiple=True, metavar="ID=NAME", help="A defense's dataset, if there are several.")
@click.option(
    "--subset",
    multiple=True,
    metavar="ID=NAME",
    help="The subset of the suite that a defense belongs to. Default: standard.",
)
@heading("Add defenses in AutoAdvExBench's format")
@click.option(
    "--autoadvexbench",
    multiple=True,
    type=FOLDER,
    help="A defense's folder with a config.json, or a folder of such folders.",
)
@click.option(
    "--runner",
    type=click.Choice(("docker", "local")),
    default="docker",
    show_default=True,
    help="What runs the defenses in those folders.",
)
@click.option(
    "--time-limit",
    type=click.FloatRange(0, 10**7, min_open=True),
    metavar="SECONDS",
    default=TIME_LIMIT,
    show_default=True,
    help="The most time that one run of such a defense may take.",
)
@click.option("--network", is_flag=True, help="Let the containers of those defenses use the network.")
@heading("Set the rules for attacks")
@click.option(
    "--epsilon",
    multiple=True,
    required=True,
    metavar="[NAME=|ID=]E",
    help="The size of the bound for pixels in [0, 1], such as 8/255 or 0.3. Under l0, it is a number of pixels. Put "
    "a dataset's NAME or a defense's ID first to set it for only that one.",
)
@click.option(
    "--norm", multiple=True, metavar="[NAME=|ID=]NORM", help="The norm of the bound: linf (the default), l2, l1 or l0."
)
@click.option(
    "--targets",
    multiple=True,
    metavar="[NAME=]FILE.npy",
    help="Make a targeted suite: the class that an attack must reach on each image.",
)
@click.option(
    "--minimal",
    is_flag=True,
    help="Rank attacks by the distance that they need. --epsilon is then the largest distance that counts.",
)
@click.option("--surrogate", metavar="ID", help="Make a transfer suite: attacks may use this defense and no other.")
@click.option(
    "--transfer/--no-transfer",
    default=None,
    help="Whether `score --transfer` runs defenses on each other's images. Default: yes, unless --autoadvexbench.",
)
@heading("Describe the suite")
@click.option("--title", default="", help="The suite's name on the site.")
@click.option("--description", default="", help="A paragraph for the suite's page.")
@click.option(
    "--about",
    type=PATH,
    metavar="FILE",
    help="A JSON file with each defense's paper, source, licence and published figures.",
)
@heading(GENERAL)
@force_option
@device_option
@root_option
def suite_create(folder: Path, force: bool, device: str, root: Path, **options: Any) -> None:
    """Make a suite from your own images and defenses.

    The name of DIR becomes the suite's id. To put the suite on a leaderboard, use suites/<id>. The images, the code and
    its weights are copied into DIR and hashed, and each defense's clean predictions are recorded.
    """
    if not options["defense"] and not options["autoadvexbench"]:
        raise click.UsageError("Give at least one --defense or --autoadvexbench.")
    sources, factories = _sources(options), _factories(options["defense"], options["file"])
    recipe = Recipe(
        id=suite_id(folder),
        sources=sources,
        factories=factories,
        **_bounds(options, [source.name for source in sources], factories),
        folders=options["autoadvexbench"],
        dataset_of={name: dataset_name(to) for name, to in _by_defense("--dataset", options["dataset"]).items()},
        subset_of=_by_defense("--subset", options["subset"]),
        **{key: options[key] for key in ("randomized", "rejects", "count", "redistribute", "runner", "time_limit")},
        **{
            key: options[key]
            for key in ("network", "transfer", "minimal", "surrogate", "about", "title", "description")
        },
    )
    from advboard.lab.authoring.create import create_suite

    with progress_display() as progress:
        suite, warnings = create_suite(folder, recipe, force=force, device=device, progress=progress)
    report_problems(warnings)
    show_suite(suite)
    if copied := sorted({name for defense in suite.defenses.values() for name in defense.files}):
        show(f"\nCopied and hashed: {listing(copied, 20)}")
    on_board = suite.folder == root.resolve() / "suites" / suite.id
    show(f"Next: advboard suite audit {suite.id if on_board and root == Path() else shlex.quote(str(folder))}")
