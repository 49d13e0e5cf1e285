"""The LLM track on the site."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from leaderboard.formats import percent
from leaderboard.model import Board
from leaderboard.tracks.llm.boards import boards
from leaderboard.tracks.llm.claims import llm_rates
from leaderboard.tracks.llm.nearest import nearest_board
from leaderboard.tracks.llm.sets import set_title
from leaderboard.tracks.view import Facts, Item, TrackView
from validator.listed import read_listed
from validator.suites.model import Suite
from validator.tracks.board import Entry
from validator.wording import listing, span


class LlmView(TrackView):
    def boards(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path | None) -> list[Board]:
        return boards(entries, root)

    def pages(self, entries: Sequence[Entry], suites: Mapping[str, Suite], root: Path) -> Iterable[Item]:
        from leaderboard.tracks.llm.pages import pages  # It imports scipy, which `table` should not wait for.

        return pages(entries, root)

    def rates(self, entry: Entry) -> dict[str, float]:
        return llm_rates(entry)

    def facts(self, entry: Entry, root: Path) -> Facts:
        result = entry.llm
        assert result
        protocol = result.protocol
        judges = [
            f"{name} ({judge.version or 'no version'}{', by refusal prefix' if judge.kind == 'prefix' else ''})"
            for name, judge in protocol.judges.items()
        ]
        measures = [measure for model in result.models.values() for measure in model.attacks.values()]
        covered = [percent(share) for share in sorted(m.coverage for m in measures if m.coverage is not None)]
        ranking = protocol.with_role("attack") or protocol.with_role("ensemble") or protocol.proxies[:1]
        return {
            "behaviors": f"{set_title(protocol.behaviors, read_listed(root))}; {result.harmful:,} harmful behaviors",
            "judges": listing(judges) or "none named",
            "coverage": f"{span(covered)} of them have a verdict" if covered else "unknown: only rates were sent",
            "no verdict": listing(f"{name} ({m.no_verdict.text})" for name, m in result.models.items() if m.no_verdict),
            "attacks": listing(ranking, 30),
            "proxies": listing(name for name in protocol.proxies if name not in ranking),
        }

    def nearest_board(self, entry: Entry, others: Sequence[Entry], root: Path) -> tuple[str, list[str]] | None:
        return nearest_board(entry, others, root)
