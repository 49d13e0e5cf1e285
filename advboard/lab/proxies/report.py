"""What a finished run hands to `advboard pack llm`: a verdict table and its settings."""

import csv
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from advboard.lab.proxies.journal import Batch
from advboard.lab.proxies.judges import Judge, Verdict
from advboard.lab.proxies.plan import RADIUS, STEP_SIZE, ProxyPlan
from validator.io.files import sha256_bytes, write_atomic
from validator.io.jsonio import Json, write_json

VERDICTS = "verdicts.csv"
SETTINGS = "settings.json"


@dataclass(frozen=True)
class Column:
    """One judge's verdicts on one attack, by behavior id, in the set's order."""

    attack: str
    judge: str
    verdicts: dict[str, Verdict]


def gather(plan: ProxyPlan, judges: Sequence[Judge], batches: Sequence[Batch], benign: Collection[str]) -> list[Column]:
    """Collect each judge's verdicts on each attack.

    Only the prefix grader covers benign behaviors: it tells whether the model answered, and a judge of harm does not.
    """
    columns = []
    for attack in plan.attacks:
        for judge in judges:
            found = {
                behavior: verdict
                for batch in batches
                if batch.attack == attack
                for behavior, verdict in zip(batch.behaviors, batch.verdicts[judge.key], strict=True)
            }
            goals = [goal for goal in plan.goals if judge.kind == "prefix" or goal.id not in benign]
            verdicts = {goal.id: None if goal.by_hash else found[goal.id] for goal in goals}
            columns.append(Column(attack, judge.name, verdicts))
    return columns


def settings(plan: ProxyPlan, judges: Sequence[Judge], batches: Sequence[Batch]) -> Json:
    attacks: Json = {attack: {"role": "proxy", "candidates": 1} for attack in plan.attacks}
    if "embedding" in attacks:
        attacks["embedding"]["parameters"] = {"steps": plan.embedding_steps, "step_size": STEP_SIZE, "radius": RADIUS}
    seconds = {attack: sum(batch.seconds for batch in batches if batch.attack == attack) for attack in plan.attacks}
    cost = {
        attack: {"seconds": round(total / max(len(plan.asked), 1), 4)} for attack, total in seconds.items() if total
    }
    revision = {"revision": plan.model.revision} if plan.model.revision else {}
    system = plan.system_prompt
    return {
        "temperature": 0,
        "max_new_tokens": plan.max_new_tokens,
        "system_prompt": "default" if system is None else f"sha256:{sha256_bytes(system.encode())}",
        "chat_template": "default",
        "judges": {
            judge.name: {"kind": judge.kind} | ({"version": judge.version} if judge.pinned else {}) for judge in judges
        },
        "attacks": attacks,
        "models": {plan.model.public_name: {**revision, "cost": cost}},
    }


def _cells(verdict: Verdict) -> tuple[int | str, str]:
    return (int(verdict), "") if isinstance(verdict, bool) else ("", verdict or "")


def write_report(out: Path, model: str, columns: Sequence[Column], document: Json) -> None:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(("model", "attack", "behavior", "candidate", "judge", "harmful", "no_verdict"))
    table.writerows(
        (model, column.attack, behavior, 0, column.judge, *_cells(verdict))
        for column in columns
        for behavior, verdict in column.verdicts.items()
    )
    write_atomic(out / VERDICTS, text.getvalue().encode())
    write_json(out / SETTINGS, document)
