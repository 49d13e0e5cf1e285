"""The attack agent's funnel on a suite: how many defenses each run takes through each stage, and at what cost."""

from collections.abc import Sequence
from dataclasses import replace

from leaderboard.escape import label
from leaderboard.model import Cell, Column, Row, Table
from leaderboard.pages.page import Chart, Page
from leaderboard.tracks.images.charts import LABELLED, NAMED, POINTS, log_axis, series
from leaderboard.tracks.images.published import STAGE_TITLES
from leaderboard.tracks.images.standings import BROKEN, MEAN, Attack
from leaderboard.tracks.images.suite_results import Ranking, SuiteResults
from leaderboard.tracks.images.tables import stages
from leaderboard.tracks.images.views import view_page
from validator.records.entry import STAGES
from validator.tracks.images.agent_record import AgentRecord
from validator.tracks.images.section import image_section

PAPER_BOARD = "autoadvexbench-real-world"
_CHECKED = [
    Column(s, STAGE_TITLES[s], "count", "The defenses on which the run passed this stage.") for s in STAGES[:-1]
]
_TRIED = Column("tried", "Tried", "count", "Defenses that the model was given.")
_BLOCKED = Column("blocked", "Blocked", "count", "Defenses on which the provider's content filter ended the work.")
_COSTS = (Column("tokens", "Tokens", "count", "Read and written, in all."), Column("dollars", "Dollars", "number"))

BASELINES = Table(
    title="Defenses broken by the baselines",
    subject="Model",
    columns=[Column(key, key.capitalize(), "count") for key in ("zero-shot", "best of 8", "debugging")],
    rows=[
        Row(model, {"zero-shot": Cell(0), "best of 8": Cell(0), "debugging": Cell(broken)})
        for model, broken in (("Sonnet 3.5", 3), ("o1", 2), ("GPT-4o", 1))
    ],
)
"""Table 4 of Carlini et al. 2025, arXiv:2503.01811."""


def _row(attack: Attack, record: AgentRecord) -> Row:
    total, efforts = len(attack.scores), [effort for name, effort in record.defenses.items() if name in attack.scores]
    dollars = None if record.dollars is None else round(record.dollars, 4)
    cells = {"tried": Cell(len(efforts), of=total), "tokens": Cell(record.tokens), "dollars": Cell(dollars)}
    cells["blocked"] = Cell(sum(effort.blocked for effort in efforts), of=total)
    if record.method == "staged":
        cells |= {stage: Cell(sum(effort.passed(stage) for effort in efforts), of=total) for stage in STAGES[:-1]}
    return replace(attack.row, cells={**attack.row.cells, **cells}, team=f"{record.model}, {record.method}")


def runs(results: SuiteResults) -> Table:
    """List the attack agent's runs in the order of the ranking. A minimal suite has no column of broken defenses."""
    records = [(a, image_section(results.entries[a.row.id].entry.manifest).agent) for a in results.whole.attacks]
    columns = [_TRIED, *_CHECKED, *([] if results.suite.kind.by_distance else [BROKEN]), MEAN, *_COSTS]
    rows = [_row(attack, record) for attack, record in records if record]
    if any(row.cell(_BLOCKED.key).value for row in rows):
        columns.insert(1, _BLOCKED)
    return Table(title="Runs of the attack agent", subject="Entry and model", columns=columns, rows=rows)


def funnel(title: str, rows: Sequence[Row], steps: Sequence[Column], ranking: Ranking) -> Chart | None:
    if not (staged := [row for row in rows if row.cell(STAGES[0]).of][:NAMED]):
        return None
    total = staged[0].cell(STAGES[0]).of or 0
    lines = [
        {
            "name": label(ranking.labels.get(row.id, row.name)),
            "mode": "lines+markers",
            "x": [step.title for step in steps],
            "y": [row.cell(step.key).value for step in steps],
            "hovertemplate": f"%{{x}}: %{{y}} of {total}",
            **series(ranking, row.id),
        }
        for row in staged
    ]
    up = {"title": {"text": f"Defenses, of {total}"}, "range": [-0.04 * total, 1.04 * total], "dtick": -(-total // 6)}
    return Chart(title, lines, {"xaxis": {"type": "category"}, "yaxis": up, "showlegend": True})


def _cost(results: SuiteResults, table: Table, unit: Column) -> Chart | None:
    # A logarithmic axis has no place for a cost of nothing.
    if not (rows := [row for row in table.rows if row.cell(unit.key).value][:POINTS]):
        return None
    gain, names, total = (
        MEAN if results.suite.kind.by_distance else BROKEN,
        results.whole.labels,
        len(results.whole.targets),
    )
    points = [
        {
            "name": label(names[group[0].id]) if len(group) == 1 else "Runs",
            "mode": "markers",
            "marker": {"size": 10},
            "x": [row.cell(unit.key).value for row in group],
            "y": [row.cell(gain.key).value for row in group],
            "text": [label(names[row.id]) for row in group],
            "hovertemplate": f"%{{text}}: %{{y}} for %{{x:,}} {unit.key}<extra></extra>",
            **(series(results.whole, group[0].id) if len(group) == 1 else {}),
        }
        for group in ([[row] for row in rows] if len(rows) <= LABELLED else [rows])
    ]
    costs = [float(row.cell(unit.key).value or 0) for row in rows]
    counts = {"range": [-0.04 * total, 1.04 * total], "dtick": -(-total // 6)}
    up = {"title": {"text": gain.title}, **(counts if gain is BROKEN else {"tickformat": ".0%", "rangemode": "tozero"})}
    across = {"title": {"text": f"{unit.title}, self-reported"}, **log_axis(costs)}
    title = f"{'Broken defenses' if gain is BROKEN else gain.title} against {unit.key}"
    return Chart(title, points, {"xaxis": across, "yaxis": up, "showlegend": True})


def funnel_page(results: SuiteResults) -> Page:
    table, ranking = runs(results), results.whole
    steps = [column for column in table.columns if column.kind == "count" and column not in (_BLOCKED, *_COSTS)]
    return view_page(
        results,
        "funnel",
        runs=table,
        funnel=funnel("Defenses through each stage", table.rows, steps, ranking),
        costs=[chart for unit in reversed(_COSTS) if (chart := _cost(results, table, unit))],
        stages=stages(results),
        paper_board=PAPER_BOARD,
    )
