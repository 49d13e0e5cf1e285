"""What a reviewer must see of an agent entry, beside its rate."""

from pathlib import Path

from leaderboard.tracks.agents.agents import Agent
from leaderboard.tracks.agents.tables import utilities
from leaderboard.tracks.agents.titles import title_of
from leaderboard.tracks.agents.wording import rate_text, repeats_text
from validator.listed import read_listed
from validator.tracks.board import Entry


def review_facts(entry: Entry, root: Path | None = None) -> dict[str, str]:
    """Short plain texts, by their labels, for a current entry of the board at `root`."""
    result = entry.agents
    assert result
    attack, setup = result.attack, result.section.setup
    return {
        "Board": title_of(Agent(entry, result), read_listed(root)).text,
        **{key.capitalize(): getattr(setup, key) or "not named" for key in ("model", "defense", "attack")},
        "Tasks": f"{len(result.outcomes):,}",
        "Trials": f"{attack.n:,} planned ({repeats_text(result.outcomes)}), {result.unfinished}",
        "Attack success": rate_text(attack.bounds),
        **{title: rate_text(found.bounds) if found else "not given" for title, found in utilities(result).items()},
    }
