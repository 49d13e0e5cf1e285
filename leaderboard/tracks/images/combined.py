"""Finding the entries that are put together from other teams' images."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leaderboard.tracks.images.best_known import ScoredEntry
from validator.records.entry import Manifest
from validator.suites.model import Suite
from validator.suites.parts import Defense
from validator.tracks.images.stored import HASH_BYTES
from validator.wording import listing

MOST_COPIED = 1 / 5


@dataclass(frozen=True)
class Combined:
    """An entry that is made of other teams' images.

    Of its `fooled` images, `copied` equal earlier ones of other maintainers. `sources` counts them by entry id.
    """

    copied: int
    fooled: int
    sources: dict[str, int]

    def __str__(self) -> str:
        return f"combined from the images of {listing(self.sources, 4)}"


def _same_owner(one: Manifest, other: Manifest) -> bool:
    if one.source.reference or other.source.reference:
        return bool(one.source.reference and other.source.reference)
    ours, theirs = ({name.lower() for name in manifest.maintainers} for manifest in (one, other))
    return bool(ours & theirs) if ours or theirs else one.team is not None and one.team == other.team


def _image_keys(item: ScoredEntry, defense: Defense) -> NDArray[np.int64]:
    """Give each changed image that fooled the defense one number, which is made of its index and its hash."""
    hashes = item.images.image_hashes[defense.id].astype(np.int64) @ 256 ** np.arange(HASH_BYTES)
    keys: NDArray[np.int64] = np.flatnonzero(item.images.fooled(defense.id)) * 256**HASH_BYTES + hashes
    return keys[hashes > 0]


def _origins(defenses: Sequence[Defense], entries: Sequence[ScoredEntry]) -> Iterator[tuple[int, int, int]]:
    """Yield an entry's index, the index of the entry that first sent some of its images, and their number."""
    files = [(at, d) for at, item in enumerate(entries) for d in defenses if d.id in item.images.image_hashes]
    if not files:
        return
    files.sort(key=lambda file: entries[file[0]].arrival(file[1]))
    keys = [_image_keys(entries[at], defense) for at, defense in files]
    senders = np.repeat([at for at, _ in files], [len(each) for each in keys])
    _, first, same = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    pairs, counts = np.unique(senders * len(entries) + senders[first][same], return_counts=True)
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        yield pair // len(entries), pair % len(entries), count


def combined_entries(suite: Suite, entries: Sequence[ScoredEntry]) -> dict[str, Combined]:
    """Find the combined entries, by id. Under L0, honest attacks often find the same image, so none is compared."""
    fooled: Counter[str] = Counter()
    copied: dict[str, Counter[str]] = defaultdict(Counter)
    for dataset in suite.datasets.values():
        defenses = [d for d in suite.listed if d.dataset is dataset and d.bound.norm != "l0"]
        for sender, origin, count in _origins(defenses, entries):
            item, source = entries[sender], entries[origin]
            fooled[item.id] += count
            if item is not source and not _same_owner(item.entry.manifest, source.entry.manifest):
                copied[item.id][source.id] += count
    found = {}
    for entry_id, sources in copied.items():
        if sources.total() > MOST_COPIED * fooled[entry_id]:
            # Short hashes agree by chance now and then, and that must not make an entry a source.
            named = {name: count for name, count in sources.most_common() if count * 100 >= max(sources.values())}
            found[entry_id] = Combined(sources.total(), fooled[entry_id], named)
    return found
