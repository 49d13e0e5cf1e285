"""The arguments and the result of every reader of images, and their shared rules on counts and keys."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from advboard.pack.images.layouts import Rows, Values, layouts_for
from advboard.pack.images.readers import limits
from validator.errors import Refused, refusal
from validator.io.arrays import Images
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.tracks.images.messages import wrong_count, wrong_shape
from validator.wording import listing

_TEST_SET = 10_000


@dataclass(frozen=True, eq=False)
class Wanted:
    """A request for the image sets of `dataset`, under `key` if that is given. A `partial` set may lack images.

    `others` are the suites that the file may have been meant for.
    """

    name: str
    suite: Suite
    dataset: Dataset
    clean: Images
    key: str | None = None
    partial: bool = False
    others: Sequence[Suite] = ()

    def is_full(self, count: int) -> bool:
        """Return whether `count` is the suite's number of images, or that of a whole test set.

        A few too many is a mistake.
        """
        return count == self.dataset.count or count >= 5 * self.dataset.count or count == _TEST_SET > self.dataset.count

    def accepts(self, count: int) -> bool:
        return self.is_full(count) or (self.partial and 0 < count < self.dataset.count)

    def require_count(self, count: int, detail: str = "") -> tuple[str, ...]:
        """Refuse a wrong number of images. If only the first ones are taken, return a step that says so."""
        limits.require_at_most(count, limits.MAX_IMAGES, self.name, "images")
        if not self.accepts(count):
            raise Refused(wrong_count(self.name, count, self.dataset, detail))
        return (f"took the first {self.dataset.count:,} of {count:,} images",) if count > self.dataset.count else ()

    def wrong_shape(self, shape: Sequence[int], detail: str = "") -> Refused:
        fits = [
            f"the {dataset.name} images of {suite.id}"
            for suite in (self.suite, *self.others)
            for dataset in suite.datasets.values()
            if dataset is not self.dataset and layouts_for(shape[1:], dataset.shape)
        ]
        detail += f" It would fit {fits[0]}." if fits and not detail else ""
        return Refused(wrong_shape(self.name, shape, self.suite, self.dataset, detail))

    def unknown_key(self, keys: Iterable[str]) -> Refused:
        held = listing(filter(None, keys), quoted=True)
        advice = f"Its keys are {held}." if held else "It has no keys; leave the key out."
        return refusal("unknown-key", f"{self.name} holds nothing under the key {self.key!r}. {advice}")


@dataclass(frozen=True, eq=False)
class Loaded:
    """Images as they were stored, with the index of the clean image that each belongs to in `rows`.

    `steps` are clauses that say how they were found. `keys` are the keys of all the sets in the file.
    """

    values: Values
    dtype: str
    rows: Rows
    steps: tuple[str, ...]
    key: str
    keys: Sequence[str]
