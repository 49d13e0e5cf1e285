"""Short names that tell rows apart, for legends, pickers, verdicts and the search."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from leaderboard.escape import cut, one_line
from leaderboard.model import Row


def _alike(labels: Sequence[str]) -> Iterator[list[int]]:
    groups = defaultdict(list)
    for at, label in enumerate(labels):
        groups[" ".join(label.casefold().split())].append(at)
    return (group for group in groups.values() if len(group) > 1)


def _differing_parts(names: Sequence[str], limit: int) -> list[str]:
    """Shorten each name to its start, followed by the place where the names begin to differ."""
    shared = sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False)))
    start = max(shared - limit // 4, 0)
    head = limit // 3
    return [cut(name if start <= head else f"{name[:head]}…{name[start:]}", limit) for name in names]


def distinct_labels(rows: Sequence[Row], limit: int | None = None) -> list[str]:
    """Give each row a label that no other has: its name, cut to `limit`, with its team or id if needed."""
    names = [one_line(row.name) for row in rows]
    labels = [cut(name, limit) for name in names]
    for group in _alike(labels):
        if limit and len({names[at] for at in group}) > 1:
            for at, label in zip(group, _differing_parts([names[at] for at in group], limit), strict=True):
                labels[at] = label
    marks: list[Callable[[int], str]] = [lambda at: cut(one_line(rows[at].team), limit), lambda at: rows[at].id]
    for group in _alike(labels):
        # The first kind of mark that tells the whole group apart.
        choices = [*([mark(at) for at in group] for mark in marks), [str(n + 1) for n in range(len(group))]]
        chosen = next(found for found in choices if all(found) and not any(_alike(found)))
        for at, text in zip(group, chosen, strict=True):
            labels[at] += f" ({text})"
    # Somebody's name may be another's label.
    while groups := list(_alike(labels)):
        for group in groups:
            for number, at in enumerate(group, 1):
                labels[at] += f" ({number})"
    return labels
