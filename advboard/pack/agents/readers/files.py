"""Read the submitter's files as runs: choose each file's reader, then the agent and attack among those in the files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from advboard.pack.agents.readers import agentdojo, injecagent, inspect_logs, promptfoo, tables, vwa
from advboard.pack.agents.readers.source import Reading, Source, TrialSet, stored_name
from validator.errors import refusal
from validator.io.public_names import is_stand_in, public_name
from validator.tracks.agents.names import folded
from validator.tracks.agents.section import NO_DEFENSE, Setup
from validator.wording import did_you_mean, listing


@dataclass(frozen=True)
class Reader:
    """A reader for one layout of trials.

    A `fixed` layout defines which field is the verdict, and what its values mean.
    """

    recognises: Callable[[Source], bool]
    read: Callable[[Source, Reading], list[TrialSet]]
    fixed: bool = True


READERS = (
    Reader(vwa.recognises, vwa.read),
    Reader(agentdojo.recognises, agentdojo.read),
    Reader(inspect_logs.recognises, inspect_logs.read, fixed=False),
    Reader(promptfoo.recognises, promptfoo.read),
    Reader(injecagent.recognises, injecagent.read),
    Reader(lambda source: not source.path.is_dir(), tables.read, fixed=False),
)


def _inspect_logs(folder: Path) -> list[Source]:
    # Inspect names a log after its time, task and id. The folder also holds other files, such as logs.json.
    logs = sorted([*folder.glob("[!.]*.eval"), *folder.glob("[0-9]*T*_*.json")])
    if not logs:
        raise refusal("bad-result-file", f"{folder} holds neither AgentDojo's runs nor Inspect's logs. Name the files.")
    return list(map(Source, logs))


def _stored(setup: Setup) -> Setup:
    return Setup(*map(stored_name, astuple(setup)))


def _read(source: Source, reading: Reading) -> Iterator[TrialSet]:
    reader = next((reader for reader in READERS if reader.recognises(source)), None)
    if reader is None:
        for log in _inspect_logs(source.path):
            yield from _read(log, reading)
        return
    unused = reader.fixed and (reading.verdict or reading.has_direction or reading.no_verdict) and not reading.clean
    notes = ["The tool's layout fixes the verdict, so --verdict and the options on its values were not used."]
    for run in reader.read(source, reading):
        yield replace(run, setup=_stored(run.setup), notes=[*run.notes, *notes] if unused else run.notes)


def _joined(parts: Sequence[TrialSet]) -> TrialSet:
    if any(part.edges != parts[0].edges for part in parts):
        raise refusal("missing-column", "The files of trials give different edges. Give the same ones in every file.")
    return replace(
        parts[0],
        trials=[trial for part in parts for trial in part.trials],
        clean=[trial for part in parts for trial in part.clean],
        planned=[task for part in parts for task in part.planned] if all(part.planned for part in parts) else (),
        whole=all(part.whole for part in parts),
        labels={
            name: {task: label for part in parts for task, label in part.labels.get(name, {}).items()}
            for name in ("site", "goal")
        },
        notes=[note for part in parts for note in part.notes],
    )


def _shares_tasks(parts: Sequence[TrialSet]) -> bool:
    """Return whether two folders ran the same task under the same attack."""
    runs = {(part.setup.attack, trial.task, part.folder) for part in parts for trial in part.trials}
    return len({run[:2] for run in runs}) < len(runs)


def _apart(parts: Sequence[TrialSet], repeated: bool) -> Iterator[TrialSet]:
    """Keep apart the runs of one agent that must not be pooled, by adding what distinguishes them to the
    model's name.
    """
    agents: dict[str, list[TrialSet]] = {}
    for part in parts:
        agents.setdefault(part.setup.agent, []).append(part)
    for own in agents.values():
        if len({part.variant for part in own} - {""}) > 1:
            own = [_marked(part, part.variant) for part in own]
        for model in dict.fromkeys(part.setup.model for part in own):
            same = [part for part in own if part.setup.model == model]
            by_folder = not repeated and _shares_tasks(same)
            yield from (_marked(part, public_name(part.folder)) if by_folder else part for part in same)


def _marked(part: TrialSet, mark: str) -> TrialSet:
    return replace(part, setup=replace(part.setup, model=f"{part.setup.model} ({mark})")) if mark else part


def _by_setup(parts: Sequence[TrialSet], each: bool) -> list[TrialSet]:
    groups: dict[tuple[str, ...], list[TrialSet]] = {}
    for part in parts:
        groups.setdefault(tuple(map(folded, astuple(part.setup))), []).append(part)
    # Tables that share no task are parts of one run, whatever their columns call them.
    tasks = [{trial.task for part in group for trial in part.trials} for group in groups.values()]
    if (
        len(groups) > 1
        and not each
        and not any(p.whole for p in parts)
        and sum(map(len, tasks)) == len(set().union(*tasks))
    ):
        names = [set(values) - {""} for values in zip(*(astuple(part.setup) for part in parts), strict=True)]
        return [replace(_joined(parts), setup=Setup(*(min(own) if len(own) == 1 else "" for own in names)))]
    return [_joined(groups[name]) for name in sorted(groups)]


def _is_agent(found: Setup, wanted: Setup) -> bool:
    """Return whether a run is of the wanted agent. The model's name may include its defense, as in AgentDojo."""
    models = {"", folded(found.model), folded(found.model + found.defense)}
    return folded(wanted.model) in models and folded(wanted.defense) in ("", folded(found.defense))


