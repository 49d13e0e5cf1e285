"""Describe the arrays in .npy, .npz and safetensors files from their headers, before any value is read.

`np.load` allocates whatever an .npz declares and inflates all of it, and safetensors' NumPy reader fails on bfloat16.
So the header is read first, and then only the values that are needed.
"""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from advboard.pack.images.readers import limits
from validator.errors import Refused, refusal
from validator.io.jsonio import parse_json

Opener = Callable[[], IO[bytes]]

INDEX_KEYS = ("indices", "indexes", "index", "idx")
BFLOAT16 = "bfloat16"
ITEM_BYTES = {
    BFLOAT16: 2,
    **{f"float{8 * size}": size for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": size for kind in ("int", "uint") for size in (1, 2, 4, 8)},
}
"""The size in bytes of each type that can hold images."""
_SAFETENSORS_TYPES = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint"}


@dataclass(frozen=True)
class Tensor:
    """An array that is not read yet.

    `elements(start, stop)` reads a range of its values in C order. It returns bfloat16, which NumPy lacks, as uint16.
    """

    key: str
    shape: tuple[int, ...]
    dtype: str
    elements: Callable[[int, int], NDArray[Any]]
    in_list: bool = False

    def read(self, count: int, name: str, most_bytes: int = limits.MAX_READ_BYTES) -> NDArray[Any]:
        """Read the first `count` rows. bfloat16 is converted to float32."""
        if self.dtype not in ITEM_BYTES:
            raise refusal("wrong-type", f"{name} holds {self.dtype} values. Save the images as float32 or uint8.")
        size = count * math.prod(self.shape[1:])
        limits.require_at_most(size * ITEM_BYTES[self.dtype], most_bytes, name, "bytes to read")
        values = self.elements(0, size).reshape(count, *self.shape[1:])
        return np.left_shift(values, 16, dtype=np.uint32).view(np.float32) if self.dtype == BFLOAT16 else values


def require_shape(shape: Sequence[int], name: str) -> tuple[int, ...]:
    if not all(type(size) is int and size >= 0 for size in shape):
        raise limits.damaged(name)
    limits.require_at_most(len(shape), 32, name, "dimensions")
    limits.require_at_most(math.prod(shape), limits.MAX_ELEMENTS, name, "elements")
    return tuple(shape)


def needs_code(name: str, what: str) -> Refused:
    return refusal(
        "needs-code",
        f"{name} is a pickle that needs code to load ({what}), so it is not loaded. Save a plain tensor, with "
        "`torch.save(x_adv.detach().cpu(), 'adv.pt')`, or a plain array, with `np.save('adv.npy', np.stack(x_adv))`.",
    )


def _from_stream(opener: Opener, offset: int, item: np.dtype[Any], start: int, stop: int) -> NDArray[Any]:
    values = np.empty(stop - start, item)
    with opener() as stream:
        stream.seek(offset + start * item.itemsize)
        for piece in np.array_split(values, values.nbytes // 2**22 + 1):
            piece[:] = np.frombuffer(stream.read(piece.nbytes), item, len(piece))
    return values


def _require_bytes(shape: Sequence[int], dtype: str, offset: int, available: int, name: str) -> None:
    if (needed := offset + math.prod(shape) * ITEM_BYTES.get(dtype, 0)) > available:
        raise limits.damaged(name, f": its header needs {needed:,} bytes, and there are {available:,}")


def npy_tensor(opener: Opener, size: int, name: str, key: str = "") -> Tensor:
    with opener() as stream:
        # NumPy reads a header of whatever length the file declares before it applies its own limit.
        head = io.BytesIO(stream.read(16384))
    major, _ = np.lib.format.read_magic(head)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        shape, fortran, item = read_header(head)
    _require_bytes(require_shape(shape, name), item.name, head.tell(), size, name)
    stored = partial(_from_stream, opener, head.tell(), item)

    def transposed(start: int, stop: int) -> NDArray[Any]:
        limits.require_at_most(math.prod(shape) * item.itemsize, limits.MAX_READ_BYTES, name, "bytes to read")
        return stored(0, math.prod(shape)).reshape(shape, order="F").flat[start:stop]

    return Tensor(key, shape, item.name, transposed if fortran else stored)


def safetensors_tensors(opener: Opener, size: int, name: str) -> list[Tensor]:
    with opener() as stream:
        length = int.from_bytes(stream.read(8), "little")
        limits.require_at_most(length, limits.MAX_INDEX_BYTES, name, "bytes of header")
        try:
            header = parse_json(stream.read(length), name)
        except Refused:
            raise limits.damaged(name, ": its header cannot be read") from None
    header.pop("__metadata__", None)
    tensors = []
    for key, entry in header.items():
        shape, (start, end) = require_shape(entry["shape"], name), entry["data_offsets"]
        letters = entry["dtype"].rstrip("0123456789")
        dtype = entry["dtype"].replace(letters, _SAFETENSORS_TYPES.get(letters, letters), 1)[:20].lower()
        _require_bytes(shape, dtype, 8 + length + start, min(size, 8 + length + end), name)
        item = np.dtype(dtype if dtype in ITEM_BYTES and dtype != BFLOAT16 else "uint16").newbyteorder("<")
        tensors.append(Tensor(key, shape, dtype, partial(_from_stream, opener, 8 + length + start, item)))
    return tensors
