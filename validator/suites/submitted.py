"""The two records of a submitted defense, and the suite of one defense that they make."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import StrictBool, field_validator, model_validator

from validator.bounds import Bound
from validator.errors import refusal
from validator.io.arrays import Labels
from validator.io.jsonio import hash_json
from validator.records.entry import Manifest, Result, Time
from validator.records.fields import Count, Id, Line, Matching, PredictedLabels, Sentence, Sha256, fault
from validator.records.model import Hashed, Record, figure
from validator.suites.loads import OnnxFile
from validator.suites.model import Suite
from validator.suites.parts import DRAWS, About, Budget, Dataset, Defense, Download, HubFile, Paper

NET_FILE = "model.onnx"

DefenseNorm = Literal["linf", "l2", "l1"]
"""AutoAttack has no L0 version, so the leaderboard could not attack a defense under that norm."""
DEFENSE_NORMS: tuple[DefenseNorm, ...] = get_args(DefenseNorm)

OTHER_BOARDS = re.compile(r"(defenses|llm|agents|entry|autoadvexbench)-.*|agentdojo|are|harmbench|jailbreakbench")
"""A defense's id becomes the id of a ranking, so it may not be the id of a ranking that has no suite."""


def images_hash(dataset: Dataset) -> str:
    return hash_json([dataset.pixels_sha256, dataset.labels_sha256, dataset.classes])


class DefenseSection(Hashed):
    """The net is attacked on the images of `dataset` in `suite`, whose pixels and labels have the hash `images`.

    `multiply_adds`, for one image, and `randomized` let the leaderboard plan its attack before it has the file.
    """

    suite: Id
    dataset: Id
    images: Sha256
    norm: DefenseNorm
    budget: Budget
    multiply_adds: Count
    randomized: StrictBool

    @property
    def bound(self) -> Bound:
        return Bound(self.norm, self.budget)


class DefenseManifest(Manifest):
    """The manifest of a defense. `training` describes the training data and method, and is not checked."""

    track: Literal["defenses"]
    defenses: DefenseSection
    training: Sentence | None = None
    licence: Line | None = None

    @field_validator("id")
    @classmethod
    def _free_id(cls, entry_id: str) -> str:
        if OTHER_BOARDS.fullmatch(entry_id):
            raise fault("id-taken", "is reserved for one of the leaderboard's own rankings. Choose another with --id")
        return entry_id

    @model_validator(mode="after")
    def _one_file(self) -> Self:
        if list(self.files) != [NET_FILE] or self.source.reference:
            raise fault("not-packed", f"A defense has one file, {NET_FILE}. Make it with `advboard pack defense`")
        return self


class Sign(Record):
    """A sign of masked gradients that the audit saw."""

    code: Annotated[str, Matching("[a-z-]{1,40}", "a problem code")]
    message: Sentence


class DefenseResult(Result):
    """The audit. `clean` and `shifted` are the labels (draws, N) of the clean images and of shifted copies."""

    track: Literal["defenses"]
    device: str
    received_at: Time | None = None
    """When the Hub received the file, if it was uploaded there."""
    clean_accuracy: float = figure()
    shifted_accuracy: float = figure()
    clean: PredictedLabels
    shifted: PredictedLabels
    signs: tuple[Sign, ...] = ()


def as_defense(manifest: Manifest) -> DefenseManifest:
    assert isinstance(manifest, DefenseManifest)
    return manifest


def _download(manifest: DefenseManifest) -> dict[str, Download]:
    info, hub = manifest.files[NET_FILE], manifest.source.hub
    if not hub and not manifest.source.url:
        return {}
    on_hub = HubFile(repo=hub.repo, commit=hub.commit, file=f"{hub.path}/{NET_FILE}") if hub else None
    return {NET_FILE: Download(sha256=info.sha256, size=info.size, url=manifest.source.url, hub=on_hub)}


def _about(manifest: DefenseManifest) -> About:
    paper = manifest.links.get("paper")
    return About(
        title=manifest.name,
        idea=manifest.description or "",
        training=manifest.training or "",
        paper=Paper(title=paper, url=paper) if paper else None,
        source=manifest.source.url or manifest.links.get("code"),
        licence=manifest.licence or "",
    )


def suite_of(manifest: DefenseManifest, lender: Suite, folder: Path, clean: Labels | None = None) -> Suite:
    """The defense in `folder` as a suite, with the images of `lender`. Before the audit, `clean` is all zeros."""
    section = manifest.defenses
    if (lent := lender.datasets.get(section.dataset)) is None or images_hash(lent) != section.images:
        message = f"defenses.images: {lender.id} does not have the {section.dataset} images that this was packed for."
        raise refusal("wrong-suite", f"{message} Pack it again for this suite.")
    dataset = lent.replace(norm=section.norm, budget=section.budget, targets=None)
    defense = Defense(
        id=manifest.id,
        dataset=dataset,
        subset="submitted",
        randomized=section.randomized,
        rejects=False,
        about=_about(manifest),
        load=OnnxFile(kind="onnx", file=NET_FILE),
        files={NET_FILE: manifest.files[NET_FILE].sha256},
        clean=np.zeros((DRAWS if section.randomized else 1, dataset.count), np.int16) if clean is None else clean,
    )
    description = f"Attacks on one submitted defense, on the {dataset.name} images of {lender.id} at {section.bound}."
    if manifest.withdrawn:
        description += " The defense has been withdrawn, and these attacks are kept as a record."
    return Suite(
        folder=folder.resolve(),
        lender=lender,
        withdrawn=bool(manifest.withdrawn),
        id=manifest.id,
        title=manifest.name,
        description=description,
        transfer=False,
        downloads=_download(manifest),
        datasets={dataset.name: dataset},
        listed=(defense,),
    )
