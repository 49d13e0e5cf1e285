"""The result.json of an image entry, and the samples that are kept beside it."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from validator.bounds import Measures
from validator.records.entry import Result, Time
from validator.records.fields import Count, Deflated, Id, Name, Pixels, Positive, PredictedLabels, Sha256, Share
from validator.records.model import Record, StoredRecord, figure, optional_array
from validator.suites.parts import ComparedByIdentity, Notes
from validator.tracks.images.rules import PartScore, Summary
from validator.tracks.images.section import SuitePin

Matrix = Mapping[Name, Mapping[Name, Share]]
"""`matrix[a][b]` is the robust accuracy of defense b on the images made for defense a."""

HASH_BYTES = 3
"""The bytes kept of an image's hash. Only images with the same index are compared, so a few are enough."""
ImageHashes = NDArray[np.uint8]
"""The start of the sha256 of each of the K images that fooled a defense, as (K, HASH_BYTES). A clean image has 0."""


class Sample(ComparedByIdentity):
    """One image (H, W, C), before and after the attack."""

    defense: Name
    index: Count
    clean: Pixels
    adversarial: Pixels


class Transferred(Record):
    """How one image set fared against several `defenses`.

    `defended` is (defenses, N): the number of draws in which each image got the right label or was rejected.
    """

    defenses: tuple[Name, ...]
    defended: Annotated[Measures, Deflated(("uint8",), 2)]


class DefenseResult(Record):
    """A defense that was attacked has the hashes of its `weights` and of the submitted `file`, and its `labels`.

    In a minimal suite, `measures` has the size of each perturbation. `notes` has what the defense said of each image.
    `received_at` is when the file came, if that was not at the time of acceptance.
    """

    submitted: bool = figure()
    clean_accuracy: float = figure()
    baseline: float = figure()
    robust_accuracy: float = figure()
    broken: bool | None = figure()
    median_distance: float | None = figure()
    attacked: PartScore | None = figure(None)
    weights: Sha256 | None = None
    file: Sha256 | None = None
    received_at: Time | None = None
    labels: PredictedLabels | None = optional_array()
    image_hashes: Annotated[ImageHashes, Deflated(("uint8",), 2)] | None = optional_array()
    measures: Annotated[Measures, Deflated(("int64",), 1)] | None = optional_array()
    notes: Notes | None = None
    transferred: Transferred | None = None


class LaterResult(Record):
    """How a transfer attack fared on a defense that was submitted later, whose hash is `weights`.

    `defended` is (N,): the number of draws in which each image of the `file` got the right label.
    """

    weights: Sha256
    file: Sha256
    defended: Annotated[Measures, Deflated(("uint8",), 1)]


class StoredImageResult(Result):
    """The result.json of an image entry.

    `transfer_by_earlier_rule` is a matrix that was stored with no labels behind it, and cannot be counted again.
    """

    track: Literal["images"]
    suite: SuitePin
    seed: Count
    device: str
    batch_size: Positive
    summary: Summary = figure()
    defenses: Mapping[Name, DefenseResult]
    transfer: Matrix = figure({})
    transfer_by_earlier_rule: Matrix = {}
    later: Mapping[Id, LaterResult] = {}
    samples: tuple[Sample, ...] = Field(default=(), max_length=256)


class LocalSamples(StoredRecord):
    """samples.local.json: the samples of datasets that may not be redistributed. Git ignores this file."""

    submission: Sha256
    samples: tuple[Sample, ...] = Field(max_length=16)
