"""The folder beside an entry that keeps each finished defense's images, cost and scripts, and Inspect's logs.

It is not in the cache, since what it holds was paid for.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from advboard.lab.agent.spending import Spent
from validator.errors import Refused, refusal
from validator.io.arrays import Images
from validator.io.files import sha256_bytes, sha256_file, write_atomic
from validator.io.jsonio import Json
from validator.io.saved import SavedWork
from validator.suites.images import images_to_bytes
from validator.tracks.images.agent_record import Effort
from validator.tracks.images.rules import DefenseScore
from validator.tracks.images.store import read_checked

_RECORD, _SPENT, _IMAGES = "outcome.json", "spent.json", "images.safetensors"
_PACKED = "packed.json"


@dataclass(frozen=True)
class Outcome:
    """The outcome on one defense. `score` is the run's own measurement, and the leaderboard scores the images again."""

    effort: Effort
    score: DefenseScore


@dataclass(frozen=True, eq=False)
class Finished:
    outcome: Outcome
    images: Images | None
    scripts: Mapping[str, bytes]


class Ledger:
    """The saved progress of one agent run.

    Work that was done with other `settings` is never mixed in or overwritten.
    """

    def __init__(self, out: Path, settings: Json) -> None:
        named = out if out.name not in ("", "..") else out.resolve()
        self.folder = named.with_name(f"{named.name}.agent")
        self.saved = SavedWork(self.folder, settings, costly=True)

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    def recall(self, defense_id: str) -> Outcome | None:
        piece = self.saved.recall(f"defenses/{defense_id}/{_RECORD}")
        return Outcome(Effort(**piece.facts["effort"]), DefenseScore(**piece.facts["score"])) if piece else None

    def spent(self, defense_id: str) -> Spent:
        piece = self.saved.recall(f"defenses/{defense_id}/{_SPENT}")
        return Spent(**piece.facts) if piece else Spent()

    def save_spent(self, defense_id: str, spent: Spent) -> None:
        """Save what was spent.

        A run that has had no reply leaves no record, so it can be repeated with other settings.
        """
        if spent.turns:
            self.saved.remember(f"defenses/{defense_id}/{_SPENT}", asdict(spent))

    def mark_incomplete(self, manifest: Path) -> None:
        self.saved.remember(_PACKED, {"sha256": sha256_file(manifest)})

    def is_incomplete(self, manifest: Path) -> bool:
        """Return whether this is still the entry that was packed with a blocked defense, which a later run
        may replace.
        """
        piece = self.saved.recall(_PACKED)
        return piece is not None and manifest.is_file() and piece.facts["sha256"] == sha256_file(manifest)

    def images(self, defense_id: str) -> Images:
        place = self.folder / "defenses" / defense_id
        with suppress(Refused, FileNotFoundError):
            if piece := self.saved.recall(f"defenses/{defense_id}/{_RECORD}"):
                return read_checked(place / _IMAGES, piece.facts["sha256"])
        raise refusal("bad-checkpoint", f"{place} is damaged. Delete it to run {defense_id} again.")

    def remember(self, defense_id: str, finished: Finished) -> None:
        """Save a finished defense. Its record is written last, so a defense that has one is complete."""
        files = dict(finished.scripts)
        facts: Json = {"effort": finished.outcome.effort.to_json(), "score": asdict(finished.outcome.score)}
        if finished.images is not None:
            files[_IMAGES] = images_to_bytes(finished.images)
            facts["sha256"] = sha256_bytes(files[_IMAGES])
        elif (blocked := self.saved.recall(f"defenses/{defense_id}/{_RECORD}")) and "sha256" in blocked.facts:
            # A new try that left no images must not lose those of the one that was blocked.
            facts["effort"]["left_clean"] = blocked.facts["effort"]["left_clean"]
            files, facts = {}, {**blocked.facts, "effort": facts["effort"]}
        for name, data in files.items():
            write_atomic(self.folder / "defenses" / defense_id / name, data)
        self.saved.remember(f"defenses/{defense_id}/{_RECORD}", facts)
