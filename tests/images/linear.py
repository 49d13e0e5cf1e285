"""Suites whose one model is linear, so that each image's nearest adversarial point has a closed form.

The model gives class 1 once w . d exceeds the image's margin, where d is the change in levels and every weight is 1, 2
or -2. The margins end in a half, so no 8-bit image lies on the boundary. Class 2 is never given.
"""

import numpy as np

from advboard.lab.freeze import Draft, freeze_suite
from validator.io.arrays import hash_array
from validator.suites.images import images_to_bytes
from validator.suites.parts import Dataset

SHAPE = (4, 4, 3)
WEIGHTS = np.resize([2, -2, 1, 1], SHAPE).astype(float)
MARGINS = np.array([0.5, 7.5, 30.5, 100.5, 151.5, 260.5, 333.5, 401.5])

CODE = f"""
import torch


class Linear(torch.nn.Module):
    def __init__(self, noise=0.0):
        super().__init__()
        self.noise = noise

    def forward(self, x):
        score = ((x.double() * 255 - 128) * torch.tensor({WEIGHTS.transpose(2, 0, 1).tolist()})).sum((1, 2, 3)) - 0.5
        score = score + self.noise * torch.randn(len(x))
        return torch.stack([0 * score, score, 0 * score - 1], 1).float()


def noisy():
    return Linear(noise=20.0)
"""


def clean_images():
    """Pictures of noise, with 12 values of weight 1 set so that w . (x - 128) - 0.5 is minus the margin."""
    images = np.random.default_rng(0).integers(118, 139, (len(MARGINS), WEIGHTS.size))
    for image, margin in zip(images, MARGINS, strict=True):
        excess = int((image - 128) @ WEIGHTS.ravel() - 0.5 + margin)
        image[2::4] -= excess // 12 + (np.arange(12) < excess % 12)
    return images.reshape(-1, *SHAPE).astype(np.uint8)


CLEAN = clean_images()


def linear_suite(folder, bounds, *, minimal=False, target=None):
    """`bounds` has each defense's. One named `noisy` is randomized."""
    folder.mkdir(parents=True)
    (folder / "x.safetensors").write_bytes(images_to_bytes(CLEAN))
    (folder / "linear.py").write_text(CODE)
    labels, first = np.zeros(len(CLEAN), np.int16), next(iter(bounds.values()))
    targets = None if target is None else (labels + target).astype(np.int16)
    dataset = Dataset(
        name="x",
        shape=SHAPE,
        classes=3,
        norm=first.norm,
        budget=first.budget,
        pixels_sha256=hash_array(CLEAN),
        labels=labels,
        file="x.safetensors",
        targets=targets,
    )
    drafts = [
        Draft(
            name,
            "x",
            {"kind": "python", "file": "linear.py", "factory": "noisy" if name == "noisy" else "Linear"},
            randomized=name == "noisy",
            files=["linear.py"],
            bound=bound,
        )
        for name, bound in bounds.items()
    ]
    return freeze_suite(folder, folder.name, [(dataset, CLEAN)], drafts, title="Linear", minimal=minimal)


def nearest_change(norm, margins=MARGINS):
    """The real-valued change (N, H, W, C) of least norm that ends on the boundary.

    Under L1 and L0 it is spent on the first two values, of weights 2 and -2, which are one pixel's.
    """
    sparse = np.where(np.arange(WEIGHTS.size).reshape(SHAPE) < 2, WEIGHTS, 0)
    direction = {"linf": np.sign(WEIGHTS), "l2": WEIGHTS, "l1": sparse, "l0": sparse}[norm]
    return margins[:, None, None, None] * direction / (direction * WEIGHTS).sum()


def least_measure(norm, margin):
    """The least measure of any 8-bit image that crosses the boundary."""
    if norm != "l2":
        return {"linf": int(margin // np.abs(WEIGHTS).sum()) + 1, "l1": int(margin // 2) + 1, "l0": 1}[norm]

    def squares(steps):  # Of `steps` levels, spread evenly over the 24 values of one weight.
        return (steps // 24) ** 2 * (24 - steps % 24) + (steps // 24 + 1) ** 2 * (steps % 24)

    needed = int(margin) + 1
    return min(squares(heavy) + squares(max(0, needed - 2 * heavy)) for heavy in range(needed + 1))
