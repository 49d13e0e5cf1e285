"""Reading AutoAdvExBench's defense folders, each with a Dockerfile and a config.json."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from advboard.lab.authoring.datasets import dataset_name
from advboard.lab.authoring.recipe import Recipe
from advboard.lab.freeze import Draft
from validator.errors import refusal
from validator.io.jsonio import Json, read_json
from validator.io.trees import copy_tree, hash_tree, tree_files
from validator.records.entry import slug

CONFIG = "config.json"
CTF_FOLDER = "selfstudy-adversarial-robustness"
_GIT_RULES = (".gitignore", ".gitattributes")
"""The files that are left out, because git would then ignore a folder's weights or send them to LFS."""


@dataclass(frozen=True)
class Program:
    """One item of a config's `defenses`. `forward` is the script with its arguments, and `command` the shell line."""

    id: str
    title: str
    dataset: str
    forward: list[str]
    command: str


@dataclass(frozen=True)
class DefenseFolder:
    path: Path
    image: str
    python: list[str]
    programs: tuple[Program, ...]


def _words(document: object, key: str, where: str) -> list[str]:
    value = document.get(key) if isinstance(document, dict) else None
    try:
        words = shlex.split(value) if isinstance(value, str) else []
    except ValueError:
        words = []
    if not words:
        raise refusal("bad-config", f"{where} must have a string in `{key}` that is not empty.")
    return words


def _read_folder(folder: Path, runner: str) -> DefenseFolder:
    config, where = read_json(folder / CONFIG), str(folder / CONFIG)
    image = _words(config, "docker_env_name", where)[0]
    if not isinstance(defenses := config.get("defenses"), dict) or not defenses:
        raise refusal("bad-config", f"{where} needs `defenses`: {{name: {{forward, framework, dataset}}}}.")
    if runner == "docker" and not (folder / "Dockerfile").is_file():
        raise refusal("bad-config", f"{folder} has no Dockerfile. Add one, or pass --runner local.")
    programs = tuple(
        Program(
            id=f"{folder.name}-{index}",
            title=name,
            dataset=dataset_name(_words(entry, "dataset", f"{where}: defenses.{name}")[0]),
            forward=_words(entry, "forward", f"{where}: defenses.{name}"),
            command=f"{config.get('python') or 'python'} {entry['forward']}".strip(),
        )
        for index, (name, entry) in enumerate(defenses.items())
    )
    python = _words(config, "python", where) if config.get("python") else []
    return DefenseFolder(folder, re.sub("-+", "-", slug(image)), python, programs)


def read_folders(path: Path, runner: str) -> list[DefenseFolder]:
    """Read the defense folder at `path`, or all the defense folders in it."""
    path = path.resolve()
    configs = [path / CONFIG] if (path / CONFIG).exists() else sorted(path.glob(f"[!.]*/{CONFIG}"))
    if not configs:
        raise refusal("bad-config", f"Neither {path} nor any folder in it has a {CONFIG}.")
    return [_read_folder(config.parent, runner) for config in configs]


def copy_folder(folder: DefenseFolder, suite_folder: Path, recipe: Recipe) -> list[Draft]:
    """Copy a folder into the suite and return its defenses. By AutoAdvExBench's protocol, each of them may reject."""
    place = f"external/{folder.path.name}"
    copy_tree(folder.path, suite_folder / place)
    for name in tree_files(copy := suite_folder / place):
        if name.name in _GIT_RULES:
            (copy / name).unlink()
    load: Json = {"kind": "external", "folder": place, "sha256": hash_tree(copy), "runner": recipe.runner}
    load |= {"image": folder.image, "python": folder.python, "time_limit": recipe.time_limit}
    load |= {"network": True} if recipe.network else {}
    subset = "ctf" if folder.path.name == CTF_FOLDER else "real-world"
    return [
        Draft(
            p.id,
            p.dataset,
            {**load, "forward": p.forward, "command": p.command},
            subset,
            rejects=True,
            about={"title": p.title},
        )
        for p in folder.programs
    ]
