"""Loading the two entries that the gate compares, and their measures."""

from dataclasses import dataclass
from pathlib import Path

from advboard.lab.gate.agents import agent_pairs
from advboard.lab.gate.decision import Pair
from advboard.lab.gate.models import model_pairs
from leaderboard.tracks.llm.describe import PREFIX_WARNING
from leaderboard.tracks.llm.locate import is_entry, load_model
from validator.errors import Problem, refusal
from validator.records.entry import MANIFEST
from validator.tracks.agents.check import Tables, read_tables
from validator.tracks.agents.section import AgentManifest
from validator.tracks.board import entry_folders, entry_name
from validator.tracks.checking import check_submission
from validator.tracks.llm.store import OVER_REFUSAL
from validator.tracks.registry import read_manifest


@dataclass(frozen=True)
class Sides:
    """The two sides of a comparison. `a` and `b` are their names, and `item` is what a measure counts.

    Agents have no `protocol`.
    """

    a: str
    b: str
    item: str
    pairs: dict[str, Pair]
    warnings: list[Problem]
    protocol: str | None = None


def _agent_folder(name: str, root: Path) -> Path | None:
    """Return the folder of an agent entry, given its folder or id, or else None.

    An id that both tracks have means the LLM entry.
    """
    if (Path(name) / MANIFEST).is_file():
        return Path(name) if isinstance(read_manifest(Path(name)), AgentManifest) else None
    wanted = f"agents/{name.removeprefix('agents/')}"
    return next((each for each in entry_folders(root) if entry_name(each) == wanted and not is_entry(name, root)), None)


def _load_agent(folder: Path, root: Path) -> tuple[str, Tables]:
    """Read an agent's name and tables from its files, since its result does not keep each trial's utility."""
    checked = check_submission(folder, root)
    assert checked.files
    return checked.manifest.name, read_tables(checked.manifest, checked.files)


def _agents(first: Path, second: Path, root: Path) -> Sides:
    (a, a_tables), (b, b_tables) = _load_agent(first, root), _load_agent(second, root)
    pairs, warnings = agent_pairs(a_tables, b_tables), []
    if len(pairs) == 1:
        message = "Neither agent has a utility, so an agent that does nothing would pass."
        warnings.append(Problem("no-utility", message, warning=True))
    return Sides(a, b, "task", pairs, warnings)


def _models(first: str, second: str, root: Path) -> Sides:
    a, b = load_model(first, root), load_model(second, root)
    pairs, protocol, warnings = model_pairs(a, b), a[0].protocol, {}
    if gaps := protocol.gaps():
        warnings["protocol-unstated"] = f"The protocols agree as far as they are stated: {'; '.join(gaps)}."
    if protocol.grading == "prefix":
        warnings["prefix-graded"] = f"These verdicts come only from a prefix grader. {PREFIX_WARNING}"
    if OVER_REFUSAL not in pairs:
        warnings["no-utility"] = "Over-refusal was not measured, so a model that refuses everything would pass."
    return Sides(
        a[1], b[1], "behavior", pairs, [Problem(*each, warning=True) for each in warnings.items()], protocol.id
    )


def load_sides(first: str, second: str, root: Path) -> Sides:
    """Load both sides. Each argument is a packed folder or an entry's id, and an LLM entry's may end in `:MODEL`."""
    a, b = _agent_folder(first, root), _agent_folder(second, root)
    if a and b:
        return _agents(a, b, root)
    if a or b:
        agent, other = (first, second) if a else (second, first)
        raise refusal("unknown-entry", f"{agent} is an agent entry, but {other} is not. Give two entries of one track.")
    return _models(first, second, root)
