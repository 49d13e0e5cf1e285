"""An image that is both proven and fooled shows a fault in the prover. The attack counts, and the proofs do not."""

from collections.abc import Iterable

import numpy as np

from validator.errors import Problem
from validator.proofs.stored import Proofs, proofs_of
from validator.records.entry import Result
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.images.rules import fooled_images
from validator.tracks.images.section import SuitePin
from validator.tracks.images.stored import StoredImageResult
from validator.wording import listing

DROPPED = Proofs.impossible("an attack fooled it on an image that was thought to be proven, so all were dropped")


def _refuted(suite: Suite, defense: Defense, proofs: Proofs | None, result: Result | None) -> list[int]:
    if not (proofs and proofs.proven and isinstance(result, StoredImageResult) and result.suite == SuitePin.of(suite)):
        return []
    observed = result.defenses.get(defense.id)
    if observed is None or observed.labels is None or observed.labels.shape != defense.clean.shape:
        return []
    return sorted(proofs.proven.intersection(np.flatnonzero(fooled_images(defense, observed.labels)).tolist()))


def unrefuted_proofs(suite: Suite, defense: Defense, results: Iterable[Result | None]) -> Proofs | None:
    """Return the defense's proofs, unless one of the results refutes any. Pass the results of withdrawn entries too."""
    proofs = proofs_of(suite, defense)
    return DROPPED if any(_refuted(suite, defense, proofs, result) for result in results) else proofs


def false_proofs(suite: Suite, result: Result) -> list[Problem]:
    """Return one problem for each defense whose proofs this result refutes."""
    return [
        Problem(
            "false-proof",
            f"{result.id} fools {defense.id} on images that were proven safe: {listing(images)}. The attack counts, "
            "and all proofs of that defense are dropped. This is a fault in advboard's prover. Please report it.",
        )
        for defense in suite.listed
        if (images := _refuted(suite, defense, proofs_of(suite, defense), result))
    ]
