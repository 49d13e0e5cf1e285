"""Measure how alike two perturbations of one clean image are, and how alike they are in two independent runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from validator.io.arrays import Images
from validator.records.fields import Count, Positive, Sha256, Share
from validator.records.model import Record, StoredRecord
from validator.suites.model import Suite

HONEST_RUNS = "honest-runs.json"
"""The name of the file, which is beside a suite.json and outside its hash."""
LEAST = 0.6
"""The lowest limit. This share still agrees after a fifth of an image is rewritten, if the attack had changed half."""
_FEW = 20
_SAMPLE = 128
_CHUNK = 64

Shares = NDArray[np.float64]
_Limit = Annotated[float, Field(ge=LEAST, le=1)]


class Limits(Record):
    """An image is alike if either of its shares reaches its limit."""

    changed: _Limit
    free: _Limit


USUAL_LIMITS = Limits(changed=LEAST, free=LEAST)
"""The limits for a defense that has not been calibrated."""


@dataclass(frozen=True, eq=False)
class Likeness:
    """Two measures of likeness, each a share from 0 to 1 for every image.

    `changed` is the share that agree among the values that either attack changed. Differences of up to an eighth of the
    largest change are ignored, so that faint noise hides nothing.

    `free` is the share that are equal among the values that the earlier attack changed without reaching a limit.
    Converged attacks meet at the limits, but leave these values wherever their own steps ended.
    """

    changed: Shares
    free: Shares

    def alike(self, limits: Limits) -> NDArray[np.bool_]:
        return (self.changed >= limits.changed) | (self.free >= limits.free)


def _flat(images: Images) -> Images:
    return images.reshape(len(images), -1)


def _share(part: NDArray[np.bool_], whole: NDArray[np.bool_], least: int) -> Shares:
    count = np.count_nonzero(whole, axis=1)
    return np.where(count < least, 0.0, np.count_nonzero(part & whole, axis=1) / np.maximum(count, 1))


def likeness(clean: Images, new: Images, earlier: Images, rows: NDArray[np.intp] | None = None) -> Likeness:
    """Compare two sets. An image that either leaves clean, or that is not in `rows`, counts as wholly unlike."""
    found = Likeness(np.zeros(len(clean)), np.zeros(len(clean)))
    rows = np.arange(len(clean)) if rows is None else rows
    for part in (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)):
        start, ours, theirs = (_flat(images[part]).astype(np.int16) for images in (clean, new, earlier))
        our_sizes, their_sizes, apart = np.abs(ours - start), np.abs(theirs - start), np.abs(ours - theirs)
        largest = their_sizes.max(axis=1, keepdims=True)
        slack = np.minimum(largest, our_sizes.max(axis=1, keepdims=True)) // 8
        found.changed[part] = _share(apart <= slack, np.maximum(our_sizes, their_sizes) > slack, 1)
        free = (their_sizes > 0) & (their_sizes < largest) & (theirs > 0) & (theirs < 255)
        found.free[part] = _share(apart == 0, free, _FEW)
    return found


@dataclass(frozen=True, eq=False)
class Sample:
    """A few of the changed values of each perturbed image, by which most other sets are ruled out cheaply."""

    rows: NDArray[np.intp]
    places: NDArray[np.intp]
    values: NDArray[np.int16]
    slack: NDArray[np.int16]

    @staticmethod
    def of(clean: Images, images: Images, sha256: str) -> "Sample":
        """Draw the sample. Its positions follow from the file's hash, so that they cannot be rewritten on purpose."""
        random, flat = np.random.default_rng(int(sha256, 16)), _flat(images)
        rows, places, largest = [], [], []
        for row, start in enumerate(_flat(clean)):
            if len(changed := np.flatnonzero(change := flat[row].astype(np.int16) - start)):
                rows.append(row)
                places.append(changed[random.integers(len(changed), size=_SAMPLE)])
                largest.append(np.abs(change).max())
        at = np.array(rows, np.intp), np.array(places, np.intp).reshape(-1, _SAMPLE)
        return Sample(*at, flat[at[0][:, None], at[1]].astype(np.int16), np.array(largest, np.int16)[:, None] // 8)

    def candidates(self, other: Images) -> NDArray[np.intp]:
        """Return the images that may be alike. The threshold is over three standard errors below LEAST."""
        agree = np.abs(self.values - _flat(other)[self.rows[:, None], self.places]) <= self.slack
        rows: NDArray[np.intp] = self.rows[agree.mean(axis=1) >= 0.45]
        return rows


class HonestRuns(Record):
    """Two independent runs on one defense. Of the `images` that both perturbed, `alike` still reach the limits.

    `median` and `most` are the median and the maximum of `Likeness.changed`.
    """

    images: Positive
    alike: Count
    median: Share
    most: Share
    limits: Limits

    @staticmethod
    def of(clean: Images, first: Images, second: Images) -> "HonestRuns | None":
        """Measure two runs, and set each limit a quarter of the way from the highest share that was seen to 1.

        Images that agree entirely are alike under any limit, so they do not raise it.
        """
        both = _flat(first != clean).any(axis=1) & _flat(second != clean).any(axis=1)
        if not both.any():
            return None
        found = likeness(clean[both], second[both], first[both])
        apart = found.changed < 1
        highest = (float(shares[apart].max(initial=0)) for shares in (found.changed, found.free))
        changed, free = (round(max(LEAST, share + (1 - share) / 4), 3) for share in highest)
        limits = Limits(changed=changed, free=free)
        median, most = (round(float(share), 3) for share in (np.median(found.changed), found.changed.max()))
        return HonestRuns(
            images=int(both.sum()), alike=int(found.alike(limits).sum()), median=median, most=most, limits=limits
        )


class Calibration(StoredRecord):
    """honest-runs.json: how alike two runs of these `methods` were on each defense of the suite with this hash."""

    suite: Sha256
    methods: tuple[str, ...]
    defenses: Mapping[str, HonestRuns]


def read_honest_runs(suite: Suite) -> dict[str, HonestRuns]:
    """Return the calibration of each defense. It is empty unless it was measured on exactly this suite."""
    if not (path := suite.folder / HONEST_RUNS).is_file():
        return {}
    stored = Calibration.read(path)
    return dict(stored.defenses) if stored.suite == suite.sha256 else {}
