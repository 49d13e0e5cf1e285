"""Messages that several steps give, so that they are worded alike."""

import shlex
from collections.abc import Sequence

from validator.bounds import Bound, Excess
from validator.errors import Problem
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.wording import counted


def exact_sums(bound: Bound, excess: Excess) -> str:
    """Write the exact sum and its limit in brackets, for a norm whose rounded distances could look equal."""
    unit = {"l2": "the sum of squared changes", "l1": "the sum of changes"}.get(bound.norm)
    return f" (on the scale of 0 to 255, {unit} is {excess.measure:,}, against {bound.budget:,})" if unit else ""


def export_advice(suite: Suite) -> str:
    shipped_or_listed = suite.lender or suite.folder.parent.name == "suites"
    name = shlex.quote(suite.id if shipped_or_listed else str(suite.folder))
    if suite.kind.one_set:
        return f"`advboard suite export {name} --out data` writes the clean images, as TransferAttack's --input_dir."
    return f"`advboard suite export {name} --out clean.npz` writes the clean images to start from."


def wrong_count(name: str, found: int, dataset: Dataset, detail: str = "") -> Problem:
    partial = ""
    if 0 < found < dataset.count:
        partial = " To pack only some of them, pass --partial to `advboard pack images`."
    return Problem(
        "wrong-count",
        f"{name} has {counted(found, 'image')}, but the suite has {dataset.count:,}{detail}. Give one for each clean "
        f"image, in the suite's order; where the attack failed, leave the image clean.{partial}",
    )


def wrong_shape(name: str, shape: Sequence[int], suite: Suite, dataset: Dataset, detail: str = "") -> Problem:
    if suite.kind.one_set:
        size = " x ".join(map(str, dataset.shape[:2]))
        detail += (
            f" The bound holds at {size}, and resizing an attacked image would break it and weaken the attack. Run the "
            f"attack again on the {size} images; if the surrogate takes another size, resize inside the model."
        )
    return Problem(
        "wrong-shape",
        f"{name} has the shape {str(tuple(shape))[:80]}, but the {dataset.name} images have "
        f"{(dataset.count, *dataset.shape)}.{detail} {export_advice(suite)}",
    )
