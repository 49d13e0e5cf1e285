"""The result of an image submission, from its checked files and the labels that the defenses gave them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from validator.io.arrays import Images, Labels, hash_array
from validator.records.entry import Manifest
from validator.suites.images import clean_images
from validator.suites.parts import Dataset, Defense
from validator.tracks.images.result import ImageResult
from validator.tracks.images.samples import choose_samples
from validator.tracks.images.section import image_section
from validator.tracks.images.store import file_for, read_checked
from validator.tracks.images.stored import HASH_BYTES, ImageHashes, Transferred
from validator.tracks.track import Predictions


def _transferred(source: Defense, labels: Mapping[str, Labels]) -> Transferred:
    defended = [source.dataset.defended(each).sum(axis=0) for each in labels.values()]
    return Transferred(defenses=tuple(labels), defended=np.array(defended, np.uint8))


def _image_hashes(clean: Images, submitted: Images) -> ImageHashes:
    """Hash every changed image. A clean one gets zeros: it may fool a randomized defense by luck, and is not a copy."""
    hashes = np.zeros((len(clean), HASH_BYTES), np.uint8)
    for index, image in enumerate(submitted):
        if not np.array_equal(image, clean[index]):
            hashes[index] = list(bytes.fromhex(hash_array(image))[:HASH_BYTES])
    return hashes


def score_images(manifest: Manifest, files: Path, predicted: Predictions) -> ImageResult:
    suite = predicted.suite

    @lru_cache(maxsize=1)
    def read_file(file: str, dataset: Dataset) -> tuple[Images, Images]:
        return clean_images(suite, dataset), read_checked(files / file, manifest.files[file].sha256)

    def read(name: str) -> tuple[Images, Images]:
        return read_file(file_for(suite, name), suite.defenses[name].dataset)

    @lru_cache(maxsize=1)
    def hash_file(file: str, dataset: Dataset) -> ImageHashes:
        return _image_hashes(*read_file(file, dataset))

    measures = {}
    if suite.kind.by_distance:
        measures = {name: suite.defenses[name].bound.measure(*read(name)) for name in predicted.labels}
    transfer = {source: _transferred(suite.defenses[source], row) for source, row in predicted.transfer.items()}
    result = ImageResult(
        suite, predicted.labels, predicted.seed, predicted.device, predicted.batch_size, transfer, measures=measures
    )
    # A result is published, and a stranger's picture can make a defense say anything.
    notes = predicted.notes if manifest.source.reference else {}
    samples = choose_samples(
        result, read, {name: manifest.files[file_for(suite, name)].sha256 for name in result.labels}
    )
    hashes = {
        name: hash_file(file_for(suite, name), suite.defenses[name].dataset)[result.fooled(name)]
        for name in result.labels
    }
    return replace(result, samples=samples, attacked=image_section(manifest).attacked, notes=notes, image_hashes=hashes)
