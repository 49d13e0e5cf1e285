"""The image track on the site."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from leaderboard.model import Board
from leaderboard.tracks.images.boards import boards
from leaderboard.tracks.images.pages import pages
from leaderboard.tracks.view import Facts, Item, TrackView
from validator.suites.model import Suite
from validator.tracks.board import Entry
from validator.tracks.images.section import image_section
from validator.tracks.images.store import submitted
from validator.wording import listing


class ImageView(TrackView):
    def boards(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path | None) -> list[Board]:
        return boards(entries, suites)

    def pages(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path) -> Iterable[Item]:
        return pages(entries, suites)

    def rates(self, entry: Entry) -> dict[str, float]:
        assert entry.images
        rates = {name: score.robust_accuracy for name, score in entry.images.scores.items()}
        return {"mean_robust_accuracy": entry.images.summary.mean_robust_accuracy, **rates}

    def facts(self, entry: Entry, root: Path) -> Facts:
        assert entry.images
        manifest, suite = entry.manifest, entry.images.suite
        attacked = [suite.defenses[name] for name in submitted(manifest, suite)]
        return {
            "defenses": f"{len(attacked):,} of {len(suite.defenses):,}",
            "bounds": listing(dict.fromkeys(defense.bound for defense in attacked)),
            "surrogates": listing(image_section(manifest).surrogates, 32),
            "goal": f"{suite.kind.rule} A rate is {suite.kind.rate}." if suite.kind.rate else None,
        }
