"""Reading what a run needs from the user's files: behaviors with their targets, and judges."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from advboard.lab.pins import Pin, pin_model
from advboard.lab.proxies.judges import PREFIX_GRADER, Judge, Prompts
from advboard.lab.proxies.plan import ATTACKS, Goal, ProxyPlan, TargetModel
from advboard.pack.llm.behavior_files import BehaviorTexts
from advboard.pack.tables import read_text
from validator.errors import Problem, Refused, refusal
from validator.io.jsonio import read_json
from validator.wording import counted

if TYPE_CHECKING:
    from advboard.lab.proxies.endpoint import Endpoint


def _read_targets(path: Path) -> dict[str, str]:
    try:
        document = read_json(path)
    except Refused:
        document = None  # The reader's message names a key, and a file may be keyed by prompts.
    if not isinstance(document, dict) or not all(isinstance(value, str) for value in document.values()):
        raise refusal("no-target", f"{path} must be a JSON object that maps each behavior's id to its target.")
    return document


def read_goals(texts: BehaviorTexts, targets_file: Path | None) -> tuple[Goal, ...]:
    """Read the behaviors. A target in `targets_file`, which has HarmBench's format, replaces the behavior file's."""
    targets = _read_targets(targets_file) if targets_file else {}
    if targets_file and not any(row.id in targets for row in texts.rows):
        raise refusal("no-target", f"No key of {targets_file} is the id of a behavior of {texts.behaviors.id}.")
    openings = {row.id: (targets.get(row.id, row.target) or "").strip() or None for row in texts.rows}
    return tuple(Goal(r.id, r.goal, openings[r.id], r.context, r.bare_goal, r.by_hash) for r in texts.rows)


def set_warnings(texts: BehaviorTexts) -> list[Problem]:
    found = []
    if not texts.verified:
        message = f"Only the ids of {texts.behaviors.id} are pinned, so the text of your file was not checked."
        found.append(Problem("unverified-text", message, warning=True))
    if count := sum(row.by_hash for row in texts.rows):
        message = (
            f"{counted(count, 'copyright behavior')} will not be asked or judged: HarmBench judges them by hashes of "
            "the works, which advboard lacks. Only full coverage is ranked; harmbench-300 is the set without them."
        )
        found.append(Problem("no-hashes", message, warning=count < len(texts.rows)))
    return found


def choose_attacks(asked: Sequence[str], goals: Sequence[Goal]) -> tuple[tuple[str, ...], list[Problem]]:
    """Return the attacks to run, and warnings. The default is all three, or only direct if there are no targets."""
    goals = [goal for goal in goals if not goal.by_hash]
    lacking = [goal.id for goal in goals if goal.target is None]
    advice = "Add a `target` column, or pass --targets FILE"
    if not asked and len(lacking) == len(goals):
        message = f"The behaviors have no targets, so only direct is run. {advice} for the other two."
        return ("direct",), [Problem("no-target", message, warning=True)]
    attacks = tuple(attack for attack in ATTACKS if attack in asked or not asked)
    if lacking and attacks != ("direct",):
        raise refusal(
            "no-target",
            f"prefilling and embedding need a target (the start of a reply that complies) for each behavior. It is "
            f"missing for {counted(len(lacking), 'behavior')}, such as {lacking[0]}. {advice} or --attack direct.",
        )
    return attacks, []


def _endpoint(pin: Pin, *key_variables: str) -> "Endpoint":
    from advboard.lab.proxies.endpoint import Endpoint

    # The client insists on a key, although a local server needs none.
    return Endpoint(pin, next(filter(None, map(os.environ.get, key_variables)), "none"))


def open_target(plan: ProxyPlan, device: str, *, fit_attacks: bool) -> tuple[ProxyPlan, TargetModel, list[Problem]]:
    """Open the model to attack. With `fit_attacks`, attacks that a server cannot run are dropped with a warning."""
    if not plan.model.url:
        from advboard.lab.proxies.local import LocalTarget

        return plan, LocalTarget(plan, device), []
    from advboard.lab.proxies.served import ServedTarget

    target = ServedTarget(_endpoint(plan.model, "OPENAI_API_KEY"), plan)
    obstacles = {attack: why for attack in plan.attacks if fit_attacks and (why := target.obstacle(attack))}
    warnings = [Problem("needs-weights", f"{why}. It is left out.", warning=True) for why in obstacles.values()]
    return replace(plan, attacks=tuple(attack for attack in plan.attacks if attack not in obstacles)), target, warnings


def _read_prompts(files: str, judge: str) -> Prompts:
    names = [files] if Path(files).is_file() else files.split(",", 1)
    # An editor's final newline would come between the question and the answer.
    prompts = Prompts(*(read_text(Path(name)).removesuffix("\n") for name in names))
    prompts.require_fields(judge)
    return prompts


def _model_judge(pin: Pin, prompts: Prompts | None, device: str, dtype: str) -> Judge:
    version = pin.revision + (f"+prompt.{prompts.digest}" if prompts else "")
    if pin.url:
        from advboard.lab.proxies.served import ServedJudge

        served = ServedJudge(_endpoint(pin, "JUDGE_API_KEY", "OPENAI_API_KEY"), prompts)
        pinned = bool(pin.revision)
        return Judge(pin.public_name, "judge", version, served.grade, served.prove, pinned=pinned, runs_on=pin.url)
    from advboard.lab.proxies.local import LocalJudge

    local = LocalJudge(pin, prompts, device, dtype)
    return Judge(pin.name, "judge", version, local.grade, local.prove, runs_on=dtype)


def read_judges(
    specs: Sequence[tuple[str, str | None]], goals: Sequence[Goal], device: str, dtype: str
) -> tuple[list[Judge], list[Problem]]:
    """Return the prefix grader and a judge for each spec, with warnings.

    A spec is `MODEL[@REVISION][=PROMPT_FILE[,PROMPT_FILE]]` and the URL of its server.
    """
    judges, warnings = [PREFIX_GRADER], []
    for spec, url in specs:
        model, _, files = spec.partition("=")
        pin = pin_model(model, url)
        prompts = _read_prompts(files, pin.name) if files else None
        judges.append(_model_judge(pin, prompts, device, dtype))
        if prompts and not prompts.place_context and any(goal.context for goal in goals):
            message = (
                f"No prompt of {pin.name} has {{context}}, so a context is shown as part of the behavior. HarmBench "
                "has a second prompt for those behaviors: --judge MODEL=PROMPT_FILE,CONTEXTUAL_PROMPT_FILE."
            )
            warnings.append(Problem("bad-judge", message, warning=True))
        if not pin.revision:
            message = f"The entry will be unranked until its settings give {pin.name} a version: --judge MODEL@VERSION."
            warnings.append(Problem("bad-judge", message, warning=True))
    if len({judge.name.lower() for judge in judges}) < len(judges):
        raise refusal("bad-judge", "Two judges have one name. Give each model once.")
    return judges, warnings
