"""Convert the values that a tool saved into 8-bit images within the bound, or say why that is not possible."""

from dataclasses import dataclass, replace

import numpy as np

from advboard.pack.images.diagnosis import Expected, misarranged, over_the_bound, range_cause
from advboard.pack.images.layouts import Mask, Rows, Values, choose_reading, to_levels
from advboard.pack.images.readers.wanted import Loaded
from advboard.pack.images.rounding import Rounded, chunks, is_outside, round_to_levels
from validator.bounds import Excess, differences
from validator.errors import Problem, Refused, refusal, refuse_if_any
from validator.io.arrays import Images
from validator.tracks.images.messages import wrong_shape
from validator.wording import counted, listing


@dataclass(frozen=True, eq=False)
class ReadSet:
    """An image set as finite NHWC `values`, which run from 0 to 255 when multiplied by `scale`.

    It has one image for each in `target.clean`. `problems` report values outside the pixel range, to which `rounded` is
    clipped.
    """

    values: Values
    scale: int
    rounded: Rounded
    target: Expected
    steps: tuple[str, ...]
    problems: tuple[Problem, ...]

    @property
    def rows(self) -> Rows:
        return np.arange(len(self.values)) if self.target.rows is None else self.target.rows


@dataclass(frozen=True, eq=False)
class Converted:
    """A finished set, with one image for each clean image. `steps` are clauses that say what was done to the values.

    `attacked` are the rows that the file had, even if they were NaN, because a failure counts in the attack's rate.
    `unrounded` is the set as it was read, if it had values that are not multiples of 1/255.
    """

    images: Images
    attacked: Rows
    steps: tuple[str, ...]
    warnings: tuple[Problem, ...]
    unrounded: ReadSet | None = None


def _failures(loaded: Loaded, name: str, partial: bool) -> Mask:
    """Return which images are all NaN, which `partial` allows. Any other value that is not finite is refused."""
    values, axes = loaded.values, tuple(range(1, loaded.values.ndim))
    if values.dtype.kind != "f":
        return np.zeros(len(values), np.bool_)
    bad = np.concatenate([~np.isfinite(values[part]).all(axis=axes) for part in chunks(values)])
    failed = np.array([faulty and np.isnan(image).all() for faulty, image in zip(bad, values, strict=True)])
    if len(rows := loaded.rows[bad & ~failed if partial and not failed.all() else bad]):
        which = f"image {rows[0]}" if len(rows) == 1 else f"{counted(len(rows), 'image')}: {listing(rows)}"
        raise refusal(
            "not-finite",
            f"{name} has NaN or infinity in {which}. A division by a zero gradient is a common cause. Where the attack "
            f"failed, leave the image clean{'' if partial else ', or make it all NaN and pass --partial'}.",
        )
    return failed


def _as_grey(values: Values, target: Expected) -> Values:
    if any((values[part] != values[part, ..., :1]).any() for part in chunks(values)):
        detail = " Its three channels differ, and grey images have one."
        raise Refused(wrong_shape(target.name, values.shape, target.suite, target.dataset, detail))
    return values[..., :1]


def _out_of_range(values: Values, scale: int, rounded: Rounded, target: Expected) -> Problem:
    image = int(np.flatnonzero(rounded.outside)[0])
    row, column, channel = np.argwhere(is_outside(to_levels(values[image], scale)))[0]
    images = counted(int(np.count_nonzero(rounded.outside)), "image")
    return Problem(
        "out-of-range",
        f"{target.name} is outside the pixel range [0, {255 // scale}]. Image {target.number(image)}, pixel (row "
        f"{row}, column {column}, channel {channel}) is {values[image, row, column, channel]:.6g}; in all, "
        f"{counted(int(rounded.outside.sum()), 'value')} in {images}. "
        "Clamp in the attack, or pass --project, which clips and reports it.",
    )


