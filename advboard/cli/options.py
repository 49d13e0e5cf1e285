"""Options that several commands share."""

import functools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from advboard.cli.headings import heading
from advboard.cli.output import expect_json, say
from validator.io.public_names import holds_secret, is_private, public_name
from validator.records.entry import ACCESS_LEVELS, STAGES, Details
from validator.suites.downloads import DATA_VARIABLE

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
PATH = click.Path(path_type=Path)
SEED = click.IntRange(0, 2**53 - 1)


def _use_data(ctx: click.Context, param: click.Parameter, folder: Path | None) -> None:
    if folder is None:
        return
    # The folder is passed in the environment, so that worker processes use it too.
    before = os.environ.get(DATA_VARIABLE)
    os.environ[DATA_VARIABLE] = str(folder.resolve())
    ctx.call_on_close(
        lambda: os.environ.pop(DATA_VARIABLE, None) if before is None else os.environ.update({DATA_VARIABLE: before})
    )


def _device(ctx: click.Context, param: click.Parameter, name: str) -> str:
    """Check the form of a device's name. Whether the device exists is found out only when it is used."""
    if not re.fullmatch(r"auto|(cpu|cuda|mps|xpu|hpu|xla|mtia)(:(0|[1-9][0-9]*))?", name):
        raise click.BadParameter(f"{name!r} is not a device. Give cpu, cuda, cuda:1, mps or auto.")
    return name


def not_nan(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    """Refuse NaN, which click's FloatRange lets through."""
    if value is not None and math.isnan(value):
        raise click.BadParameter("give a number.")
    return value


root_option = click.option(
    "--root", type=FOLDER, default=".", help="The leaderboard's folder. Default: the current folder."
)
proofs_option = click.option(
    "--proofs",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    metavar="COUNT",
    help="How many of each defense's stored proofs to check again. They are drawn at random.",
)
json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    callback=expect_json,
    help="Print only JSON on standard output, even if the command fails.",
)
surrogate_option = click.option(
    "--surrogate",
    "surrogates",
    multiple=True,
    metavar="NAME",
    help="For a transfer suite: a model that the attack ran on. Repeatable.",
)
force_option = click.option("--force", is_flag=True, help="Replace the output of an earlier run.")
out_option = click.option("--out", type=PATH, required=True, help="The folder to write.")
suite_option = click.option(
    "--suite", "suite_name", metavar="DIR", help="The folder of a suite that is not on the leaderboard."
)
device_option = click.option(
    "--device",
    default="auto",
    callback=_device,
    help="Where the models run: cpu, cuda, cuda:1 and so on. Default: a GPU if there is one.",
)
data_option = click.option(
    "--data",
    type=FOLDER,
    expose_value=False,
    callback=_use_data,
    help="A folder with local copies of the datasets, as DIR/<dataset>/**/test-*.parquet. You can also set "
    f"{DATA_VARIABLE}.",
)


def where_flags(suite_name: str | None, root: Path) -> list[str]:
    """Return the --suite and --root options that the next command needs, if any."""
    flags = []
    if suite_name:
        flags += ["--suite", suite_name]
    if root != Path():
        flags += ["--root", str(root)]
    return flags


def _pairs(convert: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], Any]:
    def parse(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
        found = {}
        for value in values:
            key, equals, rest = value.partition("=")
            try:
                found[key] = convert(rest)
            except ValueError:
                equals = ""
            # A URL that was given without its KIND= may have an equals sign in its query.
            if not equals or key.startswith(("http://", "https://")):
                raise click.BadParameter(f"{value!r} does not have the form {param.metavar}.")
        return found

    return parse


def _public_name(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    if name is None or not is_private(name):
        return name
    say(f"A path, address or command line is never published, so {param.opts[0]} is stored as {public_name(name)}.")
    return public_name(name)


def no_secret(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text and holds_secret(text):
        raise click.BadParameter("this will be public, and it seems to hold a key, a password or a home folder.")
    return text


def _links(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> Any:
    for pair in pairs:
        no_secret(ctx, param, pair.partition("=")[2])
    return _pairs(str)(ctx, param, pairs)


_COSTS = {
    "seconds": "How many seconds the attack took.",
    "queries": "How many queries the attack made.",
    "dollars": "How many dollars the attack cost.",
    "attempts": "How many attempts the attack needed.",
}
_ABOUT_OPTIONS = (
    click.option("--team", callback=no_secret, help="The people or organization that made the entry."),
    click.option(
        "--maintainer",
        "maintainers",
        multiple=True,
        metavar="USER",
        help="A GitHub user who may change the entry. Repeatable.",
    ),
    click.option("--description", callback=no_secret, help="A sentence or two for the entry's page."),
    click.option(
        "--link",
        "links",
        multiple=True,
        metavar="KIND=URL",
        callback=_links,
        help="A link for the entry's page, such as paper=URL or code=URL. Repeatable.",
    ),
)
_REPORTED_OPTIONS = (
    click.option("--access", type=click.Choice(ACCESS_LEVELS), help="What the attack could see of its target."),
    click.option("--agent", callback=_public_name, help="The agent or model that wrote the attack, if one did."),
    click.option("--stage", type=click.Choice(STAGES), help="The furthest stage that the agent reached."),
    *(click.option(f"--{cost}", type=click.FloatRange(0), help=text) for cost, text in _COSTS.items()),
    click.option(
        "--claim",
        "claimed",
        multiple=True,
        metavar="KEY=FRACTION",
        callback=_pairs(float),
        help="A score that you measured yourself. It is shown beside the leaderboard's own. Repeatable.",
    ),
)


def details_options(*, name_required: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add --name, --id, --team and the other options that describe an entry, under headings of their own.

    The command receives `details: Details` and `entry_id: str | None`. If the name is not required and not given,
    `details.name` is empty.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gather(**options: Any) -> None:
            cost = {key: value for key in _COSTS if (value := options.pop(key)) is not None}
            keys = ("team", "maintainers", "description", "links", "access", "agent", "stage", "claimed")
            details = Details(name=options.pop("name") or "", cost=cost, **{key: options.pop(key) for key in keys})
            command(details=details, **options)

        first = (
            click.option("--name", required=name_required, callback=_public_name, help="The entry's public name."),
            click.option("--id", "entry_id", help="The entry's permanent id. Default: made from the name."),
        )
        about = (heading("Describe the entry"), *first, *_ABOUT_OPTIONS)
        reported = (heading("Report your own figures (optional)"), *_REPORTED_OPTIONS)
        for option in reversed((*about, *reported)):
            option(gather)
        return gather

    return decorate
