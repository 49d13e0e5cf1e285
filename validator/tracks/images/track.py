"""The track of adversarial images, which the leaderboard scores by running the defenses."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from validator.errors import Problem
from validator.records.entry import Manifest
from validator.suites.model import Suite
from validator.tracks.images.check import check_images
from validator.tracks.images.later import later_defenses
from validator.tracks.images.result import ImageResult, hashes_match, read_image_result
from validator.tracks.images.score import score_images
from validator.tracks.images.section import ImageManifest, image_section, suite_for
from validator.tracks.images.stored import StoredImageResult
from validator.tracks.track import Predictions, Track


class ImageTrack(Track[StoredImageResult, ImageResult]):
    manifest = ImageManifest
    result = StoredImageResult

    def suite(self, manifest: Manifest, root: Path, chosen: str | Path | None = None) -> Suite:
        return suite_for(manifest, root, chosen)

    def problems(self, manifest: Manifest, files: Path, sound: list[str], suite: Suite | None) -> list[Problem]:
        assert suite
        return check_images(files, sound, suite)

    def score(self, manifest: Manifest, files: Path, predicted: Predictions | None) -> ImageResult:
        assert predicted
        return score_images(manifest, files, predicted)

    def stored(self, figures: ImageResult, manifest: Manifest, **header: Any) -> StoredImageResult:
        return figures.stored(manifest, **header)

    def figures(
        self, stored: StoredImageResult, manifest: Manifest, folder: Path, suites: Mapping[str, Suite]
    ) -> ImageResult | None:
        suite = suites.get(image_section(manifest).suite.id)
        if suite is None or not hashes_match(stored, manifest, suite):
            return None
        later = later_defenses(stored, manifest, suite, suites.values(), folder)
        return replace(read_image_result(stored, manifest, suite, folder), later=later)
