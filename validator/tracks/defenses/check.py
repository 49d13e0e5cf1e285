"""Checking a submitted net. The file is opened only in the child process, and under a limit on processor time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from validator.errors import Problem, refusal
from validator.io.confined import CHILD, OutOfProcessorTime
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.submitted import DefenseSection
from validator.tracks.defenses.audit import accuracy_warnings, labels_of, shifted

_TRIAL = "validator.defenses.onnx.trial"
SAMPLE_MULTIPLY_ADDS = 3 * 10**11
"""`check` measures the accuracy on as many images as this pays for, if those are enough to tell something."""
_LEAST_SAMPLE = 50


def _allowance(multiply_adds: int, images: int) -> float:
    """Processor seconds. One core of a laptop needs about a tenth of this."""
    return 3 + images * (0.1 + multiply_adds / 3e9)


@contextmanager
def _in_time(what: str) -> Iterator[None]:
    try:
        yield
    except OutOfProcessorTime as late:
        raise refusal("too-slow", f"{what} takes more than {late.seconds:.0f} s, far too long for its size.") from None


def net_warnings(net: Path, section: DefenseSection, suite: Suite) -> Iterator[Problem]:
    """A net that breaks a rule or a limit is refused."""
    (defense,) = suite.listed
    dataset, loading = defense.dataset, 30 + 60 * net.stat().st_size / 2**30
    with _in_time("Loading the net"):
        found = CHILD.call(
            defense.sha256, f"{_TRIAL}:survey", net, dataset.shape, dataset.classes, processor_seconds=loading
        )
    cost = int(found["multiply_adds"])
    # A later release may count a little differently.
    if found["randomized"] != section.randomized or not math.isclose(cost, section.multiply_adds, rel_tol=0.1):
        raise refusal("not-packed", "defenses.multiply_adds or defenses.randomized is not the net's. Pack it again.")
    clean = clean_images(suite, dataset)
    with _in_time("Running the net on four images"):
        seconds = _allowance(cost, 4)
        CHILD.call(defense.sha256, f"{_TRIAL}:try_out", net, clean[0], dataset.classes, processor_seconds=seconds)
    count = min(dataset.count, SAMPLE_MULTIPLY_ADDS // max(1, cost * defense.draws))
    if count >= min(dataset.count, _LEAST_SAMPLE):
        with _in_time(f"Running the net on {count:,} images"):
            seconds = 10 + _allowance(cost, count * defense.draws)
            labels = [labels_of(net, defense, each, "cpu", seconds) for each in (clean[:count], shifted(clean[:count]))]
        accuracy, moved = (float((each == dataset.labels[:count]).mean()) for each in labels)
        yield from accuracy_warnings(accuracy, moved, count, defense)
