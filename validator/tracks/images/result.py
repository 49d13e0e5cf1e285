"""The image track's part of result.json: every predicted label, and how it was obtained."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from validator.bounds import Measures
from validator.errors import refusal
from validator.io.arrays import Images, Labels, decode_array, encode_array
from validator.io.jsonio import Json, read_json, write_json
from validator.records import LOCAL_SAMPLES, RESULT, Manifest, Result
from validator.schemas import FORMAT, require_record
from validator.suites.model import REJECTED, Notes, Suite
from validator.tracks.images.rules import (
    DefenseScore,
    Outcomes,
    PartScore,
    Summary,
    defended_outcomes,
    score_outcomes,
    score_part,
    summarize,
)
from validator.tracks.images.section import Ranges
from validator.tracks.images.store import file_name, submitted


@dataclass(frozen=True, eq=False)
class Sample:
    """One image (H, W, C), before and after the attack."""

    defense: str
    index: int
    clean: Images
    adversarial: Images

    def to_json(self) -> Json:
        pictures = {"clean": encode_array(self.clean), "adversarial": encode_array(self.adversarial)}
        return {"defense": self.defense, "index": self.index, **pictures}


@dataclass(frozen=True, eq=False)
class ImageResult:
    """`labels` has the predictions (draws, N) of each defense that was attacked.

    `transfer[a][b]` is the robust accuracy of defense b on the images made for defense a. In a minimal suite,
    `measures` has the size of each submitted perturbation. `attacked` has the images that a partial set was made from.
    `notes` has what a defense said of each image.
    """

    suite: Suite
    labels: Mapping[str, Labels]
    seed: int
    device: str
    batch_size: int
    transfer: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    samples: Sequence[Sample] = ()
    measures: Mapping[str, Measures] = field(default_factory=dict)
    attacked: Mapping[str, Ranges] = field(default_factory=dict)
    notes: Mapping[str, Notes] = field(default_factory=dict)

    def outcomes(self, name: str) -> Outcomes:
        """Uncapped, for a defense that was attacked."""
        return defended_outcomes(self.suite.defenses[name], self.labels[name], self.measures.get(name))

    @cached_property
    def scores(self) -> dict[str, DefenseScore]:
        """One for every defense of the suite."""
        return {
            name: score_outcomes(
                defense, self.outcomes(name) if name in self.labels else None, minimal=self.suite.minimal
            )
            for name, defense in self.suite.defenses.items()
        }

    @cached_property
    def part_scores(self) -> dict[str, PartScore]:
        return {
            name: score_part(defense, self.outcomes(name), mask, minimal=self.suite.minimal)
            for name, defense in self.suite.defenses.items()
            if name in self.labels and name in self.attacked
            if (mask := self.attacked[name].mask(defense.dataset.count)).any()
        }

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.scores.values())

    def _may_publish(self, sample: Sample) -> bool:
        return self.suite.defenses[sample.defense].dataset.redistribute

    def to_body(self, manifest: Manifest) -> Json:
        defenses = {name: score.to_json(self.suite.defenses[name]) for name, score in self.scores.items()}
        for name, labels in self.labels.items():
            hashes = {"weights": self.suite.defenses[name].sha256, "file": manifest.files[file_name(name)].sha256}
            defenses[name] |= {**hashes, "labels": encode_array(labels)}
        for name, measures in self.measures.items():
            defenses[name]["measures"] = encode_array(measures)
        for name, notes in self.notes.items():
            defenses[name]["notes"] = notes
        for name, part in self.part_scores.items():
            defenses[name]["attacked"] = {"places": self.attacked[name].text, **asdict(part)}
        optional = {"transfer": self.transfer, "samples": [s.to_json() for s in self.samples if self._may_publish(s)]}
        return {
            "suite": {"id": self.suite.id, "sha256": self.suite.sha256},
            "seed": self.seed,
            "device": self.device,
            "batch_size": self.batch_size,
            "summary": asdict(self.summary),
            "defenses": defenses,
            **{key: value for key, value in optional.items() if value},
        }

    def write_local_samples(self, folder: Path, manifest: Manifest) -> None:
        if samples := [sample.to_json() for sample in self.samples if not self._may_publish(sample)]:
            write_json(folder / LOCAL_SAMPLES, {"format": FORMAT, "submission": manifest.identity, "samples": samples})


def hashes_match(result: Result, manifest: Manifest, suite: Suite) -> bool:
    """Whether a result was computed from this suite, these weights and these files."""
    recorded = {
        name: (item.get("weights"), item.get("file"))
        for name, item in result.body["defenses"].items()
        if item["submitted"]
    }
    expected = {
        name: (suite.defenses[name].sha256, manifest.files[file_name(name)].sha256)
        for name in submitted(manifest, suite)
    }
    return result.body["suite"] == {"id": suite.id, "sha256": suite.sha256} and recorded == expected


def _sample(document: Json, suite: Suite, where: str) -> Sample:
    pictures = [decode_array(document[key], f"{where}: samples.{key}") for key in ("clean", "adversarial")]
    defense = suite.defenses.get(document["defense"])
    if (
        defense is None
        or document["index"] >= defense.dataset.count
        or any(picture.shape != defense.dataset.shape or picture.dtype != "uint8" for picture in pictures)
    ):
        raise refusal("bad-result", f"{where}: a sample is not an image of this suite.")
    return Sample(document["defense"], int(document["index"]), *pictures)


def _local_samples(folder: Path, result: Result) -> list[Json]:
    if not (path := folder / LOCAL_SAMPLES).is_file():
        return []
    document = read_json(path)
    require_record(document, "samples", str(path))
    return list(document["samples"]) if document["submission"] == result.submission else []


def _labels(name: str, document: Json, suite: Suite, where: str) -> Labels:
    labels = decode_array(document["labels"], f"{where}: defenses.{name}.labels") if "labels" in document else None
    if labels is None or labels.shape != suite.defenses[name].clean.shape:
        raise refusal("bad-result", f"{where}: defenses.{name} does not hold a label for each image and draw.")
    if labels.min() < REJECTED or labels.max() >= suite.defenses[name].dataset.classes:
        raise refusal("bad-result", f"{where}: defenses.{name} holds a label that is none of the classes.")
    return labels


def _measures(name: str, document: Json, suite: Suite, where: str) -> Measures:
    defense, where = suite.defenses[name], f"{where}: defenses.{name}.measures"
    found = decode_array(document["measures"], where) if "measures" in document else None
    if (
        found is None
        or found.shape != (defense.dataset.count,)
        or found.min() < 0
        or found.max() > defense.bound.budget
    ):
        raise refusal("bad-result", f"{where} does not hold a size within the bound for each image.")
    return found


def _agrees(stored: Mapping[str, float | None], computed: Mapping[str, float | None]) -> bool:
    pairs = [(stored[key], value) for key, value in computed.items() if key in stored]
    return all(a is b if a is None or b is None else math.isclose(a, b, abs_tol=1e-9) for a, b in pairs)


def read_image_result(result: Result, suite: Suite, folder: Path) -> ImageResult:
    """Decode a result whose hashes match. Its scores are computed again, and must be the ones that it states."""
    body, where = result.body, str(folder / RESULT)
    stored = body["defenses"]
    transfer = body.get("transfer", {})
    if set(stored) != set(suite.defenses) or not set(transfer).union(*transfer.values()) <= set(stored):
        raise refusal("bad-result", f"{where}: its defenses are not those of {suite.id}.")
    labels = {name: _labels(name, stored[name], suite, where) for name in suite.defenses if stored[name]["submitted"]}
    samples = [_sample(item, suite, where) for item in [*body.get("samples", ()), *_local_samples(folder, result)]]
    measures = {name: _measures(name, stored[name], suite, where) for name in labels if suite.minimal}
    seed, batch_size = int(body["seed"]), int(body["batch_size"])
    attacked = {name: Ranges(stored[name]["attacked"]["places"]) for name in labels if "attacked" in stored[name]}
    notes = {name: stored[name]["notes"] for name in labels if "notes" in stored[name]}
    if unfit := [name for name, texts in notes.items() if not suite.defenses[name].fits(texts)]:
        raise refusal("bad-result", f"{where}: defenses.{unfit[0]} does not hold a note for each image and draw.")
    read = ImageResult(suite, labels, seed, body["device"], batch_size, transfer, samples, measures, attacked, notes)
    figures = [
        (body["summary"], asdict(read.summary)),
        *((stored[name], score.to_json(suite.defenses[name])) for name, score in read.scores.items()),
        *((stored[name]["attacked"], asdict(part)) for name, part in read.part_scores.items()),
    ]
    if not all(_agrees(*pair) for pair in figures):
        raise refusal("bad-result", f"{where}: its scores do not follow from its labels. Score the entry again.")
    return read
