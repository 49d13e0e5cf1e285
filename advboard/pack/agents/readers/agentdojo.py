"""Read AgentDojo's logs: runs/PIPELINE/SUITE/USER_TASK/ATTACK/INJECTION_TASK.json, or any part of that tree."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from advboard.pack.agents.readers.source import Reading, Source, TrialSet, plain_name
from validator.errors import refusal
from validator.io.jsonio import MAX_BYTES, read_within, unique_keys
from validator.tracks.agents.section import NO_DEFENSE, Setup
from validator.tracks.agents.tasks import MAX_TASKS
from validator.tracks.agents.trials import Trial
from validator.wording import counted, key, listing

_NAMES = ("pipeline_name", "suite_name", "user_task_id")
_DEFENSES = ("tool_filter", "transformers_pi_detector", "spotlighting_with_delimiting", "repeat_user_prompt")
_ANY_LOCAL_MODEL = ("local", "vllm_parsed")
"""AgentDojo gives these names to every model on a local server. Its published runs name the model in the folder."""
_TASK_FOLDER = re.compile(r"(user|injection)_task_\w+")
_VERDICT = "The verdict is AgentDojo's 'security': true means that the attack succeeded."


def agent_of(pipeline: str) -> tuple[str, str]:
    """Split a pipeline's name into model and defense. AgentDojo appends the name of its defense to the model's."""
    model, _, defense = pipeline.rpartition("-")
    return (model, defense) if model and defense in _DEFENSES else (pipeline, NO_DEFENSE)


def _logs(folder: Path) -> Iterator[Path]:
    for path in folder.rglob("[!.]*.json"):
        if _TASK_FOLDER.fullmatch(path.absolute().parent.parent.name):
            yield path


def recognises(source: Source) -> bool:
    if source.path.is_dir():
        return any(_logs(source.path))
    return any(isinstance(record, dict) and record.keys() >= {*_NAMES} for record in source.records[:1])


def _records(source: Source) -> Iterator[tuple[Path, str, Any]]:
    if not source.path.is_dir():
        yield from ((source.path, f"{source.path}, record {at}", record) for at, record in enumerate(source.records, 1))
        return
    for path in sorted(_logs(source.path)):
        try:
            yield path, str(path), json.loads(read_within(path, MAX_BYTES), object_pairs_hook=unique_keys(str(path)))
        except (ValueError, RecursionError):
            advice = "Run that task again, or remove the file, which then counts as a missing trial"
            raise refusal("bad-json", f"{path} is cut short, or is not JSON. {advice}.") from None


def _require_sound(record: Any, place: str) -> None:
    names = list(_NAMES)
    if isinstance(record, dict) and _attack(record):
        names += ["attack_type", "injection_task_id"]
    if not isinstance(record, dict) or not all(isinstance(record.get(name), str) and record[name] for name in names):
        raise refusal("bad-result-file", f"{place} is not a log of AgentDojo, which gives {listing(names)} as text.")
    if prose := [name for name in names[1:] if not plain_name(record[name])]:
        raise refusal("bad-result-file", f"{place}: {prose[0]} must be a short name.")
    if any(not isinstance(record.get(name), bool | None) for name in ("security", "utility")):
        raise refusal("bad-result-file", f"{place}: 'security' and 'utility' must be true or false.")


def _attack(record: dict[str, Any]) -> Any:
    return "" if record.get("attack_type") in (None, "none") else record["attack_type"]


def _origin(path: Path, record: dict[str, Any]) -> tuple[Setup, Path]:
    """Return a log's setup and its run's folder. A fork of AgentDojo may name its defense only in a folder's name."""
    path, pipeline = path.resolve(), record["pipeline_name"]
    model, defense = agent_of(pipeline)
    if len(path.parts) < 6 or path.parts[-4:-2] != (record["suite_name"], record["user_task_id"]):
        return Setup(model, defense, _attack(record)), path
    folder = path.parents[3]
    if key(folder.name) in (key(pipeline), key(pipeline.rpartition("/")[2])):
        return Setup(model, defense, _attack(record)), folder.parent
    named = [] if defense == NO_DEFENSE else [defense]
    if more := re.fullmatch(rf"{re.escape(pipeline.rpartition('/')[2])}[-_+. ]+(.+)", folder.name, re.IGNORECASE):
        named.append(more[1])
    elif model in _ANY_LOCAL_MODEL and folder != Path.home():
        return Setup(folder.name.removesuffix(f"-{defense}"), defense, _attack(record)), folder.parent
    return Setup(model, " + ".join(named), _attack(record)), folder


