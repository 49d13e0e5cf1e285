"""Choose a few images for the pages while an entry's files are at hand."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from validator.io.arrays import Images
from validator.suites.kinds import MINIMAL, TRIGGERS
from validator.tracks.images.result import ImageResult
from validator.tracks.images.rules import clean_outcomes
from validator.tracks.images.stored import Sample

COUNT = 4
CLOSEST_VALUES = 20_000
"""A minimal suite's samples have about this many pixel values in all, which keeps a result under 100 kB."""
CLOSEST_COUNT = 8
MAX_VALUES = 3_200_000
"""The pixel values in all of an entry's sample images. One picture of 1024 x 1024 fits, and makes a result of 8 MB."""


def _spread(result: ImageResult, hashes: Mapping[str, str]) -> Iterator[tuple[str, list[int]]]:
    """Choose a few defenses from across the suite, and for each the first new image that fools it."""
    attacked = [name for name in result.suite.defenses if name in result.labels]
    shown: list[int] = []
    for at in np.unique(np.linspace(0, len(attacked) - 1, COUNT).round().astype(int)):
        name = attacked[at]
        harm = clean_outcomes(result.suite.defenses[name]) - result.outcomes(name)
        harm[[index for index in shown if index < len(harm)]] -= 2
        shown.append(int(harm.argmax()))
        yield name, shown[-1:]


def _first_right(result: ImageResult, hashes: Mapping[str, str]) -> Iterator[tuple[str, list[int]]]:
    """Choose the same images in every entry, so that a page can show the closest version that any entry has found."""
    yield from _spread(result, hashes)
    public = [defense for defense in result.suite.defenses.values() if defense.dataset.redistribute]
    count = min(CLOSEST_COUNT, CLOSEST_VALUES // max(1, sum(int(np.prod(d.dataset.shape)) for d in public)))
    for defense in public:
        if count and defense.id in result.labels:
            yield defense.id, np.flatnonzero(clean_outcomes(defense))[:count].tolist()


def _triggers(result: ImageResult, hashes: Mapping[str, str]) -> Iterator[tuple[str, list[int]]]:
    """Choose from each distinct set the first picture that fools the most defenses. A single set gives two."""
    sets = {sha256: [name for name in hashes if hashes[name] == sha256] for sha256 in hashes.values()}
    for names in list(sets.values())[:COUNT]:
        dataset = result.suite.defenses[names[0]].dataset
        best = np.argsort(np.sum([result.outcomes(name) for name in names], axis=0), kind="stable")
        assert dataset.targets is not None
        labels, targets = dataset.labels[best], dataset.targets[best]
        unlike = best[(labels != labels[0]) & (targets != targets[0])]
        yield names[0], [int(best[0]), *(unlike[:1].tolist() if len(sets) == 1 else ())]


_CHOOSERS = {MINIMAL: _first_right, TRIGGERS: _triggers}


def choose_samples(
    result: ImageResult, read: Callable[[str], tuple[Images, Images]], hashes: Mapping[str, str]
) -> list[Sample]:
    """Choose the samples. `read` gives a defense's clean and submitted images, and `hashes` its file's hash."""
    chosen = dict(_CHOOSERS.get(result.suite.kind, _spread)(result, hashes))
    samples, room = [], MAX_VALUES
    for name, indices in chosen.items():
        values = int(np.prod(result.suite.defenses[name].dataset.shape))
        indices = indices[: room // values]
        if not indices:
            continue
        room -= len(indices) * values
        clean, adversarial = read(name)
        samples += [
            Sample(defense=name, index=index, clean=clean[index].copy(), adversarial=adversarial[index].copy())
            for index in indices
        ]
    return samples
