"""The defenses that arrived after a transfer attack was uploaded. The attack cannot have been tuned on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from validator.errors import refusal
from validator.records.entry import RESULT, Manifest
from validator.suites.model import Suite
from validator.tracks.images.priority import stored_times
from validator.tracks.images.stored import LaterResult, StoredImageResult


@dataclass(frozen=True, eq=False)
class LaterDefense:
    """A submitted defense, as its suite, and how an entry's images fared on it. That is None until they are run."""

    suite: Suite
    observed: LaterResult | None

    @property
    def success_rate(self) -> float | None:
        """The share of all images that get a wrong label."""
        if self.observed is None:
            return None
        return 1 - float(self.observed.defended.mean()) / self.suite.listed[0].draws


def _observed(stored: StoredImageResult, submitted: Suite, folder: Path) -> LaterResult | None:
    defense, observed = submitted.listed[0], stored.later.get(submitted.id)
    if observed is None or observed.weights != defense.sha256:
        return None
    if len(observed.defended) != defense.dataset.count or observed.defended.max() > defense.draws:
        message = f"{folder / RESULT}: later.{submitted.id} does not hold an outcome for each image."
        raise refusal("bad-result", f"{message} Score the entry again.")
    return observed


def later_defenses(
    stored: StoredImageResult, manifest: Manifest, suite: Suite, suites: Iterable[Suite], folder: Path
) -> Mapping[str, LaterDefense]:
    """By id, the defenses that were submitted on a transfer suite's images after the entry's file came.

    A reference attack is run on all of them, whatever the dates, so that every entry can be compared with it.
    """
    if not suite.surrogate:
        return {}
    uploaded = "" if manifest.source.reference else max(stored_times(stored).values())
    return {
        other.id: LaterDefense(other, _observed(stored, other, folder))
        for other in suites
        if other.lender and other.lender.sha256 == suite.sha256 and not other.withdrawn
        if other.submitted_at and other.submitted_at > uploaded
    }
