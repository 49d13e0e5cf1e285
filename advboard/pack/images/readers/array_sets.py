"""Finding the adversarial images among the arrays of one file."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from advboard.pack.images.layouts import Rows, Values, layouts_for, nearest_rows
from advboard.pack.images.readers import limits
from advboard.pack.images.readers.tensors import INDEX_KEYS, ITEM_BYTES, Tensor, needs_code
from advboard.pack.images.readers.wanted import Loaded, Wanted
from validator.errors import refusal
from validator.wording import counted

ADVERSARIAL_KEYS = ("adv_complete", "adv_inputs", "adv_images")
"""The keys under which AutoAttack and torchattacks save their output."""


def _layer(stack: Tensor, place: int) -> Tensor:
    offset, key = place * math.prod(stack.shape[1:]), f"{stack.key}.{place}".removeprefix(".")
    return Tensor(key, stack.shape[1:], stack.dtype, lambda a, b: stack.elements(offset + a, offset + b), in_list=True)


def _with_rows_first(tensor: Tensor, wanted: Wanted) -> list[Tensor]:
    """Split a stack of sets, such as one for each epsilon, into a list. Add the batch axis to a single image."""
    image = wanted.dataset.shape
    if tensor.shape and layouts_for(tensor.shape[1:], image):
        return [tensor]
    if tensor.shape[:1] == (1,) and layouts_for(tensor.shape[2:], image):
        return [replace(tensor, shape=tensor.shape[1:])]
    if len(tensor.shape) > 2 and all(tensor.shape) and layouts_for(tensor.shape[2:], image):
        limits.require_at_most(tensor.shape[0], limits.MAX_MEMBERS, wanted.name, "stacked sets")
        return [_layer(tensor, place) for place in range(tensor.shape[0])]
    if len(tensor.shape) > 1 and layouts_for(tensor.shape, image):
        return [replace(tensor, shape=(1, *tensor.shape))]
    return [tensor]


def _rows(batches: Sequence[Tensor]) -> int:
    return sum(batch.shape[0] for batch in batches)


def _indices(key: str, tensors: Sequence[Tensor], wanted: Wanted) -> Tensor | None:
    """Return the nearest array of indices that is stored beside `key`, or beside a container around it."""
    beside = [
        tensor
        for tensor in (tensors if wanted.partial else ())
        for parent, dot, last in [tensor.key.rpartition(".")]
        if last in INDEX_KEYS and key.startswith(parent + dot)
    ]
    return max(beside, key=lambda tensor: (tensor.key.count("."), tensor.key.endswith("indices")), default=None)


def _are_rivals(batches: Sequence[Tensor], indices: Tensor | None, wanted: Wanted) -> bool:
    """Return whether a list holds several attacks on the same few images, rather than the batches of one attack."""
    size = batches[0].shape[0]
    if not wanted.partial or not size or any(batch.shape[0] != size for batch in batches):
        return False
    if indices:
        return math.prod(indices.shape) == size
    first = np.arange(min(size, wanted.dataset.count - size))
    return nearest_rows(batches[1].read(len(first), wanted.name), [first + size, first], wanted.clean) is first


def _image_sets(named: Sequence[Tensor], tensors: Sequence[Tensor], wanted: Wanted) -> dict[str, list[Tensor]]:
    """Return the arrays whose rows have the images' shape, by key. A list of small batches is one set."""
    sets = {t.key: [t] for t in named if t.shape and layouts_for(t.shape[1:], wanted.dataset.shape)}
    lists: dict[str, list[Tensor]] = defaultdict(list)
    for key, (tensor,) in sets.items():
        if tensor.in_list and tensor.shape[0] < wanted.dataset.count:
            lists[key.rpartition(".")[0]].append(tensor)
    for parent, batches in lists.items():
        alike = len(batches) > 1 and len({(batch.shape[1:], batch.dtype) for batch in batches}) == 1
        if alike and not _are_rivals(batches, _indices(parent, tensors, wanted), wanted):
            for batch in batches:
                del sets[batch.key]
            sets[parent] = batches
    return sets


