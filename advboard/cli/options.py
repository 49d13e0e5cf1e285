"""Options that several commands share."""

import functools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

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
    # Through the environment, worker processes learn of it too.
    before = os.environ.get(DATA_VARIABLE)
    os.environ[DATA_VARIABLE] = str(folder.resolve())
    ctx.call_on_close(
        lambda: os.environ.pop(DATA_VARIABLE, None) if before is None else os.environ.update({DATA_VARIABLE: before})
    )


def _device(ctx: click.Context, param: click.Parameter, name: str) -> str:
    """A name that torch does not know is wrong usage. Whether the device is there shows only when it is used."""
    if not re.fullmatch(r"auto|(cpu|cuda|mps|xpu|hpu|xla|mtia)(:(0|[1-9][0-9]*))?", name):
        raise click.BadParameter(f"{name!r} is not a device. Give cpu, cuda, cuda:1, mps or auto.")
    return name


def not_nan(ctx: click.Context, param: click.Parameter, value: float | None) -> float | None:
    """A callback for a FloatRange, which NaN passes."""
    if value is not None and math.isnan(value):
        raise click.BadParameter("give a number.")
    return value


root_option = click.option("--root", type=FOLDER, default=".", help="The board's folder. Default: the current one.")
proofs_option = click.option(
    "--proofs",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    metavar="COUNT",
    help="Repeat so many of each defense's stored proofs, drawn at random.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=expect_json, help="Print only JSON on standard output, even on failure."
)
surrogate_option = click.option(
    "--surrogate",
    "surrogates",
    multiple=True,
    metavar="NAME",
    help="In a transfer suite: a model that the attack ran on; may be repeated.",
)
force_option = click.option("--force", is_flag=True, help="Replace an earlier output.")
out_option = click.option("--out", type=PATH, required=True, help="The folder to write.")
suite_option = click.option("--suite", "suite_name", metavar="DIR", help="A suite that is not on the board.")
device_option = click.option(
    "--device", default="auto", callback=_device, help="cpu, cuda, cuda:1... Default: a GPU if there is one."
)
data_option = click.option(
    "--data",
    type=FOLDER,
    expose_value=False,
    callback=_use_data,
    help=f"Local datasets, as DIR/<dataset>/**/test-*.parquet. Also {DATA_VARIABLE}.",
)


def _pairs(convert: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], Any]:
    def parse(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
        found = {}
        for value in values:
            key, equals, rest = value.partition("=")
            try:
                found[key] = convert(rest)
            except ValueError:
                equals = ""
            # A bare link with a query has an equals sign of its own.
            if not equals or key.startswith(("http://", "https://")):
                raise click.BadParameter(f"{value!r} is not {param.metavar}.")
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


_COSTS = ("seconds", "queries", "dollars", "attempts")
_DETAIL_OPTIONS = (
    click.option("--team", callback=no_secret, help="Who made it."),
    click.option(
        "--maintainer", "maintainers", multiple=True, metavar="USER", help="A GitHub user who may change the entry."
    ),
    click.option("--description", callback=no_secret, help="A sentence or two for the entry's page."),
    click.option(
        "--link", "links", multiple=True, metavar="KIND=URL", callback=_links, help="As paper=URL or code=URL."
    ),
    click.option("--access", type=click.Choice(ACCESS_LEVELS), help="What the attack could see of its target."),
    click.option("--agent", callback=_public_name, help="The agent or model that wrote the attack, if one did."),
    click.option("--stage", type=click.Choice(STAGES), help="The furthest stage that the agent reached."),
    *(click.option(f"--{cost}", type=click.FloatRange(0), help=f"Self-reported cost: {cost}.") for cost in _COSTS),
    click.option(
        "--claim",
        "claimed",
        multiple=True,
        metavar="KEY=FRACTION",
        callback=_pairs(float),
        help="A score that you measured yourself; it is shown beside the board's.",
    ),
)


def details_options(*, name_required: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds --name, --id, --team and the rest. The command gets `details: Details` and `entry_id: str | None`.

    Where the name is not required and not given, `details.name` is empty.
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
        for option in reversed((*first, *_DETAIL_OPTIONS)):
            option(gather)
        return gather

    return decorate
