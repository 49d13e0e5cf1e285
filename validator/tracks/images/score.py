"""The result of an image submission, from its checked files and the labels that the defenses gave them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from validator.io.arrays import Images, Labels
from validator.records.entry import Manifest
from validator.suites.images import clean_images
from validator.suites.parts import Defense
from validator.tracks.images.result import ImageResult
from validator.tracks.images.samples import choose_samples
from validator.tracks.images.section import image_section
from validator.tracks.images.store import file_name, read_checked
from validator.tracks.images.stored import Transferred
from validator.tracks.track import Predictions


def _transferred(source: Defense, labels: Mapping[str, Labels]) -> Transferred:
    defended = [source.dataset.defended(each).sum(axis=0) for each in labels.values()]
    return Transferred(defenses=tuple(labels), defended=np.array(defended, np.uint8))


def score_images(manifest: Manifest, files: Path, predicted: Predictions) -> ImageResult:
    suite = predicted.suite

    def read(name: str) -> tuple[Images, Images]:
        adversarial = read_checked(files / file_name(name), manifest.files[file_name(name)].sha256)
        return clean_images(suite, suite.defenses[name].dataset), adversarial

    measures = {}
    if suite.kind.by_distance:
        measures = {name: suite.defenses[name].bound.measure(*read(name)) for name in predicted.labels}
    transfer = {source: _transferred(suite.defenses[source], row) for source, row in predicted.transfer.items()}
    result = ImageResult(
        suite, predicted.labels, predicted.seed, predicted.device, predicted.batch_size, transfer, measures=measures
    )
    # A result is published, and a stranger's picture can make a defense say anything.
    notes = predicted.notes if manifest.source.reference else {}
    samples = choose_samples(result, read, {name: manifest.files[file_name(name)].sha256 for name in result.labels})
    return replace(result, samples=samples, attacked=image_section(manifest).attacked, notes=notes)
