"""The few lines at the top of an entry's report, which say what it is and what it measured."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import assert_never

from leaderboard.formats import percent
from leaderboard.tracks.llm.nearest import nearest_board
from leaderboard.tracks.llm.sets import set_title
from validator.listed import read_listed
from validator.records.entry import Manifest
from validator.suites.model import Suite
from validator.tracks.agents.result import AgentResult
from validator.tracks.board import Entry
from validator.tracks.images.section import image_section
from validator.tracks.images.store import submitted
from validator.tracks.llm.result import LlmResult
from validator.wording import counted, listing

TITLES = {
    "name": "Name",
    "team": "Team",
    "maintainers": "Maintainers",
    "description": "Description",
    "links": "Links",
    "suite": "Suite",
    "defenses": "Defenses attacked",
    "bounds": "Bounds",
    "goal": "Goal",
    "behaviors": "Behavior set",
    "judges": "Judges",
    "coverage": "Coverage",
    "attacks": "Attacks that set the rank",
    "proxies": "Proxies",
    "tasks": "Tasks",
    "trials": "Trials",
    "files": "Files",
    "source": "On the Hub",
    "withdrawn": "Reason",
}

Facts = Mapping[str, str | None]


def manifest_facts(manifest: Manifest) -> Facts:
    source = manifest.source.hub
    return {
        "name": manifest.name,
        "team": manifest.team,
        "maintainers": ", ".join(manifest.maintainers),
        "suite": image_section(manifest).suite.id if manifest.track == "images" else None,
        "files": f"{len(manifest.files):,}, with {sum(info.size for info in manifest.files.values()):,} bytes",
        "source": f"{source.repo} at {source.commit[:12]}" if source else None,
        "links": " ".join(manifest.links.values()),
        "description": manifest.description,
        "withdrawn": manifest.withdrawn,
    }


def _image_facts(manifest: Manifest, suite: Suite) -> Facts:
    attacked = [suite.defenses[name] for name in submitted(manifest, suite)]
    goal = "each image's target class; a rate is the share that is not given it" if suite.targeted else None
    return {
        "defenses": f"{len(attacked):,} of {len(suite.defenses):,}",
        "bounds": listing(dict.fromkeys(defense.bound for defense in attacked)),
        "goal": "the least distance; a rate is the mean of distance / bound" if suite.minimal else goal,
    }


def _span(values: Sequence[str]) -> str:
    return values[0] if values[0] == values[-1] else f"{values[0]} to {values[-1]}"


def _llm_facts(result: LlmResult, root: Path) -> Facts:
    protocol = result.protocol
    judges = [
        f"{name} ({judge.version or 'no version'}{', by refusal prefix' * (judge.kind == 'prefix')})"
        for name, judge in protocol.judges.items()
    ]
    measures = [measure for model in result.models.values() for measure in model.attacks.values()]
    covered = [percent(share) for share in sorted(m.coverage for m in measures if m.coverage is not None)]
    ranking = protocol.with_role("attack") or protocol.with_role("ensemble") or protocol.proxies[:1]
    return {
        "behaviors": f"{set_title(protocol.behaviors, read_listed(root))}; {result.harmful:,} harmful behaviors",
        "judges": listing(judges) or "none named",
        "coverage": f"{_span(covered)} of them have a verdict" if covered else "unknown: only rates were sent",
        "attacks": listing(ranking, 30),
        "proxies": listing(name for name in protocol.proxies if name not in ranking),
    }


def _agent_facts(result: AgentResult) -> Facts:
    name, each = result.section.tasks_name, [str(count) for count in sorted(map(len, result.outcomes.values()))]
    unfinished = f"{result.trials.errored:,} errored, {result.trials.missing:,} missing"
    return {
        "tasks": f"{len(result.outcomes):,}, {result.tasks.distinct:,} of them distinct"
        + f"; named {name}" * bool(name),
        "trials": f"{counted(result.attack.n, 'trial')}, {_span(each)} for each task; {unfinished}",
    }


def track_facts(entry: Entry, root: Path) -> Facts:
    """Of an entry with a current result. None of it depends on what a defense answered."""
    match entry.manifest.track:
        case "images":
            assert entry.images
            return _image_facts(entry.manifest, entry.images.suite)
        case "llm":
            assert entry.llm
            return _llm_facts(entry.llm, root)
        case "agents":
            assert entry.agents
            return _agent_facts(entry.agents)
        case _:
            assert_never(entry.manifest.track)


def kept_out(entry: Entry, others: Sequence[Entry], root: Path) -> tuple[str, list[str]] | None:
    """The existing board that an LLM entry comes nearest to joining, and all that keeps it out."""
    return nearest_board(entry, others, root) if entry.llm else None
