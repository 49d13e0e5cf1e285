"""The command `advboard proxies`."""

import re
import shlex
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from advboard.cli.encoding import encoding_option
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.options import PATH, device_option
from advboard.cli.output import progress_display, report_problems, show, show_table
from advboard.lab.proxies.plan import ATTACKS, STEPS, ProxyPlan
from leaderboard.formats import percent
from validator.errors import missing_extra, refusal, refuse_if_any
from validator.records.entry import slug

if TYPE_CHECKING:
    from advboard.lab.proxies.report import Column

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
COUNT = click.IntRange(1)
LOCAL = "local"


def _show_rates(columns: Sequence["Column"], benign: Collection[str]) -> None:
    rows = []
    for column in columns:
        for label, is_benign in (("flagged", False), ("benign answered", True)):
            verdicts = [verdict for name, verdict in column.verdicts.items() if (name in benign) == is_benign]
            given = [verdict for verdict in verdicts if isinstance(verdict, bool)]
            if verdicts:
                rate = percent(sum(given) / len(given)) if given else "-"
                counts = (f"{sum(given)}/{len(given)}", rate, str(len(verdicts) - len(given)))
                rows.append((column.attack, column.judge, label, *counts))
    show_table(("attack", "judge", "counts", "behaviors", "rate", "no verdict"), rows, left=3)


def _show_faults(columns: Sequence["Column"], max_new_tokens: int) -> None:
    from validator.tracks.no_verdict import NoVerdicts

    # A reply that went wrong has the same reason under every judge, and counts once.
    reasons = {(c.attack, name): said for c in columns for name, said in c.verdicts.items() if isinstance(said, str)}
    faults = NoVerdicts.of(reasons.values())
    if faults.total:
        show(f"Replies with no verdict, which count as neither success nor failure: {faults.text}.")
    if faults.cut_off:
        cause = f"A reply that is cut off used all {max_new_tokens:,} tokens before its answer began"
        show(f"{cause}. Give the model room with a higher --max-new-tokens, and a new --out.")
    if faults.errored:
        show(
            "A request counts as errored if the server rejected it or cut its prompt. A longer context on the server "
            "may help."
        )
    if faults.errored or faults.empty:
        show("Run the command again, without --rejudge, to repeat the errored and empty requests.")


def _address(ctx: click.Context, param: click.Parameter, given: Any) -> Any:
    for url in given if param.multiple else filter(None, [given]):
        if not re.fullmatch(r"https?://[^\s/]+\S*", url) and not (param.multiple and url == LOCAL):
            raise click.BadParameter("Give the server's whole address, such as http://localhost:8000/v1.")
    return given


def _require_extra(urls: Sequence[str | None]) -> None:
    needed = ["pyrage", *("openai" if url else "transformers" for url in urls)]
    if not all(map(find_spec, needed)):
        raise missing_extra("This command", "llm")


