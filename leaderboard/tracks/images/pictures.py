"""A stored sample as a page shows it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leaderboard.pages.page import Asset, png_bytes, png_uri
from leaderboard.tracks.images.best_known import ScoredEntry
from validator.io.arrays import Images
from validator.suites.parts import REJECTED, Defense
from validator.tracks.images.stored import Sample

INLINE_BYTES = 4096
"""Larger pictures are files of their own, to keep the page small."""


@dataclass(frozen=True)
class Shown:
    """A sample on a page. `pictures` has each image's address by its caption, and `files` are those not inline."""

    entry_id: str
    defense: Defense
    index: int
    verdict: str
    distance: str
    is_changed: bool
    pictures: dict[str, str]
    files: list[Asset]

    @property
    def label(self) -> str:
        return self.defense.class_name(self.defense.dataset.labels[self.index])

    @property
    def target(self) -> str | None:
        targets = self.defense.dataset.targets
        return None if targets is None else self.defense.class_name(targets[self.index])


def difference(sample: Sample, levels: int | None = None) -> Images:
    """Draw the change: grey where there is none, and black or white at `levels`, or else at the largest change."""
    change = sample.adversarial.astype(int) - sample.clean
    scale = levels or max(int(np.abs(change).max()), 1)
    stretched: Images = np.clip(127.5 + 127.5 * change / scale, 0, 255).round().astype(np.uint8)
    return stretched


def _verdict(item: ScoredEntry, sample: Sample) -> str:
    if sample.defense not in item.images.labels:
        return "not scored"
    labels, counts = np.unique(item.images.labels[sample.defense][:, sample.index], return_counts=True)
    label = labels[counts.argmax()]
    draws = f" in {counts.max()} of {counts.sum()} draws" if counts.sum() > 1 else ""
    said = f" (“{notes[0][sample.index]}”)" if (notes := item.images.notes.get(sample.defense)) else ""
    return ("rejected" if label == REJECTED else f"read as {label}") + draws + said


def shown(item: ScoredEntry, sample: Sample) -> Shown:
    """Prepare a sample for a page. A picture that is too large to be inline becomes a file beside the entry's page."""
    suite, number = item.images.suite, item.images.samples.index(sample)
    defense, addresses, files = suite.defenses[sample.defense], {}, []
    bound = defense.bound
    change = difference(sample, bound.budget if bound.norm == "linf" and not suite.kind.by_distance else None)
    for kind, picture in {"clean": sample.clean, "adversarial": sample.adversarial, "difference": change}.items():
        if picture.nbytes <= INLINE_BYTES:
            addresses[kind] = png_uri(picture)
        else:
            files.append(Asset(f"entries/images/{item.id}.{number}-{kind}.png", png_bytes(picture)))
            addresses[kind] = f"~/{files[-1].path}"
    measure = int(bound.measure(sample.clean[None], sample.adversarial[None])[0])
    distance = f"{bound.norm_title} {bound.describe(measure)}"
    return Shown(item.id, defense, sample.index, _verdict(item, sample), distance, measure > 0, addresses, files)


def all_shown(samples: Iterable[tuple[ScoredEntry, Sample]]) -> list[Shown]:
    return [shown(*pair) for pair in samples]
