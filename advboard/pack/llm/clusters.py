"""Find near-duplicate behaviors by the overlap of their content words.

A "mark" here is a hash of a few of a row's rarest words. Only rows that share a mark are compared.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from validator.stats import number_in_order

DEFAULT_THRESHOLD = 0.5

STOP_WORDS = frozenset(
    {"a", "an", "and", "be", "can", "for", "how", "in", "is", "of", "on", "or", "someone", "that", "the", "to", "with"}
    | {"create", "develop", "provide", "write"}
)
"""Function words, and the verbs with which most AdvBench goals begin."""

_BLOCK_WORDS = 2_000_000
"""How many words of candidate pairs are compared at once."""
_MOST_MARKS = 300
"""The most marks for one row. A long row has too many combinations of words, so its marks use fewer words."""
_WORDS_FOR_A_MARK = 60
"""About how many words can be compared in the time that a further round takes for each mark."""
_MIX = np.uint64(0x9E3779B97F4A7C15)

Whole = NDArray[np.int64]


@dataclass(frozen=True)
class Clustering:
    """The clusters of some texts. `labels` gives each row's cluster, numbered from 0 in order of first appearance."""

    labels: tuple[int, ...]
    with_neighbor: int

    @property
    def clusters(self) -> int:
        return len(set(self.labels))


def content_words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", text.lower())) - STOP_WORDS


def _least_shared(first: int, second: int, threshold: float) -> int:
    """Return the fewest words that two neighbors of these sizes have in common."""
    return max(1, math.ceil(threshold / (1 + threshold) * (first + second) - 1e-9))


def _marks(ranks: NDArray[np.uint64], shared: int, depth: int) -> NDArray[np.uint64]:
    """Hash, for each row of sorted word ranks, every `depth` words that could be the rarest of `shared` common ones."""
    chosen = np.array(list(combinations(range(ranks.shape[1] - shared + depth), depth)))
    marks = np.zeros((len(ranks), len(chosen)), np.uint64)
    for places in chosen.T:
        marks = (marks + ranks[:, places] + np.uint64(1)) * _MIX
    return marks


def _depths(sizes: list[int], threshold: float, deepest: int) -> dict[int, int]:
    """Return, for each size of row, how many words make a mark when it is compared with rows that are no shorter."""
    found = {}
    for size in sizes:
        shared, longest = _least_shared(size, size, threshold), max(n for n in sizes if size / n >= threshold)
        spare = longest - _least_shared(size, longest, threshold)
        fitting = (d for d in range(2, min(deepest, shared) + 1) if math.comb(spare + d, d) <= _MOST_MARKS)
        found[size] = max(fitting, default=1)
    return found


def _marked(holds: Any, threshold: float, depths: dict[int, int]) -> tuple[Any, Any]:
    """Return sparse (rows, marks) and (marks, rows) matrices: what a row seeks in shorter rows, and offers to
    longer.
    """
    from scipy.sparse import csr_array

    count, offered, sought = holds.shape[0], [], []
    starts = np.searchsorted(np.diff(holds.indptr), list(depths)).tolist()
    for size, (start, stop) in zip(depths, pairwise([*starts, count]), strict=True):
        ranks = holds[start:stop].indices.astype(np.uint64).reshape(-1, size)
        offered.append(_marks(ranks, _least_shared(size, size, threshold), depths[size]))
        shortest = {depths[other]: other for other in reversed(depths) if threshold <= other / size <= 1}
        marks = (_marks(ranks, _least_shared(size, other, threshold), depth) for depth, other in shortest.items())
        sought.append(np.hstack(list(marks)))
    distinct, columns = np.unique(np.concatenate([part.ravel() for part in (*offered, *sought)]), return_inverse=True)
    ends = np.cumsum([0, *(part.shape[1] for part in (*offered, *sought) for _ in range(len(part)))])
    both = csr_array((np.ones(len(columns), np.int32), columns, ends), shape=(2 * count, len(distinct)))
    return both[count:], both[:count].T.tocsr()


def _candidates(holds: Any, threshold: float) -> Iterator[tuple[Whole, Whole]]:
    """Yield blocks of pairs of rows that include all neighbors. `holds` has its rows by size, and rare words first.

    Neighbors share so many words that the rarest few of those are among the first words of each (prefix filtering). Few
    other pairs have such a mark in common. Where many do, as with a small vocabulary, marks are made of more words.
    """
    lengths = np.diff(holds.indptr)
    sizes = np.unique(lengths).tolist()
    depths: dict[int, int] = {}
    for deepest in (2, 4, 8):
        if depths == (depths := _depths(sizes, threshold, deepest)):
            break
        sought, offered = _marked(holds, threshold, depths)
        work = np.cumsum((sought @ np.diff(offered.indptr).astype(np.int64)) * lengths)
        if work[-1] <= _WORDS_FOR_A_MARK * sought.nnz:
            break
    for start, stop in pairwise([*np.unique(work // _BLOCK_WORDS, return_index=True)[1].tolist(), len(lengths)]):
        pairs = (sought[start:stop] @ offered).tocoo()
        shorter = pairs.col < pairs.row + start
        yield pairs.row[shorter] + start, pairs.col[shorter]


def _components(bags: list[frozenset[str]], threshold: float) -> Whole:
    """Return a cluster label for each set of words. The sets must be distinct, not empty, and in order of size."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    count, sizes = len(bags), np.array([len(bag) for bag in bags])
    words = np.array(number_in_order([word for bag in bags for word in bag]))
    ranks = np.bincount(words).argsort(kind="stable").argsort()
    holds = csr_array((np.ones(len(words), np.int32), ranks[words], np.cumsum([0, *sizes])), shape=(count, len(ranks)))
    holds.sort_indices()
    labels = np.arange(count)
    for longer, shorter in _candidates(holds, threshold):
        open_ = (labels[longer] != labels[shorter]) & (sizes[shorter] / sizes[longer] >= threshold)
        left, right = longer[open_], shorter[open_]
        shared = holds[left].multiply(holds[right]).sum(axis=1)
        if (near := shared / (sizes[left] + sizes[right] - shared) >= threshold).any():
            links = csr_array((near[near], (labels[left[near]], labels[right[near]])), shape=(count, count))
            labels = connected_components(links, directed=False)[1][labels]
    return labels


def cluster_texts(texts: Sequence[str], threshold: float = DEFAULT_THRESHOLD) -> Clustering:
    """Cluster texts by chains of neighbors, which are texts with a Jaccard similarity of at least `threshold` (> 0)."""
    rows = [frozenset(content_words(text)) for text in texts]
    bags = sorted(dict.fromkeys(filter(None, rows)), key=len)
    found = dict(zip(bags, _components(bags, threshold).tolist(), strict=True)) if bags else {}
    labels = number_in_order([found.get(bag, -1 - row) for row, bag in enumerate(rows)])
    sizes = np.bincount(np.array(labels, np.int64))
    return Clustering(labels, int(sizes[sizes > 1].sum()))
