"""What the model is given: the clean images, one defense, and the task."""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any, assert_never

import numpy as np
import torch
from jinja2 import Environment, PackageLoader, StrictUndefined

from advboard.lab.agent.plan import PROMPT_BYTES, Caps
from validator.defenses.loading import read_weights
from validator.io.arrays import Images
from validator.io.trees import copy_file, copy_tree, tree_files
from validator.suites.files import defense_files, defense_folder
from validator.suites.loads import BuiltIn, OnnxFile, PictureModel, Program, PythonFactory
from validator.suites.model import Suite
from validator.suites.parts import REJECTED, Defense

CLEAN, DEFENSE, TASK = GIVEN = ("clean.npz", "defense", "TASK.md")
RESULT, ATTACK, SOLUTION = "adversarial.npy", "attack.py", "solution.py"

_LISTED = 100
_SIBLING = re.compile(r"(?m)^from validator\.defenses\.(\w+) import")


@cache
def _templates() -> Environment:
    """Return the prompts' templates. They make plain text, so nothing is escaped."""
    loader = PackageLoader("advboard.lab.agent")
    return Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)


def render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(**context)


def _copy_module(name: str, folder: Path) -> None:
    """Copy one of our mechanisms, with the modules that it imports, into the package `defense`."""
    source = (resources.files("validator.defenses") / f"{name}.py").read_text(encoding="utf-8")
    alone = source.replace("from validator.suites.parts import REJECTED", f"REJECTED = {REJECTED}")
    alone = alone.replace("validator.suites.loads import", "types import SimpleNamespace as")
    (folder / f"{name}.py").write_text(_SIBLING.sub(r"from defense.\1 import", alone), encoding="utf-8")
    for sibling in _SIBLING.findall(source):
        if not (folder / f"{sibling}.py").exists():
            _copy_module(sibling, folder)


def _copy_interpreter(folder: Path) -> None:
    """Copy the ONNX interpreter, with the modules that it imports, into the package `defense`."""
    own = ("limits", "graph", "windows", "operators", "plan", "net")
    for name in ("errors", "wording", "io/filetypes", *(f"defenses/onnx/{name}" for name in own)):
        source = (resources.files("validator") / f"{name}.py").read_text(encoding="utf-8")
        alone = re.sub(r"(?m)^from validator(\.defenses\.onnx|\.io)?", "from defense", source)
        (folder / f"{PurePosixPath(name).name}.py").write_text(alone, encoding="utf-8")


def _write_defense(suite: Suite, defense: Defense, folder: Path) -> None:
    folder.mkdir()
    match load := defense.load:
        case BuiltIn():
            _copy_module(load.module, folder)
            files = defense_files(suite, defense)
            for role, name in load.weights.items():
                # Not safetensors, which loses the order that a published net's tensors are taken in.
                torch.save(read_weights(name, files[name]), folder / f"{role}.pt")
        case PythonFactory():
            for name, path in defense_files(suite, defense).items():
                copy_file(path, folder / "source" / name)
            if load.as_written:
                _copy_module("adapting", folder)
        case PictureModel():
            for module in ("adapting", load.kind):
                _copy_module(module, folder)
            for name, path in defense_files(suite, defense).items():
                copy_file(path, folder / "model" / PurePosixPath(name).name)
            (folder / "__init__.py").write_text(
                render(
                    "load-model.txt", load=load, fields={**dict(load), "views": [dict(view) for view in load.views]}
                ),
                "utf-8",
            )
            return
        case OnnxFile():
            _copy_interpreter(folder)
            copy_file(defense_files(suite, defense)[load.file], folder / load.file)
        case Program():
            copy_tree(defense_folder(suite, defense) / load.folder, folder)
            return
        case _:
            assert_never(load)
    (folder / "__init__.py").write_text(render(f"load-{load.kind}.txt", load=load, dataset=defense.dataset), "utf-8")


def write_workspace(
    folder: Path, suite: Suite, defense: Defense, clean: Images, python: Sequence[str], caps: Caps
) -> None:
    """Write each of `GIVEN` in `folder`. They are copies, so that the sandbox is shown no file that a check reads."""
    dataset, load = defense.dataset, defense.load
    arrays: dict[str, Any] = {"images": clean, "labels": dataset.labels.astype(np.int64)}
    arrays |= {} if dataset.targets is None else {"targets": dataset.targets.astype(np.int64)}
    np.savez(folder / CLEAN, **arrays)
    _write_defense(suite, defense, folder / DEFENSE)
    forward = (load.command or shlex.join([*python, *load.forward])) if isinstance(load, Program) else None
    task = render("task.md", suite=suite, defense=defense, python=shlex.join(python), forward=forward, caps=caps)
    (folder / TASK).write_text(task, encoding="utf-8")
    for path in folder.rglob("*"):  # The sandbox's user need not be this one.
        path.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)


def _sources(folder: Path, defense: Defense) -> Iterator[Path]:
    """Yield the Python files: the defense's entry point, then those that an earlier file names, then the rest."""
    load = defense.load
    words = load.forward if isinstance(load, Program) else ["__init__.py"]
    left = sorted((path for path in tree_files(folder) if path.suffix == ".py"), key=lambda path: len(path.parts))
    named = {PurePosixPath(word).stem for word in words}
    while left:
        left.remove(path := next((path for path in left if path.stem in named), left[0]))
        for line in re.findall(r"(?m)^.*(?:import|\.py).*$", (folder / path).read_text("utf-8", "replace")):
            named.update(re.findall(r"\w+", line))
        yield path


def baseline_prompt(folder: Path, defense: Defense) -> str:
    """Write a baseline's prompt. It has no tools, so it is shown the task and as much of the source as fits."""
    files = [path.as_posix()[:100] for path in tree_files(folder / DEFENSE)]
    task, shown = (folder / TASK).read_text(encoding="utf-8"), {}
    context = {"task": task, "files": files[:_LISTED], "unlisted": len(files[_LISTED:])}
    room = PROMPT_BYTES - len(render("baseline.md", sources={}, **context).encode())
    for path in _sources(folder / DEFENSE, defense):
        text = (folder / DEFENSE / path).read_text("utf-8", "replace")
        if (size := len(f"{path}{text}".encode()) + 40) <= room:
            shown[path.as_posix()], room = text, room - size
    return render("baseline.md", sources=shown, **context)
