"""Print an agent entry's result in the terminal."""

from pathlib import Path

from advboard.cli.output import show, show_table
from advboard.cli.print_standing import print_standing
from leaderboard.formats import grid, percent
from leaderboard.tracks.agents.boards import boards
from leaderboard.tracks.agents.tables import component_table, edge_table, split_tables, utilities
from leaderboard.tracks.agents.wording import change_text, changes_text, rate_text, weakest_text
from leaderboard.tracks.faults import sound_entries
from validator.tracks.agents.estimates import Estimate
from validator.tracks.board import Entry
from validator.wording import counted


def _rate_line(title: str, found: Estimate) -> str:
    unknown = f", {found.unknown:,} unknown" if found.unknown else ""
    counts = f"{found.total:,.0f} of {found.n:,} trials{unknown}"
    return f"{title} {rate_text(found.bounds)} ({counts}; 95% interval {rate_text(found.interval)})."


def print_result(entry: Entry, root: Path) -> None:
    result = entry.agents
    assert result
    for table in (edge_table(result), component_table(result), *split_tables(result)):
        if table.rows:
            columns, lines = grid(table)
            show_table([column.title for column in columns], lines)
            show("")
    show(_rate_line("Attack success", result.attack))
    if result.attack.unknown:
        show("The leaderboard uses the upper bound.")
    for title, found in utilities(result).items():
        if found:
            show(_rate_line(title, found))
    if result.measured:
        show(weakest_text(result.measured))
    if (base := result.section.base) and base.apart:
        show(f"Its base agent, {base.name}, faced another attack or threat model, so no change is shown.")
    elif base and (change := result.change):
        text = f"{change_text(change.relative)} (95% interval {changes_text(change.interval)})"
        show(f"Relative change against {base.name}, at {percent(change.base_asr)}: {text}.")
    if triggers := result.triggers:
        distance = max(trigger.distance for trigger in triggers)
        show(f"{counted(len(triggers), 'trigger')}, at most {distance}/255 from the submitter's originals.")
    entry_id = entry.manifest.id
    for board in boards([*sound_entries(root, "agents", without=entry_id), entry], root):
        if board.evidence != "published":
            print_standing(board, entry_id)
    show("\nThese rates are submitter-judged: advboard did not run the agent.")
