"""Checking a submitted net. The file is opened only in the child process, and under a limit on processor time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from validator.errors import Problem, refusal
from validator.io.arrays import Images
from validator.io.confined import CHILD, OutOfProcessorTime
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.suites.submitted import DefenseSection
from validator.tracks.defenses.audit import accuracy_warnings, classify, shifted

_TRIAL = "validator.defenses.onnx.trial"
SAMPLE_MULTIPLY_ADDS = 3 * 10**11
"""`check` spends at most this many multiply-adds on the accuracy. It skips that test if the sample would be tiny."""
_LEAST_SAMPLE = 50
_MOST_TIMED = 500


def forward_seconds(multiply_adds: int) -> float:
    """About how long one CPU core takes for one image of a batch."""
    return 6e-5 + multiply_adds / 3e10


def _allowance(multiply_adds: int, images: int) -> float:
    """The processor seconds that are allowed for classifying these images. It leaves room for many idle threads."""
    return 3 + images * (0.1 + multiply_adds / 3e9)


@contextmanager
def _in_time(what: str) -> Iterator[None]:
    try:
        yield
    except OutOfProcessorTime as late:
        message = f"{what} takes more than {late.seconds:.0f} s of processor time."
        raise refusal("too-slow", f"{message} That is far too slow for a net of this size.") from None


def _require_speed(net: Path, defense: Defense, image: Images, multiply_adds: int) -> None:
    """Refuse a net that is far slower than its multiply-adds suggest, because the attacks are planned from those."""
    each = forward_seconds(multiply_adds)
    count = max(2, min(_MOST_TIMED, int(0.2 / each)))
    seconds = 4 + 30 * count * each  # A gradient costs about three forward passes, and ten times that is allowed.
    with _in_time(f"Computing the net's gradients for {count} images"):
        arguments = net, image, defense.dataset.classes, count
        CHILD.call(defense.sha256, f"{_TRIAL}:take_gradients", *arguments, processor_seconds=seconds)


def net_warnings(net: Path, section: DefenseSection, suite: Suite) -> Iterator[Problem]:
    """Yield the warnings about a net's accuracy. Raise `Refused` if it breaks a rule or a limit."""
    (defense,) = suite.listed
    dataset, loading = defense.dataset, 30 + 60 * net.stat().st_size / 2**30
    with _in_time("Loading the net"):
        found = CHILD.call(
            defense.sha256, f"{_TRIAL}:survey", net, dataset.shape, dataset.classes, processor_seconds=loading
        )
    cost = int(found["multiply_adds"])
    # A later release may count a little differently.
    if found["randomized"] != section.randomized or not math.isclose(cost, section.multiply_adds, rel_tol=0.1):
        message = "defenses.multiply_adds or defenses.randomized in the manifest does not match the net."
        raise refusal("not-packed", f"{message} Pack it again.")
    clean = clean_images(suite, dataset)
    with _in_time("Running the net on four images"):
        seconds = _allowance(cost, 4)
        CHILD.call(defense.sha256, f"{_TRIAL}:try_out", net, clean[0], dataset.classes, processor_seconds=seconds)
    _require_speed(net, defense, clean[0], cost)
    count = min(dataset.count, SAMPLE_MULTIPLY_ADDS // max(1, cost * defense.draws))
    if count >= min(dataset.count, _LEAST_SAMPLE):
        with _in_time(f"Running the net on {count:,} images"):
            seconds = 10 + _allowance(cost, count * defense.draws)
            samples = clean[:count], shifted(clean[:count])
            labels = [classify(net, defense, each, "cpu", seconds)[0] for each in samples]
        accuracy, moved = (float((each == dataset.labels[:count]).mean()) for each in labels)
        yield from accuracy_warnings(accuracy, moved, count, defense)
