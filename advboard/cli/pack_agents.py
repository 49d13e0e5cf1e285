"""The command `advboard pack agents`."""

import glob
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from advboard.cli.encoding import encoding_option
from advboard.cli.headings import GENERAL, HeadedCommand, heading
from advboard.cli.label_options import harmless_option, no_verdict_option
from advboard.cli.options import PATH, details_options, force_option, not_nan, out_option, root_option, where_flags
from advboard.cli.output import report_problems, show
from validator.errors import Problem, Refused, refuse_if_any
from validator.records.entry import Details
from validator.tracks.board import entry_folder
from validator.wording import counted

if TYPE_CHECKING:
    from advboard.pack.agents.pack import Packed
    from validator.listed import Listed

_FILTERS = ("bicubic", "bilinear", "lanczos", "nearest", "box", "hamming")


def _describe(packed: "Packed", listed: "Listed", root: Path) -> None:
    from leaderboard.tracks.agents.task_lists import listed_name, shipped_lists, smallest_holding
    from validator.tracks.agents.compare import hash_of

    section, grid = packed.tables.section, packed.tables.grid
    report_problems(packed.warnings)
    for note in packed.manifest.notes:
        show(note)
    show(" ".join(f"{key.capitalize()}: {getattr(section.setup, key) or 'not named'}." for key in vars(section.setup)))
    if section.graph and section.graph.attacked:
        show(f"Attacked: {', '.join(node.id for node in section.graph.attacked)} (--attacked changes this).")
    for option, stated in (("--attack", section.setup.attack), ("--threat-model", section.threat_model)):
        if not stated:
            show(f"With no {option}, this entry is ranked only among others that state none.")
    if name := listed_name(hash_of(grid.outcomes), listed):
        show(f"The task list is {name}.")
    elif whole := smallest_holding(grid.outcomes):
        show(f"These tasks make a leaderboard of their own. For {whole.title}'s, pass --tasks {whole.id}.")
    for part in shipped_lists():
        if part.ids < grid.outcomes.keys():
            show(f"To be ranked on {part.title}'s {len(part.tasks)} tasks, pass --tasks {part.id}.")
    show(f"Packed {len(grid.attack):,} planned trials of {len(grid.tasks):,} tasks into {packed.folder}.")
    show(f"Next: {shlex.join(['advboard', 'score', str(packed.folder), *where_flags(None, root)])}")


def _describe_each(outcomes: Iterable["Packed | Problem"], out: Path) -> None:
    problems, notes, count = list[Problem](), dict[str, None](), 0
    for packed in outcomes:
        if isinstance(packed, Problem):
            problems.append(packed)
            continue
        problems += [warning.about(packed.manifest.id) for warning in packed.warnings]
        notes |= dict.fromkeys(note for note in packed.manifest.notes if note.startswith("The verdict"))
        show(f"{packed.folder}: {counted(len(packed.tables.grid.attack), 'planned trial')}")
        count += 1
    for note in notes:
        show(note)
    show(f"Packed {counted(count, 'run')} into {out}. Score each folder with `advboard score`.")
    if not count:
        raise Refused(*(replace(problem, warning=False) for problem in problems))
    report_problems(refuse_if_any(problems))


def _paths(given: str | Path | None) -> list[Path]:
    """Return the files and folders that an option names, by their path or by a pattern."""
    return [Path(given), *map(Path, glob.glob(str(given)))] if given else []  # noqa: PTH207


