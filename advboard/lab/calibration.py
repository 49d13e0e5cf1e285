"""Measuring how alike two independent runs of an attack are on each defense of a suite."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from advboard.lab.attacks import METHODS, norms
from advboard.lab.attacks.methods import ATTACKS
from advboard.lab.attacks.target import CannotRun, Target
from validator.defenses.loading import load_defense
from validator.io.arrays import Images
from validator.progress import Progress
from validator.review.likeness import HonestRuns
from validator.scoring.device import choose_device
from validator.scoring.predict import seeded
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Defense


def honest_run(suite: Suite, defense: Defense, clean: Images, method: str, seed: int, device: str = "cpu") -> Images:
    """Run one attack and return its images. `clean` holds the first of the defense's images."""
    if defense.bound.norm not in METHODS[method].norms:
        raise CannotRun(f"it has no {defense.bound.norm_title} version")
    target = Target.of(load_defense(suite, defense, device), defense, clean, device)
    with seeded(seed, defense.id), torch.enable_grad():
        return norms.to_images(ATTACKS[method](replace(target, seed=seed, minimal=suite.kind.by_distance)))


def calibrate(
    suite: Suite, methods: Sequence[str], count: int, device: str, progress: Progress
) -> tuple[dict[str, HonestRuns], dict[str, str]]:
    """Run the two methods, with the seeds 0 and 1. Return the measurements, and why any defense was skipped."""
    measured, skipped, device = {}, {}, choose_device(device)
    for done, defense in enumerate(suite.defenses.values(), 1):
        clean = clean_images(suite, defense.dataset)[:count]
        try:
            runs = [honest_run(suite, defense, clean, method, seed, device) for seed, method in enumerate(methods)]
        except CannotRun as reason:
            skipped[defense.id] = str(reason)
        else:
            if found := HonestRuns.of(clean, *runs):
                measured[defense.id] = found
            else:
                skipped[defense.id] = "no image was perturbed in both runs"
        progress("Attacking each defense twice", done, len(suite.defenses))
    return measured, skipped
