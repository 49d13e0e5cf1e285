"""Exporting the torch model of a `python:` factory as ONNX."""

import logging
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from validator.defenses.adapting import as_written
from validator.defenses.factory import run_factory
from validator.defenses.onnx.net import OnnxNet
from validator.errors import Refused, refusal


def _cause(error: BaseException) -> str:
    """The first error in one line, without the pages of advice that the exporter adds to it."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def built(file: Path, function: str) -> nn.Module:
    """The factory's module, in evaluation mode and float32, on the CPU. It is wrapped to return only its logits."""
    try:
        with redirect_stdout(sys.stderr):
            module = run_factory(file.resolve(), function, "advboard_packed_factory", "MODEL")
    except Refused:
        raise
    except Exception as error:
        raise refusal("bad-factory", f"{function}() in {file} fails: {_cause(error)}") from None
    return as_written(module.eval().requires_grad_(False).float().cpu())


def exported(module: nn.Module, shape: tuple[int, ...]) -> onnx.ModelProto:
    """Export the module with a free batch size. `shape` is that of one input, without the batch axis."""
    # It otherwise warns that torchvision is not installed, whether or not the model uses it.
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
            batch = ({0: torch.export.Dim.DYNAMIC},)
            program = torch.onnx.export(
                nn.Sequential(module).eval(), (torch.rand(2, *shape),), dynamic_shapes=batch, verbose=False
            )
    except Exception as error:
        inputs = " x ".join(map(str, ("N", *shape)))
        raise refusal("bad-factory", f"The model cannot be exported for inputs of {inputs}: {_cause(error)}") from None
    assert program
    model: onnx.ModelProto = program.model_proto
    return model


@torch.no_grad()
def require_same_labels(module: nn.Module, inputs: Tensor, net: OnnxNet, pixels: Tensor) -> None:
    """Refuse an export that changes a label, unless two classes tie. `inputs` are `pixels` as the module takes them."""
    own, packed = torch.cat([module(part) for part in torch.split(inputs, min(100, net.batch_limit))]), net(pixels)
    lost = own.amax(1) - own.gather(1, packed.argmax(1, keepdim=True))[:, 0]
    if differing := int((lost > 1e-4 * own.abs().amax(1)).sum()):
        message = f"The exported net gives another label than the model for {differing} of {len(pixels)} images."
        cause = "The model may depend on its batch, keep a state, or draw noise outside torch."
        raise refusal("export-differs", f"{message} {cause}")
