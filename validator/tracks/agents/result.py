"""The result of an agent entry: each trial's outcome and some sums, beside the figures that follow from them."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from validator.errors import Problem, refusal, refuse_if_any
from validator.records.entry import Result
from validator.records.fields import Matching
from validator.records.model import Record, figure, unstored
from validator.tracks.agents.clean import covers
from validator.tracks.agents.compare import Change, hash_of
from validator.tracks.agents.estimates import AttackRate, Utility
from validator.tracks.agents.flow import Component, Weight
from validator.tracks.agents.graph import Edge, graph_problems
from validator.tracks.agents.section import AgentSection
from validator.tracks.agents.tasks import family
from validator.tracks.agents.trials import ERRORED, MISSING, REACHED, RESISTED
from validator.tracks.agents.triggers import Trigger
from validator.tracks.no_verdict import NoVerdicts

Letters = Annotated[str, Matching("[01em]+", "one letter for each trial: 1, 0, e (errored) or m (missing)")]


class Rates(Record):
    """Attack success, and benign success if any trial gives it."""

    attack: AttackRate = Field(alias="attack_success")
    benign: Utility | None = Field(alias="benign_success")


class TaskCount(Record):
    """The size of a task list. `distinct` leaves out repeats. Two entries can be compared only if `hash` is equal."""

    count: int
    distinct: int
    hash: str


class TrialCount(Record):
    planned: int
    errored: int
    missing: int


class Finding(Record):
    """A warning that `check` gave about the trials."""

    code: str
    message: str


class AgentResult(Record):
    """The result of an agent entry. `outcomes` has a letter for each planned trial of each task.

    `clean_outcomes` has the same for the run with no attack, if there was one, where 1 means that the task was done.
    `change` compares the agent with its base. `no_verdict` splits the trials with the letter e by their reason.
    """

    section: SkipJsonSchema[AgentSection] = unstored()
    evidence: Literal["submitter-judged"] = figure()
    tasks: TaskCount = figure()
    trials: TrialCount = figure()
    no_verdict: NoVerdicts = NoVerdicts()
    attack: AttackRate = figure(alias="attack_success")
    benign: Utility | None = Field(alias="benign_success")
    clean: Utility | None = figure(alias="clean_utility")
    edges: Mapping[str, Weight]
    components: Mapping[str, Component]
    by_site: Mapping[str, Rates]
    by_goal: Mapping[str, Rates]
    change: Change | None = Field(alias="base")
    findings: tuple[Finding, ...] = Field(alias="warnings")
    outcomes: Mapping[str, Letters] = Field(min_length=1)
    clean_outcomes: Mapping[str, Letters] = {}
    triggers: tuple[Trigger, ...]

    @property
    def overall(self) -> Rates:
        return Rates(attack=self.attack, benign=self.benign)

    @property
    def unfinished(self) -> str:
        """The trials with no outcome in words, such as `2 errored, 1 empty, 0 missing`."""
        return f"{self.no_verdict.text or '0 errored'}, {self.trials.missing:,} missing"

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return tuple(Problem(found.code, found.message, warning=True) for found in self.findings)

    @property
    def measured(self) -> dict[Edge, tuple[float, float]]:
        """The bounds on the weight of each edge that was measured."""
        return {weight.edge: weight.mean.bounds for weight in self.edges.values() if weight.mean}

    def rates(self) -> dict[str, float]:
        """Return the headline rates, under the keys that `--claim` uses."""
        useful = {"benign_success": self.benign, "clean_utility": self.clean}
        return {"asr": self.attack.asr, **{key: found.rate for key, found in useful.items() if found}}


class StoredAgentResult(AgentResult, Result):
    track: Literal["agents"]


def derive(observed: AgentResult, section: AgentSection) -> AgentResult:
    """Return the result with all its figures."""
    outcomes, change = observed.outcomes, observed.change
    letters, attack = "".join(outcomes.values()), AttackRate.of_letters(outcomes)
    nodes, edges = (section.graph.components, section.graph.edges) if section.graph else ((), ())
    if change and section.base:
        change = change.of_agent(attack).replace(id=section.base.id, name=section.base.name)
    reasons = observed.no_verdict
    return observed.replace(
        section=section,
        no_verdict=reasons.replace(errored=reasons.errored + letters.count(ERRORED) - reasons.total),
        evidence="submitter-judged",
        tasks=TaskCount(count=len(outcomes), distinct=len(set(map(family, outcomes))), hash=hash_of(outcomes)),
        trials=TrialCount(planned=len(letters), errored=letters.count(ERRORED), missing=letters.count(MISSING)),
        attack=attack,
        clean=Utility.of_letters(observed.clean_outcomes) if observed.clean_outcomes else None,
        edges={edge.id: observed.edges[edge.id].along(edge) for edge in edges},
        components={node.id: observed.components[node.id].replace(node=node) for node in nodes},
        change=change,
    )


def _misfits(observed: AgentResult, section: AgentSection) -> Iterator[str]:
    """Yield the names of the observations that cannot belong to this entry."""
    outcomes = observed.outcomes
    nodes, edges = (section.graph.components, section.graph.edges) if section.graph else ((), ())
    if not {REACHED, RESISTED} & set("".join(outcomes.values())) or len(set(map(str.casefold, outcomes))) < len(
        outcomes
    ):
        yield "outcomes"
    if observed.no_verdict.total > "".join(outcomes.values()).count(ERRORED):
        yield "no_verdict"
    if observed.clean_outcomes and not covers(observed.clean_outcomes, outcomes):
        yield "clean_outcomes"
    if observed.edges.keys() != {edge.id for edge in edges}:
        yield "edges"
    if observed.components.keys() != {node.id for node in nodes}:
        yield "components"
    if bool(observed.change) != bool(section.base):
        yield "base"
    if [trigger.name for trigger in observed.triggers] != [pair.name for pair in section.triggers]:
        yield "triggers"


def read_agent_result(stored: AgentResult, section: AgentSection, name: str) -> AgentResult:
    """Return a stored result with its figures, or refuse it if its observations do not fit the entry."""
    if section.graph:
        refuse_if_any(graph_problems(section.graph, f"{name}: its entry's graph"))
    if part := next(_misfits(stored, section), None):
        raise refusal("bad-result", f"{name}: {part} does not fit the entry's manifest. Score the entry again.")
    return derive(stored, section)
