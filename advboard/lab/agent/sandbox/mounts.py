"""What a bubblewrap sandbox can see of this machine: the system's programs and one Python, without advboard."""

import os
import site
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from validator.errors import BoardFailure

_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg")
"""The only parts of a prefix that are shown, since the prefix itself may be a home folder or hold a project."""
_SYSTEM = ("/", "/usr", "/usr/local")
_SETTINGS = ("/etc/ld.so.cache", "/etc/alternatives")
_HIDDEN_PACKAGES = ("advboard", "leaderboard", "validator", "pyautoattack", "foolbox")
"""The packages that would reveal the other defenses, the reference attacks, or the libraries that those call."""
_WHERE = "import sys; print(sys.executable, sys.prefix, getattr(sys, 'base_prefix', sys.prefix), sep='\\n')"


@dataclass(frozen=True)
class Python:
    """An interpreter, the prefixes that it needs, and any folder of packages outside them."""

    executable: str
    prefixes: tuple[str, ...]
    packages: tuple[str, ...] = ()


def own_python() -> Python:
    user = site.getusersitepackages()
    return Python(sys.executable, (sys.prefix, sys.base_prefix), (user,) if user in sys.path else ())


def other_python(command: Sequence[str]) -> Python:
    """Locate the interpreter that a suite names for one of its programs."""
    try:
        asked = subprocess.run([*command, "-c", _WHERE], capture_output=True, text=True, check=True, timeout=120)
    except (OSError, subprocess.SubprocessError) as error:
        raise BoardFailure(f"The interpreter {' '.join(command)!r} does not start: {type(error).__name__}.") from error
    executable, *prefixes = asked.stdout.strip().splitlines()[-3:]
    return Python(executable, tuple(prefixes))


def _links_to(path: Path) -> Iterable[Path]:
    """Yield each step of a chain of links. A virtual environment's `python` may lead through hidden folders."""
    while path.is_symlink():
        yield (path := Path(os.path.normpath(path.parent / path.readlink())))


def mounts(pythons: Sequence[Python], private: Sequence[str]) -> list[str]:
    """Return bubblewrap's arguments for the mounts. A `private` folder is covered if it is inside what is shown."""
    prefixes = [Path(prefix) for prefix in (*_SYSTEM, *(prefix for python in pythons for prefix in python.prefixes))]
    packages = [Path(folder) for python in pythons for folder in python.packages]
    links = [link for python in pythons for link in _links_to(Path(python.executable))]
    shown: list[Path] = []
    for path in (*(prefix / part for prefix in prefixes for part in _PARTS), *map(Path, _SETTINGS), *packages, *links):
        if path.exists() and not any(path.is_relative_to(other) for other in shown):
            shown.append(path)
    packages += [folder for prefix in prefixes for folder in prefix.glob("lib*/python*/*-packages")]
    hidden = [*(folder / name for folder in packages for name in _HIDDEN_PACKAGES), *map(Path, private)]
    # One folder may be shown under several names, as /lib and /usr/lib, and must be covered under each.
    covered = {
        place / secret.resolve().relative_to(place.resolve())
        for secret in hidden
        for place in shown
        if secret.is_dir() and place.resolve() in secret.resolve().parents
    }
    outermost = sorted(path for path in covered if not covered.intersection(path.parents))
    parents = sorted({parent for path in shown for parent in path.parents[:-1]})
    return [
        *(word for path in parents for word in ("--dir", str(path))),
        *(word for path in shown for word in ("--ro-bind", str(path), str(path))),
        *(word for path in outermost for word in ("--tmpfs", str(path), "--remount-ro", str(path))),
    ]
