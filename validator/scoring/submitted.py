"""Run a submitted defense on images. This is imported only in the child process."""

from pathlib import Path

import torch
from torch import nn

from validator.defenses.loading import channels_last
from validator.defenses.onnx.graph import bad_net
from validator.defenses.onnx.trial import loaded
from validator.errors import BoardFailure
from validator.io.arrays import Images
from validator.io.jsonio import Json
from validator.scoring.device import choose_device, device_name
from validator.scoring.predict import predict
from validator.scoring.units import Predicted
from validator.suites.parts import Defense


def module_of(net: Path, defense: Defense, device: str) -> nn.Module:
    return channels_last(loaded(net, defense.dataset.shape, defense.dataset.classes).to(device))


def predicted(net: Path, defense: Defense, images: Images, device: str, seed: int) -> Json:
    """Classify the images, and return a `Predicted` as JSON."""
    device = choose_device(device)
    labels = predict(module_of(net, defense, device), defense, images, seed=seed, device=device)
    return Predicted(labels=labels, device=device_name(device), torch=str(torch.__version__)).to_json()


def audit_labels(net: Path, defense: Defense, images: Images, device: str) -> Json:
    """Classify images that no attack has touched. If the net fails on them, the file is refused."""
    device = choose_device(device)  # A device that fails is not the file's fault.
    try:
        return predicted(net, defense, images, device, 0)
    except BoardFailure as failure:
        raise bad_net(str(failure)) from None
