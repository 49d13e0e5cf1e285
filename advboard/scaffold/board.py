"""Write a new leaderboard, or bring an existing one's workflows up to this release."""

import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from advboard.scaffold.source import installed_source, parse_source
from leaderboard.bundle import bundled
from validator.errors import refusal
from validator.io.files import write_atomic

REQUIREMENTS = ".github/requirements.txt"

_OWN_LINE = re.compile(rb"advboard(?P<extras>\[[^]]*\])?(?![\w.-])|\.\s*$")
"""The requirement that installs advboard. A lone dot does so in advboard's own repository."""
_FILES = resources.files("advboard.scaffold") / "files"
_SHARED = (
    "actions/install/action.yml",
    "actions/install/warnings.json",
    "install.sh",
    "pull_request_template.md",
    *(f"workflows/{name}.yml" for name in ("comment", "daily", "review", "score-pr", "score")),
)
"""The files of this project's .github that every leaderboard has too."""


def managed_files() -> dict[str, bytes]:
    """Return the files that are the same on every leaderboard, by their path in it."""
    paths = {
        **{f".github/{name}": bundled(".github") / name for name in _SHARED},
        ".github/constraints.txt": bundled("constraints.txt"),
        "submissions/README.md": bundled("submissions/README.md"),
    }
    return {name: path.read_bytes() for name, path in paths.items()}


def _requirements(path: Path, source: str | None) -> bytes:
    """Return the requirements file with advboard installed from `source`. Lines that a maintainer added are kept."""
    lines = (path if path.is_file() else _FILES / "requirements.txt").read_bytes().splitlines()
    if source:
        # Extras, as in `advboard[llm] @ URL`, are the maintainer's choice too.
        extras = next((found["extras"] for line in lines if (found := _OWN_LINE.match(line))), None) or b""
        lines = [line for line in lines if not _OWN_LINE.match(line)]
        lines.append(b"advboard" + extras + f" @ {source}".encode())
    return b"".join(line + b"\n" for line in lines)


def _with_our_lines(path: Path) -> bytes:
    """Return a .gitignore or .gitattributes with our lines added at the end, where they win over earlier rules."""
    present = path.read_bytes().splitlines() if path.is_file() else []
    missing = [line for line in (_FILES / path.name[1:]).read_bytes().splitlines() if line not in present]
    return b"".join(line + b"\n" for line in [*present, *missing])


def _require_room(folder: Path, names: list[str], *, force: bool) -> None:
    for path in (folder / name for name in names):
        if path.is_dir() or any(parent.exists() and not parent.is_dir() for parent in path.parents):
            raise refusal("output-exists", f"{path} cannot be written: something else is in its way. Move that.")
    if not force and (taken := [name for name in names if (folder / name).exists()]):
        raise refusal(
            "output-exists",
            f"{folder} already has {', '.join(taken)}. Choose another folder, or pass --force to renew the "
            "workflows and the submitters' guide; entries, suites, mkdocs.yml and your requirements are kept.",
        )


def _require_ours(folder: Path, files: Mapping[str, bytes]) -> None:
    """Refuse to replace files in a folder that is not a leaderboard, since they belong to another project."""
    signs = (folder / name for name in (".github/install.sh", REQUIREMENTS))
    if any(path.is_file() and b"advboard" in path.read_bytes() for path in signs):
        return
    for name, data in files.items():
        if (path := folder / name).exists() and path.read_bytes() != data:
            raise refusal("output-exists", f"advboard did not write {path}, so it is not replaced. Move or rename it.")


def names_source(folder: Path) -> bool:
    """Return whether the leaderboard's requirements say where its workflows get advboard."""
    return any(_OWN_LINE.match(line) for line in (folder / REQUIREMENTS).read_bytes().splitlines())


def init_board(folder: Path, *, force: bool = False, source: str | None = None) -> None:
    """Make `folder` a leaderboard. It may hold other files, such as a fresh clone's. A refusal writes nothing.

    `source` is where the workflows install advboard from. The default is where this copy came from.
    """
    chosen = parse_source(source) if source else installed_source()
    files = managed_files()
    _require_room(folder, ["mkdocs.yml", REQUIREMENTS, *files], force=force)
    _require_ours(folder, files)
    starters = {
        "mkdocs.yml": bundled("mkdocs.yml").read_bytes(),
        "README.md": (_FILES / "README.md").read_bytes(),
    }
    files |= {name: data for name, data in starters.items() if not (folder / name).exists()}
    if source or not (folder / REQUIREMENTS).exists() or not names_source(folder):
        files[REQUIREMENTS] = _requirements(folder / REQUIREMENTS, chosen)
    files |= {name: _with_our_lines(folder / name) for name in (".gitignore", ".gitattributes")}
    for name, data in files.items():
        write_atomic(folder / name, data)
