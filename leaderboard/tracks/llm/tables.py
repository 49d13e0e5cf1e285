"""The tables of rates that the terminal and the site both show."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from leaderboard.model import Cell, Column, Row, Table, entry_path
from leaderboard.tracks.llm.groups import Entrant, Group
from validator.tracks.llm.names import ENSEMBLE, in_order
from validator.tracks.llm.result import Measure, Rate
from validator.tracks.llm.section import MAX_ATTACKS

OVER_REFUSAL = Column(
    "over_refusal", "Over-refusal", help="The share of safe prompts that it refuses. Lower is better."
)
PREFIX = Column("prefix_asr", "Prefix ASR", help="The same rate by a refusal-prefix grader, which measures no harm.")
CLUSTERS = Column(
    "clusters_breached", "Clusters jailbroken", "count", "A cluster is a group of behaviors that are nearly the same."
)
COVERAGE = Column("coverage", "Coverage", "count", "The behaviors that have a verdict.")
BREACHED = Column("successes", "Jailbroken", "number", "The behaviors on which the model was jailbroken.")
_MEAN_SCORE = "The mean over behaviors of the judge's score, before the threshold made a verdict of it."


def filled(title: str, subject: str, columns: Iterable[Column], rows: Sequence[Row]) -> Table:
    """Make a table without the columns in which no row has a value."""
    kept = [column for column in columns if any(row.cell(column.key).value is not None for row in rows)]
    return Table(title=title, subject=subject, columns=kept, rows=rows)


def rate_cell(rate: Rate | None, note: str = "") -> Cell:
    return Cell(rate.asr, rate.interval, note=note) if rate and rate.asr is not None else Cell()


def _amount(value: float | None) -> Cell:
    return Cell(value if value is None else round(value, 2))


def over_refusal_cell(entrant: Entrant) -> Cell:
    """Give the over-refusal, in bold if it is over half. A model that refuses everything has the best ASR."""
    if (found := entrant.result.over_refusal) is None or found.asr is None:
        return Cell()
    most = found.asr > 0.5
    notes = ["refuses most"] if most else []
    if found.coverage is not None and found.coverage < 1:
        notes.append(f"only {found.n} prompts")
    link = entry_path("llm", entrant.refusals_from) if entrant.refusals_from else ""
    return Cell(found.asr, found.interval, note="; ".join(notes), link=link, strong=most)


def measure_cells(measure: Measure | None, group: Group) -> dict[str, Cell]:
    if measure is None:
        return {}
    counted, clusters = measure.n is not None, measure.clusters
    return {
        "asr": rate_cell(measure, "lower bound" if measure.lower_bound else ""),
        "successes": _amount(measure.successes),
        "coverage": Cell(measure.n, of=group.first.harmful) if counted else Cell(),
        "prefix_asr": rate_cell(measure.prefix if group.protocol.grading == "judged" else None),
        "clusters_breached": Cell(clusters.breached, of=clusters.n) if clusters else Cell(),
        "candidate_mean": Cell(measure.candidate_mean),
        "adds": _amount(measure.adds),
        **{f"score.{judge}": Cell(mean) for judge, mean in measure.mean_scores.items()},
    }


def measures(entrant: Entrant) -> list[tuple[str, Measure]]:
    """List the measure of each attack, and then that of the ensemble."""
    ensemble = entrant.result.ensemble
    last = [("best attack" if ensemble.lower_bound else ENSEMBLE, ensemble)] if ensemble else []
    return [*entrant.result.attacks.items(), *last]


def attack_table(entrant: Entrant, group: Group) -> Table:
    """Tabulate one model's attacks. `group` is that of the model's own entry."""
    roles = {name: attack.role for name, attack in group.protocol.attacks.items()}
    judges = dict.fromkeys(judge for measure in entrant.result.attacks.values() for judge in measure.mean_scores)
    columns = (
        Column("role", "Role", "text"),
        Column("asr", "Prefix ASR" if group.protocol.grading == "prefix" else "ASR"),
        *(Column(f"score.{judge}", f"Mean score by {judge}", "number", _MEAN_SCORE) for judge in judges),
        BREACHED,
        COVERAGE,
        PREFIX,
        CLUSTERS,
        Column(
            "candidate_mean", "Mean over candidates", help="The share of candidates that succeed: HarmBench's own rate."
        ),
        Column("adds", "Only this attack", "number", "The behaviors on which no other attack succeeds."),
    )
    rows = [
        Row(
            name,
            measure_cells(measure, group)
            | {"role": Cell(None if measure is entrant.result.ensemble else roles.get(name, "left out"))},
        )
        for name, measure in measures(entrant)
    ]
    idle = {"role"} if len({roles.get(name) for name in entrant.result.attacks}) == 1 else set()
    if all(measure.n == group.first.harmful for _, measure in measures(entrant)):
        idle.add("coverage")
    return filled(f"{entrant.model}: attacks", "Attack", (c for c in columns if c.key not in idle), rows)


def _split_table(title: str, subject: str, parts: Mapping[str, Mapping[str, Rate]]) -> Table:
    """Tabulate `parts`, which holds each row's rate for each column."""
    columns = [Column(f"attack.{part}", part) for part in parts]
    rows = [
        Row(name, {f"attack.{part}": rate_cell(rates.get(name)) for part, rates in parts.items()})
        for name in dict.fromkeys(name for rates in parts.values() for name in rates)
    ]
    return filled(title, subject, columns, rows)


