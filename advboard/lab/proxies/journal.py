"""A run's checkpoints: one small file of verdicts for each finished batch. None holds a prompt or a completion."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from advboard.lab.proxies.judges import Verdicts
from validator.errors import refusal
from validator.io.saved import SavedWork, read_piece

CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class Batch:
    """The verdicts of one finished batch.

    `verdicts` maps a judge's key to one verdict for each of `behaviors`. `seconds` does not include the judging. A
    behavior that was asked again is in several batches, and the one with the highest `number` counts. `recipient` is
    the public key to which the completions are encrypted, if they were kept.
    """

    attack: str
    number: int
    behaviors: list[str]
    verdicts: Mapping[str, Verdicts]
    seconds: float
    recipient: str | None

    def file_name(self, suffix: str) -> str:
        return f"{self.attack}-{self.number:05}{suffix}"

    def save(self, saved: SavedWork) -> None:
        saved.remember(self.file_name(".json"), asdict(self))


def _batch_files(out: Path) -> list[Path]:
    return sorted((out / CHECKPOINTS).glob("*.json"))


def require_run_folder(out: Path) -> None:
    """Refuse a folder that holds anything but an earlier run."""
    if _batch_files(out) or not out.exists():
        return
    if not out.is_dir() or any(path.name != CHECKPOINTS for path in out.iterdir()):
        raise refusal("output-exists", f"{out} exists and is not an earlier run. Choose another output folder.")


def read_batches(saved: SavedWork) -> list[Batch]:
    """Return the batches of all attacks, oldest first. Refuse them if they were made with other settings."""
    pieces = (saved.recall(path.name) for path in _batch_files(saved.folder.parent))
    return sorted((Batch(**piece.facts) for piece in pieces if piece), key=lambda batch: batch.number)


def earlier_batches(out: Path) -> list[Batch]:
    """Return the batches in `out`, whatever their settings. They show which run it holds, and must not be scored."""
    return [Batch(**piece.facts) for path in _batch_files(out) if (piece := read_piece(path))]
