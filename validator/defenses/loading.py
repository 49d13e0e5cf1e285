"""Building a suite's defense as a torch module, from files whose hashes are checked first."""

import importlib
from pathlib import Path
from typing import assert_never

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from validator.defenses.adapting import as_written, may_give_notes
from validator.defenses.external import load_external
from validator.defenses.factory import load_factory
from validator.defenses.input_defenses import behind
from validator.defenses.shared_net import SharedNet
from validator.errors import BoardFailure, Refused, Terminated
from validator.suites.files import defense_files, defense_folder, require_extra
from validator.suites.loads import BuiltIn, OnnxFile, PictureModel, Program, PythonFactory
from validator.suites.model import Suite
from validator.suites.parts import Defense


def read_weights(name: str, path: Path) -> dict[str, Tensor]:
    """Read a file of weights, whose format `name` shows. If it holds a cascade of nets, the first is taken."""
    if name.endswith(".safetensors"):
        return load_file(path)
    checkpoint = torch.load(path, weights_only=True, map_location="cpu")
    state = checkpoint.get("state_dict", checkpoint) if isinstance(checkpoint, dict) else checkpoint
    return dict(state[0] if isinstance(state, list) else state)


def _builtin(suite: Suite, defense: Defense, load: BuiltIn) -> nn.Module:
    files = defense_files(suite, defense)
    weights = {role: read_weights(name, files[name]) for role, name in load.weights.items()}
    module: nn.Module = importlib.import_module(f"validator.defenses.{load.module}").build(weights, **load.args)
    return module


def _picture_model(suite: Suite, defense: Defense, load: PictureModel, shared: SharedNet) -> nn.Module:
    require_extra(suite.id)
    build = importlib.import_module(f"validator.defenses.{load.kind}").build
    module: nn.Module = build(defense_folder(suite, defense) / load.folder, load, shared)
    return module


def _net_key(defense: Defense, device: str) -> object:
    """Return a key that is equal for two defenses that use the same net, whatever they do around it."""
    load = defense.load
    recipe = (load.module, load.weights, load.args) if isinstance(load, BuiltIn) else load.kind
    return defense.files, recipe, device


def _build(suite: Suite, defense: Defense, shared: SharedNet) -> nn.Module:
    match load := defense.load:
        case BuiltIn():
            net: nn.Module = shared.get(lambda: may_give_notes(_builtin(suite, defense, load)))
            return behind(load.behind, net) if load.behind else net
        case PythonFactory():
            return load_factory(defense_folder(suite, defense), defense, load)
        case Program():
            return load_external(defense_folder(suite, defense), defense, load)
        case PictureModel():
            return may_give_notes(_picture_model(suite, defense, load, shared))
        case OnnxFile():
            from validator.defenses.onnx.net import load_net

            return load_net(defense_files(suite, defense)[load.file], defense.dataset.shape, defense.dataset.classes)
        case _:
            assert_never(load)


def load_defense(suite: Suite, defense: Defense, device: str = "cpu", shared: SharedNet | None = None) -> nn.Module:
    """Load a defense in evaluation mode and float32, with frozen parameters. It maps NCHW in [0, 1] to logits or
    labels.

    Defenses that are loaded one after another with the same `shared` use one copy of a net that they have in common.
    """
    shared = shared or SharedNet()
    shared.expect(_net_key(defense, device))
    try:
        # A factory may draw random numbers while it builds; they must not depend on what ran before.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            module = _build(suite, defense, shared)
        module = module.eval().requires_grad_(False).float().to(device)
    except (BoardFailure, Refused, Terminated):
        raise
    except (Exception, SystemExit) as error:
        raise BoardFailure(f"Defense {defense.id} could not be loaded: {type(error).__name__}: {error}") from error
    if isinstance(defense.load, PythonFactory) and defense.load.as_written:
        return as_written(module)
    return channels_last(module)


def channels_last(module: nn.Module) -> nn.Module:
    """Store the kernels as channels-last.

    This doubles our nets' speed on a CPU, but breaks a `view` after a convolution.
    """
    for parameter in module.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return module
