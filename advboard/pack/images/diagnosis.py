"""Find out why a set is over the bound. Each likely cause is undone on a sample, and named only if the set then fits.

The share of values that differ from clean is never used as evidence, because a strong attack moves every pixel.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from advboard.pack.images.layouts import Mask, Rows, Values, sample_size, spread, to_levels
from advboard.pack.images.rounding import chunks
from validator.bounds import Bound, Excess, differences
from validator.errors import Problem
from validator.io.arrays import Images
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.tracks.images.messages import exact_sums, export_advice
from validator.wording import counted

ONLY_TOO_FAR = ("over-budget", "truncated")
"""The problem codes that mean that the images are the suite's own and in the right form, but too far from clean."""

_PROJECT = "pass --project to `advboard pack images`, which clips to the bound and reports it"
_WILD = 100 * 255
"""No normalization gives a value beyond this, on the scale of 0 to 255."""
_NEAR = 3
"""A small mistake in epsilon or in rounding can exceed an L∞ bound by this much, in 1/255. No other cause is sought."""
_NEAR_SHARE = 1.1
"""The same allowance for the other norms, as a multiple of the bound."""


@dataclass(frozen=True, eq=False)
class Expected:
    """The clean images and bound that a set is compared with.

    `name` is what messages call the set. If the set is partial, `rows` are the indices of its images.
    """

    name: str
    suite: Suite
    dataset: Dataset
    bound: Bound
    all_clean: Images
    rows: Rows | None = None

    @cached_property
    def clean(self) -> Images:
        return self.all_clean if self.rows is None else self.all_clean[self.rows]

    def number(self, index: int) -> int:
        return int(index if self.rows is None else self.rows[index])

    @property
    def reach(self) -> int:
        """How far an attack within the bound can move every value at once, in units of 1/255."""
        share = self.bound.budget / self.all_clean[0].size
        return int({"linf": self.bound.budget, "l2": share**0.5, "l1": share, "l0": 0}[self.bound.norm])


def _misfit(images: Values, clean: Images, bound: Bound) -> float:
    """Return the mean square of the changes that exceed the bound, on the scale of 0 to 255."""
    if bound.norm == "linf":
        return float(np.square((np.abs(images.astype(np.float64) - clean) - bound.budget).clip(0)).mean())
    some = spread(len(clean), 16)  # Projecting is a search under these norms.
    return float(np.square(images[some].astype(np.float64) - bound.project(clean[some], images[some])).mean())


def _explains(undone: Values, given: Values, clean: Images, bound: Bound) -> bool:
    return 10 * _misfit(undone, clean, bound) < _misfit(given, clean, bound)


def _is_near(clean: Images, images: Images, bound: Bound) -> Mask:
    measures = bound.measure(clean, images)
    if bound.norm == "linf":
        return measures <= bound.budget + _NEAR
    return bound.distances(measures) <= _NEAR_SHARE * bound.epsilon


def _restandardized(levels: Values, clean: Images) -> Values:
    """Return `levels` with the mean and standard deviation that the clean images have in each channel."""
    axes = (0, 1, 2)
    standard = (levels - levels.mean(axes)) / levels.std(axes).clip(1e-9)
    restored: Values = standard * clean.std(axes) + clean.mean(axes)
    return restored


def range_cause(values: Values, scale: int, target: Expected) -> Problem | None:
    """Return why NHWC `values` leave the pixel range, or None if they only need to be clamped."""
    chosen = spread(len(values), sample_size(target.clean))
    levels, clean, budget = to_levels(values[chosen], scale), target.clean[chosen], target.reach
    span = f"its values run from {values.min():.4g} to {values.max():.4g}"
    if (np.abs(levels - clean) > budget + _NEAR).mean() < 0.02 or np.abs(levels).max() > _WILD:
        return None
    sizes = np.abs(levels).round().clip(0, 255).astype(np.uint8)
    if np.abs(levels).max() <= 256 and _is_near(0 * sizes, sizes, target.bound).all():
        return Problem(
            "perturbation-only", f"{target.name} looks like the perturbation alone: {span}. Add the clean images to it."
        )
    negative = (levels < -2 * budget - 32).mean() > 0.2
    if negative or _explains(_restandardized(levels, clean), levels, clean, target.bound):
        return Problem(
            "normalized",
            f"{target.name}: the images look normalized, as by (x - mean) / std or to [-1, 1]: {span}. "
            "Undo that, and save pixels in [0, 1] or [0, 255]. The defenses do their own normalizing.",
        )
    return None


