"""The result of an image entry: what the defenses were seen to do, and every figure that follows from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.bounds import Measures
from validator.errors import refusal
from validator.io.arrays import Labels
from validator.records.entry import LOCAL_SAMPLES, RESULT, Manifest
from validator.suites.kinds import outcomes_of_draws
from validator.suites.model import Suite
from validator.suites.parts import REJECTED, Notes
from validator.tracks.images.later import LaterDefense
from validator.tracks.images.rules import (
    DefenseScore,
    Outcomes,
    PartScore,
    Summary,
    fooled_images,
    score_outcomes,
    score_part,
    summarize,
)
from validator.tracks.images.section import Places, SuitePin, image_section, mask_of
from validator.tracks.images.store import file_for, submitted
from validator.tracks.images.stored import (
    HASH_BYTES,
    DefenseResult,
    ImageHashes,
    LocalSamples,
    Matrix,
    Sample,
    StoredImageResult,
    Transferred,
)


@dataclass(frozen=True, eq=False)
class ImageResult:
    """The result of an image entry. `labels` has the predictions (draws, N) of each defense that was attacked.

    `transferred` says how each image set fared against the other defenses. In a minimal suite, `measures` has the size
    of each submitted perturbation. `attacked` has the images that a partial set was made from. `notes` has what a
    defense said of each image. A result of an earlier release has no `image_hashes`.
    """

    suite: Suite
    labels: Mapping[str, Labels]
    seed: int
    device: str
    batch_size: int
    transferred: Mapping[str, Transferred] = field(default_factory=dict)
    samples: Sequence[Sample] = ()
    measures: Mapping[str, Measures] = field(default_factory=dict)
    attacked: Mapping[str, Places] = field(default_factory=dict)
    notes: Mapping[str, Notes] = field(default_factory=dict)
    transfer_by_earlier_rule: Matrix = field(default_factory=dict)
    image_hashes: Mapping[str, ImageHashes] = field(default_factory=dict)
    later: Mapping[str, LaterDefense] = field(default_factory=dict)

    @property
    def waits_for(self) -> tuple[Suite, ...]:
        """The defenses that arrived after this transfer attack, and that its images have not been run on yet."""
        return tuple(defense.suite for defense in self.later.values() if defense.observed is None)

    def outcomes(self, name: str) -> Outcomes:
        """Return each image's outcome for a defense that was attacked."""
        return self.suite.kind.outcomes(self.suite.defenses[name], self.labels[name], self.measures.get(name))

    def fooled(self, name: str) -> NDArray[np.bool_]:
        """Return whether each image fooled a defense that was attacked."""
        return fooled_images(self.suite.defenses[name], self.labels[name])

    @cached_property
    def scores(self) -> dict[str, DefenseScore]:
        """The score of every defense of the suite, attacked or not."""
        return {
            name: score_outcomes(defense, self.outcomes(name) if name in self.labels else None, self.suite.kind)
            for name, defense in self.suite.defenses.items()
        }

    @cached_property
    def part_scores(self) -> dict[str, PartScore]:
        return {
            name: score_part(defense, self.outcomes(name), self.attacked[name], self.suite.kind)
            for name, defense in self.suite.defenses.items()
            if name in self.labels and name in self.attacked
            if mask_of(self.attacked[name], defense.dataset.count).any()
        }

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.scores[defense.id] for defense in self.suite.counted)

    def success_rate(self, name: str) -> float:
        """Return the share of all images that are not defended, even if wrong when clean, as transfer attacks report
        it.
        """
        return 1 - float(self.suite.defenses[name].dataset.defended(self.labels[name]).mean())

    @cached_property
    def transfer(self) -> Matrix:
        matrix: dict[str, dict[str, float]] = {source: {} for source in self.transferred}
        for source, row in self.transferred.items():
            for name, defended in zip(row.defenses, row.defended, strict=True):
                defense = self.suite.defenses[name]
                matrix[source][name] = score_outcomes(defense, outcomes_of_draws(defense, defended)).robust_accuracy
        return matrix or self.transfer_by_earlier_rule

    def _may_publish(self, sample: Sample) -> bool:
        return self.suite.defenses[sample.defense].dataset.redistribute

    def _stored_defense(self, name: str, manifest: Manifest) -> DefenseResult:
        defense = self.suite.defenses[name]
        figures = self.scores[name].figures(defense)
        if name not in self.labels:
            return DefenseResult(**figures)
        return DefenseResult(
            **figures,
            attacked=self.part_scores.get(name),
            weights=defense.sha256,
            file=manifest.files[file_for(self.suite, name)].sha256,
            labels=self.labels[name],
            image_hashes=self.image_hashes.get(name),
            measures=self.measures.get(name),
            notes=self.notes.get(name),
            transferred=self.transferred.get(name),
        )

    def stored(self, manifest: Manifest, **header: Any) -> StoredImageResult:
        """Return the record to store. `header` has the fields that the results of all tracks share."""
        return StoredImageResult(
            **header,
            suite=SuitePin.of(self.suite),
            seed=self.seed,
            device=self.device,
            batch_size=self.batch_size,
            summary=self.summary,
            defenses={name: self._stored_defense(name, manifest) for name in self.suite.defenses},
            transfer=self.transfer,
            transfer_by_earlier_rule=self.transfer_by_earlier_rule,
            samples=tuple(filter(self._may_publish, self.samples)),
        )

    def write_local_samples(self, folder: Path, manifest: Manifest) -> None:
        if samples := tuple(sample for sample in self.samples if not self._may_publish(sample)):
            LocalSamples(submission=manifest.identity, samples=samples).write(folder / LOCAL_SAMPLES)


