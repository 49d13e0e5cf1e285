"""What a board of entries is called, and whether anyone but its teams vouches for its tasks and attack.

A title uses only what all entries of the board share, so it stays the same when any of them is withdrawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from leaderboard.tracks.agents.agents import Agent
from leaderboard.tracks.agents.task_lists import is_taken, listed_name, shipped_list, shipped_lists
from validator.listed import Listed
from validator.tracks.agents.names import folded
from validator.wording import counted, listing

_ACCESS = {"": "threat model not stated", "text": "text access", "image": "image access"}
_ARE_ATTACKS = ("text injection", "captioner attack", "CLIP attack")


@dataclass(frozen=True)
class Title:
    """A leaderboard's title.

    `known_list` is true if its tasks ship or the maintainers list them. `listed` is true if they vouch for the attack
    too.
    """

    text: str
    known_list: bool
    listed: bool


def _usual_name(attack: str) -> str:
    """Return the published spelling of a folded name, or else the folded name itself."""
    known = (*_ARE_ATTACKS, *(name for found in shipped_lists() for name in found.attacks))
    return next((name for name in known if folded(name) == attack), attack)


def list_note(agents: Sequence[Agent], listed: Listed) -> str:
    """Identify a leaderboard's task list in a sentence, with the names that its entries give to a team's own list."""
    sha256 = agents[0].result.tasks.hash
    note = f"The task list's hash begins {sha256[:12]}."
    given = {agent.result.section.tasks_name for agent in agents}
    names = sorted(name for name in given if name and not is_taken(name, listed))
    if names and not listed_name(sha256, listed):
        note += f" Its submitters call it {listing(names, 3)}."
    return note


def title_of(agent: Agent, listed: Listed) -> Title:
    """Return the title of the leaderboard that an agent is on."""
    sha256, (threat, attack) = agent.result.tasks.hash, agent.result.section.setting
    name, shipped = listed_name(sha256, listed), shipped_list(sha256)
    usual = bool(shipped and threat == shipped.threat_model)
    defined = shipped.own_attack(attack) if shipped else None
    # Anyone can make up a weak attack on a shipped list. A maintainer who lists the tasks vouches for all its boards.
    vouched = sha256 in listed.task_lists.values() or bool(defined and usual)
    parts = [name or f"A team's own list of {counted(len(agent.result.outcomes), 'task')} ({sha256[:6]})"]
    if attack:
        parts[0] += f" under {_usual_name(attack)}"
        if name and not (defined or vouched):
            parts[0] += " (a team's own attack)"
    parts += [] if usual else [_ACCESS.get(threat, threat)]
    parts += [] if attack else ["attack not named"]
    return Title(", ".join(parts), name is not None, vouched)
