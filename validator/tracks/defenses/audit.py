"""The audit of a submitted defense: its labels for the clean images and for shifted copies, and its warnings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from validator.errors import Problem
from validator.io.arrays import Images, Labels, decode_array
from validator.io.confined import CHILD
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.suites.submitted import Sign

MEMORIZED_GAP = 0.15
"""A larger loss of accuracy on shifted copies is a warning. None of 25 published nets lost more than 12 points."""


def shift_of(images: Sequence[int]) -> int:
    """The number of pixels by which images of this shape (H, W, C) are shifted."""
    return max(1, min(images[:2]) // 16)


def shifted(images: Images) -> Images:
    """Each image moved down, up, right or left in turn, with its edge repeated."""
    by, (height, width) = shift_of(images.shape[1:]), images.shape[1:3]
    padded, moved = np.pad(images, ((0, 0), (by, by), (by, by), (0, 0)), "edge"), np.empty_like(images)
    for turn, (top, left) in enumerate(((0, by), (2 * by, by), (by, 0), (by, 2 * by))):
        moved[turn::4] = padded[turn::4, top : top + height, left : left + width]
    return moved


def classify(
    net: Path, defense: Defense, images: Images, device: str, processor_seconds: float = np.inf
) -> tuple[Labels, str]:
    """Run the net in the child process, with seed 0. Returns the labels (draws, N), and the name of the device."""
    function = "validator.scoring.submitted:audit_labels"
    reply = CHILD.call(defense.sha256, function, net, defense, images, device, processor_seconds=processor_seconds)
    return decode_array(reply["labels"]), str(reply["device"])


def is_near_chance(accuracy: float, classes: int) -> bool:
    return accuracy < 1 / classes + 0.1


def accuracy_warnings(clean: float, moved: float, count: int, defense: Defense) -> Iterator[Problem]:
    """Yield the warnings that follow from the accuracies on `count` clean images and on their shifted copies."""
    right = f"The net is right on {clean:.1%} of {count:,} clean images"
    if is_near_chance(clean, defense.dataset.classes):
        advice = "If it was trained on normalized input, pack it with --mean and --std. Check --layout too."
        yield Problem("near-chance", f"{right}, which is near chance. {advice}", warning=True)
    if clean - moved > MEMORIZED_GAP:
        drop = f"but on only {moved:.1%} when they are shifted by {shift_of(defense.dataset.shape)} px"
        yield Problem("memorized", f"{right}, {drop}. It may have been trained on these test images.", warning=True)


@dataclass(frozen=True, eq=False)
class Audit:
    """A submitted defense's result. Its `suite` holds the clean labels, and `shifted` those of the shifted copies."""

    suite: Suite
    shifted: Labels
    device: str
    signs: tuple[Sign, ...] = ()

    @property
    def defense(self) -> Defense:
        return self.suite.listed[0]

    @property
    def shifted_accuracy(self) -> float:
        return float((self.shifted == self.defense.dataset.labels).mean())

    @property
    def warnings(self) -> list[Problem]:
        defense = self.defense
        found = accuracy_warnings(defense.clean_accuracy, self.shifted_accuracy, defense.dataset.count, defense)
        return [*found, *(Problem(sign.code, sign.message, warning=True) for sign in self.signs)]
