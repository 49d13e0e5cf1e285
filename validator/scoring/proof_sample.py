"""Check a sample of a suite's stored proofs again. torch is imported only if there are any."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

from validator.progress import Progress
from validator.proofs.stored import proofs_of
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.wording import listing


@dataclass(frozen=True)
class Repeated:
    """The proofs of the images in `tried` were sought again, and those of the images in `failed` were not found."""

    defense: str
    tried: tuple[int, ...]
    failed: tuple[int, ...]

    @property
    def failure(self) -> str:
        return f"The stored proofs of {self.defense} could not be repeated for these images: {listing(self.failed)}."


def repeat_proofs(suite: Suite, defenses: Iterable[Defense], count: int, progress: Progress) -> tuple[Repeated, ...]:
    """Check up to `count` proofs of each defense. Each call draws a new sample, so any stored proof may be checked."""
    found = []
    for defense in defenses:
        if count and (proofs := proofs_of(suite, defense)) and proofs.proven:
            from validator.scoring.proving import not_proven

            tried = sorted(random.SystemRandom().sample(sorted(proofs.proven), min(count, len(proofs.proven))))
            found.append(Repeated(defense.id, tuple(tried), tuple(not_proven(suite, defense, tried, progress))))
    return tuple(found)
