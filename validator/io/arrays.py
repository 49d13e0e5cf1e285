"""Store small integer arrays inside JSON, as little-endian bytes that are deflated and then written in base64."""

import base64
import hashlib
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.io.jsonio import Json

Images = NDArray[np.uint8]
"""uint8 images of shape (N, H, W, C)."""

Labels = NDArray[np.int16]
"""Class numbers, with -1 for a rejection. Predictions are (draws, N); true labels are (N,)."""

MAX_ELEMENTS = 50_000_000


def _bytes(array: NDArray[Any]) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def hash_array(array: NDArray[Any]) -> str:
    """Return the sha256 of the elements in C order."""
    in_order = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return hashlib.sha256(in_order.data).hexdigest()


def encode_array(array: NDArray[Any]) -> Json:
    data = base64.b64encode(zlib.compress(_bytes(array), 9)).decode()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": data}


def decode_array(document: Json) -> NDArray[Any]:
    """Return the stored array, read-only, or raise ValueError. No more is inflated than its shape declares."""
    shape, dtype = document["shape"], np.dtype(document["dtype"]).newbyteorder("<")
    inflater, deflated = zlib.decompressobj(), base64.b64decode(document["data"], validate=True)
    try:
        data = inflater.decompress(deflated, math.prod(shape) * dtype.itemsize + 1)
    except zlib.error as error:
        raise ValueError("The data is not deflated.") from error
    if not inflater.eof:
        raise ValueError("The data does not end where the shape says.")
    return np.frombuffer(data, dtype).reshape(shape)
