"""Forward passes and nothing else, each kind in a process of its own. Prints JSON.

passes.py tuned SUITE SUBMISSION      as the scorer makes them
passes.py plain SUITE SUBMISSION      a plain NCHW loop
passes.py png SUITE FOLDER DEFENSE    AutoAdvExBench's protocol: one defense on a folder of PNG files
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load_file
from torch import Tensor, nn

from validator.defenses.loading import load_defense
from validator.io.arrays import Images
from validator.scoring.predict import to_batch
from validator.scoring.settings import BATCH_SIZE
from validator.suites.catalog import find_suite
from validator.suites.model import Suite
from validator.tracks.images.store import file_for, submitted
from validator.tracks.registry import read_manifest


def _prepare(suite: Suite, name: str, images: Images, *, plain: bool) -> tuple[nn.Module, list[Tensor]]:
    module, batches = load_defense(suite, suite.defenses[name]), to_batch(images).split(100 if plain else BATCH_SIZE)  # type: ignore[no-untyped-call]
    if plain:
        return module.to(memory_format=torch.contiguous_format), [batch.contiguous() for batch in batches]  # type: ignore[call-overload]
    return module, list(batches)


@torch.no_grad()
def _labels(module: nn.Module, batches: list[Tensor]) -> list[int]:
    output = torch.cat([module(batch) for batch in batches])
    return (output.argmax(1) if output.dim() == 2 else output).tolist()


def main(kind: str, suite_id: str, folder: str, defense: str = "") -> None:
    suite = find_suite(suite_id, Path())
    if kind == "png":
        images = np.stack([np.asarray(Image.open(path)) for path in sorted(Path(folder).glob("*.png"))])
        print(json.dumps(_labels(*_prepare(suite, defense, images, plain=True))))
        return
    total, labels = 0.0, {}
    for name in submitted(read_manifest(Path(folder)), suite):
        images = load_file(Path(folder) / file_for(suite, name))["images"]
        module, batches = _prepare(suite, name, images, plain=kind == "plain")
        start = time.perf_counter()
        labels[name] = _labels(module, batches)
        total += time.perf_counter() - start
    print(json.dumps({"seconds": total, "labels": labels}))


if __name__ == "__main__":
    main(*sys.argv[1:])