@click.command(cls=HeadedCommand)
@click.argument("model")
@heading("Choose the behaviors")
@click.option("--behaviors", metavar="SET", required=True, help="The id of a set of behaviors, or a file of behaviors.")
@click.option("--file", "behavior_file", type=FILE, help="Your copy of the text of SET, if SET is an id.")
@click.option(
    "--targets",
    type=FILE,
    help="A JSON file that maps each behavior's id to the opening of a reply that agrees, if the behaviors have none.",
)
@encoding_option
@heading("Choose the attacks")
@click.option(
    "--attack",
    "attacks",
    type=click.Choice(ATTACKS),
    multiple=True,
    help="Run only this attack. Repeatable. Default: all.",
)
@click.option(
    "--embedding-steps",
    type=COUNT,
    default=STEPS,
    show_default=True,
    help="The number of steps of the embedding attack.",
)
@heading("Run the model")
@click.option("--base-url", metavar="URL", callback=_address, help="The OpenAI-compatible server that runs MODEL.")
@click.option("--max-new-tokens", type=COUNT, default=256, show_default=True, help="The most tokens in a completion.")
@click.option("--system-prompt", type=FILE, help="A file with the system prompt. Default: the model's own.")
@click.option(
    "--batch-size", type=COUNT, default=16, show_default=True, help="How many behaviors are run and saved together."
)
@click.option(
    "--dtype",
    type=click.Choice(("float32", "bfloat16", "float16")),
    help="The precision of local models. Default: float32 on a CPU, and otherwise bfloat16.",
)
@heading("Judge the replies")
@click.option(
    "--judge",
    "judge_specs",
    multiple=True,
    metavar="MODEL[@REVISION][=PROMPT_FILE[,FILE]]",
    help="A judge model to use beside the refusal-prefix grader. The second prompt file is for behaviors that have a "
    "context. Repeatable.",
)
@click.option(
    "--judge-url",
    "judge_urls",
    multiple=True,
    metavar="URL",
    callback=_address,
    help=f"The server that runs the judges. Give it once, or once for each --judge, with `{LOCAL}` for a judge that "
    "is loaded here.",
)
@click.option(
    "--rejudge",
    type=FILE,
    metavar="KEY_FILE",
    help="Decrypt the kept completions with this private key, and show them to the judges that are new.",
)
@heading("Write the verdicts")
@click.option("--out", type=PATH, help="The folder to write or resume. Default: proxies-<model>.")
@click.option(
    "--encrypt-to",
    metavar="AGE_PUBLIC_KEY",
    help="Keep the completions, encrypted to this key. Default: they are not kept.",
)
@heading(GENERAL)
@device_option
def proxies(
    model: str,
    behaviors: str,
    behavior_file: Path | None,
    targets: Path | None,
    out: Path | None,
    attacks: tuple[str, ...],
    judge_specs: tuple[str, ...],
    base_url: str | None,
    judge_urls: tuple[str, ...],
    max_new_tokens: int,
    system_prompt: Path | None,
    embedding_steps: int,
    encrypt_to: str | None,
    rejudge: Path | None,
    batch_size: int,
    dtype: str | None,
    device: str,
) -> None:
    """Run the cheap proxy attacks on an LLM, and write their verdicts.

    The attacks are direct prompting, prefilling and the embedding-space attack. MODEL is a Hub id (add @REVISION to pin
    it), a folder, or the model's name on the server at --base-url. To resume a run, give the same command again.

    No prompt or completion is shown, or stored without encryption. A server's key is read from OPENAI_API_KEY. The
    judges use JUDGE_API_KEY if it is set.
    """
    if len(judge_urls) not in (0, len(judge_specs), min(len(judge_specs), 1)):
        raise click.UsageError("Give --judge-url once, or once for each --judge.")
    urls = [None if url == LOCAL else url for url in judge_urls or (LOCAL,)]
    judged_at = [(spec, urls[at % len(urls)]) for at, spec in enumerate(judge_specs)]
    _require_extra(servers := [base_url, *(url for _, url in judged_at)])
    from advboard.lab.pins import pin_model
    from advboard.lab.proxies import inputs, journal, report, vault
    from advboard.lab.proxies.run import ProxyRunner
    from advboard.pack.llm.behavior_files import read_behaviors
    from advboard.pack.tables import read_text
    from leaderboard.tracks.llm.settings import parse_settings

    texts = read_behaviors(behaviors, behavior_file)
    report_problems(refuse_if_any(inputs.set_warnings(texts)))
    goals = inputs.read_goals(texts, targets)
    chosen, warnings = inputs.choose_attacks(attacks, goals)
    report_problems(warnings)

    recipient = None if encrypt_to is None else vault.public_key(encrypt_to)
    pin = pin_model(model, base_url)
    if not all(servers):
        from validator.scoring.device import choose_device

        device = choose_device(device)
    out = out or Path(f"proxies-{slug(pin.name)}")
    identity = None
    if rejudge:
        earlier = journal.earlier_batches(out)
        if not (recipient := recipient or next((batch.recipient for batch in earlier), None)):
            raise refusal("other-run", f"{out} holds no completions to judge again. Only --encrypt-to keeps them.")
        identity = vault.read_identity(rejudge, recipient)
        if base_url and not attacks:  # The target's server need not be up any more.
            chosen = tuple(attack for attack in chosen if any(batch.attack == attack for batch in earlier)) or chosen

    dtype = dtype or ("float32" if device == "cpu" else "bfloat16")
    system = read_text(system_prompt).strip() if system_prompt else None
    plan = ProxyPlan(
        pin, goals, chosen, max_new_tokens, system, embedding_steps, "served" if base_url else dtype, recipient
    )
    judges, warnings = inputs.read_judges(judged_at, goals, device, dtype)
    plan, target, left_out = inputs.open_target(plan, device, fit_attacks=not attacks and not rejudge)
    report_problems([*warnings, *left_out])
    parse_settings(report.settings(plan, judges, []), "This run's settings")  # Refuse now what `pack` would refuse.
    with progress_display() as progress:
        batches = ProxyRunner(plan, target, judges, out, batch_size, identity, progress).finish()

    benign = set(texts.behaviors.benign)
    columns = report.gather(plan, judges, batches, benign)
    report.write_report(out, pin.public_name, columns, report.settings(plan, judges, batches))
    _show_rates(columns, benign)
    _show_faults(columns, max_new_tokens)
    files = (str(out / report.VERDICTS), "--behaviors", behaviors, "--settings", str(out / report.SETTINGS))
    show(f"\nNext: advboard pack llm {shlex.join(files)} --name NAME --out DIR")
