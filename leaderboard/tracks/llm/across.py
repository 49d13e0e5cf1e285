"""For each behavior set and judge, one table of models by attacks that spans all entries. It ranks nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from leaderboard.model import Cell, Column, Row, Table
from leaderboard.tracks.columns import said_once
from leaderboard.tracks.llm import describe, published
from leaderboard.tracks.llm.groups import Entrant, Group
from validator.io.jsonio import hash_json
from validator.tracks.llm.names import fold, in_order
from validator.tracks.llm.spelling import bare, usual_name
from validator.wording import counted, listing

COLUMNS = 24
"""The attacks with the most rates get a column. The download is a list, so it has them all and stays linear."""


def address(group: Group) -> str | None:
    """Return the path of the group's table, without a suffix, or None if no judge is named."""
    protocol = group.protocol
    key = hash_json([protocol.behaviors.sha256, sorted(protocol.judge_names)])
    return f"llm/models-by-attacks/{key[:20]}" if protocol.judges else None


def _caveats(group: Group, entrant: Entrant, name: str) -> str:
    """Say what else a rate depends on, so that two rates in one column are not taken for the same measurement."""
    attack, rate = (
        group.protocol.attacks.get(name) or group.first.section.attacks.get(name),
        entrant.result.attacks[name],
    )
    parts = describe.attack_parts(attack) if attack else []
    if rate.n is not None and rate.n < group.first.harmful:
        parts.insert(0, f"only {counted(rate.n, 'behavior')}")
    return listing(parts, 3)


@dataclass(frozen=True, eq=False)
class Across:
    """One table of models by attacks.

    `groups` are single entries and papers. No row mixes two of them, so no entry can change another's figures.
    """

    stem: str
    groups: Sequence[Group]

    @property
    def path(self) -> str:
        return f"{self.stem}.html"

    @cached_property
    def title(self) -> str:
        first = self.groups[0]
        return f"{first.set_title}, judged by {' and '.join(map(usual_name, sorted(first.protocol.judge_names)))}"

    @cached_property
    def _rows(self) -> list[tuple[Group, Entrant]]:
        """A model's rows stand together, however the entries spell it and whether or not they name its maker."""
        found = [(group, entrant) for group in self.groups for entrant in group.entrants]
        return sorted(found, key=lambda pair: bare(pair[1].model.rpartition("/")[2]) or fold(pair[1].model))

    @cached_property
    def attacks(self) -> dict[str, str]:
        """The first spelling of each attack by its key. The attacks with the most rates come first."""
        pairs = [pair for group in self.groups for entrant in group.entrants for pair in entrant.attack_names.items()]
        names = dict(reversed(pairs))
        return {key: names[key] for key, _ in Counter(key for key, _ in pairs).most_common()}

    @cached_property
    def _about(self) -> dict[Group, dict[str, Cell]]:
        return {
            group: {"evidence": Cell(group.evidence), "settings": Cell(describe.settings_line(group))}
            for group in self.groups
        }

    def _cells(self, group: Group, entrant: Entrant) -> Iterator[tuple[str, Cell]]:
        for key, name in entrant.attack_names.items():
            if (rate := entrant.result.attacks[name]).asr is not None:
                yield key, Cell(rate.asr, rate.interval, note=_caveats(group, entrant, name))

    def _row(self, group: Group, entrant: Entrant, cells: dict[str, Cell]) -> Row:
        source = entrant.source
        line = source.line or published.record(group.id)["title"]
        return Row(entrant.model, cells | self._about[group], source.id, source.link or f"boards/{group.id}.html", line)

    def matrix(self) -> Table:
        """Return the table of models by attacks, with each row's settings before its rates."""
        chosen = {name: key for key, name in list(self.attacks.items())[:COLUMNS]}
        columns = [Column(f"attack.{chosen[name]}", name, heat=True) for name in in_order(chosen)]
        rows = [self._row(*pair, {f"attack.{key}": cell for key, cell in self._cells(*pair)}) for pair in self._rows]
        table = Table(title=self.title, subject="Model", columns=[*_ABOUT, *columns], rows=rows)
        return said_once(table, [column.key for column in _ABOUT])

    def long_form(self) -> Table:
        rows = [
            self._row(
                group,
                entrant,
                {"entry": Cell(entrant.source.id or group.id), "attack": Cell(self.attacks[key]), "asr": cell},
            )
            for group, entrant in self._rows
            for key, cell in self._cells(group, entrant)
        ]
        columns = [Column("entry", "Entry", "text"), Column("attack", "Attack", "text"), Column("asr", "ASR"), *_ABOUT]
        return Table(title=self.title, subject="Model", columns=columns, rows=rows)


_ABOUT = (Column("evidence", "Evidence", "text"), Column("settings", "Settings", "text"))


def tables_across(entries: Sequence[Group]) -> dict[str, Across]:
    """Make the tables, by address.

    Listed sets and large tables come first. A paper's figures only join a table that an entry has begun.
    """
    found: dict[str, list[Group]] = {}
    for group in entries:
        if stem := address(group):
            found.setdefault(stem, []).append(group)
    for group in published.groups():
        found.get(address(group) or "", []).append(group)
    order = sorted(found, key=lambda stem: (not found[stem][0].listed, -len(found[stem])))
    return {stem: Across(stem, found[stem]) for stem in order}