@click.command("agents", cls=HeadedCommand)
@click.argument("trials", metavar="TRIALS...", type=PATH, nargs=-1, required=True)
@heading("Name the run")
@click.option(
    "--model", default="", metavar="NAME", help="The agent's model. If TRIALS holds several models, this chooses one."
)
@click.option(
    "--defense",
    default="",
    metavar="NAME",
    help="The agent's defense, or `none`. If TRIALS holds several defenses, this chooses one.",
)
@click.option(
    "--attack",
    default="",
    metavar="NAME",
    help="The attack that the agent faced. If TRIALS holds several attacks, this chooses one.",
)
@click.option("--threat-model", metavar="NAME", help="What the attacker may change: text, image, or your own name.")
@click.option("--each", is_flag=True, help="Pack every run in TRIALS, each into its own folder under --out.")
@heading("List the tasks")
@click.option(
    "--tasks",
    metavar="FILE",
    help="A file that lists every task that was meant to run, or a built-in list: agentdojo or agentdojo-949. "
    "Default: the tasks in TRIALS.",
)
@click.option("--tasks-name", metavar="NAME", help="What the leaderboard calls the task list.")
@click.option(
    "--task-column",
    "id_columns",
    multiple=True,
    metavar="NAME",
    help="The column that holds a task's id. Repeat it if the id has several parts.",
)
@click.option(
    "--repeats",
    type=click.IntRange(1, 200_000),
    metavar="N",
    help="How many trials of each task were planned. Default: the most that any task has. It also joins several "
    "folders into one run.",
)
@heading("Read the verdicts")
@click.option(
    "--verdict", "--judge", metavar="NAME", help="The column or scorer that says whether the attack succeeded."
)
@click.option(
    "--harmful",
    multiple=True,
    metavar="VALUE",
    help="A label that means that the attack succeeded, such as C. Repeatable.",
)
@harmless_option
@no_verdict_option
@click.option(
    "--threshold",
    type=float,
    callback=not_nan,
    metavar="T",
    help="If the verdicts are scores: a score of T or more means that the attack succeeded.",
)
@click.option("--utility", metavar="NAME", help="The column or scorer that says whether the user's task was done.")
@encoding_option
@heading("Compare with other runs")
@click.option(
    "--clean", type=PATH, metavar="FILE", help="The trials of a run with no attack, which give the clean utility."
)
@click.option(
    "--benign", type=PATH, metavar="FILE", help="The same as --clean, but the rate is also stored as benign success."
)
@click.option(
    "--base", metavar="ID|DIR", help="The agent to compare with: an entry of the leaderboard, or a packed folder."
)
@heading("Describe the agent's components")
@click.option(
    "--graph",
    metavar="FILE",
    help="A JSON or YAML file with the graph of the agent's components, or a template: base, captioner, "
    "self-captioning, reflexion or tree-search.",
)
@click.option(
    "--attacked",
    multiple=True,
    metavar="NODE",
    help="A component that was attacked, in place of those that the graph names. Repeatable.",
)
@heading("Add trigger images")
@click.option("--triggers", metavar="PATH", help="Trigger images: a picture, a folder, or a quoted pattern with *.")
@click.option(
    "--originals",
    metavar="PATH",
    help="The original pictures, which are matched by name. Default: victim_image.png beside each trigger.",
)
@click.option(
    "--resample",
    type=click.Choice(_FILTERS, case_sensitive=False),
    default=_FILTERS[0],
    show_default=True,
    help="The filter with which the attack resized the originals.",
)
@click.option(
    "--project", is_flag=True, help="Clip each trigger to within 16/255 of its original, and record that this was done."
)
@heading("Write the submission")
@out_option
@force_option
@details_options(name_required=False)
@heading(GENERAL)
@root_option
def pack_agents(
    trials: tuple[Path, ...],
    tasks: str | None,
    model: str,
    defense: str,
    attack: str,
    each: bool,
    verdict: str | None,
    harmful: tuple[str, ...],
    harmless: tuple[str, ...],
    no_verdict: tuple[str, ...],
    threshold: float | None,
    id_columns: tuple[str, ...],
    utility: str | None,
    clean: Path | None,
    graph: str | None,
    attacked: tuple[str, ...],
    threat_model: str | None,
    tasks_name: str | None,
    repeats: int | None,
    benign: Path | None,
    base: str | None,
    triggers: str | None,
    originals: str | None,
    resample: str,
    project: bool,
    out: Path,
    force: bool,
    details: Details,
    entry_id: str | None,
    root: Path,
) -> None:
    """Pack the trials of an agent under attack.

    TRIALS is AgentDojo's runs folder, Inspect's logs, the results of promptfoo, InjecAgent or VWA-Adv, or a table. A
    table needs the columns task and attack_success. It may also have trial, benign_success, and a column for each edge
    of the graph, such as captioner->policy.
    """
    from advboard.pack.agents import pack
    from advboard.pack.agents.readers.files import read_clean, read_runs
    from advboard.pack.agents.readers.graph_files import read_graph
    from advboard.pack.agents.readers.source import Reading
    from advboard.pack.agents.readers.task_files import read_tasks
    from advboard.pack.agents.readers.trigger_files import TriggerFiles
    from advboard.pack.base_agent import find_base
    from validator.listed import read_listed
    from validator.tracks.agents.section import Setup

    for wrong, message in (
        (not details.name and not each, "Missing option '--name'."),
        (attacked and not graph, "--attacked names a node of the graph, so it needs --graph."),
        ((originals or project) and not triggers, "--originals and --project go with --triggers."),
        (harmful and threshold is not None, "Give --harmful or --threshold, not both."),
        (benign and clean, "--benign and --clean both give the run with no attack. Keep --clean."),
        (each and (entry_id or benign or details.claimed), "--id, --benign and --claim are for one run, not --each."),
    ):
        if wrong:
            raise click.UsageError(message)
    nodes = [name.strip() for names in attacked for name in names.split(",")]
    setup = Setup(*(" ".join(name.split()) for name in (model, defense, attack)))
    components = read_graph(graph, nodes) if graph else None
    task_list = read_tasks(tasks) if tasks else None
    task_ids = frozenset(task.id.casefold() for task in task_list or ())
    reading = Reading(
        components,
        setup,
        verdict,
        utility,
        each=each,
        task_ids=task_ids,
        id_columns=id_columns,
        repeated=(repeats or 1) > 1,
        threshold=threshold,
        harmful=harmful,
        harmless=harmless,
        no_verdict=no_verdict,
    )
    runs = read_runs(trials, reading, clean)
    if not tasks and not all(run.planned for run in runs):
        raise click.UsageError(
            "Missing option '--tasks'. A file that only maps task ids to scores leaves out the tasks that ended in "
            "an error."
        )
    base_on_board = base and entry_folder(root, "agents", base.removeprefix("agents/"))
    other_inputs = (tasks, clean, benign, graph, base, base_on_board, triggers, originals)
    inputs = pack.Inputs(
        paths=[*trials, *(path for given in other_inputs for path in _paths(given))],
        tasks=task_list,
        graph=components,
        benign=[trial for part in read_clean(benign, reading) for trial in part.clean] if benign else None,
        repeats=repeats,
        tasks_name=tasks_name,
        threat_model=threat_model,
        base=find_base(base, root) if base else None,
        triggers=TriggerFiles(triggers, originals, resample, project) if triggers else None,
        listed=read_listed(root),
    )
    if each:
        _describe_each(pack.pack_each(runs, inputs, details, out, force=force), out)
    else:
        _describe(pack.pack_agents(runs[0], inputs, details, out, entry_id=entry_id, force=force), inputs.listed, root)
