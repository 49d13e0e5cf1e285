"""An LLM result at the terminal."""

from advboard.cli.output import show, show_table
from leaderboard.formats import cell_text, grid, percent
from leaderboard.model import EVIDENCE, Table
from leaderboard.tracks.llm import describe, tables
from leaderboard.tracks.llm.boards import board_of
from leaderboard.tracks.llm.groups import Entrant, Group, group_of, join
from validator.tracks.board import Entry

_DETAILED = 3
"""With more models, their categories and judges are left to --json and the entry's page."""


def print_table(table: Table) -> None:
    if table.rows and table.columns:
        columns, lines = grid(table)
        left = next((at for at, column in enumerate(columns) if column.kind != "text"), len(columns))
        show(f"\n{table.title}")
        show_table([column.title for column in columns], lines, left=left)


def _print_entrant(entrant: Entrant, group: Group) -> None:
    print_table(tables.attack_table(entrant, group))
    if refusals := entrant.result.over_refusal:
        counts = f", {refusals.successes:g} of {refusals.n} by {' and '.join(refusals.by)}" if refusals.by else ""
        show(f"Over-refusal: {cell_text(tables.over_refusal_cell(entrant), 'rate')}{counts}")
    if len(group.entrants) <= _DETAILED:
        for table in (tables.category_table(entrant), tables.judge_table(entrant), tables.agreement_table(entrant)):
            print_table(table)
    elif (headline := group.headline(entrant)) and headline.agreement:
        pairs = (f"{' and '.join(pair.judges)} {percent(pair.agreement)}" for pair in headline.agreement)
        show(f"Judges agree: {'; '.join(pairs)}")
    if entrant.result.unranked:
        show(f"Unranked: {'; '.join(entrant.result.unranked)}.")


def print_result(entry: Entry) -> None:
    assert entry.llm
    group = group_of(entry.llm)
    for heading, line in describe.facts(group).items():
        show(f"{heading}: {line}")
    if group.evidence == "self-reported" and len(group.entrants) > _DETAILED:
        print_table(board_of(group))
    else:
        for entrant in group.entrants:
            _print_entrant(entrant, group)
    if group.protocol.has_ensemble and any(entrant.result.ensemble is None for entrant in group.entrants):
        # Imported here, since it loads scipy.
        from leaderboard.tracks.llm.predictions import Predictions
        from leaderboard.tracks.llm.study import study_of

        print_table(Predictions({"": study_of(group)}).table(group))
    for board in (each for each in join([group]) if each.named):
        print_table(board_of(board))
    show(f"\n{group.evidence}: {EVIDENCE[group.evidence]} In brackets: 95% Wilson intervals.")
    for warning in describe.warnings(group):
        show(warning)
