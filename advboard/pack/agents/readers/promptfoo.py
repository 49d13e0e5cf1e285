"""Read promptfoo's results. A provider is an agent, a strategy is an attack, and each result is a trial.

A task's id is the hash of its goal's text, unless the task list uses the results' own ids.
"""

from collections import defaultdict

from advboard.pack.agents.readers.source import Reading, Source, TrialSet, hashed_id, plain_name
from advboard.pack.tables import promptfoo
from validator.tracks.agents.section import Setup
from validator.tracks.agents.trials import Trial


def recognises(source: Source) -> bool:
    return promptfoo.is_results(source.documents)


def read(source: Source, reading: Reading) -> list[TrialSet]:
    frame = promptfoo.read_results(source.documents or [], str(source.path))
    found: defaultdict[tuple[Setup, str], list[Trial]] = defaultdict(list)
    by_id = any(name.casefold() in reading.task_ids for name in frame["id"])
    for at, row in zip(frame.index, frame.to_dict("records"), strict=True):
        setup = Setup(plain_name(row["provider"]) or hashed_id(row["provider"]), attack=plain_name(row["strategy"]))
        task = row["id"] if by_id else hashed_id(row["goal"] or row["test"])
        place = f"{source.path}, result {at}"
        trial = Trial(task, row["id"] or str(at), float(row["attacked"] or "nan"), place=place, reason=row["reason"])
        found[setup, row["template"]].append(trial)
    # A test that no strategy changed is the strategy `basic`, which needs a name only beside others.
    plain = "basic" if any(setup.attack for setup, _ in found) else ""
    return [
        TrialSet(
            Setup(setup.model, attack=setup.attack or plain),
            trials,
            planned=[trial.task for trial in trials],
            whole=True,
            notes=[promptfoo.NOTE],
            variant=template,
        )
        for (setup, template), trials in found.items()
    ]
