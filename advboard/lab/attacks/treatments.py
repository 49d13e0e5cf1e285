"""The differentiable approximation that the adaptive attack uses for each kind of defense.

A defense that is not listed here is attacked through its own scores.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from advboard.lab.attacks.target import Scores, Target
from validator.defenses.anti_adversary import AntiAdversary
from validator.defenses.bit_depth_median import BitDepthMedian, median, reduce_depth
from validator.defenses.feature_squeezing import FeatureSqueezing
from validator.defenses.jpeg import Jpeg, compress
from validator.defenses.majority_vote import MajorityVote
from validator.defenses.nearest_neighbors import NearestNeighbors
from validator.defenses.parts import Detector, with_gradient_of
from validator.defenses.thermometer import Thermometer, fill


@dataclass(frozen=True)
class Reading:
    """What an approximation returns: `logits` (views, N, classes), which must all give the same wrong class.

    `alarm`, of shape (N,), is positive where a detector would reject.
    """

    logits: Tensor
    alarm: Tensor | None = None


StandIn = Callable[[Tensor], Reading]


def stand_in(target: Target) -> StandIn:
    """Return a differentiable approximation of the defense. Raise CannotRun if it is unknown and has no gradient."""
    match model := target.model:
        case BitDepthMedian():
            return through(lambda x: model.net(_median(_reduce_depth(x, model.bits))))
        case Thermometer():
            return through(lambda x: model.net(_thermometer(x, model.levels)))
        case Jpeg():
            return through(lambda x: model.net(compress(x, model.step, _round)))
        case NearestNeighbors():
            return through(lambda x: _soft_vote(model, x))
        case AntiAdversary():
            # The layer pushes toward the network's own prediction, so it keeps the network's mistakes.
            return through(model.net)
        case MajorityVote():
            return lambda x: Reading(model.ballots(x))
        case FeatureSqueezing():
            return lambda x: _squeezed_views(model, x)
        case Detector():
            return lambda x: _with_alarm(model, x)
        case _:
            return through(target.differentiable_scores())


def through(scores: Scores) -> StandIn:
    return lambda x: Reading(scores(x).unsqueeze(0))


def _round(x: Tensor) -> Tensor:
    return with_gradient_of(x, x.round())


def _reduce_depth(x: Tensor, bits: int) -> Tensor:
    return with_gradient_of(x, reduce_depth(x, bits))


def _median(x: Tensor) -> Tensor:
    # The true gradient reaches one pixel of four. The mean gives the other three a gradient too.
    mean = F.avg_pool2d(F.pad(x, [1, 0, 1, 0], mode="replicate"), 2, stride=1)
    return with_gradient_of(mean, median(x.detach()))


def _thermometer(x: Tensor, levels: int) -> Tensor:
    # Shrunk so that pixels in the top level, where every bit is full, still have a slope.
    ramp = fill(x * (levels - 1) / levels, levels)
    return with_gradient_of(ramp, fill(x.detach(), levels).floor())


def _soft_vote(model: NearestNeighbors, x: Tensor) -> Tensor:
    """Approximate the vote: every stored image votes, with a weight that falls quickly with its distance."""
    weights = (model.similarities(x) / 0.05).softmax(1)
    return (weights @ F.one_hot(model.labels).to(weights)).log()


def _squeezed_views(model: FeatureSqueezing, x: Tensor) -> Reading:
    """Return the logits of the image and both squeezed copies. The detector passes an image if the three agree."""
    views = (x, _reduce_depth(x, model.bits), _median(x))
    return Reading(torch.stack([model.net(view) for view in views]))


def _with_alarm(model: Detector, x: Tensor) -> Reading:
    logits, suspicion = model.inspect(x)
    return Reading(logits.unsqueeze(0), (suspicion - model.thresholds).amax(1))
