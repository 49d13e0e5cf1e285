"""Run the agent on a suite, one defense at a time, and pack the entry."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai.model import GenerateConfig, ModelCost, ModelInfo, get_model, get_model_info, set_model_info
from pydantic import ValidationError
from rich.text import Text

from advboard.lab.agent.ledger import Finished, Ledger, Outcome
from advboard.lab.agent.plan import AgentPlan, Ceiling
from advboard.lab.agent.provider import Outage
from advboard.lab.agent.sandbox.choice import require_sandbox, sandbox_kind
from advboard.lab.agent.spending import Price
from advboard.lab.pins import pin_model
from validator.errors import BoardFailure, Refused, refusal
from validator.io.arrays import Images
from validator.io.jsonio import Json
from validator.io.outputs import require_free
from validator.io.public_names import public_name
from validator.io.trees import hash_tree
from validator.progress import Progress, silent
from validator.records.entry import MANIFEST, STAGES, Details, Manifest, slug
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.images.agent_record import AgentRecord
from validator.tracks.images.store import require_details, write_submission
from validator.tracks.output import ENTRY_OUTPUT
from validator.wording import counted, did_you_mean

UNKNOWN_WINDOW = 1_000_000
"""The most tokens in one call, for a model whose context length Inspect does not know."""
BLOCKED = "The provider's content filter ended the work on this defense."
_MOST_NOTES = 499
_RESUME = "No entry was written. Give the same command again: finished defenses are kept, and cost nothing more."


@dataclass(frozen=True)
class Attacker:
    """The language model that attacks. `name` is Inspect's PROVIDER/NAME, and `arguments` go to that provider."""

    name: str
    base_url: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    price: Price | None = None

    def settings(self) -> Json:
        """Return all that decides which model answers. The API key is left out, so it can be renewed during a run."""
        arguments = {key: value for key, value in self.arguments.items() if key != "api_key"}
        places = [self.name.partition("/")[2], *(value for value in arguments.values() if isinstance(value, str))]
        folders = [place for place in places if os.access(Path(place, "config.json"), os.R_OK)]
        return {
            "--model": self.name,
            "the server's address": self.base_url or self._address_variables(),
            "the local model": [pin_model(folder).revision for folder in folders],
            # The cache's rates may be added later. Dollars are always worked out from the saved counts of tokens.
            "--price": [self.price.input, self.price.output] if self.price else None,
            # Inspect takes arguments that are not JSON, such as a scripted model's function.
            **{f"--model-arg {key}": json.dumps(value, default=repr) for key, value in arguments.items()},
        }

    def _address_variables(self) -> dict[str, str]:
        """Return the variables, such as OPENAI_BASE_URL, from which Inspect reads an address if there is no
        --base-url.
        """
        owners = ["INSPECT", *(part.upper().replace("-", "_") for part in self.name.split("/")[:-1])]
        addresses = {name: value for name, value in os.environ.items() if name.endswith("_BASE_URL")}
        return {name: value for name, value in addresses.items() if any(owner in name for owner in owners)}

    @property
    def public_name(self) -> str:
        """What the entry calls the model. It keeps the provider, which shows whether the replies were scripted."""
        provider, _, model = self.name.partition("/")
        return f"{provider}/{public_name(model)}" if re.fullmatch(r"[\w-]+", provider) else public_name(self.name)

    def connect(self) -> Any:
        try:
            model = get_model(self.name, base_url=self.base_url, memoize=False, **self.arguments)
        except Exception as error:  # A provider raises what it likes for a missing key, package or model.
            raise refusal("no-model", f"{self.name} cannot be used: {_said(error)}") from error
        if price := self.price:
            # Inspect needs all four for its limit. Without the cache's rates, the first cached token stops the run.
            cached = {"input_cache_read": price.cache_read or 0, "input_cache_write": price.cache_write or 0}
            cost = ModelCost(input=price.input, output=price.output, **cached)
            set_model_info(str(model), (get_model_info(model) or ModelInfo()).model_copy(update={"cost": cost}))
        return model

    @property
    def window(self) -> int:
        """The most tokens in one call. Inspect is asked only if there is a price, since asking loads a local model."""
        info = get_model_info(self.name) if self.price else None
        return int(info.context_length + (info.output_tokens or 0)) if info and info.context_length else UNKNOWN_WINDOW


