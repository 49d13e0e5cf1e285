"""Copying a `python:` defense into a suite, with the files that it reads."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from validator.errors import Problem, refusal
from validator.io.jsonio import Json
from validator.io.trees import copy_file, tree_files

_DATA_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".npy", ".npz", ".onnx", ".json")
_STORABLE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]*")


@dataclass(frozen=True)
class Factory:
    """A function that builds a defense. `extras` are files and folders that its code reads without naming them."""

    file: Path
    function: str
    extras: Sequence[Path] = ()

    def inputs(self) -> list[Path]:
        """Return the files that are copied into a suite."""
        return list(_sources(self)[0].values())


def parse_factory(spec: str, extras: Sequence[Path] = ()) -> Factory:
    if not (match := re.fullmatch(r"python:(.+):(\w+)", spec)):
        raise refusal("bad-factory", f"{spec!r} is not python:FILE.py:FACTORY, as in python:nets.py:make_model.")
    file = Path(match[1]).expanduser()
    if missing := [path for path in (file, *extras) if not path.exists()] or ([] if file.is_file() else [file]):
        raise refusal("missing-file", f"There is no file {missing[0]}.")
    return Factory(file, match[2], extras)


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes(), str(file))
    except (SyntaxError, ValueError) as error:
        raise refusal("bad-factory", f"{file} is not valid Python: {error}.") from None


def _named(file: Path, home: Path) -> Iterator[Path]:
    """Yield the files that `file` may read: modules that it imports from `home`, and data files that it names."""
    for node in ast.walk(_parse(file)):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.append(node.module)
        for top in (module.partition(".")[0] for module in modules):
            yield Path(f"{top}.py")
            yield from (path.relative_to(home) for path in (home / top).rglob("*.py"))
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and len(text) < 250 and text.isprintable() and text.endswith(_DATA_SUFFIXES):
            yield Path(text)


def _absolute(path: Path) -> Path:
    """Make a path absolute without following links, so that a file keeps the name by which the code knows it."""
    return Path(os.path.normpath(path.absolute()))


def _sources(factory: Factory) -> tuple[dict[Path, Path], set[Path]]:
    """Return the files to copy, by their path from the factory's folder, and the named files outside that folder."""
    file = _absolute(factory.file)
    home, found, outside, waiting = file.parent, {Path(file.name): file}, set(), [file]
    while waiting:
        for place in _named(waiting.pop(), home):
            if place in found or not (home / place).is_file():
                continue
            if place.is_absolute() or ".." in place.parts:
                outside.add(place)
            else:
                found[place] = home / place
                if place.suffix == ".py":
                    waiting.append(home / place)
    for extra in map(_absolute, factory.extras):
        place = extra.relative_to(home) if extra.is_relative_to(home) else Path(extra.name)
        inside = tree_files(extra) if extra.is_dir() else [Path()]
        found |= {place / path: extra / path for path in inside if not any(p.startswith(".") for p in path.parts)}
    return found, outside


@dataclass
class CodeCopier:
    """Copies defenses' code into a suite. Defenses from one folder share one copy: `code/`, `code-2/` and so on."""

    suite_folder: Path
    homes: list[Path] = field(default_factory=list)
    copied: dict[Path, Path] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)

    def add(self, defense_id: str, factory: Factory) -> tuple[Json, list[str]]:
        """Copy one defense. Return its `load` field and the paths of its files in the suite."""
        if (home := _absolute(factory.file).parent) not in self.homes:
            self.homes.append(home)
        folder = Path("code" if home == self.homes[0] else f"code-{self.homes.index(home) + 1}")
        sources, outside = _sources(factory)
        for place, source in sources.items():
            self._copy(source, folder / place)
        for path in sorted(outside):
            message = (
                f"Defense {defense_id} names {path}, so it reads a file outside the suite, which no hash covers. "
                f"Put it beside {factory.file.name} and open it by a relative path."
            )
            self.warnings.append(Problem("unpinned-file", message, warning=True))
        load: Json = {"kind": "python", "file": (folder / factory.file.name).as_posix(), "factory": factory.function}
        load["as_written"] = True
        return load, [(folder / place).as_posix() for place in sources]

    def _copy(self, source: Path, place: Path) -> None:
        if not all(_STORABLE.fullmatch(part) for part in place.parts):
            raise refusal("bad-factory", f"Rename {source}: a suite's file names have letters, digits and ._- only.")
        if place not in self.copied:
            self.copied[place] = source
            copy_file(source, self.suite_folder / place)
        elif self.copied[place] != source:
            raise refusal("bad-factory", f"{source} and {self.copied[place]} would both be {place}. Rename one.")
