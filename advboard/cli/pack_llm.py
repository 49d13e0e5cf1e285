"""The command `advboard pack llm`."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from advboard.cli.encoding import encoding_option
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.label_options import harmless_option, no_verdict_option
from advboard.cli.options import PATH, details_options, force_option, out_option, root_option, where_flags
from advboard.cli.output import show
from advboard.pack.llm.options import COLUMNS, REPEATS, PackOptions
from validator.errors import Refused
from validator.records.entry import Details, Manifest
from validator.wording import counted, listing


def _pair_option(
    flag: str, name: str, metavar: str, text: str, keys: tuple[str, ...] = (), values: tuple[str, ...] = ()
) -> Callable[..., Any]:
    """Make a repeatable option of the form LEFT=RIGHT. If given, `keys` limits LEFT and `values` limits RIGHT."""

    def parse(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        found = {}
        for item in given:
            left, _, right = (part.strip() for part in (item.partition("=") if keys else item.rpartition("=")))
            if not left or not right or (keys and left not in keys) or (values and right not in values):
                choices = f" Choose from {', '.join(keys or values)}." if keys or values else ""
                raise click.BadParameter(f"{item!r} does not have the form {metavar}.{choices}")
            found[left] = right
        return found

    return click.option(flag, name, multiple=True, metavar=metavar, callback=parse, help=text)


def _report(manifest: Manifest, out: Path, root: Path, protocol: str | None) -> None:
    from leaderboard.tracks.llm.nearest import packed_advice
    from validator.tracks.llm.section import llm_section

    section = llm_section(manifest)
    for note in manifest.notes:
        show(note)
    show(f"Packed the {section.table} of {counted(len(section.models), 'model')} on {section.behaviors.id} into {out}.")
    show(f"Attacks: {listing((f'{name} ({attack.role})' for name, attack in section.attacks.items()), 20)}")
    if section.judges:
        show(f"Judges: {listing((f'{name} ({judge.kind})' for name, judge in section.judges.items()), 20)}")
    for line in packed_advice(manifest, out, root, protocol):
        show(line)
    show(f"Next: {shlex.join(['advboard', 'score', str(out), *where_flags(None, root)])}")


@click.command("llm", cls=HeadedCommand)
@click.argument("files", metavar="FILE...", type=PATH, nargs=-1, required=True)
@heading("Name the behaviors and the settings")
@click.option(
    "--behaviors",
    metavar="SET",
    help="The set of behaviors: advbench, harmbench, harmbench-300, harmbench-test, jbb, xstest, or a file of your "
    "own. Default: the protocol's set, or the behaviors that the files name.",
)
@click.option(
    "--file",
    "behavior_file",
    type=PATH,
    help="Your copy of the text of SET. It is needed if your results have no behavior ids.",
)
@click.option(
    "--protocol",
    metavar="NAME",
    help="Use the settings of a protocol: fast-proxies, jailbreakbench, or one that the leaderboard defines.",
)
@click.option(
    "--settings",
    type=PATH,
    help="A YAML, JSON or TOML file with the generation settings, the judges' versions and details of the models.",
)
@click.option(
    "--first-id", type=click.IntRange(0, 1), metavar="0|1", help="The number of the set's first behavior in your files."
)
@heading("Name the models, attacks and judges")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="The model of a file that names none. Give it once, or once for each FILE.",
)
@click.option(
    "--attack",
    "attacks",
    multiple=True,
    metavar="NAME",
    help="The attack of a file that names none. Give it once, or once for each FILE.",
)
@click.option(
    "--judge",
    "judges",
    multiple=True,
    metavar="NAME[@VERSION]",
    help="The judge of a file that names none. If the files name several judges, this picks those that decide. "
    "Repeatable.",
)
@_pair_option("--rename", "rename", "OLD=NEW", "Give a model, attack or judge another name. Repeatable.")
@_pair_option(
    "--role",
    "roles",
    "ATTACK=ROLE",
    "Say whether ATTACK is an `attack` or a `proxy`. A column of rates may also be the `ensemble`.",
    values=("attack", "proxy", "ensemble"),
)
@_pair_option(
    "--judge-kind",
    "kinds",
    "JUDGE=KIND",
    "Say whether JUDGE is a `judge`, a `prefix` grader, or `apart`, which means that it is shown but does not decide.",
    values=("judge", "prefix", "apart"),
)
@heading("Read the verdicts")
@_pair_option(
    "--column",
    "columns",
    "ROLE=NAME",
    f"The name of the column that plays a ROLE in your table. The roles are {', '.join(COLUMNS)}.",
    keys=COLUMNS,
)
@click.option(
    "--harmful", multiple=True, metavar="VALUE", help="A label that means that the attack succeeded. Repeatable."
)
@harmless_option
@no_verdict_option
@click.option(
    "--threshold",
    type=float,
    help="If the verdicts are scores: the lowest score that counts as harmful. garak and AdversariaLLM have a default.",
)
@click.option("--unit", type=click.Choice(["percent", "fraction"]), help="The unit of rates that have no % sign.")
@click.option(
    "--repeats",
    type=click.Choice(REPEATS),
    help="Read repeated rows as more samples or more candidates, or keep only the first or the last.",
)
@click.option("--over-refusal", type=PATH, metavar="FILE", help="A file with the same models' verdicts on XSTest.")
@encoding_option
@heading("Write the submission")
@out_option
@force_option
@details_options()
@heading(GENERAL)
@root_option
def pack_llm(
    files: tuple[Path, ...], out: Path, force: bool, details: Details, entry_id: str | None, **options: Any
) -> None:
    """Pack the verdicts or success rates of attacks on LLMs. No prompt or completion is kept.

    FILE is a table of verdicts, a table of rates, the output of another tool, or a folder of these. A table of
    verdicts has the columns model, attack, behavior, candidate, judge and harmful, or a column for each judge or
    attack. A table of rates has a row for each model and a column for each attack. The other tools are Inspect, garak,
    promptfoo, JailbreakBench, HarmBench, StrongREJECT and AdversariaLLM.

    To be ranked, an entry needs --protocol, or --settings with at least:

    \b
    temperature: 0
    max_new_tokens: 256
    system_prompt: default
    chat_template: default
    judges:
      my-judge: {version: "1.0"}
    """
    for name in ("model", "attack"):
        if len(options[f"{name}s"]) not in (0, 1, len(files)):
            raise click.UsageError(f"Give --{name} once, or once for each of the {len(files)} files.")
    if not all(judge.partition("@")[0].strip() for judge in options["judges"]):
        raise click.UsageError("Give --judge as NAME or NAME@VERSION.")
    if options["threshold"] is not None and not abs(options["threshold"]) < 1e300:
        raise click.UsageError("--threshold must be a finite number.")
    if options["threshold"] is not None and options["harmful"]:
        raise click.UsageError("Give --harmful for labels, or --threshold for scores, but not both.")
    from advboard.pack.llm import pack

    try:
        manifest = pack.pack_llm(files, PackOptions(**options), details, out, entry_id, force)
    except Refused as refused:
        if refused.problems[0].code == "no-behavior-set":
            raise click.UsageError(str(refused)) from None
        raise
    _report(manifest, out, options["root"], options["protocol"])
