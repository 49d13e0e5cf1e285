"""Count the successes that rounding to 8 bits undid, and those that were repaired, for `pack` and `attack`."""

from collections.abc import Iterable
from dataclasses import dataclass

from validator.suites.parts import Defense
from validator.wording import counted

UNQUERIED = ("transfer", "none")
"""An attack with one of these access levels must not query its target, so nothing may query it on its behalf."""


class CannotRepair(Exception):
    """The rounded images cannot be tested on the defense. The message is the reason, as a clause."""


@dataclass(frozen=True)
class Repairs:
    """What rounding did to an attack. Each field holds indices of images in the dataset.

    `lost` images fooled the defense before rounding, and not after. `restored` are those of them that fool it in the
    end. `enlarged` images fool it with a larger perturbation than the attack gave: most were lost, and the others were
    near misses. For `unknown` images, the defense could not be asked what rounding did.
    """

    lost: frozenset[int] = frozenset()
    restored: frozenset[int] = frozenset()
    enlarged: frozenset[int] = frozenset()
    unknown: frozenset[int] = frozenset()

    def __or__(self, other: "Repairs") -> "Repairs":
        return Repairs(
            self.lost | other.lost,
            self.restored | other.restored,
            self.enlarged | other.enlarged,
            self.unknown | other.unknown,
        )

    def clauses(self, why_unknown: str | None = None) -> Iterable[str]:
        """Yield the clauses of a sentence for the entry's notes.

        There are none if rounding is known to have cost nothing.
        """
        if self.lost:
            yield f"rounding to 8 bits defeated the attack on {counted(len(self.lost), 'image')}"
            yield f"the repair restored {len(self.restored):,} of them"
        if near_misses := self.enlarged - self.lost:
            yield f"a larger perturbation made {counted(len(near_misses), 'image')} succeed that had narrowly failed"
        if self.unknown:
            yield unknown_loss(why_unknown or f"{counted(len(self.unknown), 'image')} had no queries left")


def unknown_loss(reason: str) -> str:
    return f"the loss from rounding to 8 bits is unknown, because {reason}"


def reason_not_to_repair(defense: Defense, access: str | None = None) -> str | None:
    """Return why a repair is not allowed or would show nothing, as a clause. Return None if it can be made."""
    if access in UNQUERIED:
        return f"an attack with --access {access} must not query the defense"
    if defense.randomized:
        return "the defense is randomized"
    return None