def _rearrangements(images: Images) -> Iterator[tuple[Images, Problem]]:
    count, height, width, channels = images.shape
    if channels == 3:
        for order in list(permutations(range(3)))[1:]:
            stored = "".join("RGB"[order.index(place)] for place in range(3))
            advice = "Save them as RGB" + ("; OpenCV reads and writes BGR." if stored == "BGR" else ".")
            yield images[..., order], Problem("channel-order", f"the channels look wrong: they are {stored}. {advice}")
        reshaped = Problem(
            "wrong-layout",
            "the layout looks wrong: the array was reshaped instead of transposed. "
            "Use transpose or permute, or save it as the attack gave it: NCHW and NHWC are both read.",
        )
        yield images.reshape(count, channels, height, width).transpose(0, 2, 3, 1), reshaped
        yield images.transpose(0, 3, 1, 2).reshape(images.shape), reshaped
    turned = {"mirrored": images[:, :, ::-1], "upside down": images[:, ::-1], "turned": images[:, ::-1, ::-1]}
    if height == width:
        turned["transposed, with rows and columns swapped"] = images.transpose(0, 2, 1, 3)
        turned |= {"turned left": np.rot90(images, -1, (1, 2)), "turned right": np.rot90(images, 1, (1, 2))}
    for how, undone in turned.items():
        advice = "Check the order of the axes, and turn off data augmentation."
        yield undone, Problem("wrong-layout", f"the layout looks wrong: the images are {how}. {advice}")


def _origin(image: Images, clean: Images, bound: Bound) -> int | None:
    """Return the index of the clean image that `image` could be an attack on. A few pixels rule out nearly all."""
    flat, rows = image.reshape(-1), clean.reshape(len(clean), -1)
    some = spread(flat.size, 256)
    sampled = rows[:, some, None, None]
    measures = bound.measure(sampled, np.broadcast_to(flat[some, None, None], sampled.shape))
    for index in np.argsort(measures, kind="stable")[:20]:
        if _is_near(clean[index, None], image[None], bound)[0]:
            return int(index)
    return None


def _reordering(images: Images, far: Rows, target: Expected) -> Problem | None:
    probes = far[spread(len(far), 16)]
    origins = {target.number(index): _origin(images[index], target.all_clean, target.bound) for index in probes}
    moved = {index: origin for index, origin in origins.items() if origin is not None}
    if 2 * len(moved) <= len(probes):
        return None
    index, origin = next(iter(moved.items()))
    partial = ""
    if target.rows is not None:
        partial = " If they are not the first images, save their indices in the same file, as `indices`."
    return Problem(
        "reordered",
        f"the images look reordered: image {index} belongs to clean image {origin}, and "
        f"{counted(len(far), 'image')} in all seem out of place. Keep the suite's order: turn off shuffling, and name "
        f"pictures 0000.png onward.{partial}",
    )


def _far_images(images: Images, target: Expected) -> Rows:
    """Return the images that are far over the bound: by more than one stray pixel or a mistake in rounding."""
    if target.bound.norm != "linf":
        return np.flatnonzero(~_is_near(target.clean, images, target.bound))
    limit = target.bound.budget + _NEAR
    over = [(differences(target.clean[part], images[part]) > limit).sum(axis=(1, 2, 3)) for part in chunks(images)]
    return np.flatnonzero(np.concatenate(over) >= 2)


def misarranged(images: Images, target: Expected) -> Problem | None:
    """Return the problem if these are the suite's images in a wrong form, which clipping to the bound would not fix."""
    if not len(far := _far_images(images, target)):
        return None
    chosen = far[spread(len(far), sample_size(target.clean))]
    given, clean = images[chosen], target.clean[chosen]
    undone, cause = min(_rearrangements(given), key=lambda pair: _misfit(pair[0], clean, target.bound))
    found = cause if _explains(undone, given, clean, target.bound) else _reordering(images, far, target)
    if found is None and images.max() == 1:
        found = Problem(
            "wrong-scale", "every value is 0 or 1: floats in [0, 1] were cast to integers. Save the floats."
        )
    return found and found.about(target.name)