def read_values(loaded: Loaded, target: Expected, *, partial: bool = False) -> ReadSet:
    """Find the layout and the range, and round. The bound is not yet tested."""
    values, rows = loaded.values, loaded.rows
    if (failed := _failures(loaded, target.name, partial)).any():
        values, rows = values[~failed], rows[~failed]
    if not np.array_equal(rows, np.arange(target.dataset.count)):
        target = replace(target, rows=rows)
    layout, scale = choose_reading(values, target.clean, target.reach)
    values, steps = layout.to_nhwc(values), [f"read as {loaded.dtype} {layout.name} in [0, {255 // scale}]"]
    if values.shape != target.clean.shape:
        values = _as_grey(values, target)
        steps.append("took three equal channels as grey")
    rounded = round_to_levels(values, scale, loaded.dtype, target.clean, target.bound)
    if rounded.outside.any() and (cause := range_cause(values, scale, target)):
        raise Refused(cause)
    problems = (_out_of_range(values, scale, rounded, target),) if rounded.outside.any() else ()
    return ReadSet(values, scale, rounded, target, tuple(steps), problems)


def left_clean(given: int, attacked: int, count: int) -> list[str]:
    """Describe the images that --partial left clean.

    Of `count` images, `attacked` had a row and `given` held an image.
    """
    failed = f", {attacked - given:,} of them for being all NaN" if attacked > given else ""
    return [f"--partial left {counted(count - given, 'image')} of {count:,} clean{failed}"] if given < count else []


def unchanged(images: Images, target: Expected) -> tuple[Problem, ...]:
    if all(np.array_equal(images[part], target.all_clean[part]) for part in chunks(images)):
        message = f"{target.name} is the same as the clean images. Is it the attack's output?"
        return (Problem("unchanged", message, warning=True),)
    return ()


def _rounding_steps(rounded: Rounded, target: Expected) -> list[str]:
    snapped = "projected {} from at most 0.5/255 over the bound onto the bound"
    counts = {
        "rounded {} to 8 bits": rounded.rounded,
        snapped if target.bound.norm == "linf" else "moved {} back, as rounding broke the bound": rounded.snapped,
        "--project clipped {} to the pixel range": int(rounded.outside.sum()),
    }
    return [step.format(counted(count, "value")) for step, count in counts.items() if count]


def _projection_step(images: Images, excess: Excess, target: Expected) -> str:
    bound, over = target.bound, counted(excess.images, "image")
    if bound.norm != "linf":
        return f"--project clipped {over} to {bound}, from at most {bound.describe(excess.measure)}"
    clipped = sum(int((differences(target.clean[part], images[part]) > bound.budget).sum()) for part in chunks(images))
    return (
        f"--project clipped {counted(clipped, 'value')} in {over} to {bound.budget}/255, by at most "
        f"{excess.measure - bound.budget}/255"
    )


def convert(loaded: Loaded, target: Expected, *, clip: bool = False, partial: bool = False) -> Converted:
    """Convert one set to uint8 NHWC images within the bound, or refuse it.

    With `clip`, values beyond the pixel range or the bound are clipped, but misarranged images are still refused. With
    `partial`, an image that is all NaN is left clean, like one that is missing.
    """
    reading = read_values(loaded, target, partial=partial)
    images, target, problems = reading.rounded.images, reading.target, list(reading.problems)
    steps = [*loaded.steps, *reading.steps, *_rounding_steps(reading.rounded, target)]
    if excess := target.bound.excess(target.clean, images):
        if cause := misarranged(images, target):
            raise Refused(cause, *([] if clip else problems))
        problems.append(over_the_bound(images, excess, target))
        steps.append(_projection_step(images, excess, target))
        for part in chunks(images) if clip else ():
            images[part] = target.bound.project(target.clean[part], images[part])
    if not clip:
        refuse_if_any(problems)
    if target.rows is not None:
        images = target.all_clean.copy()
        images[target.rows] = reading.rounded.images
    steps += left_clean(len(reading.values), len(loaded.rows), len(images))
    warnings = [replace(found, warning=True) for found in problems if found.code == "wrong-images"]
    unrounded = reading if reading.rounded.rounded else None
    return Converted(images, loaded.rows, tuple(steps), (*warnings, *unchanged(images, target)), unrounded)