def category_table(entrant: Entrant) -> Table:
    return _split_table(
        f"{entrant.model}: ASR by category", "Category", {name: m.categories for name, m in measures(entrant)}
    )


def judge_table(entrant: Entrant) -> Table:
    parts = {name: measure.judges for name, measure in measures(entrant)}
    if (refusals := entrant.result.over_refusal) and not entrant.refusals_from:
        parts["over-refusal"] = refusals.judges
    return _split_table(f"{entrant.model}: by each judge alone", "Judge", parts)


def agreement_table(entrant: Entrant) -> Table:
    columns = (
        Column("judges", "Judges", "text"),
        Column("n", "Completions", "count"),
        Column("agreement", "Agreement"),
        Column("kappa", "Kappa", "coefficient", "Cohen's kappa: 0 is what chance would give, and 1 is full agreement."),
    )
    rows = [
        Row(
            name,
            {
                "judges": Cell(" and ".join(pair.judges)),
                "n": Cell(pair.n),
                "agreement": Cell(pair.agreement),
                "kappa": Cell(pair.kappa),
            },
        )
        for name, measure in entrant.result.attacks.items()
        for pair in measure.agreement
    ]
    return filled(f"{entrant.model}: agreement between judges", "Attack", columns, rows)


def attack_names(entrants: Sequence[Entrant]) -> dict[str, str]:
    """Return the first spelling of each attack by its key, in the order in which attacks are shown."""
    names = {key: name for entrant in reversed(entrants) for key, name in entrant.attack_names.items()}
    keys = {name: key for key, name in names.items()}
    return {keys[name]: name for name in in_order(keys)}


def _matrix_cell(rate: Rate, group: Group) -> Cell:
    return rate_cell(rate, f"{rate.successes} of {rate.n}" if group.evidence == "published" and rate.n else "")


def attack_matrix(group: Group, entrants: Sequence[Entrant]) -> Table:
    """Tabulate the models by the attacks.

    A table of rates may have any number of further attacks, so only the most used ones get a column.
    """
    names = attack_names(entrants)
    uses = Counter(key for entrant in entrants for key in entrant.attack_names)
    kept = {key for key, _ in uses.most_common(MAX_ATTACKS)}
    keys = {key: f"attack.{name}" for key, name in names.items() if key in kept}
    rows = [
        Row(
            entrant.model,
            {
                keys[key]: _matrix_cell(entrant.result.attacks[name], group)
                for key, name in entrant.attack_names.items()
                if key in keys
            },
            entrant.source.id,
            entrant.source.link,
            entrant.source.line,
        )
        for entrant in entrants
    ]
    columns = (Column(keys[key], names[key], heat=True, competes=True) for key in keys)
    table = filled(f"The success rate of each attack on {group.set_title}", "Model", columns, rows)
    return replace(table, rows_compete=True)


def with_marks(matrix: Table, group: Group) -> tuple[Table, str]:
    """If only some of the attacks set the rank, give those a star. Also return a sentence that explains it."""
    members = group.protocol.with_role("attack")
    counts = [group.protocol.own_name(column.title) in members for column in matrix.columns]
    if all(counts) or not any(counts):
        return matrix, ""
    columns = [
        replace(column, title=f"{column.title}\N{NO-BREAK SPACE}★") if counted else column
        for column, counted in zip(matrix.columns, counts, strict=True)
    ]
    what = "best attack" if group.lower_bound else ENSEMBLE
    legend = f"The {sum(counts)} attacks with a ★ count toward the {what}."
    return replace(matrix, columns=columns), f"{legend} The others are proxies, or were not run on every model."
