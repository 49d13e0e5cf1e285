"""Adapt a net's inputs and outputs so that it works as its author wrote it. Hooks keep its class and attributes."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

_notes: ContextVar[list[Any]] = ContextVar("notes")


@contextmanager
def taking_notes() -> Iterator[list[Any]]:
    """Collect the `notes` of each call to a defense inside the block. At other times they are dropped."""
    token = _notes.set(taken := list[Any]())
    try:
        yield taken
    finally:
        _notes.reset(token)


def _set_notes_aside(module: nn.Module, arguments: tuple[Any, ...], output: Any) -> Any:
    if not isinstance(output, Mapping) or "notes" not in output:
        return output
    _notes.get([]).append(output["notes"])
    return output.get("logits", output.get("labels", output))


def may_give_notes(module: nn.Module) -> nn.Module:
    """Let a module's `forward` return {"logits" or "labels": ..., "notes": [a text for each image]}.

    Callers still get the tensor alone, so no attack needs to know.
    """
    module.register_forward_hook(_set_notes_aside)
    return module


def _contiguous(value: Any) -> Any:
    """Copy a batch to NCHW memory. `contiguous()` leaves one channel with strides that are read as channels-last."""
    if isinstance(value, Tensor) and value.dim() == 4:
        return value.clone(memory_format=torch.contiguous_format)
    return value


def _before(module: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(_contiguous, arguments))


def _after(module: nn.Module, arguments: tuple[Any, ...], output: Any) -> Any:
    """Return the logits from a transformers output, from a dict, or from the first item of a tuple."""
    if isinstance(output, Mapping):
        return output.get("logits", output)
    if hasattr(output, "logits"):
        return output.logits
    is_headed = isinstance(output, tuple | list) and output and isinstance(output[0], Tensor) and output[0].dim() > 0
    # A list with a row for each image has no head. It stays as it is, to be refused.
    return output[0] if is_headed and (isinstance(output, tuple) or output[0].dim() == 2) else output


def _call_contiguous(method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return method(*map(_contiguous, arguments), **keywords)


def as_written(module: nn.Module) -> nn.Module:
    """Make the module take a batch in any memory format, and return only its logits or labels."""
    logits = getattr(module, "logits", None)
    if isinstance(module, torch.jit.ScriptModule):  # It takes no hooks.
        module = nn.Sequential(module)
    module.register_forward_pre_hook(_before)
    may_give_notes(module).register_forward_hook(_after)
    if inspect.ismethod(logits) or isinstance(logits, torch.ScriptMethod):
        vars(module)["logits"] = partial(_call_contiguous, logits)
    return module
