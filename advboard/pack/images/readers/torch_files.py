"""Read the tensors and NumPy arrays that `torch.save` wrote, as a zip or in the form from before torch 1.6."""

import pickle
import pickletools
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile

import numpy as np
import torch
from numpy.typing import NDArray

from advboard.pack.images.readers import limits
from advboard.pack.images.readers.tensors import INDEX_KEYS, Tensor, needs_code, require_shape

_OLD_FORM = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)


class _FromNumpy:
    """A stand-in that only keeps the arguments and state of a pickled NumPy object.

    NumPy's own classes would allocate any size that a file declares, and would treat its bytes as pointers.
    """

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = ()

    def __setstate__(self, state: Any) -> None:
        self.state = state


_NUMPY_NAMES = [f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")]
_ALLOWED: list[Any] = [(_FromNumpy, name) for name in (*_NUMPY_NAMES, "numpy.ndarray", "numpy.dtype", "builtins.bytes")]


def _require_small_pickle(stream: IO[bytes], name: str) -> None:
    """Refuse a pickle with too many steps or with a bytearray, since `torch.load` limits neither."""
    for steps, (operation, argument, _) in enumerate(pickletools.genops(stream)):
        memo = argument if operation.name.endswith("PUT") else 0
        limits.require_at_most(max(steps, memo or 0), limits.MAX_VALUES, name, "or more pickled values")
        if operation.name == "GLOBAL" and str(argument).endswith(" bytearray"):
            raise needs_code(name, "a bytearray")
        if operation.proto > 2:
            raise needs_code(name, "torch.load is safe only with torch.save's default pickle_protocol")


def _walk(value: Any, path: tuple[str, ...], name: str, in_list: bool = False) -> Iterator[tuple[str, Any, bool]]:
    limits.require_shallow(len(path), name)
    if path and path[-1] in INDEX_KEYS and isinstance(value, list):
        numbers = [_scalar(item).item() if isinstance(item, _FromNumpy) and not item.state else item for item in value]
        value = torch.tensor(numbers) if all(type(n) is int and abs(n) < 2**63 for n in numbers) else value
    yield ".".join(path), value, in_list
    if isinstance(value, dict | list) or type(value) is tuple:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            key = _scalar(key) if isinstance(key, _FromNumpy) else key
            step = str(key)[:200] if isinstance(key, str | int | float | np.generic) else "?"
            yield from _walk(item, (*path, step), name, isinstance(value, list))


def _item(dtype: _FromNumpy) -> np.dtype[Any]:
    return np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])


def _scalar(value: _FromNumpy) -> Any:
    return np.frombuffer(value.arguments[1], _item(value.arguments[0]))[0]


def _tensor(key: str, value: Any, in_list: bool, name: str) -> Tensor:
    if isinstance(value, torch.Tensor):
        shape, dtype = value.shape, str(value.dtype).removeprefix("torch.")
    else:
        shape, dtype = value.state[1], _item(value.state[2]).name

    def elements(start: int, stop: int) -> NDArray[Any]:
        if isinstance(value, torch.Tensor):
            array = (value.view(torch.uint16) if value.dtype == torch.bfloat16 else value).detach().numpy()
        else:
            *_, item, fortran, data = value.state
            array = np.frombuffer(data, _item(item)).reshape(shape, order="F" if fortran else "C")
        return (array.reshape(-1) if array.flags.c_contiguous else array.flat)[start:stop]

    return Tensor(key, require_shape(shape, name), dtype, elements, in_list)


def _load(source: Path | IO[bytes], name: str) -> list[Tensor]:
    """Load a file's tensors. A path is memory-mapped, so that only the values that are needed are read."""
    try:
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(_ALLOWED):
            root = torch.load(source, map_location="cpu", weights_only=True, mmap=isinstance(source, Path))
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S{1,80})", str(error))
        raise needs_code(name, ascii(named[1]) if named else "it holds objects other than tensors") from None
    values = list(islice(_walk(root, (), name), limits.MAX_VALUES + 1))
    limits.require_at_most(len(values), limits.MAX_VALUES, name, "or more pickled values")
    return [
        _tensor(key, value, in_list, name)
        for key, value, in_list in values
        if isinstance(value, torch.Tensor) or (isinstance(value, _FromNumpy) and len(value.state) == 5)
    ]


def torch_zip_tensors(path: Path, archive: ZipFile, index: str, name: str) -> list[Tensor]:
    """Read the tensors of the zip form.

    `index` is the member `<folder>/data.pkl`, which also holds any NumPy arrays.
    """
    # torch cannot memory-map a compressed member, and it chooses a reader by the path's suffix.
    mapped = all(info.compress_type == ZIP_STORED for info in archive.infolist()) and path.suffix != ".safetensors"
    in_memory = sum(info.file_size for info in archive.infolist() if info.filename == index or not mapped)
    limits.require_at_most(in_memory, limits.MAX_READ_BYTES, name, "bytes to read")
    with archive.open(index) as stream:
        _require_small_pickle(stream, name)
    with path.open("rb") as stream:
        return _load(path if mapped else stream, name)


def pickle_tensors(path: Path, name: str) -> list[Tensor]:
    """Read the tensors of the old form, which is five pickles in a row, followed by the values."""
    with path.open("rb") as stream:
        if stream.read(len(_OLD_FORM)) != _OLD_FORM:
            raise needs_code(name, "it is not as torch.save writes it by default")
        for _ in range(4):
            _require_small_pickle(stream, name)
        stream.seek(0)
        return _load(stream, name)