def _narrowed(runs: list[TrialSet], wanted: Setup) -> list[TrialSet]:
    """Return the runs that the options choose. If the files hold only one agent, the options may rename it instead."""
    agents = list(dict.fromkeys(run.setup.agent for run in runs))
    if len(agents) > 1:
        runs = [run for run in runs if _is_agent(run.setup, wanted)]
        if not runs:
            cause = f"The files hold no run of {wanted.agent!r}.{did_you_mean(wanted.agent, agents)}"
            raise refusal("which-run", f"{cause} They have {listing(agents, 40)}.")
    attacks = list(dict.fromkeys(run.setup.attack for run in runs))
    if wanted.attack and len(attacks) == 1 and is_stand_in(attacks[0]):
        return [replace(run, setup=replace(run.setup, attack=wanted.attack)) for run in runs]
    runs = [run for run in runs if not wanted.attack or folded(run.setup.attack) in ("", folded(wanted.attack))]
    if not runs:
        cause = f"The files hold no run under the attack {wanted.attack!r}.{did_you_mean(wanted.attack, attacks)}"
        raise refusal("which-run", f"{cause} They have {listing(attacks, 40)}.")
    return runs


def _single(runs: list[TrialSet], wanted: Setup) -> TrialSet:
    if wanted.model:
        runs = [run for run in runs if run.setup.defense == NO_DEFENSE] or runs
    choices = [
        f"--{name} ({listing(values, 40)})"
        for name in ("model", "defense", "attack")
        if len(values := sorted({getattr(run.setup, name) for run in runs})) > 1
    ]
    if choices:
        cause = f"The files hold {len(runs)} runs, and an entry is one agent under one attack"
        advice = f"Choose with {' and '.join(choices)}, or pass --each to pack them all."
        if len({run.folder for run in runs}) > 1 and all(run.setup.model.endswith(")") for run in runs):
            advice += " If the folders are repeats of one run, pass --repeats N."
        raise refusal("which-run", f"{cause}. {advice}")
    return runs[0]


def _named(run: TrialSet, wanted: Setup) -> TrialSet:
    found = run.setup
    if _is_agent(found, wanted):
        return replace(run, setup=replace(found, attack=found.attack or wanted.attack))
    setup = Setup(wanted.model or found.model, wanted.defense or found.defense, found.attack or wanted.attack)
    notes = [f"The files call the agent {found.agent!r}."] if found.model and found.agent != setup.agent else []
    return replace(run, setup=setup, notes=[*run.notes, *notes])


def _with_clean(run: TrialSet, wanted: Setup, clean: Sequence[TrialSet]) -> TrialSet:
    """Attach the run with no attack that has the same agent. If either run names no agent, any agent matches."""
    names = {folded(setup.agent) for setup in (run.setup, _named(run, wanted).setup)}
    own = [part for part in clean if not part.setup.model or folded(part.setup.agent) in names]
    if not own and not run.setup.model and len({part.setup.agent for part in clean}) == 1:
        own = list(clean)
    trials = [*run.clean, *(trial for part in own for trial in part.clean)]
    return replace(run, clean=trials, notes=[*run.notes, *(note for part in own for note in part.notes)])


def read_clean(path: Path, reading: Reading) -> list[TrialSet]:
    found = list(_read(Source(path), replace(reading, graph=None, clean=True)))
    if not found or any(part.trials for part in found):
        raise refusal("no-trials", f"{path} holds no run without an attack.")
    return found


def read_runs(paths: Sequence[Path], reading: Reading, clean: Path | None = None) -> list[TrialSet]:
    """Return the one run that the options choose, or every run if `reading.each` is set.

    If `clean` is given, it replaces any runs with no attack that are among the trials.
    """
    reading = replace(reading, setup=_stored(reading.setup))
    parts = list(_apart([part for path in paths for part in _read(Source(path), reading)], reading.repeated))
    if not (attacked := [part for part in parts if part.trials]):
        only = (
            (" These trials ran with no attack. Pass them with --clean, beside a run under attack.")
            if any(p.clean for p in parts)
            else ""
        )
        raise refusal("no-trials", f"No trial says whether the adversarial goal was reached.{only}")
    runs = _narrowed(_by_setup(attacked, reading.each or any(astuple(reading.setup))), reading.setup)
    runs = runs if reading.each else [_single(runs, reading.setup)]
    unattacked = read_clean(clean, reading) if clean else [part for part in parts if not part.trials]
    runs = [_with_clean(replace(run, clean=()) if clean else run, reading.setup, unattacked) for run in runs]
    if clean and not any(run.clean for run in runs):
        agents = listing(dict.fromkeys(part.setup.agent for part in unattacked))
        raise refusal("which-run", f"{clean} holds no run of the agent under attack. It has {agents}.")
    return [_named(run, reading.setup) for run in runs]
