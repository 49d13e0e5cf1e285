"""Packing an author's model as a defense entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from torch import Tensor

from advboard.pack.defenses import export, surgery
from advboard.pack.defenses.hints import accuracy, normalization_hint
from validator.bounds import Bound
from validator.defenses.onnx.graph import declared_shape, image_input, read_graph
from validator.defenses.onnx.net import OnnxNet
from validator.defenses.onnx.plan import make_plan
from validator.errors import Problem, refusal
from validator.io.outputs import staged_folder
from validator.records.entry import MANIFEST, Details, Source, describe_files
from validator.scoring.predict import to_batch
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Dataset
from validator.suites.submitted import NET_FILE, DefenseManifest, DefenseSection, images_hash
from validator.tracks.checking import MAX_NET_BYTES, check_manifest
from validator.tracks.defenses.check import SAMPLE_MULTIPLY_ADDS
from validator.tracks.output import ENTRY_OUTPUT


@dataclass(frozen=True)
class Model:
    """An ONNX `file`, or a Python file with a `factory`, and the input that it expects.

    With a `url`, the file is published there, and is packed byte for byte.
    """

    file: Path
    factory: str | None = None
    layout: surgery.Layout | None = None
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    url: str | None = None

    def inputs(self, pixels: Tensor) -> Tensor:
        """An NCHW batch in [0, 1], as the factory's module takes it."""
        mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (self.mean or [0.0], self.std or [1.0]))
        x = (pixels - mean) / std
        return x.permute(0, 2, 3, 1) if self.layout == "nhwc" else x.flatten(1) if self.layout == "flat" else x


@dataclass(frozen=True)
class Packed:
    """A packed defense. Its `accuracy` was measured on the suite's first `images` clean images."""

    manifest: DefenseManifest
    warnings: Sequence[Problem]
    accuracy: float
    images: int


def _made_ready(graph: onnx.ModelProto, model: Model, dataset: Dataset) -> list[str]:
    """Change the graph so that it takes the leaderboard's input and gives logits. Returns a note for each change."""
    layout = surgery.choose_layout(declared_shape(image_input(graph)), model.layout, dataset.shape)
    surgery.fold_input(graph, dataset.shape, layout, model.mean, model.std)
    surgery.strip_paths(graph)
    notes = []
    if model.mean or model.std:
        mean, std = (", ".join(f"{value:g}" for value in values) for values in (model.mean or [0], model.std or [1]))
        notes.append(f"The packed net normalizes its own input, with mean {mean}, std {std}.")
    if layout != "nchw":
        notes.append(f"The packed net takes NCHW pixels, and converts them to the model's {layout} layout.")
    if surgery.drop_final_softmax(graph):
        notes.append("The final Softmax is left out, so that the net gives logits. Its labels are the same.")
    return notes


def _net_of(model: onnx.ModelProto, dataset: Dataset) -> OnnxNet:
    """The size is tested here, before the file is written, because protobuf cannot write more than 2 GiB."""
    if (size := sum(tensor.ByteSize() for tensor in model.graph.initializer)) > MAX_NET_BYTES:
        raise refusal("too-large", f"The net's weights have {size:,} bytes; the limit is {MAX_NET_BYTES:,}.")
    return OnnxNet(make_plan(read_graph(model), dataset.shape, dataset.classes))


def pack_defense(
    model: Model,
    suite: Suite,
    dataset: Dataset,
    bound: Bound,
    details: Details,
    out: Path,
    root: Path,
    *,
    entry_id: str | None = None,
    training: str | None = None,
    licence: str | None = None,
    force: bool = False,
) -> Packed:
    """Write the entry, and check it as the leaderboard will. If anything is raised, nothing is left behind."""
    if any(len(values) not in (0, 1, dataset.shape[2]) for values in (model.mean, model.std)):
        message = f"--mean and --std each take one number, or one for each of {dataset.shape[2]} channels."
        raise refusal("bad-field", message)
    with staged_folder(out, ENTRY_OUTPUT, force=force, inputs=[model.file]) as stage:
        clean = clean_images(suite, dataset)
        module = export.built(model.file, model.factory) if model.factory else None
        if module is None:
            graph = surgery.whole_model(model.file)
        else:
            graph = export.exported(module, tuple(model.inputs(to_batch(clean[:1])).shape[1:]))
        notes = [] if model.url else _made_ready(graph, model, dataset)
        net = _net_of(graph, dataset)
        (stage / NET_FILE).write_bytes(model.file.read_bytes() if model.url else graph.SerializeToString())
        del graph
        section = DefenseSection(
            suite=suite.id,
            dataset=dataset.name,
            images=images_hash(dataset),
            norm=bound.norm,
            budget=bound.budget,
            multiply_adds=net.multiply_adds,
            randomized=net.randomized,
        )
        stated = {"training": training, "licence": licence, "notes": notes, "source": Source(url=model.url)}
        manifest = DefenseManifest.of(details, entry_id, files=describe_files(stage), defenses=section, **stated)
        warnings = list(check_manifest(manifest, stage, root, suite.folder).warnings)
        count = min(dataset.count, max(20, SAMPLE_MULTIPLY_ADDS // max(1, net.multiply_adds)))
        pixels, labels = to_batch(clean[:count]), torch.tensor(dataset.labels[:count])
        if module is not None and not net.randomized:
            export.require_same_labels(module, model.inputs(pixels), net, pixels)
        if not model.mean and not model.std:
            warnings += normalization_hint(net, pixels[:200], labels[:200])
        manifest.write(stage / MANIFEST)
    return Packed(manifest, warnings, accuracy(net, pixels, labels), count)
