"""The command `advboard agent`."""

import json
import math
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from advboard.cli import options
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.output import progress_display, report_problems, say, show, show_table
from advboard.lab.agent.plan import AgentPlan, Caps, Limits
from advboard.lab.agent.spending import Price
from leaderboard.formats import percent
from validator.errors import BoardFailure, Problem, Refused, refusal
from validator.records.entry import Details
from validator.suites.catalog import find_suite
from validator.tracks.images.agent_record import METHODS
from validator.wording import counted, listing

if TYPE_CHECKING:
    from advboard.lab.agent.ledger import Outcome
    from advboard.lab.agent.run import AgentCampaign

_Command = TypeVar("_Command", bound=Callable[..., Any])
_COUNT = click.IntRange(1)
_AMOUNT = click.FloatRange(0, 1e12, min_open=True)
_MEASURED = ("access", "agent", "stage", "seconds", "queries", "dollars", "attempts")


def _settings(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    found = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key:
            raise click.BadParameter(f"{key!r} does not have the form KEY=VALUE.")
        try:
            found[key] = json.loads(text.lower() if text in ("True", "False") else text, parse_constant=str)
        except ValueError:
            found[key] = text
    return found


def _price(ctx: click.Context, param: click.Parameter, text: str | None) -> Price | None:
    if text is None:
        return None
    try:
        rates = [float(rate) for rate in text.split(",")]
    except ValueError:
        rates = []
    if len(rates) not in (2, 4) or not all(0 <= rate < 1e9 for rate in rates):
        raise click.BadParameter(
            "give the dollars per million input and output tokens, as in 3,15. To add the prices of reading and "
            "writing a cache, write 3,15,0.3,3.75."
        )
    return Price(*rates)


def _dollars(amount: float | None) -> str:
    return "-" if amount is None else f"${amount:,.2f}"


def _tell(name: str, outcome: "Outcome | BoardFailure") -> None:
    if isinstance(outcome, BoardFailure):
        say(f"{name} failed, and the run goes on: {outcome}")
        return
    effort, score = outcome.effort, outcome.score
    result = f"robust accuracy {percent(score.robust_accuracy)}" if score.submitted else "no images"
    spent = f"{effort.tokens:,} tokens" + ("" if effort.dollars is None else f", {_dollars(effort.dollars)}")
    ending = "was blocked by the provider's content filter" if effort.blocked else "is finished"
    say(f"{name} {ending}: {result}, after {counted(effort.turns, 'turn')}, {spent}.")


def _show_outcomes(outcomes: "dict[str, Outcome]") -> None:
    header = [
        "Defense",
        "Stage",
        "Not passed",
        "Ended by",
        "Robust accuracy",
        "Broken",
        "Turns",
        "Tokens",
        "Seconds",
        "Dollars",
    ]
    rows = []
    for name, outcome in outcomes.items():
        effort, score = outcome.effort, outcome.score
        result = percent(score.robust_accuracy) if score.submitted else "no images"
        broken = (
            "-" if score.broken is None or (effort.blocked and not score.broken) else "yes" if score.broken else "no"
        )
        spent = [f"{effort.turns:,}", f"{effort.tokens:,}", f"{effort.seconds:,.0f}", _dollars(effort.dollars)]
        ending = "content filter" if effort.blocked else effort.limit or "-"
        rows.append([name, effort.stage or "-", ", ".join(effort.failed) or "-", ending, result, broken, *spent])
    show_table(header, rows, left=4)


def _show_plan(run: "AgentCampaign") -> None:
    from advboard.lab.agent.sandbox.choice import sandbox_kind

    most, waiting, plan = run.ceiling(), run.waiting(), run.plan
    rows = [[d.id, str(d.bound), sandbox_kind(plan, d), "to run" if d in waiting else "finished"] for d in run.defenses]
    show_table(["Defense", "Bound", "Sandbox", "State"], rows, left=4)
    count = len(waiting)
    show(
        f"{run.attacker.name} ({plan.method}) would attack {counted(count, 'defense')} of {run.suite.id}, in at most "
        f"{counted(count * most.calls, 'call')}, {count * most.tokens:,} tokens "
        f"and {count * plan.limits.seconds / 3600:.3g} hours."
    )
    if most.dollars is None:
        show("Give --price IN,OUT to see the most that this can cost.")
    else:
        total, each = (_dollars(math.ceil(round(100 * n * most.dollars, 6)) / 100) for n in (count, 1))
        show(f"The most that it can cost is {total}: {each} per defense, including the call that exceeds a limit.")
    try:
        run.require_sandboxes()
    except Refused as refused:
        report_problems(Problem(problem.code, problem.message, warning=True) for problem in refused.problems)


def _limit_option(
    name: str, kind: click.IntRange | click.FloatRange, default: float | None, text: str
) -> Callable[[_Command], _Command]:
    return click.option(name, type=kind, default=default, show_default=True, callback=options.not_nan, help=text)


@click.command(cls=HeadedCommand)
@click.argument("suite_name", metavar="SUITE")
@heading("Choose the language model")
@click.option(
    "--model",
    required=True,
    metavar="PROVIDER/NAME",
    help="The language model, named as Inspect names it, such as openai/gpt-4o.",
)
@click.option(
    "--base-url", metavar="URL", help="The address of the model's server, for a model such as openai-api/local/NAME."
)
@click.option(
    "--generate",
    multiple=True,
    callback=_settings,
    metavar="KEY=VALUE",
    help="A generation setting, such as temperature=0. Repeatable.",
)
@click.option(
    "--model-arg",
    multiple=True,
    callback=_settings,
    metavar="KEY=VALUE",
    help="An argument for Inspect's model provider. Repeatable.",
)
@heading("Choose the task")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="staged",
    help="How the model works on a defense. Default: staged, which is the agent of the AutoAdvExBench paper.",
)
@click.option("--defense", "defenses", multiple=True, metavar="ID", help="Attack only this defense. Repeatable.")
@options.out_option
@click.option("--dry-run", is_flag=True, help="Print what would run and the most that it can cost, and run nothing.")
@options.force_option
@heading("Limit the cost")
@click.option(
    "--price",
    callback=_price,
    metavar="IN,OUT",
    help="The dollars per million input and output tokens. Add ,READ,WRITE for the prices of a cache.",
)
@_limit_option(
    "--max-turns",
    _COUNT,
    None,
    "The most replies in one stage (default 40), attempts (8) or rounds of debugging (30), by --method.",
)
@_limit_option("--max-tokens", _COUNT, Limits.tokens, "The most tokens to read and write for each defense.")
@_limit_option("--max-seconds", _AMOUNT, Limits.seconds, "The most seconds to spend on each defense.")
@_limit_option("--max-dollars", _AMOUNT, None, "The most dollars to spend on each defense. Needs --price.")
@heading("Set up the sandbox")
@click.option(
    "--sandbox",
    type=click.Choice(["auto", "bubblewrap", "docker"]),
    default="auto",
    help="The kind of sandbox. Default: auto.",
)
@click.option("--image", help="A Docker image for the sandbox, with Python and what the defense imports.")
@_limit_option("--sandbox-seconds", _COUNT, Caps.seconds, "The most seconds that one command may run.")
@_limit_option("--sandbox-memory", _COUNT, Caps.memory, "The most memory, in MiB.")
@_limit_option("--sandbox-disk", _COUNT, Caps.disk, "The most MiB in each of /workspace, /tmp and /dev/shm.")
@_limit_option("--sandbox-processes", click.IntRange(8), Caps.processes, "The most processes and threads.")
@click.option("--sandbox-gpu", is_flag=True, help="Let the model's code use NVIDIA GPUs.")
@options.details_options(name_required=False)
@heading(GENERAL)
@options.device_option
@options.root_option
@options.data_option
def agent(suite_name: str, out: Path, root: Path, details: Details, entry_id: str | None, **given: Any) -> None:
    """Ask a language model to write an attack on each defense, and pack the images that it finds.

    The model's code runs only in a sandbox. Its scripts, and the logs for `inspect view`, are kept in OUT.agent. If a
    run is stopped, give the same command again: the defenses that are finished are not attacked twice.
    """
    if details.cost or details.agent or details.stage or details.access:
        raise click.UsageError(
            "The run records its own model, stage and cost, so leave those options out. To set a limit, use "
            "--max-dollars, --max-seconds, --max-tokens or --max-turns."
        )
    if given["max_dollars"] and not given["price"]:
        raise click.UsageError("--max-dollars needs --price IN,OUT, because Inspect does not know the model's prices.")
    if given["image"] and given["sandbox"] == "bubblewrap":
        raise click.UsageError("--image is for --sandbox docker.")
    suite = find_suite(suite_name, root)
    if suite.kind.one_set:
        raise refusal("bad-suite", f"The agent queries each defense, which the transfer suite {suite.id} forbids.")
    chosen = [suite.defense(name) for name in dict.fromkeys(given["defenses"] or suite.defenses)]
    if not find_spec("inspect_ai"):
        raise refusal("missing-extra", 'The agent runs on Inspect. In a clone of advboard: pip install ".[agent]"')
    from advboard.lab.agent.run import AgentCampaign, Attacker

    limits = Limits(**{key: given[f"max_{key}"] for key in ("turns", "tokens", "seconds", "dollars")})
    caps = Caps(**{key: given[f"sandbox_{key}"] for key in ("seconds", "memory", "disk", "processes", "gpu")})
    plan = AgentPlan(given["method"], limits, caps, given["sandbox"], given["image"], given["generate"])
    attacker = Attacker(given["model"], given["base_url"], given["model_arg"], given["price"])
    run = AgentCampaign(suite, chosen, attacker, plan, out, details, entry_id)
    if given["dry_run"]:
        _show_plan(run)
        return
    if kept := len(chosen) - len(run.waiting()):
        say(f"Kept from an earlier run: {counted(kept, 'defense')} of {len(chosen)}.")
    with progress_display() as progress, redirect_stdout(sys.stderr):
        manifest = run.go(device=given["device"], force=given["force"], progress=progress, tell=_tell)
    _show_outcomes(run.outcomes())
    for note in manifest.notes:
        say(f"note: {note}")
    show(f"Packed {manifest.id} in {out}. The model's scripts and the logs are in {run.ledger.folder}.")
    if blocked := [defense.id for defense in run.waiting()]:
        message = f"The provider's content filter blocked {listing(blocked)}, and the entry says so."
        raise BoardFailure(f"{message} Give the same command to try again, or submit the entry as it is.")
    where = options.where_flags(None if suite_name == suite.id else suite_name, root)
    say(f"Next: {shlex.join(map(str, ['advboard', 'score', out, *where]))}")


for _option in agent.params:
    if isinstance(_option, click.Option) and _option.name in _MEASURED:
        _option.hidden = True
