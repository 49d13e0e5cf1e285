"""A `python:` defense: a function in a file of the suite that returns a torch module."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib.machinery import ModuleSpec
from inspect import getattr_static
from pathlib import Path
from types import ModuleType

from torch import nn

from validator.errors import refusal
from validator.suites.loads import PythonFactory
from validator.suites.parts import Defense


def _comes_from(module: object, folder: Path) -> bool:
    # Not getattr: a lazy module would import whatever it is asked for.
    if not isinstance(spec := getattr_static(module, "__spec__", None), ModuleSpec):
        return False
    places = [str(spec.origin)] if spec.has_location else spec.submodule_search_locations or ()
    return any(Path(place).is_relative_to(folder) for place in places)


@contextmanager
def _inside(folder: Path) -> Iterator[None]:
    """Relative paths and imports find the factory's own files, and never those of another suite with the same names."""
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # Cached bytecode would be code in the suite that no hash covers.
    importlib.invalidate_caches()
    try:
        with chdir(folder):
            yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        for name in [name for name in set(sys.modules) - before if _comes_from(sys.modules[name], folder)]:
            del sys.modules[name]
        sys.path.remove(str(folder))


def _run_file(path: Path, name: str) -> ModuleType:
    # Dataclasses and transformers look a class's module up by name, so it stays registered.
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def run_factory(path: Path, name: str, module_name: str, subject: str) -> nn.Module:
    """Call the function `name` of the file, which is run as the module `module_name`. `subject` starts a message."""
    with _inside(path.parent):
        factory = getattr(_run_file(path, module_name), name, None)
        if not callable(factory) or isinstance(factory, nn.Module):
            raise refusal("bad-factory", f"{subject}: {path.name} has no function or class {name!r}.")
        module = factory()
    if not isinstance(module, nn.Module):
        raise refusal("bad-factory", f"{subject}: {name}() returned a {type(module).__name__}, not a torch.nn.Module.")
    return module


def load_factory(root: Path, defense: Defense, load: PythonFactory) -> nn.Module:
    module_name = f"advboard_factory_{defense.sha256[:16]}"
    return run_factory(root.resolve() / load.file, load.factory, module_name, f"Defense {defense.id}")
