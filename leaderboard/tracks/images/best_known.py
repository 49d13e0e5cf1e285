"""What all entries together have shown about a defense, and what each of them added."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from validator.bounds import Floats
from validator.proofs.stored import Proofs
from validator.suites.kinds import defended_outcomes
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.board import Entry
from validator.tracks.images.false_proofs import unrefuted_proofs
from validator.tracks.images.result import ImageResult
from validator.tracks.images.rules import DefenseScore, Outcomes, clean_outcomes, score_outcomes
from validator.tracks.images.section import image_section
from validator.tracks.images.stored import StoredImageResult
from validator.tracks.images.surrogates import targets_named
from validator.wording import listing

Status = Literal["wrong", "broken", "proven", "open"]
STATUSES: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True, eq=False)
class ScoredEntry:
    """An image entry with a current result."""

    entry: Entry
    result: StoredImageResult
    images: ImageResult

    @property
    def id(self) -> str:
        return self.entry.manifest.id

    def outcomes(self, defense: Defense) -> Outcomes | None:
        """Return the outcome of each image, or None if the entry left the defense out."""
        return self.images.outcomes(defense.id) if defense.id in self.images.labels else None

    def distances(self, defense: Defense) -> Floats:
        """Return each image's distance from the clean one, for a deterministic defense that the entry attacked.

        It is 0 where the defense is wrong on the clean image, and infinite where the attack failed. At a fixed budget,
        every image that fooled the defense counts as lying on the bound.
        """
        sizes = self.images.measures.get(defense.id, np.array(defense.bound.budget))
        return np.where(self.images.fooled(defense.id), defense.bound.distances(sizes), clean_distances(defense))

    def arrival(self, defense: Defense) -> tuple[str, int, str]:
        """Return a key that sorts the entries by whose file for this defense came first."""
        time, hub = self.result.defenses[defense.id].received_at, self.entry.manifest.source.hub
        return time or self.result.accepted_at, (hub and hub.pull_request) or 0, self.id

    @property
    def since(self) -> str:
        """The time of acceptance. It is "" for a reference attack, because a leaderboard starts with those."""
        return "" if self.entry.manifest.source.reference else self.result.accepted_at


def clean_distances(defense: Defense) -> Floats:
    """Return the `distances` of an entry that fools a deterministic defense on no image."""
    return np.where(defense.holds_clean[0], np.inf, 0.0)


def or_clean(defense: Defense, outcomes: Outcomes | None) -> Outcomes:
    """Return the outcomes, or the clean ones if the defense was left out."""
    return clean_outcomes(defense) if outcomes is None else outcomes


def why_excluded(entry: Entry) -> str:
    """Say why a scored entry does not count, to complete "It was ...". Return "" if it counts."""
    if entry.manifest.is_scripted:
        return "made by a scripted stand-in for a language model"
    if entry.images and (targets := targets_named(image_section(entry.manifest).surrogates, entry.images.suite)):
        return f"made with access to a target, {listing(targets)}"
    return ""


def scored(entries: Sequence[Entry], suite_id: str) -> list[ScoredEntry]:
    """Select the entries of a suite that count, the oldest first."""
    found = [
        ScoredEntry(entry, entry.result, entry.images)
        for entry in entries
        if isinstance(entry.result, StoredImageResult) and entry.images and entry.images.suite.id == suite_id
    ]
    return sorted((s for s in found if not why_excluded(s.entry)), key=lambda item: (item.result.accepted_at, item.id))


@dataclass(frozen=True, eq=False)
class BestKnown:
    """The best known result for one defense. `outcomes` are those behind `score`.

    `holders` has, for each image, the id of the entry with its record, or None. `distances` has each record's distance,
    in the form of `ScoredEntry.distances`. A randomized defense has no records.

    `breaks` counts the images that are known to be fooled. `own` and `new` count them for each entry's id: all that it
    fooled, and those that no earlier entry had. In a minimal suite, they count the images that it brought closer.
    """

    defense: Defense
    score: DefenseScore
    outcomes: Outcomes | None
    holders: NDArray[np.object_]
    distances: Floats
    proofs: Proofs | None
    breaks: float
    own: Mapping[str, float]
    new: Mapping[str, float]

    @cached_property
    def records(self) -> Counter[str]:
        """How many records each entry holds, by its id."""
        return Counter(filter(None, self.holders))

    @cached_property
    def statuses(self) -> list[Status]:
        """The status of each image. The list is empty for a randomized defense."""
        if self.defense.randomized:
            return []
        proven, right = self.proofs.proven if self.proofs else (), self.defense.holds_clean[0]
        return [
            "wrong" if not right[image] else "broken" if holder else "proven" if image in proven else "open"
            for image, holder in enumerate(self.holders)
        ]

    def images(self, status: Status) -> list[int]:
        return [image for image, found in enumerate(self.statuses) if found == status]

    @property
    def settled(self) -> bool:
        """Whether no attack can lower its figure. In a minimal suite, a closer image always could."""
        return not (self.defense.randomized or self.score.by_distance or "open" in self.statuses)

    @property
    def proven(self) -> float | None:
        """The robust accuracy that no attack can go below, or None if the defense has no proofs."""
        if self.proofs is None or self.proofs.reason:
            return None
        return len(self.proofs.proven) / self.defense.dataset.count


def _combine(defense: Defense, known: Outcomes | None, outcomes: Outcomes) -> Outcomes:
    if known is None:
        return outcomes
    if defense.randomized:
        # Picking each image's unluckiest draws would credit noise as attack, more so with every entry.
        return outcomes if outcomes.sum() < known.sum() else known
    return np.minimum(known, outcomes)


def lost(defense: Defense, outcomes: Outcomes | None) -> Outcomes:
    """Return how far an attack fooled the defense on each image. What is wrong with no attack counts for nobody.

    A randomized defense may do better by luck. That counts against the attack, so that noise cancels in the sum.
    """
    if outcomes is None:
        return np.zeros(defense.dataset.count)
    return unattacked(defense) - outcomes


@lru_cache(maxsize=256)
def unattacked(defense: Defense) -> Outcomes:
    """Return the outcomes of an entry that sends the clean images."""
    return defended_outcomes(defense, defense.clean)


def _gain(defense: Defense, before: Outcomes | None, after: Outcomes | None, minimal: bool) -> float:
    """Count the images that are newly fooled with the outcomes `after` or, in a minimal suite, that are closer."""
    if minimal:
        return float((or_clean(defense, after) < or_clean(defense, before)).sum())
    now, then = (0.0 if each is None else max(float(lost(defense, each).sum()), 0.0) for each in (after, before))
    return now - then


def best_known(
    defense: Defense, entries: Sequence[ScoredEntry], suite: Suite, withdrawn: Sequence[Entry] = ()
) -> BestKnown:
    """Combine all entries' results on a defense.

    A record belongs to the first file with the least distance. A `withdrawn` entry can only refute a proof.
    """
    minimal = suite.kind.by_distance
    known: Outcomes | None = None
    least, holders = clean_distances(defense), np.full(defense.dataset.count, None)
    own, new = {}, {}
    attackers = [entry for entry in entries if defense.id in entry.images.labels]
    for entry in sorted(attackers, key=lambda entry: entry.arrival(defense)):
        outcomes, before = entry.images.outcomes(defense.id), known
        known = _combine(defense, before, outcomes)
        own[entry.id], new[entry.id] = _gain(defense, None, outcomes, minimal), _gain(defense, before, known, minimal)
        if not defense.randomized:
            distances = entry.distances(defense)
            holders[distances < least] = entry.id
            least = np.minimum(least, distances)
    results = [*(entry.result for entry in attackers), *(entry.result for entry in withdrawn)]
    proofs = unrefuted_proofs(suite, defense, results)
    score, breaks = score_outcomes(defense, known, suite.kind), _gain(defense, None, known, minimal)
    return BestKnown(defense, score, known, holders, least, proofs, breaks, own, new)


def history(defense: Defense, entries: Iterable[ScoredEntry]) -> dict[str, float]:
    """Return the best known robust accuracy at each entry's `since`."""
    known, found = None, {}
    for entry in sorted(entries, key=lambda entry: entry.since):
        if (outcomes := entry.outcomes(defense)) is not None:
            known = _combine(defense, known, outcomes)
        found[entry.since] = score_outcomes(defense, known).robust_accuracy
    return found
