"""Published defenses that only transform the input. Each maps NCHW images in [0, 1] to others of the same size."""

import io
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from validator.defenses.bit_depth_median import reduce_depth
from validator.defenses.parts import Preprocessed, with_gradient_of
from validator.suites.loads import InputDefense


def jpeg(x: Tensor, quality: int) -> Tensor:
    """Save each image as a JPEG file and read it again (Guo et al., 2018). A gradient passes through unchanged."""
    decoded = []
    for image in (x.detach() * 255).round().to("cpu", torch.uint8).permute(0, 2, 3, 1).numpy():
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
        decoded.append(np.asarray(Image.open(file)))
    exact = torch.from_numpy(np.stack(decoded)).div(255).permute(0, 3, 1, 2)
    return with_gradient_of(x, exact.to(x.device))


def resize_and_pad(x: Tensor, smallest: float) -> Tensor:
    """Shrink each image at random, to no less than `smallest` of its size, and put it at a random place on black.

    This is the defense of Xie et al. (2018), and the diverse input of Xie et al. (2019). They enlarge the image and
    the canvas. Here the canvas keeps the size that the net was trained on, and the proportions are theirs.
    """
    height, width = x.shape[2:]
    padded = []
    for image, (size, down, across) in zip(x, torch.rand(len(x), 3).tolist(), strict=True):
        rows, columns = (round(side * (smallest + (1 - smallest) * size)) for side in (height, width))
        top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
        small = F.interpolate(image[None], (rows, columns), mode="bilinear")
        padded.append(F.pad(small, (left, width - columns - left, top, height - rows - top)))
    return torch.cat(padded)


TRANSFORMS: Mapping[str, Callable[..., Tensor]] = {
    "jpeg": jpeg,
    "bit-depth": reduce_depth,
    "resize-and-pad": resize_and_pad,
}


def behind(defense: InputDefense, net: nn.Module) -> nn.Module:
    return Preprocessed(partial(TRANSFORMS[defense.transform], **defense.args), net)
