"""Choosing the best 8-bit images from an attack's candidates, by running the defense.

A minimum-norm attack ends on the decision boundary, so rounding to 8 bits defeats about half of its successes. Such a
perturbation p is enlarged to the smallest round(t * p) that fools the defense. Against a linear model under L2, those
are the best 8-bit images. No perturbation is made smaller and no plain failure is improved, so the attack stays its
author's.
"""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from torch import nn

from advboard.pack.images.choice import Chosen
from advboard.pack.images.layouts import Mask, Rows, Values
from advboard.pack.images.repairs import CannotRepair, Repairs
from advboard.pack.images.rounding import SLACK, chunks, keeps_bound
from validator.bounds import Floats
from validator.defenses.loading import load_defense
from validator.io.arrays import Images
from validator.scoring.device import choose_device
from validator.scoring.predict import predict
from validator.suites.loads import PictureModel, Program
from validator.suites.model import Suite
from validator.suites.parts import Defense

NEAR_MISS = 1.1
"""A candidate is enlarged if it fools the defense before rounding, as it is or when scaled by this factor."""

SLOW_SECONDS = 60
"""A plain `pack` repairs nothing for a defense that needs longer than this to classify the images once."""

_TIMED_IMAGES = 10
# The last factor scales the smallest change that counts, SLACK, up to 1/255.
_FACTORS = 1 + 0.01 * 3.0 ** np.arange(12)
_HALVINGS = 7
_VALUES_AT_ONCE = 2**21


