"""Find proofs for a defense of a suite. This runs on the CPU, in this process."""

import time
from collections.abc import Sequence, Set
from pathlib import Path

import numpy as np

from validator.defenses.loading import load_defense
from validator.errors import BoardFailure
from validator.io.files import cache_dir, sha256_file
from validator.io.jsonio import hash_json
from validator.io.saved import SavedWork
from validator.progress import Progress, silent
from validator.proofs import prover
from validator.proofs.prover import Prover
from validator.proofs.stored import Proofs, proof_key, ruled_out, store_proofs
from validator.proofs.tracing import Unsupported
from validator.scoring.cache import software
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.wording import listing


def prover_for(suite: Suite, defense: Defense) -> Prover:
    return Prover(load_defense(suite, defense), defense, clean_images(suite, defense.dataset))


def _saved_work(defense: Defense) -> SavedWork:
    sources = sorted(Path(prover.__file__).parent.glob("*.py"))
    settings = {"software": software(), "prover": [sha256_file(source) for source in sources]}
    return SavedWork(cache_dir() / "proofs" / hash_json(proof_key(defense)), settings)


def prove_defense(
    suite: Suite, defense: Defense, broken: Set[int], again: Set[int] = frozenset(), progress: Progress = silent
) -> Proofs:
    """Try each image that is not known to be `broken`, and store the proofs. A run that is stopped can be resumed.

    The images in `again` were proven before. They are tried even if broken, so that a false proof cannot be hidden.
    """
    if impossible := ruled_out(suite, defense):
        return impossible
    try:
        search = prover_for(suite, defense)
    except Unsupported as because:
        store_proofs(suite, defense, impossible := Proofs.impossible(str(because)))
        return impossible
    indices = [index for index in np.flatnonzero(defense.holds_clean[0]).tolist() if index not in broken - again]
    saved, proven, seconds = _saved_work(defense), set(), 0.0
    for done, index in enumerate(indices, 1):
        if piece := saved.recall(str(index)):
            facts = piece.facts
        else:
            start = time.process_time()
            facts = {"proven": search.proves(index), "seconds": time.process_time() - start}
            saved.remember(str(index), facts)
        if facts["proven"]:
            proven.add(index)
        seconds += facts["seconds"]
        progress(f"Proving {defense.id}", done, len(indices))
    if false := proven & broken:
        raise BoardFailure(
            f"Defense {defense.id}: an entry breaks the proven images {listing(sorted(false))}. "
            "That entry's result is wrong, or the prover is. Run `advboard verify` on it, and report the fault."
        )
    store_proofs(suite, defense, proofs := Proofs(frozenset(proven), seconds=seconds))
    saved.clear()
    return proofs


def not_proven(suite: Suite, defense: Defense, indices: Sequence[int], progress: Progress = silent) -> list[int]:
    """Return the images for which no proof is found, without using saved work.

    The search is thorough, so that another machine's rounding cannot make it miss a proof that only just succeeded.
    """
    try:
        search = prover_for(suite, defense)
    except Unsupported:
        return list(indices)
    failed = []
    for done, index in enumerate(indices, 1):
        if not search.proves(index, thorough=True):
            failed.append(index)
        progress(f"Repeating proofs of {defense.id}", done, len(indices))
    return failed
