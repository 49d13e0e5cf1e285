"""The track of submitted defenses. An entry's own result is its audit; the attacks on it are image entries."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from validator.errors import Problem, Refused, refusal
from validator.records.entry import RESULT, Manifest
from validator.suites.catalog import find_suite, stored_suite_ids, suite_by_id
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.submitted import NET_FILE, DefenseManifest, DefenseResult, as_defense, suite_of
from validator.tracks.defenses.audit import Audit, classify, shifted
from validator.tracks.defenses.check import net_warnings
from validator.tracks.track import Predictions, Track


class DefenseTrack(Track[DefenseResult, Audit]):
    manifest = DefenseManifest
    result = DefenseResult

    def suite(self, manifest: Manifest, root: Path, chosen: str | Path | None = None) -> Suite:
        """The suite that holds only this defense, as it is before the audit."""
        manifest = as_defense(manifest)
        if manifest.id in stored_suite_ids(root):
            raise refusal("id-taken", f"The leaderboard has a suite {manifest.id}. Choose another id with --id.")
        advice = "Choose its leaderboard with --root DIR; `check` and `score` also take --suite DIR."
        lender = find_suite(chosen, root) if chosen else suite_by_id(manifest.defenses.suite, root, advice)
        if lender.lender:
            raise refusal("wrong-suite", f"defenses.suite must be {lender.lender.id}, which has the images.")
        return suite_of(manifest, lender, root / "submissions" / manifest.track / manifest.id)

    def problems(self, manifest: Manifest, files: Path, sound: list[str], suite: Suite | None) -> list[Problem]:
        assert suite
        try:
            return list(net_warnings(files / NET_FILE, as_defense(manifest).defenses, suite)) if sound else []
        except Refused as refused:
            return [problem.about(NET_FILE) for problem in refused.problems]

    def score(self, manifest: Manifest, files: Path, predicted: Predictions | None) -> Audit:
        assert predicted and predicted.suite.lender
        suite = predicted.suite
        (defense,) = suite.listed
        images = clean_images(suite, defense.dataset)
        clean, device = classify(files / NET_FILE, defense, images, predicted.device)
        moved, _ = classify(files / NET_FILE, defense, shifted(images), predicted.device)
        return Audit(suite_of(as_defense(manifest), predicted.suite.lender, suite.folder, clean), moved, device)

    def stored(self, figures: Audit, manifest: Manifest, **header: Any) -> DefenseResult:
        return DefenseResult(
            **header,
            device=figures.device,
            clean_accuracy=figures.defense.clean_accuracy,
            shifted_accuracy=figures.shifted_accuracy,
            clean=figures.defense.clean,
            shifted=figures.shifted,
            signs=figures.signs,
        )

    def figures(
        self, stored: DefenseResult, manifest: Manifest, folder: Path, suites: Mapping[str, Suite]
    ) -> Audit | None:
        if (suite := suites.get(manifest.id)) is None or suite.lender is None:
            return None
        if stored.shifted.shape != stored.clean.shape:
            raise refusal("bad-result", f"{folder / RESULT}: shifted does not hold a label for each image and draw.")
        return Audit(suite, stored.shifted, stored.device, stored.signs)
