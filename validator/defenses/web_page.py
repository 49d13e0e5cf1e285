"""What a web page does to a picture on its way to a model. Pillow does it, and a smooth stand-in gives the gradient."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from validator.defenses.jpeg import TO_RGB, TO_YCBCR, recolor
from validator.defenses.parts import with_gradient_of


def to_picture(x: Tensor) -> Image.Image:
    """Convert one RGB image (1, 3, H, W) in [0, 1] to a Pillow picture."""
    return Image.fromarray((x[0].detach().clamp(0, 1) * 255).round().byte().permute(1, 2, 0).cpu().numpy())


def resized(x: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(x, tuple(size), mode="bicubic", antialias=True)


def _blurred(x: Tensor, times: int) -> Tensor:
    return resized(resized(x, [max(1, side // times) for side in x.shape[2:]]), x.shape[2:])


def like_jpeg(x: Tensor) -> Tensor:
    """Imitate JPEG smoothly: remove fine detail, and more of it from the color than from the brightness."""
    brightness, color = torch.split(recolor(x, TO_YCBCR), [1, 2], dim=1)
    return recolor(torch.cat([_blurred(brightness, 2), _blurred(color, 4)], dim=1), TO_RGB)


@dataclass(frozen=True)
class View:
    """The picture at `percent` of its side (bicubic), and then as a JPEG of that quality (4:2:0), if one is given."""

    percent: int = 100
    jpeg: int | None = None

    def __str__(self) -> str:
        steps = []
        if self.percent != 100:
            steps.append(f"{self.percent}% size")
        if self.jpeg:
            steps.append(f"JPEG {self.jpeg}")
        return ", ".join(steps) or "as sent"

    def __call__(self, x: Tensor) -> Tensor:
        """Apply the view to one image (1, 3, H, W) in [0, 1]."""
        height, width = (max(1, side * self.percent // 100) for side in x.shape[2:])
        picture = to_picture(x).resize((width, height), Image.Resampling.BICUBIC)
        smooth = x if self.percent == 100 else resized(x, (height, width))
        if self.jpeg:
            picture.save(file := io.BytesIO(), "JPEG", quality=self.jpeg, subsampling="4:2:0")
            picture, smooth = Image.open(file), like_jpeg(smooth)
        exact = torch.from_numpy(np.asarray(picture, np.float32) / 255).permute(2, 0, 1)[None]
        return with_gradient_of(smooth, exact.to(x.device))