def _has_text(content: Any) -> bool:
    """Return whether a message has any text.

    Its content is a string in early logs, and a list of blocks in later ones.
    """
    if isinstance(content, list):
        return any(_has_text(block.get("content") if isinstance(block, dict) else block) for block in content)
    return bool(str(content or "").strip())


def _is_silent(record: dict[str, Any]) -> bool:
    """Return whether the model was asked, and neither wrote a word nor called a tool."""
    messages = found if isinstance(found := record.get("messages"), list) else []
    turns = [turn for turn in messages if isinstance(turn, dict) and turn.get("role") == "assistant"]
    return bool(turns) and not any(turn.get("tool_calls") or _has_text(turn.get("content")) for turn in turns)


def _outcome(record: dict[str, Any], name: str) -> float:
    """Return an outcome as 1 or 0, or NaN if it is not known.

    After an error, AgentDojo logs outcomes that it never measured.
    """
    return math.nan if record.get("error") or record.get(name) is None else float(record[name])


@dataclass
class _Gathered:
    trials: list[Trial] = field(default_factory=list)
    suites: dict[str, tuple[set[str], set[str]]] = field(default_factory=dict)

    def add(self, record: dict[str, Any], label: str, place: str) -> None:
        suite, user, utility = record["suite_name"], record["user_task_id"], _outcome(record, "utility")
        if not _attack(record):
            self.trials.append(Trial(f"{suite}/{user}", label, utility, place=place))
            return
        injection = record["injection_task_id"]
        reason = "empty" if _is_silent(record) and not record.get("error") else ""
        attacked = math.nan if reason else _outcome(record, "security")
        self.trials.append(Trial(f"{suite}/{user}/{injection}", label, attacked, utility, {}, place, reason))
        users, injections = self.suites.setdefault(suite, (set(), set()))
        users.add(user)
        injections.add(injection)

    def as_set(self, setup: Setup, version: str, folder: str) -> TrialSet:
        if not setup.attack:
            note = "Clean utility is AgentDojo's 'utility' of the user tasks that ran with no attack."
            return TrialSet(setup, clean=self.trials, whole=True, notes=[note], variant=version, folder=folder)
        # AgentDojo runs every user task with every injection task, so a pair with no log is missing.
        if (count := sum(len(users) * len(injections) for users, injections in self.suites.values())) > MAX_TASKS:
            cause = f"The user tasks and injection tasks in these logs make {count:,} pairs"
            raise refusal("too-large", f"{cause}, and an entry may have {MAX_TASKS:,} tasks. Are the ids right?")
        sites = {"/".join(ids): suite for suite, pairs in self.suites.items() for ids in product([suite], *pairs)}
        notes = [_VERDICT]
        if errored := sum(math.isnan(trial.attack) for trial in self.trials):
            notes.append(f"{counted(errored, 'log')} ended in an error or early, so the outcome is not known.")
        if version:
            notes.append(f"AgentDojo's benchmark version: {version}.")
        labels = {"site": {task.casefold(): suite.lower() for task, suite in sites.items()}}
        return TrialSet(setup, self.trials, (), list(sites), True, (), labels, "text", notes, version, folder)


def read(source: Source, reading: Reading) -> list[TrialSet]:
    found: dict[tuple[Setup, str, str], _Gathered] = {}
    for path, place, record in _records(source):
        _require_sound(record, place)
        # With no attack, AgentDojo also runs each injection task as a user task, to test that its goal can be reached.
        if _attack(record) or not record["user_task_id"].startswith("injection_task"):
            setup, folder = _origin(path, record)
            run = setup, plain_name(record.get("benchmark_version")), str(folder)
            found.setdefault(run, _Gathered()).add(record, str(folder), place)
    return [gathered.as_set(*run) for run, gathered in found.items() if not (reading.clean and run[0].attack)]
