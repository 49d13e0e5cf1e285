"""Check packed images. This runs on strangers' files, so it trusts nothing that `pack` did."""

import math
from pathlib import Path
from typing import Any, BinaryIO

from safetensors import SafetensorError
from safetensors.numpy import load_file

from validator.bounds import Excess
from validator.errors import Problem, Refused, refusal
from validator.io.arrays import Images
from validator.io.filetypes import HEAD_BYTES, Kind, sniff, wrong_kind
from validator.io.jsonio import parse_json
from validator.suites.images import clean_images
from validator.suites.model import Suite
from validator.suites.parts import Dataset, Defense
from validator.tracks.images.messages import exact_sums, wrong_count, wrong_shape
from validator.tracks.images.store import ONE_FOR_ALL, SUFFIX
from validator.wording import counted

MAX_HEADER_BYTES = 4096
_PACK_AGAIN = "Make it with `advboard pack images`."


def _read_header(stream: BinaryIO, name: str) -> Any:
    if (kind := sniff(stream.read(HEAD_BYTES))) is not Kind.SAFETENSORS:
        raise wrong_kind(name, kind, f"The leaderboard reads only safetensors files. {_PACK_AGAIN}")
    stream.seek(0)
    if (length := int.from_bytes(stream.read(8), "little")) > MAX_HEADER_BYTES:
        raise refusal("too-large", f"{name} declares a header of {length:,} bytes; the limit is {MAX_HEADER_BYTES:,}.")
    try:
        return parse_json(stream.read(length).decode(), name)
    except (Refused, UnicodeError):
        raise refusal("damaged-file", f"{name} has a header that is cut short or damaged. {_PACK_AGAIN}") from None


def _require_header(header: Any, name: str, suite: Suite, dataset: Dataset) -> None:
    if not isinstance(header, dict) or list(header) != ["images"] or not isinstance(header["images"], dict):
        raise refusal("not-packed", f"{name} must hold one tensor, `images`, and no metadata. {_PACK_AGAIN}")
    tensor, expected = header["images"], [dataset.count, *dataset.shape]
    if tensor.get("dtype") != "U8":
        raise refusal("not-packed", f"{name} holds {str(tensor.get('dtype'))[:20]} values, not uint8. {_PACK_AGAIN}")
    shape, offsets = tensor.get("shape", ""), tensor.get("data_offsets")
    whole = all(isinstance(part, list) and all(type(size) is int for size in part) for part in (shape, offsets))
    if whole and shape != expected:
        same_images = shape[1:] == expected[1:]
        raise Refused(wrong_count(name, shape[0], dataset) if same_images else wrong_shape(name, shape, suite, dataset))
    if not whole or len(tensor) != 3 or offsets != [0, math.prod(expected)]:
        raise refusal("damaged-file", f"{name} has a header that does not describe its data. {_PACK_AGAIN}")


def _read_packed(path: Path, name: str, suite: Suite, dataset: Dataset) -> Images:
    """Read a packed image set. The size that is read is the suite's, never one that the file declares."""
    with path.open("rb") as stream:
        _require_header(_read_header(stream, name), name, suite, dataset)
        found, expected = path.stat().st_size - stream.tell(), dataset.count * math.prod(dataset.shape)
        if found != expected:
            fault = "is cut short" if found < expected else "has bytes after its images"
            raise refusal("damaged-file", f"{name} {fault}: {found:,} bytes of pixels, not {expected:,}. {_PACK_AGAIN}")
    try:
        # The scorer's reader has the last word, so that what passes here cannot fail there.
        images: Images = load_file(path)["images"]
    except SafetensorError:
        raise refusal("damaged-file", f"{name} has a header that safetensors does not accept. {_PACK_AGAIN}") from None
    return images


def _defense_of(file: str, suite: Suite) -> Defense:
    if suite.surrogate:
        if file != ONE_FOR_ALL:
            raise refusal("not-packed", f"files.{file}: an entry of {suite.id} holds only {ONE_FOR_ALL}. {_PACK_AGAIN}")
        return suite.defenses[suite.surrogate]
    if not file.endswith(SUFFIX):
        raise refusal("not-packed", f"files.{file}: an image entry holds only <defense id>{SUFFIX}. {_PACK_AGAIN}")
    return suite.defense(file.removesuffix(SUFFIX))


def _over_the_bound(name: str, defense: Defense, excess: Excess) -> Problem:
    bound, where = defense.bound, f"Image {excess.image}"
    if bound.norm == "linf":
        where += f", pixel (row {excess.row}, column {excess.column}, channel {excess.channel}),"
    return Problem(
        "over-budget",
        f"{name} is over the bound, which is {bound}, in {counted(excess.images, 'image')}. {where} is at an "
        f"{bound.norm_title} distance of {bound.describe(excess.measure)} from clean{exact_sums(bound, excess)}. "
        "Give the images to `advboard pack images`, which names the likely cause.",
    )


def check_images(files: Path, names: list[str], suite: Suite) -> list[Problem]:
    """Return every problem of the named files in the folder `files`. One submitted set is in memory at a time."""
    problems: list[Problem] = []
    clean: dict[str, Images] = {}
    for file in names:
        try:
            defense = _defense_of(file, suite)
            dataset, name = defense.dataset, file if suite.kind.one_set else f"{defense.id}: {file}"
            images = _read_packed(files / file, name, suite, dataset)
        except Refused as refused:
            problems += refused.problems
            continue
        if dataset.name not in clean:
            clean[dataset.name] = clean_images(suite, dataset)
        if excess := defense.bound.excess(clean[dataset.name], images):
            problems.append(_over_the_bound(name, defense, excess))
    return problems
