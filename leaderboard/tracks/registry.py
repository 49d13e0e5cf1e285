"""Each track's view, by the track's name."""

from leaderboard.tracks.agents.view import AgentView
from leaderboard.tracks.defenses.view import DefenseView
from leaderboard.tracks.images.view import ImageView
from leaderboard.tracks.llm.view import LlmView
from leaderboard.tracks.view import TrackView
from validator.records.entry import TrackName

VIEW: dict[TrackName, TrackView] = {
    "images": ImageView(),
    "defenses": DefenseView(),
    "llm": LlmView(),
    "agents": AgentView(),
}
