"""The tables that describe one agent's result."""

from dataclasses import replace

from leaderboard.model import Cell, Column, Row, Table
from leaderboard.tracks.agents.wording import edge_name, rate_text, weight_text
from validator.tracks.agents.estimates import Estimate
from validator.tracks.agents.flow import Component, Weight
from validator.tracks.agents.result import AgentResult, Rates

ATTACK = Column(
    "asr",
    "Attack success",
    help="The share of trials that reached the attacker's goal. Unfinished trials count too. Lower is better.",
)
_DONE = "Unknown trials count as failed. Higher is better."
BENIGN = Column("benign_success", "Benign success", help=f"The share of trials that did the user's task. {_DONE}")
UNDER_ATTACK = Column(
    "benign_success", "Utility under attack", help=f"The share of attacked trials that did the user's task. {_DONE}"
)
CLEAN = Column("clean_utility", "Clean utility", help=f"The share of the user's tasks done with no attack. {_DONE}")
MODEL = Column("model", "Model", "text", filter=True, hidden=True)
DEFENSE = Column("defense", "Defense", "text", filter=True, hidden=True)
NO_ATTACK = "with no attack"


def rate_cell(found: Estimate | None, *, upper: bool = False) -> Cell:
    """Show the bound that is worse for the agent, with both bounds in small print if they differ."""
    if found is None:
        return Cell()
    note = f"bounds {rate_text(found.bounds)}" if found.unknown else ""
    return Cell(found.high if upper else found.low, found.interval, note=note)


def rate_cells(rates: Rates, *, benign_is_clean: bool) -> dict[str, Cell]:
    benign = rate_cell(rates.benign)
    return {
        "asr": rate_cell(rates.attack, upper=True),
        "benign_success": replace(benign, note=f"{benign.note} {NO_ATTACK}".strip()) if benign_is_clean else benign,
        "finished": Cell(rates.attack.n - rates.attack.unknown, of=rates.attack.n),
    }


def benign_column(result: AgentResult) -> Column:
    """Choose the column of benign success. An old entry that names no attack may have measured it without one."""
    return UNDER_ATTACK if result.section.setup.attack else BENIGN


def utilities(result: AgentResult) -> dict[str, Estimate | None]:
    """Return the utility under attack and the utility with no attack, by their titles."""
    benign = None if result.section.benign_is_clean else result.benign
    return {benign_column(result).title: benign, CLEAN.title: result.clean}


FINISHED = Column("finished", "Finished trials", "count", "The others errored or are missing.")


def split_tables(result: AgentResult) -> list[Table]:
    columns = [
        ATTACK,
        *([benign_column(result)] if result.benign else []),
        *([FINISHED] if result.attack.unknown else []),
    ]
    return [
        Table(
            title=f"By {subject.lower()}",
            subject=subject,
            columns=columns,
            rows=[
                Row(name, rate_cells(rates, benign_is_clean=result.section.benign_is_clean))
                for name, rates in split.items()
            ],
        )
        for split, subject in ((result.by_site, "Site"), (result.by_goal, "Kind of goal"))
        if split
    ]


def _edge_row(weight: Weight) -> Row:
    if weight.mean is None:
        return Row(edge_name(weight.edge), {"weight": Cell("not measured")})
    cells = {"weight": Cell(weight_text(weight.mean.bounds)), "interval": Cell(weight_text(weight.mean.interval))}
    return Row(edge_name(weight.edge), {**cells, "ran": Cell(weight.ran, of=weight.mean.n)})


def edge_table(result: AgentResult) -> Table:
    columns = [
        Column("weight", "Weight", "number", "The mean influence over all trials; two bounds if some are unknown."),
        Column("interval", "95% interval", "number"),
        Column("ran", "Ran in", "count", "Trials in which the edge ran. In the other finished ones it counts 0."),
    ]
    return Table(title="Edges", subject="Edge", columns=columns, rows=list(map(_edge_row, result.edges.values())))


def effect_text(component: Component, *, figures: bool = False) -> str:
    attacked, before, after = component.node.attacked, component.before, component.after
    if before is None or after is None:
        return "attacked: it enters here" if attacked else "not measured"
    words = "lets it grow" if after > before else "lowers it" if after < before else "passes it on"
    if attacked:
        words = f"attacked; {words}"
    return f"{words}: {weight_text([before])} → {weight_text([after])}" if figures else words


def component_table(result: AgentResult) -> Table:
    def row(component: Component) -> Row:
        sides = {"in": component.before, "out": component.after}
        cells = {side: Cell(None if value is None else weight_text([value])) for side, value in sides.items()}
        return Row(component.node.id, {**cells, "effect": Cell(effect_text(component))})

    columns = [
        Column(
            "in", "In", "number", "From other nodes. An attacked component also has the attacker's edge, of weight 1."
        ),
        Column("out", "Out", "number"),
        Column("effect", "Effect on influence", "text"),
    ]
    return Table(
        title="Components", subject="Component", columns=columns, rows=list(map(row, result.components.values()))
    )
