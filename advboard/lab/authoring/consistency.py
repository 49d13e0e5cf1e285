"""The audit's tests of whether a defense's answers can be repeated. Each failure would make scores arbitrary."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import nn

from advboard.lab.authoring.probe import Answers, ask, takes_whole_set
from validator.bounds import Bound
from validator.errors import Problem
from validator.io.arrays import Images
from validator.scoring.predict import predict
from validator.scoring.settings import BATCH_SIZE
from validator.suites.loads import PictureModel
from validator.suites.parts import REJECTED, Defense

RECORD_TOLERANCE = 0.005
"""The share of clean predictions that may differ from the record, since rounding varies between machines."""
PROBE_TOLERANCE = 0.05
"""The share of probes that may change with the batch. Rounding does change, and some defenses are discontinuous."""
SIGMAS = 4


def make_probes(clean: Images, bound: Bound, count: int) -> Images:
    """Return up to `count` test images in equal parts: clean, with noise at the bound, and blends of two.

    A blend lies near a decision boundary, where a fault shows in the label even if there are no logits to compare.
    """
    random, third = np.random.default_rng(0), clean[: math.ceil(count / 3)]
    noisy = bound.project(third, third + 255 * random.choice(np.array([-1, 1], np.int16), third.shape))
    blends = (third.astype(np.int16) + np.roll(third, 1, axis=0)) // 2
    return np.concatenate([third, noisy, blends]).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Examination:
    module: nn.Module
    defense: Defense
    clean: Images
    count: int
    device: str

    @cached_property
    def probes(self) -> Images:
        # A program that is written for one image set may not take another number of images.
        if takes_whole_set(self.module):
            return self.clean
        return make_probes(self.clean, self.defense.bound, self.count)

    def _ask(self, seed: int = 0, *, reverse: bool = False, batch_size: int = BATCH_SIZE) -> Answers:
        order = slice(None, None, -1 if reverse else 1)
        answers = ask(
            self.module, self.defense, self.probes[order], seed=seed, device=self.device, batch_size=batch_size
        )
        return answers[order]

    @cached_property
    def first(self) -> Answers:
        return self._ask()

    @cached_property
    def reseeded(self) -> Answers:
        return self._ask(seed=1)

    @cached_property
    def repeats(self) -> bool:
        return not self.first.differs_from(self._ask()).any()

    def problems(self) -> Iterator[Problem]:
        if not self.defense.rejects and REJECTED in (*self.first.labels, *self.reseeded.labels):
            yield Problem("undeclared-rejection", "It returns -1, but the suite does not declare that it rejects.")
            return
        yield from (randomness := list(self._randomness()))
        # Where answers change from run to run for no declared reason, the other tests would blame the wrong cause.
        if all(problem.warning for problem in randomness):
            yield from self._record()
            yield from self._batches()

    def _randomness(self) -> Iterator[Problem]:
        varies, is_program = self.first.differs_from(self.reseeded).any(), takes_whole_set(self.module)
        if not self.defense.randomized:
            if varies or not self.repeats:
                message = "Two runs on the same images differ, so it is random or keeps state, which is not declared."
                yield Problem("undeclared-randomness", message)
            elif self.first.drew and not is_program:
                message = "It draws random numbers and is not declared randomized, though no answer changed with them."
                yield Problem("undeclared-randomness", message, warning=True)
        elif not self.repeats:
            advice = (
                "Seed it from ADVBOARD_SEED." if is_program else "Draw from torch's, NumPy's or Python's global stream."
            )
            message = f"Two runs with one seed differ, so its scores cannot be repeated exactly. {advice}"
            yield Problem("ignores-seed", message, warning=is_program)
        elif not varies and (self.first.logits is not None or not self.first.drew):
            message = "It is declared randomized, but two seeds give the same answers. Does it seed itself?"
            yield Problem("ignores-seed", message, warning=self.first.logits is None)

    def _record(self) -> Iterator[Problem]:
        recorded, truth = self.defense.clean, self.defense.dataset.labels
        found = predict(self.module, self.defense, self.clean, device=self.device)
        if not self.repeats:  # No two runs agree, so only the accuracy can be compared.
            accuracy = float((found == truth).mean())
            if abs(accuracy - self.defense.clean_accuracy) > SIGMAS * math.sqrt(0.5 / found.size):
                rates = f"{accuracy:.1%}, and the record says {self.defense.clean_accuracy:.1%}"
                yield Problem("clean-mismatch", f"Its clean accuracy is {rates}.")
        elif differing := int((found != recorded).sum()):
            few = differing <= RECORD_TOLERANCE * recorded.size
            if isinstance(self.defense.load, PictureModel):  # One picture may differ, which comes once for each target.
                few |= len(np.unique(self.clean[(found != recorded).any(0)], axis=0)) == 1
            cause = (
                "Floating-point rounding varies between machines" if few else "It is not the defense that was frozen"
            )
            message = f"{differing:,} of {recorded.size:,} clean predictions differ from the record. {cause}."
            yield Problem("clean-mismatch", message, warning=few)

    def _changed(self, other: Answers) -> float | None:
        """Return the share of probes whose answer changed, or None if rounding or the defense's noise explains it."""
        if not self.defense.randomized:
            share = float(self.first.differs_from(other).mean())
            return share if share > PROBE_TOLERANCE else None
        # Another batch gives each image other noise. Only a change beyond what another seed brings is a fault.
        share = float(np.mean([answers.labels != other.labels for answers in (self.first, self.reseeded)]))
        usual = float((self.first.labels != self.reseeded.labels).mean())
        pooled = (share + usual) / 2
        error = math.sqrt(2 * pooled * (1 - pooled) / len(self.probes))
        return share if share - usual > PROBE_TOLERANCE + SIGMAS * error else None

    def _batches(self) -> Iterator[Problem]:
        if share := self._changed(self._ask(reverse=True)):
            yield Problem(
                "order-dependent", f"{share:.0%} of its answers change when the images come in reverse order."
            )
        for size in () if takes_whole_set(self.module) else (1, 7):
            if share := self._changed(self._ask(batch_size=size)):
                message = f"{share:.0%} of its answers change in batches of {size}. Does it use a batch's statistics?"
                yield Problem("batch-dependent", message)
                return