def _unrelated(images: Images, facts: str, target: Expected) -> Problem | None:
    """Return a problem if the images are no nearer to their own clean images than to other ones."""
    if not 2 * len(_far_images(images, target)) > len(images) > 1:
        return None
    chosen = spread(len(images), sample_size(target.clean))
    given, own = images[chosen], target.clean[chosen]
    if _misfit(given, own, target.bound) <= 0.75 * _misfit(given, np.roll(own, 1, axis=0), target.bound):
        return None
    return Problem(
        "wrong-images",
        f"{target.name} does not look like the {target.dataset.name} images of {target.suite.id}; it may be for "
        f"another suite, dataset or split. {facts} {export_advice(target.suite)}",
    )


def _over_budget(facts: str, advice: str, target: Expected) -> Problem:
    best = " With --best, an image beyond the cap is left clean." if target.suite.kind.by_distance else ""
    return Problem("over-budget", f"{target.name} is over the bound. {facts} {advice}, or {_PROJECT}.{best}")


def _sides(images: Images, target: Expected) -> tuple[int, int, int, int]:
    """Count the values that changed, that are over the bound, that are 1/255 too low, and that fit if uint8 wrapped."""
    changed = over = low = wrapped = 0
    budget = target.bound.budget
    for part in chunks(images):
        change = images[part].astype(np.int16) - target.clean[part]
        changed += int(np.count_nonzero(change))
        change = change[np.abs(change) > budget]
        over += change.size
        low += int((change == -budget - 1).sum())
        wrapped += int((256 - np.abs(change) <= budget + 1).sum())
    return changed, over, low, wrapped


def _over_linf(images: Images, excess: Excess, often: str, target: Expected) -> Problem:
    at, budget = (excess.image, excess.row, excess.column, excess.channel), target.bound.budget
    facts = (
        f"Image {target.number(at[0])}, pixel (row {at[1]}, column {at[2]}, channel {at[3]}) is {images[at]} where "
        f"clean is {target.clean[at]}: a distance of {excess.measure}/255, which is {excess.measure - budget}/255 "
        f"over. The budget is {budget}/255; {often} The bound is {target.bound}."
    )
    changed, over, low, wrapped = _sides(images, target)
    if low == over > 1:
        return Problem(
            "truncated",
            f"{target.name} is over the bound at -{budget + 1} but never +{budget + 1}: a cast to 8 bits truncated the "
            f"values. {facts} Round before the cast or save the floats, or {_PROJECT}.",
        )
    pixels = (images[excess.image] != target.clean[excess.image]).any(axis=2)
    advice = f"Attack with epsilon = {budget}/255"
    if pixels.mean() <= 0.1 and excess.measure > budget + _NEAR:
        few = counted(int(pixels.sum()), "pixel")
        advice = f"That image differs in only {few}, as from an L0 attack, but this bound limits each value. {advice}"
    elif wrapped == over < changed:
        advice = "uint8 arithmetic wraps around at 0 and 255: add in a wider type and clamp"
    elif unrelated := _unrelated(images, facts, target):
        return unrelated
    elif low == over:
        advice = "If a cast to 8 bits truncated it, round before the cast. Otherwise, attack within the budget"
    return _over_budget(facts, advice, target)


def over_the_bound(images: Images, excess: Excess, target: Expected) -> Problem:
    """Describe the image that is farthest over the bound, and the most likely reason."""
    bound, often = target.bound, f"it is exceeded in {counted(excess.images, 'image')} of {len(images):,}."
    if bound.norm == "linf":
        return _over_linf(images, excess, often, target)
    exact = exact_sums(bound, excess)
    facts = (
        f"Image {target.number(excess.image)} is at an {bound.norm_title} distance of {bound.describe(excess.measure)} "
        f"from clean{exact}. The bound is {bound}; {often}"
    )
    advice = f"Attack under {bound.norm_title} with epsilon = {bound.epsilon:.6g}"
    if bound.norm == "l0":
        advice = f"A pixel counts if any of its channels differs at all. {advice}"
    elif bound.distance(excess.measure) <= _NEAR_SHARE * bound.epsilon:
        advice = "If only the cast to 8 bits took it over, save the floats. Otherwise, attack within the bound"
    return _unrelated(images, facts, target) or _over_budget(facts, advice, target)
