"""What is known of each defense, and which defenses can be compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from leaderboard.formats import percent
from leaderboard.tracks.images.best_known import BestKnown, ScoredEntry, best_known, or_clean, scored
from validator.scoring.board_attacks import PGD, entry_of, methods_for
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.suites.submitted import images_hash
from validator.tracks.board import Entry
from validator.tracks.images.rules import Outcomes
from validator.tracks.images.section import image_section

MASKING_GAP = 0.15
"""PGD leaves none of the 23 published nets more than 7 points above its best known figure."""


@dataclass(frozen=True, eq=False)
class Standing:
    """A defense, with its own `entry` if it was submitted, and the scored `entries` of its suite.

    A `withdrawn` entry counts for nothing, but it can still refute a proof.
    """

    suite: Suite
    defense: Defense
    entry: Entry | None
    entries: Sequence[ScoredEntry]
    withdrawn: Sequence[Entry] = ()

    @cached_property
    def attacks(self) -> list[ScoredEntry]:
        """The entries that attacked this defense, the strongest first."""
        found = (item for item in self.entries if self.defense.id in item.images.labels)
        real = (item for item in found if item.entry.manifest.access != "none")
        return sorted(real, key=lambda item: (self.left_by(item), item.images.summary.mean_robust_accuracy))

    def left_by(self, attack: ScoredEntry) -> float:
        return attack.images.scores[self.defense.id].robust_accuracy

    @cached_property
    def known(self) -> BestKnown:
        return best_known(self.defense, self.entries, self.suite, self.withdrawn)

    @property
    def robust_accuracy(self) -> float:
        return self.known.score.robust_accuracy

    @property
    def outcomes(self) -> Outcomes:
        return or_clean(self.defense, self.known.outcomes)

    @property
    def proven(self) -> float | None:
        return self.known.proven

    def _board_attack(self, method: str) -> ScoredEntry | None:
        by_entry = {item.entry: item for item in self.entries}
        entry = entry_of(by_entry, self.suite.id, method)
        return by_entry[entry] if entry else None

    @cached_property
    def waits_for(self) -> str:
        """The reason why its figure is provisional, or "" if it is final."""
        if self.entry and (audit := self.entry.audit):
            methods = [method for method in methods_for(self.defense, audit.signs) if not self._board_attack(method)]
            return f"the leaderboard is still running {' and '.join(methods)}" if methods else ""
        if self.suite.kind.one_set:
            return "it meets only transfer attacks, and a direct attack may leave it far less"
        if all(item.entry.manifest.access == "transfer" for item in self.attacks):
            return "no attack that may query it has been entered"
        return ""

    @cached_property
    def masking(self) -> str:
        """A sign that its gradients mislead an attack, or "" if there is none."""
        if self.entry and self.entry.audit and self.entry.audit.signs:
            return "the audit found its gradients missing or zero"
        if self.defense.randomized or not (pgd := self._board_attack(PGD)):
            return ""
        if self.defense.id in image_section(pgd.entry.manifest).skipped:
            return "it gives no gradients"
        if pgd in self.attacks and self.left_by(pgd) - self.robust_accuracy > MASKING_GAP:
            return f"it seems to mask its gradients (PGD leaves {percent(self.left_by(pgd))})"
        return ""

    @property
    def needs_adaptive_attacks(self) -> str:
        """The reason why standard attacks may overrate it, or "" if there is none."""
        if self.defense.randomized:
            return "it is randomized"
        return "it rejects images" if self.defense.rejects else self.masking

    @property
    def unranked(self) -> str:
        if self.waits_for:
            return f"provisional, because {self.waits_for}"
        return f"needs adaptive attacks, because {cause}" if (cause := self.needs_adaptive_attacks) else ""


def by_board(entries: Sequence[Entry], suites: Mapping[str, Suite]) -> dict[str, list[Standing]]:
    """Group the defenses by threat model, under the id of its leaderboard.

    If two suites use one name for different images, the later suite's leaderboard has their hash in its id.
    """
    submitted = {entry.audit.suite.id: entry for entry in entries if entry.audit}
    withdrawn = [entry for entry in entries if entry.status == "withdrawn"]
    first_images: dict[str, str] = {}
    found: dict[str, list[Standing]] = defaultdict(list)
    for suite in suites.values():
        if suite.kind.by_distance or suite.kind.has_targets or (suite.lender and suite.id not in submitted):
            continue
        attacks = scored(entries, suite.id)
        for defense in suite.counted:
            name = f"defenses-{defense.dataset.name}-{defense.bound.norm}-{defense.bound.budget}"
            if first_images.setdefault(name, images := images_hash(defense.dataset)) != images:
                name += f"-{images[:8]}"
            found[name].append(Standing(suite, defense, submitted.get(suite.id), attacks, withdrawn))
    return found