class _Contest:
    """Holds the best image so far for each clean one. `at` always indexes `clean`.

    `spare` holds the queries that each image has left. A candidate for which no query is left counts as a failure.
    """

    def __init__(
        self, module: nn.Module, defense: Defense, clean: Images, rows: Rows, spare: Floats, minimal: bool, device: str
    ) -> None:
        self.module, self.defense, self.bound, self.device = module, defense, defense.bound, device
        self.clean, self.rows, self.minimal = clean, rows, minimal
        self.images = clean.copy()
        self.shares = 1 - defense.dataset.defended(defense.clean[:, rows], rows).mean(axis=0)
        self.measures = np.zeros(len(clean), np.int64)
        self.lengthened, self.beyond, self.lost, self.unknown = np.zeros((4, len(clean)), np.bool_)
        self.spare, self.passes = spare.copy(), 0

    def _can_ask(self) -> Mask:
        return self.spare >= self.defense.draws

    def _fooling_shares(self, at: Rows, levels: Values) -> Floats:
        shares, asked = np.zeros(len(at)), self._can_ask()[at]
        if asked.any():
            self.spare[at[asked]] -= self.defense.draws
            self.passes += int(asked.sum()) * self.defense.draws
            labels = predict(self.module, self.defense, levels[asked], device=self.device)
            shares[asked] = 1 - self.defense.dataset.defended(labels, self.rows[at[asked]]).mean(axis=0)
        return shares

    def _enter(self, at: Rows, images: Images, *, lengthened: bool) -> Mask:
        """Keep each image that beats the best so far.

        Return True where a larger perturbation is of no use, because this one or one as small fools the defense.
        """
        measures = self.bound.measure(self.clean[at], images)
        settled = (self.shares[at] == 1) & (measures >= self.measures[at]) & (not self.defense.randomized)
        asked = np.flatnonzero(~settled & (measures > 0))
        shares, held = self._fooling_shares(at[asked], images[asked]), self.shares[at[asked]]
        # At a fixed budget an attempt costs nothing, and may yet succeed on other draws or another defense.
        replaces_clean = (self.measures[at[asked]] == 0) & (not self.minimal and not lengthened)
        shorter = (shares == 1) & (not self.defense.randomized)
        wins = (shares > held) | ((shares == held) & (shorter | replaces_clean))
        won = at[asked[wins]]
        self.images[won], self.measures[won] = images[asked[wins]], measures[asked[wins]]
        self.shares[won], self.lengthened[won] = shares[wins], lengthened
        settled[asked] = shares == 1
        return np.asarray(settled)

    def _try(self, at: Rows, images: Images, failed: Images) -> Mask:
        """Do as `_enter`, but skip an image that equals the one that already `failed`."""
        new = (images != failed).any(axis=(1, 2, 3))
        new[new] = self._enter(at[new], images[new], lengthened=True)
        return np.asarray(new)

    def _bisect(
        self, at: Rows, path: Callable[[Any], Values], low: Floats, high: Floats, steps: int
    ) -> tuple[Images, Images]:
        """Return the last image that fails and the first that succeeds, on a path of images that fails at `low`."""
        short, long = (self.bound.project(self.clean[at], path(end[:, None, None, None])) for end in (low, high))
        for _ in range(steps):
            middle = (low + high) / 2
            images = self.bound.project(self.clean[at], path(middle[:, None, None, None]))
            enough = self._try(at, images, short)
            long[enough], short[~enough] = images[enough], images[~enough]
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return short, long

    def _lengthen(self, at: Rows, change: Floats) -> None:
        clean = self.clean[at]
        low, high, failed = np.ones(len(at)), np.zeros(len(at)), self.bound.project(clean, clean + change)
        for factor in _FACTORS:
            left = np.flatnonzero(high == 0)
            images = self.bound.project(clean[left], clean[left] + factor * change[left])
            enough = self._try(at[left], images, failed[left])
            high[left[enough]], low[left[~enough]], failed[left] = factor, factor, images
        if not (found := high > 0).any():
            return
        at, clean, change = at[found], clean[found], change[found]
        short, long = self._bisect(at, lambda factor: clean + factor * change, low[found], high[found], _HALVINGS)
        # Equal values are rounded up at the same factor, but only some of them may have to be.
        ranks = (short != long).reshape(len(at), -1).cumsum(axis=1)
        counts, ranks = ranks[:, -1].astype(np.float64), ranks.reshape(short.shape)
        steps = int(counts.max()).bit_length()
        self._bisect(at, lambda count: np.where(ranks <= count, long, short), 0 * counts, counts, steps)

    def _repair(self, at: Rows, levels: Values, off_grid: Mask, near_misses: bool) -> None:
        """Enlarge the perturbations that succeed, or nearly succeed, before rounding but fail after it."""
        change = levels.astype(np.float64).clip(0, 255) - self.clean[at]
        change[np.abs(change) <= SLACK] = 0

        def fools(factor: float, among: Mask) -> Mask:
            found, longer = among.copy(), (self.clean[at[among]] + factor * change[among]).clip(0, 255)
            found[among] = self._fooling_shares(at[among], longer) > 0
            return found

        self.unknown[at] |= off_grid & ~self._can_ask()[at]
        lost = fools(1, off_grid)
        self.lost[at] |= lost
        near = lost | fools(NEAR_MISS, ~lost & (change != 0).any(axis=(1, 2, 3))) if near_misses else lost
        self._lengthen(at[near], change[near])

    def offer(self, levels: Values, near_misses: bool) -> None:
        images = self.clean.copy()
        usable, off_grid = np.zeros((2, len(levels)), np.bool_)
        for part in chunks(levels):
            clean, finite = self.clean[part], np.asarray(np.isfinite(levels[part]).all(axis=(1, 2, 3)))
            given = np.where(finite[:, None, None, None], levels[part], clean).astype(np.float64).clip(0, 255)
            off_grid[part] = (np.abs(given - np.rint(given)) > SLACK).any(axis=(1, 2, 3))
            keeps = keeps_bound(self.bound, clean, given) & off_grid[part]
            keeps |= self.bound.holds(clean, np.rint(given).astype(np.uint8))
            images[part][keeps] = self.bound.project(clean[keeps], given[keeps])
            usable[part] = finite & keeps
            self.beyond[part] |= ~keeps
        # With no query to test it, the rounded image is still the best guess.
        untested = usable & ~self._can_ask() & (self.shares < 1)
        missed = np.flatnonzero(usable & ~self._enter(np.arange(len(images)), images, lengthened=False))
        self.images[untested] = images[untested]
        if self.defense.randomized:  # Its noise is far larger than the error of rounding.
            self.unknown |= usable & off_grid
            return
        step = max(1, _VALUES_AT_ONCE // self.clean[0].size)
        for at in (missed[start : start + step] for start in range(0, len(missed), step)):
            self._repair(at, levels[at], off_grid[at], near_misses)


def best_images(
    module: nn.Module,
    defense: Defense,
    clean: Images,
    candidates: Iterable[Values],
    *,
    minimal: bool,
    rows: Rows | None = None,
    spare: Floats | float = math.inf,
    near_misses: bool = True,
    device: str = "cpu",
) -> Chosen:
    """For each clean image, choose the closest 8-bit candidate that fools the defense, or does so in the most draws.

    Each candidate set has the shape of `clean`, with values from 0 to 255 that need not be whole. Only one set is in
    memory at a time. An image that is not finite, or is over the bound before rounding, is skipped. If no candidate
    fools the defense, the first is kept, or the clean image if the suite is `minimal`.

    `rows` are the indices of `clean` in the dataset, if it is only a part. `spare` limits the queries for each image.
    Without `near_misses`, a candidate is enlarged only if it fools the defense before rounding.
    """
    rows = np.arange(len(clean)) if rows is None else rows
    contest = _Contest(module, defense, clean, rows, np.zeros(len(clean)) + spare, minimal, device)
    for levels in candidates:
        contest.offer(levels, near_misses)
    fooled = contest.shares > 0.5
    beyond = contest.beyond & ~fooled & (contest.measures == 0)
    repairs = Repairs(
        lost=frozenset(rows[contest.lost].tolist()),
        restored=frozenset(rows[contest.lost & fooled].tolist()),
        enlarged=frozenset(rows[contest.lengthened].tolist()),
        unknown=frozenset(rows[contest.unknown].tolist()),
    )
    return Chosen(contest.images, fooled, beyond, repairs, contest.passes)


def choose_best(suite: Suite, device: str, defense: Defense, clean: Images, candidates: Iterable[Values]) -> Chosen:
    """Load the defense and choose among the candidates, for `pack --best`."""
    device = choose_device(device)
    module = load_defense(suite, defense, device)
    return best_images(module, defense, clean, candidates, minimal=suite.kind.by_distance, device=device)


def _is_slow(module: nn.Module, defense: Defense, images: Images, count: int, device: str) -> bool:
    """Tell whether `count` images like these would take more than `SLOW_SECONDS`."""
    for _ in range(2):  # The first call may include the time that the device needs to start.
        start = time.perf_counter()
        predict(module, defense, images, device=device)
        if (time.perf_counter() - start) * count / len(images) <= SLOW_SECONDS:
            return False
    return True


def repair_quickly(suite: Suite, device: str, defense: Defense, clean: Images, levels: Values) -> Chosen:
    """Do as `choose_best` with one candidate set, for a plain `pack`. Raise `CannotRepair` for a slow defense."""
    too_slow = CannotRepair("the defense is slow to run, so only --best runs it")
    # A program starts again for each round of queries, and a picture model may first download gigabytes.
    if isinstance(defense.load, Program | PictureModel):
        raise too_slow
    device = choose_device(device)
    module = load_defense(suite, defense, device)
    given = int(np.isfinite(levels[:, 0, 0, 0]).sum())
    if _is_slow(module, defense, clean[:_TIMED_IMAGES], given, device):
        raise too_slow
    # At a fixed budget a larger perturbation is free, so near misses would give the attack wins that it never had.
    return best_images(
        module,
        defense,
        clean,
        [levels],
        minimal=suite.kind.by_distance,
        near_misses=suite.kind.by_distance,
        device=device,
    )
