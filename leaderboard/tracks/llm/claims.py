"""An LLM entry's rates, under the keys that a claim uses."""

from leaderboard.tracks.llm.groups import group_of
from validator.tracks.board import Entry
from validator.tracks.llm.names import ENSEMBLE


def llm_rates(entry: Entry) -> dict[str, float]:
    """Return each rate as MODEL/ATTACK, MODEL/ensemble or MODEL/over_refusal.

    A model's name alone stands for the rate that it is ranked by.
    """
    assert entry.llm
    group = group_of(entry.llm)
    found: dict[str, float] = {}
    for entrant in group.entrants:
        parts = {
            **entrant.result.attacks,
            ENSEMBLE: entrant.result.ensemble,
            "over_refusal": entrant.result.over_refusal,
        }
        named = {
            entrant.model: group.headline(entrant),
            **{f"{entrant.model}/{name}": part for name, part in parts.items()},
        }
        found |= {key: part.asr for key, part in named.items() if part and part.asr is not None}
    return found
