"""Write the runs that were read as agent submissions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from advboard.pack.agents import plan
from advboard.pack.agents.readers.source import TrialSet, stored_id, stored_name
from advboard.pack.agents.readers.trigger_files import TriggerFiles, pack_triggers
from leaderboard.tracks.agents.task_lists import is_taken, listed_name, shipped_list
from validator.errors import Problem, Refused, refusal, refuse_if_any
from validator.io.files import sha256_bytes
from validator.io.outputs import require_outside, staged_folder
from validator.io.public_names import is_stand_in
from validator.listed import Listed
from validator.records.entry import MANIFEST, Details, Manifest, describe_files, slug
from validator.tracks.agents import store
from validator.tracks.agents.check import Tables, read_tables, table_warnings
from validator.tracks.agents.clean import clean_outcomes
from validator.tracks.agents.compare import hash_of
from validator.tracks.agents.graph import Graph
from validator.tracks.agents.names import MAX_NAME
from validator.tracks.agents.section import AgentManifest, AgentSection, BaseName, TriggerPair
from validator.tracks.agents.tasks import Task, list_hash, require_sound
from validator.tracks.agents.trials import Trial, trial_problems
from validator.tracks.output import ENTRY_OUTPUT

_LONGEST_ID = 80


@dataclass(frozen=True)
class Base:
    """The base agent that an entry is compared with: its entry's id and name, and its outcomes on each task."""

    id: str
    name: str
    section: AgentSection
    outcomes: Mapping[str, str]


@dataclass(frozen=True)
class Packed:
    folder: Path
    manifest: Manifest
    tables: Tables
    warnings: list[Problem]


@dataclass(frozen=True)
class Inputs:
    """Everything that goes into an agent entry besides its trials.

    `paths` are the files that were read, and `repeats` is the planned number of trials of each task. `benign` holds the
    trials of a run with no attack, which give benign success as well as clean utility.
    """

    paths: Sequence[Path]
    tasks: Sequence[Task] | None = None
    graph: Graph | None = None
    benign: Sequence[Trial] | None = None
    repeats: int | None = None
    tasks_name: str | None = None
    threat_model: str | None = None
    base: Base | None = None
    triggers: TriggerFiles | None = None
    listed: Listed = field(default_factory=Listed)


def _stored_outcomes(outcomes: Mapping[str, str]) -> dict[str, str]:
    return {stored_id(task): letters for task, letters in outcomes.items()}


def _write_tables(run: TrialSet, inputs: Inputs, folder: Path) -> tuple[list[Task], list[str]]:
    """Write the task list and the trials into `folder`. Return the task list, and notes on what was changed."""
    tasks, run = (list(inputs.tasks), plan.within(inputs.tasks, run)) if inputs.tasks else plan.own_tasks(run)
    tasks, added = plan.with_vwa_repeats(tasks, [*run.trials, *(inputs.benign or ())])
    trials, benign = plan.respelled(tasks, run.trials), plan.respelled(tasks, inputs.benign or ())
    tasks, uneven = plan.with_counts(tasks, trials, inputs.repeats)
    refuse_if_any(trial_problems(tasks, trials))
    if inputs.benign is not None:
        refuse_if_any(trial_problems(tasks, benign))
        trials = plan.respelled(tasks, plan.with_benign(trials, benign))
        refuse_if_any(trial_problems(tasks, trials))
    tasks, dropped = plan.with_labels(tasks, run.labels)
    require_sound(tasks, "The task list")
    ids = {task.id: stored_id(task.id) for task in tasks}
    stored = sorted((replace(task, id=ids[task.id]) for task in tasks), key=lambda task: task.id.casefold())
    trials = plan.respelled(stored, [replace(trial, task=ids[trial.task]) for trial in trials])
    store.write_trials(folder, stored, trials, run.edges)
    notes = [*run.notes, *added, *uneven, *dropped]
    if unattacked := benign or run.clean:
        if clean := clean_outcomes([task.id for task in tasks], unattacked, narrow=run.whole):
            store.write_outcomes(folder / store.CLEAN, _stored_outcomes(clean))
        else:
            notes.append(
                "There is no clean utility, because no task on the list has a finished trial without an attack."
            )
    return stored, list(dict.fromkeys(notes))


