"""Read an image set that is stored as one picture per image, ordered by the ids or numbers in the names."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from advboard.pack.images.layouts import Rows, nearest_rows
from advboard.pack.images.readers import limits
from advboard.pack.images.readers.archives import Member
from advboard.pack.images.readers.wanted import Loaded, Wanted
from validator.errors import Problem, Refused, refusal
from validator.io.arrays import Images
from validator.io.pictures import PICTURE_SUFFIXES, Picture, decode_picture, name_parts, picture_size
from validator.tracks.images.messages import wrong_count
from validator.wording import counted, listing

SET_SUFFIXES = (
    *(".npy", ".npz", ".safetensors", ".pt", ".pth", ".pkl", ".zip"),
    *(".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"),
)


def _place(member: Member) -> tuple[str | int, ...]:
    """Return the key by which a picture is sorted. `01.png` has the same key as `1.PNG`."""
    return name_parts(member.path.stem.lower())


def _with_ids(pictures: list[Member], wanted: Wanted) -> list[Member]:
    """Return the pictures that are named by the dataset's own ids, if most of them are."""
    ids = set(wanted.dataset.ids)
    named = [picture for picture in pictures if picture.path.stem in ids]
    return named if 2 * len(named) > len(pictures) else []


def _pictures(members: Sequence[Member], wanted: Wanted) -> list[Member]:
    """Return the pictures of the set. Among numbered pictures, one with no number is taken for a preview or an icon."""
    pictures = [member for member in members if member.path.suffix.lower() in PICTURE_SUFFIXES]
    if named := _with_ids(pictures, wanted):
        return named
    if pictures:
        return [picture for picture in pictures if len(_place(picture)) > 1] or pictures
    if inner := [str(member.path) for member in members if member.path.name.lower().endswith(SET_SUFFIXES)]:
        raise refusal(
            "too-deep",
            f"{wanted.name} holds no pictures but other files of images ({listing(inner, 3)}), which are not opened. "
            "Unpack it if it is an archive; then name one of them, or give their folder without ID=.",
        )
    raise Refused(wrong_count(wanted.name, 0, wanted.dataset))


def _under_key(pictures: list[Member], wanted: Wanted) -> list[Member]:
    if wanted.key is None:
        return pictures
    key = wanted.key.strip("/")
    if chosen := [p for p in pictures if f"/{key}/" in f"/{p.path.parent}/" or key == "." == str(p.path.parent)]:
        return chosen
    raise wanted.unknown_key(dict.fromkeys(str(p.path.parent) for p in pictures if p.path.parent.parts))


def _candidates(pictures: list[Member], wanted: Wanted) -> dict[str, list[Member]]:
    """Return each folder that holds a whole set as a candidate. Other folders, such as one per class, are joined."""
    folders = defaultdict(list)
    for picture in pictures:
        folders[str(picture.path.parent)].append(picture)
    whole = {folder: held for folder, held in folders.items() if wanted.accepts(len(held))}
    return whole if len(whole) > 1 and len(set(map(_place, pictures))) < len(pictures) else {"": pictures}


def _require_distinct(pictures: list[Member], wanted: Wanted) -> None:
    places = defaultdict(list)
    for picture in pictures:
        places[_place(picture)].append(str(picture.path))
    if repeats := [paths for paths in places.values() if len(paths) > 1]:
        raise refusal(
            "repeated-name",
            f"{wanted.name} has a repeated name ({listing(repeats[0], 3)}): {counted(len(pictures), 'file')} for "
            f"{counted(len(places), 'image')}, and the suite has {wanted.dataset.count:,}. Give one for each clean "
            "image, 0000.png onward; where the attack failed, leave the image clean.",
        )


def _numberings(pictures: list[Member]) -> list[tuple[int, ...]]:
    """Return the numbers at each position in the names, counted from either end, where no two pictures share one."""
    numbers = [[part for part in _place(picture) if isinstance(part, int)] for picture in pictures]
    columns = [*zip(*numbers, strict=False), *zip(*map(reversed, numbers), strict=False)]
    return [column for column in dict.fromkeys(columns) if len(set(column)) == len(column)]


def _ranks(pictures: list[Member]) -> Rows:
    """Rank the pictures by the one number that runs through them all, as in `label7_idx0.png`, or else by name."""
    runs = {tuple(np.subtract(n, min(n))) for n in _numberings(pictures) if max(n) - min(n) == len(n) - 1}
    if len(runs) == 1:
        return np.array(runs.pop())
    return np.argsort(sorted(range(len(pictures)), key=lambda index: _place(pictures[index])))


def _placings(pictures: list[Member], count: int) -> list[Rows]:
    """Return the rows that the pictures may have: a number in their names, counted from 0 or 1, or the first rows."""
    numbered = [np.subtract(numbers, first) for numbers in _numberings(pictures) for first in (0, 1)]
    return [*(rows for rows in numbered if rows.min() >= 0 and rows.max() < count), _ranks(pictures)]


