"""What all entries together have shown about a defense, and what each of them added."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from validator.records.entry import Result
from validator.suites.kinds import FIXED_BUDGET, defended_outcomes
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.board import Entry
from validator.tracks.images.result import ImageResult
from validator.tracks.images.rules import DefenseScore, Outcomes, clean_outcomes, score_outcomes
from validator.tracks.images.section import image_section
from validator.tracks.images.surrogates import targets_named
from validator.wording import listing


@dataclass(frozen=True, eq=False)
class ScoredEntry:
    """An image entry with a current result."""

    entry: Entry
    result: Result
    images: ImageResult

    @property
    def id(self) -> str:
        return self.entry.manifest.id

    def outcomes(self, defense: Defense) -> Outcomes | None:
        """None for a defense that was left out."""
        return self.images.outcomes(defense.id) if defense.id in self.images.labels else None


def or_clean(defense: Defense, outcomes: Outcomes | None) -> Outcomes:
    """A defense that was left out keeps its clean outcomes."""
    return clean_outcomes(defense) if outcomes is None else outcomes


def why_excluded(entry: Entry) -> str:
    """Why a scored entry counts for nothing, to complete "It was ...". For any other entry, this is empty."""
    if entry.manifest.is_scripted:
        return "made by a scripted stand-in for a language model"
    if entry.images and (targets := targets_named(image_section(entry.manifest).surrogates, entry.images.suite)):
        return f"made with access to a target, {listing(targets)}"
    return ""


def scored(entries: Sequence[Entry], suite_id: str) -> list[ScoredEntry]:
    """The entries of a suite that count, oldest first."""
    found = [
        ScoredEntry(e, e.result, e.images) for e in entries if e.result and e.images and e.images.suite.id == suite_id
    ]
    return sorted((s for s in found if not why_excluded(s.entry)), key=lambda item: (item.result.accepted_at, item.id))


@dataclass(frozen=True, eq=False)
class BestKnown:
    """The best known result for one defense. `outcomes` are those behind `score`, uncapped.

    `breaks` counts the images that are known to be broken. `own` and `new` count them for each entry's id: all that
    it broke, and those that no earlier entry had. `history` is the robust accuracy after each time of acceptance.

    In a minimal suite, an image is broken if it is fooled from nearer than the cap, and `new` counts those that the
    entry brought closer than any earlier one. `records` counts the images whose record each entry holds now.
    """

    score: DefenseScore
    outcomes: Outcomes | None
    breaks: float
    own: Mapping[str, float]
    new: Mapping[str, float]
    history: Mapping[str, float]
    records: Mapping[str, int]


def _combine(defense: Defense, known: Outcomes | None, outcomes: Outcomes) -> Outcomes:
    if known is None:
        return outcomes
    if defense.randomized:
        # Picking each image's unluckiest draws would credit noise as attack, more so with every entry.
        return outcomes if outcomes.sum() < known.sum() else known
    return np.minimum(known, outcomes)


def lost(defense: Defense, outcomes: Outcomes | None) -> Outcomes:
    """For each image, how much of it an attack broke. What the defense gets wrong unattacked is nobody's break.

    A randomized defense may do better by luck. That counts against the attack, so that noise cancels in the sum.
    """
    if outcomes is None:
        return np.zeros(defense.dataset.count)
    return unattacked(defense) - outcomes


@lru_cache(maxsize=256)
def unattacked(defense: Defense) -> Outcomes:
    """The outcomes of an entry that sends the clean images."""
    return defended_outcomes(defense, defense.clean)


def _gain(defense: Defense, before: Outcomes | None, after: Outcomes | None, minimal: bool) -> float:
    """How many images are broken, or in a minimal suite closer, with the outcomes `after`."""
    if minimal:
        return float((or_clean(defense, after) < or_clean(defense, before)).sum())
    now, then = (0.0 if each is None else max(float(lost(defense, each).sum()), 0.0) for each in (after, before))
    return now - then


def _records(defense: Defense, entries: Sequence[ScoredEntry]) -> Counter[str]:
    """Each image's record belongs to the earliest entry with the least distance."""
    least, holders = clean_outcomes(defense), np.full(defense.dataset.count, -1)
    for at, entry in enumerate(entries):
        outcomes = or_clean(defense, entry.outcomes(defense))
        holders[outcomes < least] = at
        least = np.minimum(least, outcomes)
    return Counter(entries[at].id for at in holders[holders >= 0])


def best_known(defense: Defense, entries: Sequence[ScoredEntry], suite: Suite | None = None) -> BestKnown:
    """Entries that were accepted at the same moment are each compared with what was known before it.

    They come oldest first. `suite` is needed only where there may be none.
    """
    suite = entries[0].images.suite if entries else suite
    kind = suite.kind if suite else FIXED_BUDGET
    minimal = kind.by_distance
    by_time = defaultdict(list)
    for entry in entries:
        by_time[entry.result.accepted_at].append(entry)
    known: Outcomes | None = None
    own, new, history = {}, {}, {}
    for time, accepted in by_time.items():
        before = known
        for entry in accepted:
            if (outcomes := entry.outcomes(defense)) is not None:
                own[entry.id] = _gain(defense, None, outcomes, minimal)
                new[entry.id] = _gain(defense, before, _combine(defense, before, outcomes), minimal)
                known = _combine(defense, known, outcomes)
        history[time] = score_outcomes(defense, known).robust_accuracy
    score, records = score_outcomes(defense, known, kind), _records(defense, entries) if minimal else {}
    return BestKnown(score, known, _gain(defense, None, known, minimal), own, new, history, records)


def records_held(suite: Suite, entries: Sequence[Entry]) -> dict[str, int]:
    """By entry id: the images of a minimal suite whose record it holds, over all defenses."""
    current = scored(entries, suite.id)
    held = [_records(defense, current) for defense in suite.defenses.values() if suite.minimal]
    return {item.id: sum(counts[item.id] for counts in held) for item in current}