def _section(run: TrialSet, inputs: Inputs, tasks: Sequence[Task], triggers: list[TriggerPair]) -> AgentSection:
    stated = " ".join(stored_name(inputs.threat_model or "").lower().split()).removesuffix(" access")
    shipped = shipped_list(list_hash({task.id: task.trials for task in tasks}))
    usual = shipped.threat_model if shipped and run.setup.attack else run.threat_model
    section = AgentSection(
        tasks_name=stored_name(inputs.tasks_name or "") or None,
        threat_model=stated or ("image" if triggers else usual) or None,
        model=run.setup.model or None,
        defense=run.setup.defense or None,
        attack=run.setup.attack or None,
        benign_is_clean=inputs.benign is not None,
        graph=inputs.graph,
        triggers=tuple(triggers),
    )
    if not (base := inputs.base):
        return section
    return section.replace(
        base=BaseName(id=base.id, name=stored_name(base.name), apart=base.section.setting != section.setting)
    )


def _warnings(tables: Tables, listed: Listed) -> Iterator[Problem]:
    section, name = tables.section, tables.section.tasks_name
    if name and is_taken(name, listed) and not listed_name(hash_of(tables.grid.outcomes), listed):
        message = (
            f"The name {name!r} is reserved for a task list that the leaderboard vouches for. These tasks will be "
            "shown as your team's own."
        )
        yield Problem("reserved-name", message, warning=True)
    for option, value in asdict(section.setup).items():
        if is_stand_in(value):
            cause = f"A path, address or command line is never published, so the {option} is stored as {value}"
            yield Problem("private-name", f"{cause}. To name it, pass --{option} NAME.", warning=True)
    if section.base and section.base.apart:
        cause = f"The base agent {section.base.id!r} states another attack or threat model, so no change is shown"
        yield Problem(
            "other-attack", f"{cause}. If both faced the same attack, pass the same --attack and --threat-model.", True
        )


def pack_agents(
    run: TrialSet, inputs: Inputs, details: Details, out: Path, *, entry_id: str | None = None, force: bool = False
) -> Packed:
    """Write one run as a submission in `out`. If anything is refused, nothing is written."""
    with staged_folder(out, ENTRY_OUTPUT, force=force) as folder:
        require_outside(inputs.paths, out)
        tasks, notes = _write_tables(run, inputs, folder)
        if inputs.base:
            store.write_outcomes(folder / store.BASE, _stored_outcomes(inputs.base.outcomes))
        triggers, changes = pack_triggers(inputs.triggers, folder) if inputs.triggers else ([], [])
        section, files = _section(run, inputs, tasks, triggers), describe_files(folder)
        manifest = AgentManifest.of(details, entry_id, files=files, agents=section, notes=(*notes, *changes))
        manifest.write(folder / MANIFEST)
        tables = read_tables(manifest, folder)
        return Packed(out, manifest, tables, [*table_warnings(tables), *_warnings(tables, inputs.listed)])


def _coverage(run: TrialSet, tasks: Sequence[Task]) -> float:
    return len({trial.task.casefold() for trial in run.trials} & {task.id.casefold() for task in tasks}) / len(tasks)


def pack_each(
    runs: Sequence[TrialSet], inputs: Inputs, details: Details, out: Path, *, force: bool = False
) -> Iterator[Packed | Problem]:
    """Write a submission in `out` for each run, named after its agent and attack.

    Yield a problem for each that fails.
    """
    names = [", ".join(filter(None, [run.setup.agent, run.setup.attack])) for run in runs]
    if not all(names):
        raise refusal("which-run", "--each needs files that name each run's model or attack.")
    names = [f"{details.name}: {name}" if details.name else name for name in names]
    slugs = list(map(slug, names))
    for run, name, entry_id in zip(runs, names, slugs, strict=True):
        if len(entry_id) >= _LONGEST_ID - 1 or slugs.count(entry_id) > 1:
            entry_id = f"{entry_id[: _LONGEST_ID - 9]}-{sha256_bytes(name.encode())[:8]}"
        if inputs.tasks and (share := _coverage(run, inputs.tasks)) < 0.5:
            yield Problem("few-tasks", f"{name} is left out: it has trials for {share:.0%} of the tasks.", warning=True)
            continue
        try:
            named = details.replace(name=name[:MAX_NAME])
            yield pack_agents(run, inputs, named, out / entry_id, entry_id=entry_id, force=force)
        except Refused as refused:
            yield from (problem.about(name) for problem in refused.problems)
