"""Parse the arguments of `pack images`, which say which file is meant for which defense."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from advboard.pack.images.readers.archives import is_stray
from advboard.pack.images.readers.limits import refusing_damage
from advboard.pack.images.readers.picture_sets import SET_SUFFIXES
from advboard.pack.images.readers.sets import keys_of
from advboard.pack.images.readers.tensors import INDEX_KEYS
from validator.errors import Problem, Refused, refusal
from validator.suites.model import Suite
from validator.wording import listing

ALL = "all"


@dataclass(frozen=True)
class ImageSource:
    path: Path
    key: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.key is None else f"{self.path}:{self.key}"


@dataclass(frozen=True)
class FilesByDefense:
    """The files to pack. `own` has those that were given for one defense, and `shared` those for all the others."""

    own: dict[str, tuple[ImageSource, ...]]
    shared: list[ImageSource]
    problems: list[Problem]


def _exists(text: str) -> bool:
    # Unlike pathlib's, this does not raise for a name that is too long.
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _source(text: str, default_key: str | None) -> ImageSource | None:
    """Parse FILE or FILE:KEY, if the file exists. A name may contain `:`, so the longest one that exists is taken."""
    for end in [len(text), *(colon.start() for colon in reversed(list(re.finditer(":", text))))]:
        if _exists(text[:end]):
            return ImageSource(Path(os.path.expanduser(text[:end])), text[end + 1 :] or default_key)  # noqa: PTH111
    return None


def _stem(path: Path) -> str:
    suffix = next((suffix for suffix in SET_SUFFIXES if path.name.lower().endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)]


def _id_in_name(path: Path, suite: Suite) -> str | None:
    """Return the defense that a file is named after.

    AutoAdvExBench's `<defense>-<index>.tar` matches with or without its index.
    """
    return next((name for name in (_stem(path), re.sub(r"-\d+$", "", _stem(path))) if name in suite.defenses), None)


def _unknown(name: str, where: object, suite: Suite) -> Problem:
    try:
        suite.defense(name)
    except Refused as refused:
        return Problem("unknown-defense", f"{where}: {refused}")
    raise AssertionError(f"{name} is a defense")


def _children(folder: Path) -> list[Path]:
    with refusing_damage(str(folder)):
        return [path for path in sorted(folder.iterdir()) if not is_stray(path.name)]


def _holds_named_sets(path: Path, suite: Suite) -> bool:
    return path.is_dir() and any(_id_in_name(child, suite) for child in _children(path))


def _from_folder(source: ImageSource, suite: Suite) -> Iterator[tuple[str, ImageSource] | Problem]:
    for path in _children(source.path):
        if defense_id := _id_in_name(path, suite):
            yield defense_id, ImageSource(path, source.key)
        elif path.is_dir():
            yield Problem("left-out", f"{path} is not packed: no defense of {suite.id} has its name.", warning=True)
        elif _stem(path) != path.name:
            yield _unknown(_stem(path), path, suite)


def _without_id(source: ImageSource, suite: Suite) -> list[tuple[str, ImageSource] | Problem]:
    """Read an argument with no ID=: a file named after a defense, a folder of those, or a file keyed by defense ids."""
    if _holds_named_sets(source.path, suite):
        return list(_from_folder(source, suite))
    if defense_id := source.key if source.key in suite.defenses else _id_in_name(source.path, suite):
        return [(defense_id, source)]
    keys = keys_of(source.path) - {""}
    if source.key is None and keys & set(suite.defenses):
        skipped = listing(sorted(map(repr, {key for key in keys if "." not in key} - {*suite.defenses, *INDEX_KEYS})))
        warning = Problem("left-out", f"{source}: not packed, as no defense has the name: {skipped}.", warning=True)
        named = [(key, ImageSource(source.path, key)) for key in suite.defenses if key in keys]
        return [*named, *([warning] if skipped else [])]
    if source.path.is_dir() and (
        unknown := [f for f in _from_folder(source, suite) if isinstance(f, Problem) and not f.warning]
    ):
        return list(unknown)
    raise refusal(
        "no-defense",
        f"{source} is not named for a defense. Write ID={source} for one defense, or all={source} for every one. "
        f"{suite.id} has {listing(suite.defenses)}.",
    )


def existing_source(text: str, default_key: str | None) -> ImageSource:
    if source := _source(text, default_key):
        return source
    raise refusal("missing-file", f"{text!r} does not exist. Give ID=FILE, all=FILE, or a folder of <ID>.npy files.")


def _parse(argument: str, suite: Suite, key: str | None) -> tuple[bool, list[tuple[str, ImageSource] | Problem]]:
    """Return whether the argument names its defense with ID=, and the files that it gives."""
    name, equals, rest = argument.partition("=")
    if equals and name in suite.defenses:
        return True, [(name, existing_source(rest, key))]
    if equals and name == ALL:
        source = existing_source(rest, key)
        return False, list(_from_folder(source, suite)) if _holds_named_sets(source.path, suite) else [(ALL, source)]
    if equals and _source(argument, key) is None:
        return True, [_unknown(name, argument, suite)]
    return False, _without_id(existing_source(argument, key), suite)


def repeated_defense(defense_id: str, first: ImageSource, second: ImageSource) -> Problem:
    return Problem(
        "repeated-defense",
        f"{defense_id} is given two files, {first} and {second}. Keep one, or pass --best for the best of each image.",
    )


def plan_sources(
    arguments: Sequence[str], suite: Suite, key: str | None = None, *, best: bool = False
) -> FilesByDefense:
    """Assign the files to the defenses.

    Whatever the order of the arguments, `ID=FILE` wins over a file that is named after its defense, which wins over
    `all=`. With `best`, they are all candidates, so none is dropped.
    """
    named: dict[bool, dict[str, tuple[ImageSource, ...]]] = {True: {}, False: {}}
    shared: list[ImageSource] = []
    problems: list[Problem] = []
    for argument in dict.fromkeys(arguments):
        try:
            outright, found = _parse(argument, suite, key)
        except Refused as refused:
            outright, found = False, list(refused.problems)
        own = named[outright or best]
        for item in found:
            if isinstance(item, Problem):
                problems.append(item)
            elif item[0] not in suite.defenses:
                shared.append(item[1])
            elif best or item[0] not in own:
                own[item[0]] = tuple(dict.fromkeys((*own.get(item[0], ()), item[1])))
            elif item[1] not in own[item[0]]:
                problems.append(repeated_defense(item[0], own[item[0]][0], item[1]))
    return FilesByDefense(named[False] | named[True], shared, problems)
