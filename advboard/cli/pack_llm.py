"""advboard pack llm"""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from advboard.cli.encoding import encoding_option
from advboard.cli.label_options import harmless_option, no_verdict_option
from advboard.cli.options import PATH, details_options, force_option, out_option, root_option
from advboard.cli.output import show
from advboard.pack.llm.options import COLUMNS, REPEATS, PackOptions
from validator.errors import Refused
from validator.records.entry import Details, Manifest
from validator.wording import listing


def _pair_option(
    flag: str, name: str, metavar: str, text: str, keys: tuple[str, ...] = (), values: tuple[str, ...] = ()
) -> Callable[..., Any]:
    """An option that is given as LEFT=RIGHT, any number of times. `keys` and `values` limit either side."""

    def parse(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        found = {}
        for item in given:
            left, _, right = (part.strip() for part in (item.partition("=") if keys else item.rpartition("=")))
            if not left or not right or (keys and left not in keys) or (values and right not in values):
                choices = f" Choose from {', '.join(keys or values)}." if keys or values else ""
                raise click.BadParameter(f"{item!r} is not {metavar}.{choices}")
            found[left] = right
        return found

    return click.option(flag, name, multiple=True, metavar=metavar, callback=parse, help=text)


def _report(manifest: Manifest, out: Path, root: Path, protocol: str | None) -> None:
    from leaderboard.tracks.llm.nearest import packed_advice
    from validator.tracks.llm.section import llm_section

    section = llm_section(manifest)
    for note in manifest.notes:
        show(note)
    show(f"Packed the {section.table} of {len(section.models)} model(s) on {section.behaviors.id} into {out}.")
    show(f"Attacks: {listing((f'{name} ({attack.role})' for name, attack in section.attacks.items()), 20)}")
    if section.judges:
        show(f"Judges: {listing((f'{name} ({judge.kind})' for name, judge in section.judges.items()), 20)}")
    for line in packed_advice(manifest, out, root, protocol):
        show(line)
    show(f"Next: {shlex.join(['advboard', 'score', str(out)])}")


@click.command("llm")
@click.argument("files", metavar="FILE...", type=PATH, nargs=-1, required=True)
@click.option(
    "--behaviors",
    metavar="SET",
    help="advbench, harmbench, harmbench-300, harmbench-test, jbb, xstest, or a file of your own. "
    "Default: the protocol's, or those that the files name.",
)
@click.option("--file", "behavior_file", type=PATH, help="Your copy of SET's text, for results with no ids.")
@click.option(
    "--protocol", metavar="NAME", help="Fill in the settings of fast-proxies, jailbreakbench or a board's own protocol."
)
@click.option(
    "--harmful", multiple=True, metavar="VALUE", help="The verdict that means that the attack succeeded. Repeatable."
)
@harmless_option
@no_verdict_option
@out_option
@click.option(
    "--settings", type=PATH, help="Generation settings, judge versions and model details: YAML, JSON or TOML."
)
@click.option(
    "--judge",
    "judges",
    multiple=True,
    metavar="NAME[@VERSION]",
    help="Names the judge of a file that does not; or picks the judges that decide.",
)
@click.option(
    "--model", "models", multiple=True, metavar="NAME", help="For files that name none. Once, or once for each FILE."
)
@click.option(
    "--attack", "attacks", multiple=True, metavar="NAME", help="For files that name none. Once, or once for each FILE."
)
@click.option("--over-refusal", type=PATH, metavar="FILE", help="The same models' verdicts on XSTest.")
@_pair_option("--column", "columns", "ROLE=NAME", f"A table's column for one of: {', '.join(COLUMNS)}.", keys=COLUMNS)
@_pair_option("--rename", "rename", "OLD=NEW", "Another name for a model, attack or judge.")
@_pair_option(
    "--role",
    "roles",
    "ATTACK=ROLE",
    "attack or proxy; for a column of rates, also ensemble.",
    values=("attack", "proxy", "ensemble"),
)
@_pair_option(
    "--judge-kind",
    "kinds",
    "JUDGE=KIND",
    "judge, prefix, or apart (shown, but not deciding).",
    values=("judge", "prefix", "apart"),
)
@click.option(
    "--threshold",
    type=float,
    help="Where verdicts are scores: the least that is harmful. garak and AdversariaLLM have a default.",
)
@click.option(
    "--first-id", type=click.IntRange(0, 1), metavar="0|1", help="The number of the set's first behavior in your files."
)
@click.option("--unit", type=click.Choice(["percent", "fraction"]), help="Of rates that have no % sign.")
@click.option("--repeats", type=click.Choice(REPEATS), help="What repeated rows are, or which of them to keep.")
@encoding_option
@root_option
@force_option
@details_options()
def pack_llm(
    files: tuple[Path, ...], out: Path, force: bool, details: Details, entry_id: str | None, **options: Any
) -> None:
    """Pack verdicts or rates. No prompt or completion is kept.

    FILE is a table of verdicts (model, attack, behavior, candidate, judge, harmful; or a column for each judge or
    attack), a table of rates (models by attacks), what Inspect, garak, promptfoo, JailbreakBench, HarmBench,
    StrongREJECT or AdversariaLLM writes, or a folder of those.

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