def _named(tensors: Sequence[Tensor], wanted: Wanted) -> Sequence[Tensor]:
    """Return the arrays under the chosen key. With no key, prefer those under a key that attack tools use."""
    if wanted.key is None:
        return [t for t in tensors if set(t.key.split(".")) & set(ADVERSARIAL_KEYS)] or tensors
    exact = [tensor for tensor in tensors if tensor.key == wanted.key]
    if found := exact or [tensor for tensor in tensors if tensor.key.startswith(f"{wanted.key}.")]:
        return found
    raise wanted.unknown_key(tensor.key for tensor in tensors)


def _candidates(tensors: Sequence[Tensor], wanted: Wanted) -> dict[str, list[Tensor]]:
    """Return the sets that could be packed or, if there are none, the one that comes nearest."""
    named = _named([part for tensor in tensors for part in _with_rows_first(tensor, wanted)], wanted)
    if not (sets := _image_sets(named, tensors, wanted)):
        if any(tensor.dtype == "object" for tensor in named):
            raise needs_code(wanted.name, "an array of Python objects")
        largest = max(named, key=lambda tensor: math.prod(tensor.shape))
        if largest.shape == (0,):
            wanted.require_count(0)
        raise wanted.wrong_shape(largest.shape)
    fit = [key for key, batches in sets.items() if wanted.accepts(_rows(batches)) and batches[0].dtype in ITEM_BYTES]
    return {key: sets[key] for key in fit or [max(sets, key=lambda key: _rows(sets[key]))]}


def _places(indices: Tensor, given: int, wanted: Wanted) -> Rows | None:
    """Read the images' indices.

    If they are not valid and the set is complete, they mean something else: return None.
    """
    count, fault = wanted.dataset.count, f"holds {counted(math.prod(indices.shape), f'{indices.dtype} value')}"
    if math.prod(indices.shape) == given and "int" in indices.dtype:
        rows = replace(indices, shape=(given,)).read(given, wanted.name)
        if rows.min() < 0 or rows.max() >= count:
            fault = f"runs from {rows.min():,} to {rows.max():,}"
        elif (times := np.bincount(rows.astype(np.intp))).max() > 1:
            fault = f"repeats {times.argmax()}"
        else:
            return rows.astype(np.intp)
    if given >= count:
        return None
    raise refusal(
        "bad-indices",
        f"{wanted.name} has {counted(given, 'image')}, and {indices.key[:80]!a} {fault}. Give each image's place in "
        f"the suite: distinct integers from 0 to {count - 1:,}.",
    )


def _read(batches: Sequence[Tensor], wanted: Wanted) -> Values:
    if batches[0].dtype == "object":
        raise needs_code(wanted.name, "an array of Python objects")
    parts, left = [], wanted.dataset.count
    for batch in batches:
        if count := min(left, batch.shape[0]):
            parts.append(batch.read(count, wanted.name))
            left -= count
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def load_arrays(tensors: Sequence[Tensor], wanted: Wanted) -> Iterator[Loaded]:
    """Read each image set among `tensors`, and no more of it than the suite needs."""
    if not tensors:
        raise refusal("no-images", f"{wanted.name} holds no array or tensor. Save the images as one plain tensor.")
    sets = _candidates(tensors, wanted)
    keys = list(sets)
    for key, batches in sets.items():
        steps = [f"took the key {key[:80]!a}"] if key and max(len(tensors), len(keys)) > len(batches) else []
        steps += [f"joined {len(batches):,} batches"] if len(batches) > 1 else []
        steps += wanted.require_count(given := _rows(batches))
        if (indices := _indices(key, tensors, wanted)) and (rows := _places(indices, given, wanted)) is not None:
            steps.append(f"placed them by {indices.key[-40:]!a}")
        else:
            rows = np.arange(min(given, wanted.dataset.count))
        yield Loaded(_read(batches, wanted), batches[0].dtype, rows, tuple(steps), key, keys)