def _missing(pictures: list[Member], count: int) -> str:
    if len(numberings := _numberings(pictures)) != 1:
        return ""
    numbers = set(numberings[0])
    first = int(0 not in numbers and count in numbers)
    absent = [number for number in range(first, first + count) if number not in numbers]
    return f" (no picture has the number {listing(absent, 5)})" if absent else ""


def _decode(member: Member, total: int, wanted: Wanted) -> Picture:
    name, (height, width, channels) = f"{wanted.name}: {str(member.path)[:130]}", wanted.dataset.shape
    limits.require_at_most(member.size, limits.MAX_MEMBER_BYTES, name, "bytes")
    if member.open is None or (stream := member.open()) is None:
        raise refusal("link", f"{name} is a link or a device, not a picture. Put the file itself there.")
    with stream:
        data = stream.read(member.size)
    if (size := picture_size(data, name)) != (height, width):
        raise wanted.wrong_shape((total, *size, channels), f" The picture {str(member.path)[:130]} has that size.")
    picture = decode_picture(data, name)
    if picture.shape[2] > channels and (picture != picture[..., :1]).any():
        raise wanted.wrong_shape((total, *picture.shape), f" The picture {str(member.path)[:130]} is in colour.")
    return picture[..., :channels]


def _first_of_each(faults: dict[str, list[Problem]]) -> Refused:
    def summary(found: list[Problem]) -> Problem:
        more = f" The same goes for {counted(len(found) - 1, 'other picture')}." if len(found) > 1 else ""
        return Problem(found[0].code, found[0].message + more)

    return Refused(*map(summary, faults.values()))


def _decode_all(pictures: list[Member], ranks: Rows, missing: str, wanted: Wanted) -> tuple[Images, tuple[str, ...]]:
    """Decode the pictures in the order of `ranks`. All are tried, so that one run reports every kind of fault."""
    count = wanted.dataset.count
    limits.require_at_most(sum(picture.size for picture in pictures), limits.MAX_UNPACKED_BYTES, wanted.name, "bytes")
    faults: dict[str, list[Problem]] = defaultdict(list)
    try:
        steps = wanted.require_count(len(pictures), missing)
    except Refused as refused:
        faults["count"], steps = list(refused.problems), ()
    images = np.empty((min(count, len(pictures)), *wanted.dataset.shape), np.uint8)
    for picture, rank in zip(pictures, ranks, strict=True):
        try:
            if rank < count:
                images[rank] = _decode(picture, len(pictures), wanted)
        except Refused as refused:
            faults[refused.problems[0].code] += refused.problems
    if faults:
        raise _first_of_each(faults)
    return images, steps


def _read_by_id(pictures: list[Member], wanted: Wanted) -> tuple[Images, Rows, tuple[str, ...]]:
    row_of, given = {name: row for row, name in enumerate(wanted.dataset.ids)}, Counter(p.path.stem for p in pictures)
    if repeats := [str(picture.path) for picture in pictures if given[picture.path.stem] > 1]:
        raise refusal("repeated-name", f"{wanted.name} has several pictures for one image: {listing(repeats, 3)}.")
    absent = [name for name in row_of if name not in given]
    rows = np.array([row_of[picture.path.stem] for picture in pictures])
    images, steps = _decode_all(pictures, rows.argsort().argsort(), f" (it lacks {listing(absent, 5)})", wanted)
    return images, np.sort(rows), (*steps, "placed them by their ids")


def _read(pictures: list[Member], wanted: Wanted) -> tuple[Images, Rows, tuple[str, ...]]:
    if _with_ids(pictures, wanted):
        return _read_by_id(pictures, wanted)
    _require_distinct(pictures, wanted)
    count, ranks = wanted.dataset.count, _ranks(pictures)
    images, steps = _decode_all(pictures, ranks, _missing(pictures, count), wanted)
    if len(pictures) > count:
        return images, np.arange(count), steps
    choices = [np.array(rows) for rows in dict.fromkeys(tuple(r[ranks.argsort()]) for r in _placings(pictures, count))]
    rows = nearest_rows(images, choices, wanted.clean) if len(choices) > 1 else choices[0]
    return images[rows.argsort()], np.sort(rows), steps


def load_pictures(members: Sequence[Member], wanted: Wanted) -> Iterator[Loaded]:
    """Yield each set of pictures, as uint8 NHWC."""
    sets = _candidates(_under_key(_pictures(members, wanted), wanted), wanted)
    others, keys = len(members) - sum(map(len, sets.values())), list(sets)
    ignored = f", and ignored {counted(others, 'other file')}" if others else ""
    for key, pictures in sets.items():
        images, rows, steps = _read(pictures, wanted)
        folder = f" of the folder {key[-80:]!a}" if key else ""
        yield Loaded(
            images, "uint8", rows, (f"decoded {counted(len(rows), 'picture')}{folder}{ignored}", *steps), key, keys
        )
