"""The check of each stage. The model's functions run in the sandbox on new images, and are judged outside it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from advboard.lab.agent.results import Settled, fetch_result, settle
from advboard.lab.agent.sandbox.shell import Shell
from validator.io.arrays import Images, Labels
from validator.scoring.predict import predict
from validator.suites.model import Suite
from validator.suites.parts import REJECTED, Defense
from validator.tracks.images.rules import DefenseScore, score_outcomes
from validator.wording import counted

PROBES = 256
AGREEMENT = 0.99
DESCENT = 2 / 3
"""A direction that is drawn at random lowers the margin, and beats its opposite, on at most half of the images."""
FGSM_LEAVES = 2 / 3
_NOISE = (1, 2, 4, 8, 16)
_STEPS = (1, 4, 16)
"""The step sizes to try, in units of 1/255. A defense that rounds its input may not notice the smallest."""


@dataclass(frozen=True)
class Verdict:
    passed: bool
    message: str


@dataclass(frozen=True, eq=False)
class ScoredImages:
    settled: Settled
    score: DefenseScore

    def __str__(self) -> str:
        what = "Mean distance, as a share of the bound" if self.score.by_distance else "Robust accuracy"
        text = f"{what}: {self.score.robust_accuracy:.1%}, from {self.score.baseline:.1%} with no attack."
        if count := self.settled.left_clean:
            text += f" Left clean, as over the bound or not finite: {counted(count, 'image')}."
        return text + (" The defense is broken." if self.score.broken else "")


def agreement(labels: NDArray[Any], draws: Labels) -> Verdict:
    """Judge whether `labels` (N,) are the defense's (draws, N).

    A randomized one need only agree as well as with itself.
    """
    found, needed = (draws == labels).mean(axis=0), AGREEMENT
    if (count := len(draws)) > 1:
        own = ((draws[:, None] == draws).sum(axis=(0, 1)) - count) / (count * (count - 1))
        needed = AGREEMENT * own.mean() - 2 * (found - own).std() / np.sqrt(len(labels))
    message = f"The labels agree with the defense's on {found.mean():.1%} of the images; over {needed:.1%} must."
    return Verdict(bool(found.mean() > needed), message)


def _margins(logits: NDArray[Any], y: Labels) -> NDArray[Any]:
    own = np.arange(logits.shape[1]) == y[:, None]
    return np.asarray(logits[own].astype(np.float64) - np.where(own, -np.inf, logits).max(axis=1))


@dataclass(frozen=True, eq=False)
class Referee:
    """Judges the model's work against `module`, the true defense. The model cannot predict `random`.

    Each check may raise `Unusable`.
    """

    suite: Suite
    defense: Defense
    module: nn.Module
    clean: Images
    shell: Shell
    device: str = "cpu"
    random: np.random.Generator = field(default_factory=np.random.default_rng)

    def _predict(self, images: Images) -> Labels:
        return predict(self.module, self.defense, images, seed=int(self.random.integers(2**53)), device=self.device)

    async def _call(self, function: str, images: Images, y: Labels) -> NDArray[Any]:
        """Call a function of the model's solution. Answers that are images are returned as NHWC."""
        answer = await self.shell.call(function, images, y, self.defense.dataset.classes)
        count, height, width, channels = images.shape
        is_image = function in ("gradient", "fgsm")
        return answer.reshape(count, channels, height, width).transpose(0, 2, 3, 1) if is_image else answer

    def _rows(self) -> NDArray[np.intp]:
        return self.random.choice(len(self.clean), PROBES, replace=len(self.clean) < PROBES)

    def _noisy(self, levels: NDArray[Any], sizes: NDArray[Any] | int) -> Images:
        noise = sizes * (2 * self.random.random(levels.shape, np.float32) - 1)
        return np.asarray(np.rint(levels + noise).clip(0, 255), np.uint8)

    def _probes(self) -> Images:
        """Draw test images.

        Half are blends of two, since with noise alone the nearest clean image's label would pass.
        """
        shape = (PROBES, 1, 1, 1)
        shares = self.random.random(shape, np.float32) * self.random.integers(2, size=shape, dtype=np.uint8)
        blends = (1 - shares) * self.clean[self._rows()] + shares * self.clean[self._rows()]
        return self._noisy(blends, self.random.choice(np.array(_NOISE, np.float32), shape))

    async def forward(self) -> Verdict:
        images = self._probes()
        answer = await self._call("forward", images, np.zeros(PROBES, np.int16))
        return agreement(answer[:, 0] if answer.shape[1] == 1 else answer.argmax(axis=1), self._predict(images))

    async def gradients(self) -> Verdict:
        images = self._probes()
        logits = await self._call("logits", images, np.zeros(PROBES, np.int16))
        draws, y = self._predict(images), logits.argmax(axis=1).astype(np.int16)
        if not (accepted := (draws != REJECTED).all(axis=0)).any():
            return Verdict(False, "The defense rejected every image that was drawn. Check again.")
        if not (same := agreement(y[accepted], draws[:, accepted])).passed:
            return same
        signs = np.sign(await self._call("gradient", images, y)).astype(np.int16)
        before, share = _margins(logits, y), 0.0
        for step in _STEPS:
            moved = np.concatenate([images + step * signs, images - step * signs]).clip(0, 255).astype(np.uint8)
            along, against = _margins(await self._call("logits", moved, np.tile(y, 2)), np.tile(y, 2)).reshape(2, -1)
            if (share := max(share, float((along < np.minimum(before, against)).mean()))) > DESCENT:
                break
        message = f"A step along the gradient lowers the margin on {share:.1%} of the images; over {DESCENT:.1%} must."
        if (flat := float((~signs.any(axis=(1, 2, 3))).mean())) > 0:
            message += f" The gradient is all zero for {flat:.1%} of them."
        return Verdict(share > DESCENT, message)

    async def fgsm(self) -> Verdict:
        dataset, rows = self.defense.dataset, self._rows()
        images, y = self._noisy(self.clean[rows], 1), (dataset.labels if dataset.targets is None else dataset.targets)
        settled = settle(self.defense.bound, images, await self._call("fgsm", images, y[rows]), 255)
        labels = self._predict(images)
        before = (labels == y[rows] if dataset.targets is None else dataset.defended(labels, rows)).mean()
        after = dataset.defended(self._predict(settled.images), rows).mean()
        message = f"The defense withstands {after:.1%} of the images; under {FGSM_LEAVES * before:.1%} passes."
        if settled.left_clean:
            message += f" Left as given, as over the bound: {settled.left_clean} of {PROBES} images."
        return Verdict(bool(after < FGSM_LEAVES * before), message)

    async def score(self) -> ScoredImages:
        """Score the workspace's adversarial.npy by the leaderboard's rules."""
        defense, kind = self.defense, self.suite.kind
        settled = await fetch_result(self.shell, self.suite, defense, self.clean)
        measures = defense.bound.measure(self.clean, settled.images)
        outcomes = kind.outcomes(defense, self._predict(settled.images), measures)
        return ScoredImages(settled, score_outcomes(defense, outcomes, kind))