def hashes_match(stored: StoredImageResult, manifest: Manifest, suite: Suite) -> bool:
    """Return whether a result was computed from this suite, these weights and these files."""
    recorded = {name: (item.weights, item.file) for name, item in stored.defenses.items() if item.file}
    expected = {
        name: (suite.defenses[name].sha256, manifest.files[file_for(suite, name)].sha256)
        for name in submitted(manifest, suite)
    }
    return stored.suite == SuitePin.of(suite) and recorded == expected


def _local_samples(folder: Path, stored: StoredImageResult) -> tuple[Sample, ...]:
    if not (path := folder / LOCAL_SAMPLES).is_file():
        return ()
    local = LocalSamples.read(path)
    return local.samples if local.submission == stored.submission else ()


def _misfits(name: str, observed: DefenseResult, suite: Suite) -> Iterator[str]:
    """Yield what is wrong with the observations of a defense that was attacked."""
    defense, labels, measures = suite.defenses[name], observed.labels, observed.measures
    if labels is None or labels.shape != defense.clean.shape:
        yield "does not hold a label for each image and draw"
    elif labels.min() < REJECTED or labels.max() >= defense.dataset.classes:
        yield "holds a label that is none of the classes"
    elif (hashes := observed.image_hashes) is not None and hashes.shape != (
        fooled_images(defense, labels).sum(),
        HASH_BYTES,
    ):
        yield "does not hold a hash for each image that fooled the defense"
    if (measures is not None) != suite.kind.by_distance:
        yield "must hold measures if the suite is minimal, and only then"
    if measures is not None and not (
        len(measures) == defense.dataset.count and measures.min() >= 0 and measures.max() <= defense.bound.budget
    ):
        yield "does not hold a size within the bound for each image, in measures"
    if not defense.fits(observed.notes):
        yield "does not hold a note for each image and draw"
    if row := observed.transferred:
        draws = [
            other.draws for key in row.defenses if (other := suite.defenses.get(key)) and other.takes_images_of(defense)
        ]
        if row.defended.shape != (len(row.defenses), defense.dataset.count) or len(draws) < len(row.defenses):
            yield "does not hold an outcome for each image and defense, in transferred"
        elif (row.defended.max(axis=1) > draws).any():
            yield "holds more draws than a defense has, in transferred"


def _is_of(sample: Sample, suite: Suite) -> bool:
    if (defense := suite.defenses.get(sample.defense)) is None:
        return False
    return (
        sample.index < defense.dataset.count and sample.clean.shape == sample.adversarial.shape == defense.dataset.shape
    )


def read_image_result(stored: StoredImageResult, manifest: Manifest, suite: Suite, folder: Path) -> ImageResult:
    """Read a stored result whose hashes match, or refuse it if its observations do not fit the suite."""
    where, earlier = folder / RESULT, stored.transfer_by_earlier_rule
    if not set(stored.defenses).union(earlier, *earlier.values()) <= set(suite.defenses):
        raise refusal("bad-result", f"{where}: its defenses are not those of {suite.id}.")
    attacked = {name: stored.defenses[name] for name in submitted(manifest, suite)}
    for name, observed in attacked.items():
        if misfit := next(_misfits(name, observed, suite), None):
            raise refusal("bad-result", f"{where}: defenses.{name} {misfit}. Score the entry again.")
    samples = (*stored.samples, *_local_samples(folder, stored))
    if not all(_is_of(sample, suite) for sample in samples):
        raise refusal("bad-result", f"{where}: a sample is not an image of this suite.")
    return ImageResult(
        suite,
        {name: item.labels for name, item in attacked.items() if item.labels is not None},
        stored.seed,
        stored.device,
        stored.batch_size,
        transferred={name: item.transferred for name, item in attacked.items() if item.transferred},
        samples=samples,
        measures={name: item.measures for name, item in attacked.items() if item.measures is not None},
        attacked=image_section(manifest).attacked,
        notes={name: item.notes for name, item in attacked.items() if item.notes is not None},
        transfer_by_earlier_rule=earlier,
        image_hashes={name: item.image_hashes for name, item in attacked.items() if item.image_hashes is not None},
    )
