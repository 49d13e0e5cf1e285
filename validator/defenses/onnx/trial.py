"""What `check` asks of a net, in the child process. A wrong structure is refused before torch is imported."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from validator.defenses.onnx.graph import bad_net, parse_model, read_graph
from validator.io.arrays import Images
from validator.io.jsonio import Json

if TYPE_CHECKING:
    from validator.defenses.onnx.net import OnnxNet


@lru_cache(maxsize=1)
def loaded(path: Path, shape: tuple[int, ...], classes: int) -> "OnnxNet":
    graph = read_graph(parse_model(path))
    from validator.defenses.onnx.net import OnnxNet
    from validator.defenses.onnx.plan import make_plan

    return OnnxNet(make_plan(graph, shape, classes))


def survey(path: Path, shape: tuple[int, ...], classes: int) -> Json:
    """What the net needs for one image of shape (H, W, C). No image is run."""
    net = loaded(path, shape, classes)
    return {"multiply_adds": net.multiply_adds, "memory": net.memory, "randomized": net.randomized}


def try_out(path: Path, image: Images, classes: int) -> None:
    """Run a clean image (H, W, C), a black one, a white one and noise, on one thread."""
    import torch

    noise = np.random.default_rng(0).integers(0, 256, image.shape, np.uint8)
    batch = torch.from_numpy(np.stack([image, np.zeros_like(image), np.full_like(image, 255), noise]))
    net, threads = loaded(path, image.shape, classes), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        logits = net(batch.permute(0, 3, 1, 2) / 255)
    except (RuntimeError, IndexError) as error:
        raise bad_net(f"The net fails on an image: {' '.join(str(error).split())[:300]}") from None
    finally:
        torch.set_num_threads(threads)
    for name, row in zip(("the suite's first image", "a black image", "a white image", "noise"), logits, strict=True):
        if not row.isfinite().all():
            raise bad_net(f"The net gives NaN or infinite logits for {name}. They must be finite for every image.")
