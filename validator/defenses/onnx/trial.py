"""The tests that `check` runs on a net, in the child process. A wrong structure is refused before torch is imported."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from validator.defenses.onnx.graph import bad_net, parse_model, read_graph
from validator.io.arrays import Images
from validator.io.jsonio import Json

if TYPE_CHECKING:
    from torch import Tensor

    from validator.defenses.onnx.net import OnnxNet


@lru_cache(maxsize=1)
def loaded(path: Path, shape: tuple[int, ...], classes: int) -> "OnnxNet":
    graph = read_graph(parse_model(path))
    from validator.defenses.onnx.net import OnnxNet
    from validator.defenses.onnx.plan import make_plan

    return OnnxNet(make_plan(graph, shape, classes))


def survey(path: Path, shape: tuple[int, ...], classes: int) -> Json:
    """Count what the net needs for one image of shape (H, W, C), without running it."""
    net = loaded(path, shape, classes)
    return {"multiply_adds": net.multiply_adds, "memory": net.memory, "randomized": net.randomized}


def _probes(image: Images) -> "Tensor":
    """An NCHW batch in [0, 1] of this clean image (H, W, C), a black one, a white one and noise."""
    import torch

    noise = np.random.default_rng(0).integers(0, 256, image.shape, np.uint8)
    batch = torch.from_numpy(np.stack([image, np.zeros_like(image), np.full_like(image, 255), noise]))
    return batch.permute(0, 3, 1, 2) / 255


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """Idle threads use processor time too, so a net's speed is measured without them."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def try_out(path: Path, image: Images, classes: int) -> None:
    """Refuse a net that fails on one of the four probe images, or whose logits for it are not finite."""
    net = loaded(path, image.shape, classes)
    try:
        with _on_one_thread():
            logits = net(_probes(image))
    except (RuntimeError, IndexError) as error:
        raise bad_net(f"The net fails on an image: {' '.join(str(error).split())[:300]}") from None
    for name, row in zip(("the suite's first image", "a black image", "a white image", "noise"), logits, strict=True):
        if not row.isfinite().all():
            raise bad_net(f"The net gives NaN or infinite logits for {name}. They must be finite for every image.")


def take_gradients(path: Path, image: Images, classes: int, count: int) -> None:
    """Run `count` probe images forward and backward, in batches as an attack does, so that the caller can time it."""
    import torch

    net, probes = loaded(path, image.shape, classes), _probes(image)
    with _on_one_thread():
        for rows in torch.split(torch.arange(count) % len(probes), min(100, net.batch_limit)):
            batch = probes[rows].requires_grad_()
            with suppress(RuntimeError):  # A net without gradients is allowed, and the audit reports it.
                torch.autograd.grad(net(batch).sum(), batch)