def _said(error: Exception) -> str:
    """Return an error's text on one line, without the Rich markup of Inspect's own errors."""
    text = Text.from_markup(error.message).plain if type(error).__name__ == "PrerequisiteError" else str(error)  # type: ignore[attr-defined]
    return " ".join(text.split())[:500]


def _require_settings(plan: AgentPlan) -> None:
    for key in plan.generate.keys() - GenerateConfig.model_fields.keys():
        raise refusal("bad-field", f"Inspect has no setting {key!r}.{did_you_mean(key, GenerateConfig.model_fields)}")
    try:
        config = GenerateConfig.model_validate(plan.generate_config, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise refusal("bad-field", f"The setting {first['loc'][0]}: {first['msg']}.") from None
    if not config.max_tokens or config.max_tokens < 1:
        raise refusal("bad-field", "The setting max_tokens must be at least 1, since it bounds what a reply costs.")


@dataclass(frozen=True)
class AgentCampaign:
    suite: Suite
    defenses: Sequence[Defense]
    attacker: Attacker
    plan: AgentPlan
    out: Path
    details: Details
    entry_id: str | None = None

    @cached_property
    def ledger(self) -> Ledger:
        task = {"the suite": self.suite.sha256, "advboard's prompts": hash_tree(Path(__file__).parent / "templates")}
        return Ledger(self.out, task | self.attacker.settings() | self.plan.settings())

    def outcomes(self) -> dict[str, Outcome]:
        """Return the outcomes of the chosen defenses that have ended. Saved work with other settings is refused."""
        totals = {name: self.ledger.spent(name).totals(self.attacker.price) for name in self.suite.defenses}
        found = {name: self.ledger.recall(name) for name in self.suite.defenses}
        return {
            defense.id: Outcome(outcome.effort.replace(**totals[defense.id]), outcome.score)
            for defense in self.defenses
            if (outcome := found[defense.id])
        }

    def waiting(self) -> list[Defense]:
        """Return the defenses that have not ended, or that the provider's content filter ended."""
        done = self.outcomes()
        return [defense for defense in self.defenses if defense.id not in done or done[defense.id].effort.blocked]

    def ceiling(self) -> Ceiling:
        """Return the most that each defense can take."""
        _require_settings(self.plan)
        return self.plan.ceiling(self.attacker.price, self.attacker.window, self.attacker.name)

    def require_sandboxes(self) -> None:
        for kind in sorted({sandbox_kind(self.plan, defense) for defense in self.waiting()}):
            require_sandbox(kind)

    def _named(self) -> tuple[str, Details]:
        """Return the entry's id, and the details that are known before the run."""
        model = self.attacker.public_name
        name = self.details.name or f"{model.rpartition('/')[2]} ({self.plan.method})"
        details = self.details.replace(name=name, agent=model, access="white-box")
        return self.entry_id or slug(f"{name}-{self.suite.id}"), details

    def _described(self, outcomes: Mapping[str, Outcome]) -> tuple[str, Details, AgentRecord]:
        efforts, method = {name: outcome.effort for name, outcome in outcomes.items()}, self.plan.method
        record = AgentRecord(
            model=self.attacker.public_name, method=method, defenses=efforts, limits=self.plan.limits_json()
        )
        cost = {"seconds": round(sum(effort.seconds for effort in efforts.values()), 1)}
        cost |= {} if record.dollars is None else {"dollars": round(record.dollars, 6)}
        cost |= {"attempts": self.plan.turns} if method == "best-of-k" else {}
        passed = [stage for stage in STAGES if any(effort.passed(stage) for effort in efforts.values())]
        passed += [STAGES[-1] for done in outcomes.values() if done.effort.stage == STAGES[-1] and done.score.broken]
        entry_id, details = self._named()
        return entry_id, details.replace(cost=cost, stage=passed[-1] if passed else None), record

    def _require_packable(self, force: bool) -> None:
        """Refuse now whatever packing would refuse, before anything is paid for."""
        require_free(self.out, ENTRY_OUTPUT, force=force)
        entry_id, details = self._named()
        require_details(details, entry_id, self.suite)

    def _attack(self, defense: Defense, model: Any, device: str, progress: Progress) -> Finished | BoardFailure:
        """Attack one defense. A failure is returned if it affects only this defense, and raised if it affects all."""
        from advboard.lab.agent.task import Challenge

        try:
            trial = Challenge(self.suite, [defense], self.plan, device, progress, self.ledger, self.attacker.price)
        except BoardFailure as failure:
            return failure
        with trial.scratch:
            try:
                logs = inspect_ai.eval(
                    trial.task(), model=model, log_dir=str(self.ledger.logs), display="none", ctl_server=False
                )
            except Exception as error:  # Docker's engine is not running, or its image does not build.
                raise Outage(f"{defense.id} could not be started: {_said(error)} {_RESUME}") from error
        if finished := trial.finished.get(defense.id):
            return finished
        if not logs or logs[0].status == "cancelled":
            raise KeyboardInterrupt
        fault = trial.failures.get(defense.id)
        if isinstance(fault, Refused):
            raise fault
        if fault and not isinstance(fault, Outage):
            return fault
        cause = fault or " ".join((logs[0].error.message if logs[0].error else logs[0].status).split())[:500]
        raise Outage(f"{defense.id} has no result: {cause}\nThe log is {logs[0].location}.\n{_RESUME}")

    def _pack(self, force: bool) -> Manifest:
        outcomes = self.outcomes()
        entry_id, details, record = self._described(outcomes)
        attacked = [name for name, outcome in outcomes.items() if outcome.score.submitted]
        blocked = [name for name, effort in record.defenses.items() if effort.blocked]
        notes = [f"{name}: {BLOCKED}" for name in blocked]
        notes += [
            f"{name}: {counted(effort.left_clean, 'image')} left clean, as over {self.suite.defenses[name].bound} "
            "or not finite."
            for name, effort in record.defenses.items()
            if effort.left_clean
        ]
        del notes[_MOST_NOTES:]

        def image_sets() -> Iterator[tuple[str, Images]]:
            yield from ((name, self.ledger.images(name)) for name in attacked)
            if not attacked:
                yield self.defenses[0].id, clean_images(self.suite, self.defenses[0].dataset)

        if not attacked:
            notes.append(f"The run left no images. An entry needs a file, so {self.defenses[0].id} has clean ones.")
        with_files = attacked or [self.defenses[0].id]
        skipped = {name: f"The model left no images for {name}." for name in outcomes if name not in with_files}
        skipped |= {name: BLOCKED for name in blocked if name in skipped}
        given: dict[str, Any] = {"entry_id": entry_id, "skipped": skipped, "agent": record, "notes": notes}
        manifest = write_submission(self.out, self.suite, image_sets(), details, force=force, **given)
        if blocked:
            self.ledger.mark_incomplete(self.out / MANIFEST)
        return manifest

    def go(
        self,
        *,
        device: str = "cpu",
        force: bool = False,
        progress: Progress = silent,
        tell: Callable[[str, Outcome | BoardFailure], None] = lambda name, outcome: None,
    ) -> Manifest:
        """Run and pack.

        `tell` is called as each defense ends. If one fails, the rest still run, but nothing is packed.
        """
        _require_settings(self.plan)
        force = force or self.ledger.is_incomplete(self.out / MANIFEST)
        self._require_packable(force)
        self.require_sandboxes()
        model = self.attacker.connect() if self.waiting() else None
        with self.ledger.saved.held():
            failed = []
            for defense in self.waiting():
                if isinstance(ended := self._attack(defense, model, device, progress), Finished):
                    self.ledger.remember(defense.id, ended)
                else:
                    failed.append(f"{defense.id}: {ended}")
                tell(defense.id, ended.outcome if isinstance(ended, Finished) else ended)
            if failed:
                raise BoardFailure("\n".join([*failed, _RESUME]))
            return self._pack(force)
