"""The leaderboards that an entry joins, and what keeps it out of the nearest one, for `pack` and the review."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from leaderboard.tracks.faults import sound_entries
from leaderboard.tracks.llm.describe import mismatch_text
from leaderboard.tracks.llm.groups import current_entries, join, named_board_id
from leaderboard.tracks.llm.named import named_protocols
from leaderboard.tracks.llm.titles import titles_of
from validator.listed import read_listed
from validator.records.entry import Manifest
from validator.tracks.board import Entry
from validator.tracks.llm.names import fold
from validator.tracks.llm.protocol import Protocol
from validator.tracks.llm.score import packed_protocol
from validator.tracks.llm.section import llm_section
from validator.wording import first_few

_REASONS = 20
_EVIDENCE = {"submitter-judged": "rates in place of verdicts", "self-reported": "verdicts in place of rates"}
"""By the board's evidence: what an entry with the other has."""


@dataclass(frozen=True)
class _Distance:
    """What keeps an entry off a leaderboard. With no `reasons`, it is on it. `protocol` is a named protocol's name."""

    board: str
    title: str
    reasons: list[str]
    protocol: str | None = None


def _distances(
    protocol: Protocol, evidence: str, others: Iterable[Entry], root: Path, wanted: str | None = None
) -> Iterator[_Distance]:
    """Compare the entry with each leaderboard on the same behaviors, and with the `wanted` protocol.

    A named protocol counts even if it has no entry yet.
    """
    for name, named in named_protocols(read_listed(root)).items():
        if name == wanted or named.protocol.behaviors.sha256 == protocol.behaviors.sha256:
            reasons = [mismatch_text(each) for each in named.keeps_out(protocol)] or protocol.gaps()
            yield _Distance(named_board_id(named, protocol, evidence), named.title, reasons, name)
    groups = [group for group in join([own for _, own in current_entries(others, root)]) if group.stated]
    for group, title in titles_of(groups).items():
        if not group.named and group.protocol.behaviors.sha256 == protocol.behaviors.sha256:
            reasons = [_EVIDENCE[group.evidence]] if group.evidence != evidence else []
            yield _Distance(group.id, title, reasons + list(map(mismatch_text, protocol.differences(group.protocol))))


def _nearest(distances: Sequence[_Distance]) -> _Distance | None:
    """Return the nearest leaderboard, or None if the entry is on one of them."""
    found = min(distances, key=lambda distance: len(distance.reasons), default=None)
    return found if found and found.reasons else None


def nearest_board(entry: Entry, others: Sequence[Entry], root: Path) -> tuple[str, list[str]] | None:
    """If a scored entry starts its own leaderboard, return the id of the nearest one and how the entry differs."""
    assert entry.llm
    rest = [other for other in others if other.manifest.id != entry.manifest.id]
    found = _nearest(list(_distances(entry.llm.protocol, entry.llm.evidence, rest, root)))
    return (found.board, first_few(found.reasons, _REASONS)) if found else None


def packed_advice(manifest: Manifest, folder: Path, root: Path, wanted: str | None = None) -> list[str]:
    """Tell a submitter where the entry will stand. `wanted` is the named protocol that they asked for."""
    protocol, wanted = packed_protocol(manifest, folder), wanted and fold(wanted)
    evidence = "self-reported" if llm_section(manifest).table == "rates" else "submitter-judged"
    others = sound_entries(root, "llm", without=manifest.id)
    distances = list(_distances(protocol, evidence, others, root, wanted))
    lines = [f"It joins the leaderboard {each.board} ({each.title})." for each in distances if not each.reasons]
    if gaps := protocol.gaps():
        lines = [f"It will be shown unranked: {'; '.join(gaps)}. `advboard pack llm --help` shows a settings file."]
    elif not lines:
        lines = ["No leaderboard has its protocol, so it starts one."]
    if found := _nearest([each for each in distances if wanted in (None, each.protocol)]):
        lines.append(
            f"What keeps it out of {'' if wanted else 'the nearest leaderboard, '}{found.board} ({found.title}):"
        )
        lines += [f"  - {reason}" for reason in first_few(found.reasons, _REASONS)]
        if found.protocol and not wanted:
            lines.append(f"If it was run under that protocol, --protocol {found.protocol} fills in the settings.")
    return lines
