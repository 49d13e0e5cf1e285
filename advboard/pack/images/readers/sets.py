"""Open a file or folder of images. Its format is found from its content, not from its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from advboard.pack.images.readers import limits
from advboard.pack.images.readers.archives import TAR_OPENERS, Member, folder_members, open_tar, open_zip, zip_members
from advboard.pack.images.readers.array_sets import load_arrays
from advboard.pack.images.readers.picture_sets import load_pictures
from advboard.pack.images.readers.tensors import Tensor, npy_tensor, safetensors_tensors
from advboard.pack.images.readers.wanted import Loaded, Wanted
from validator.errors import refusal
from validator.io.filetypes import HEAD_BYTES, LOSSLESS, Kind, sniff, wrong_kind
from validator.io.pictures import PICTURE_SUFFIXES

_FORMS = "Save the images as .npy, .npz, .safetensors or .pt, or as a folder, zip or tar of PNGs."


@dataclass(frozen=True)
class Contents:
    """The arrays of a file, or else the members of a folder or archive."""

    tensors: list[Tensor] | None = None
    members: tuple[Member, ...] = ()


def _zip_contents(path: Path, archive: ZipFile, name: str) -> Contents:
    if indexes := [member for member in archive.namelist() if member.endswith("/data.pkl")]:
        from advboard.pack.images.readers.torch_files import torch_zip_tensors

        return Contents(torch_zip_tensors(path, archive, indexes[0], name))
    members = zip_members(archive, name)
    arrays = [str(member.path) for member in members if member.path.suffix == ".npy"]
    if arrays and sum(member.path.suffix.lower() in PICTURE_SUFFIXES for member in members) <= len(arrays):
        if len(set(arrays)) < len(arrays):
            raise refusal("repeated-name", f"{name} holds two arrays with the same name. Save it again.")
        sizes = {array: archive.getinfo(array).file_size for array in arrays}
        return Contents([npy_tensor(partial(archive.open, a), size, name, a[:-4]) for a, size in sizes.items()])
    return Contents(members=tuple(members))


def _flat_file_tensors(path: Path, kind: Kind, name: str, forms: str) -> list[Tensor]:
    opener, size = lambda: path.open("rb"), path.stat().st_size
    if kind is Kind.NPY:
        return [npy_tensor(opener, size, name)]
    if kind is Kind.SAFETENSORS:
        return safetensors_tensors(opener, size, name)
    if kind is Kind.PICKLE:
        from advboard.pack.images.readers.torch_files import pickle_tensors

        return pickle_tensors(path, name)
    raise wrong_kind(name, kind, "Give the folder that holds all of the pictures." if kind in LOSSLESS else forms)


@contextmanager
def opened(path: Path, name: str, forms: str = _FORMS) -> Iterator[Contents]:
    """Open a file or folder of images. `forms` is the advice to give if the file is of another kind."""
    if path.is_dir():
        yield Contents(members=tuple(folder_members(path, name)))
        return
    if not path.is_file():
        raise refusal("missing-file", f"{name} does not exist, or is not a regular file or a folder.")
    limits.require_at_most(path.stat().st_size, limits.MAX_FILE_BYTES, name, "bytes")
    with path.open("rb") as stream:
        kind = sniff(stream.read(HEAD_BYTES))
    if kind is Kind.ZIP:
        with open_zip(path, name) as archive:
            yield _zip_contents(path, archive, name)
    elif kind in TAR_OPENERS:
        with open_tar(path, kind, name) as members:
            yield Contents(members=tuple(members))
    else:
        yield Contents(_flat_file_tensors(path, kind, name, forms))


def load_sets(path: Path, wanted: Wanted) -> Iterator[Loaded]:
    """Yield at least one set, each with a valid count and a known layout. Their values are not checked yet."""
    with limits.refusing_damage(wanted.name), opened(path, wanted.name) as contents:
        if contents.tensors is None:
            yield from load_pictures(contents.members, wanted)
        else:
            yield from load_arrays(contents.tensors, wanted)


def keys_of(path: Path) -> set[str]:
    """Return the keys of a file's arrays and of the lists or dicts around them, or the names of an archive's
    folders.
    """
    with limits.refusing_damage(str(path)), opened(path, str(path)) as contents:
        keys = {tensor.key for tensor in contents.tensors or ()}
        return keys | {key.partition(".")[0] for key in keys} | {member.path.parent.name for member in contents.members}
