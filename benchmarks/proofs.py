"""What proofs cost, beside the attack that they make unnecessary."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, peak_megabytes
from validator.suites.catalog import shipped_suite
from validator.suites.images import clean_images

SUITE, DEFENSE, IMAGES = "cifar10-zoo-v1", "oval-base", 100
LIMIT_MEGABYTES = 2000


def proofs(scratch: Path) -> Iterator[Row]:
    """Both sides get the same images, and neither is told which are broken. The prover's time includes tracing."""
    from advboard.lab.calibration import honest_run
    from validator.defenses.loading import load_defense
    from validator.scoring.predict import predict
    from validator.scoring.proving import prover_for

    suite = shipped_suite(SUITE)
    defense = suite.defenses[DEFENSE]
    clean = clean_images(suite, defense.dataset)[:IMAGES]
    start = time.process_time()
    proven = sum(map(prover_for(suite, defense).proves, range(IMAGES)))
    middle = time.process_time()
    attacked = honest_run(suite, defense, clean, "autoattack-standard", seed=0)
    end = time.process_time()
    labels = predict(load_defense(suite, defense), defense, attacked)[0]
    left = int((defense.holds_clean[0, :IMAGES] & (labels == defense.dataset.labels[:IMAGES])).sum())
    note = f"{proven} proven, {left} left by the attack"
    yield Row(
        f"proofs, {IMAGES} images of {DEFENSE}", "standard AutoAttack", middle - start, end - middle, "s", note=note
    )
    peak = peak_megabytes(sys.executable, "-m", "benchmarks.proofs")
    yield Row("peak memory of proofs on resnet2b", "the limit", peak, LIMIT_MEGABYTES, "MB", 1)


def _optimize_slopes() -> None:
    """This image of the zoo's deepest provable net needs a round on the hidden layers, which takes the most memory."""
    from validator.scoring.proving import prover_for

    suite = shipped_suite(SUITE)
    prover_for(suite, suite.defenses["resnet2b"]).proves(0)


if __name__ == "__main__":
    _optimize_slopes()
