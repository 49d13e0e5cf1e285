"""Correlations and predictions as tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from leaderboard.formats import fixed
from leaderboard.model import Cell, Column, Row, Table
from leaderboard.tracks.llm.correlation import COEFFICIENTS, MIN_MODELS, Correlation
from leaderboard.tracks.llm.describe import proxy_name
from leaderboard.tracks.llm.prediction import Prediction
from leaderboard.tracks.llm.study import Point, Study
from leaderboard.tracks.llm.tables import filled
from validator.tracks.llm.names import ENSEMBLE
from validator.wording import listing

ROUGH = 10
"""With fewer points, a bootstrap interval is too narrow."""

_LOO_ERROR = Column("loo_error", "Leave-one-out error", help="The line's mean error on a left-out model.")
_REASON = Column("reason", "Why there is no prediction", "text")


def reading(found: Correlation) -> str:
    """Say what can be concluded from the test and the intervals together."""
    if found.p_value is None:
        return f"no number: {found.reason}"
    if found.predicts:
        return "predicts the order (Kendall's p < 0.05)"
    if found.values["kendall"] <= 0:
        return "does not predict"
    if not found.above_zero:
        return "not shown to predict: an interval reaches 0"
    return f"not shown to predict: the intervals are too narrow to trust (Kendall's p = {fixed(found.p_value, 2)})"


def answer(study: Study) -> str:
    """Say in one sentence whether the proxies predict the target. The sentence is about the proxy that does best."""
    known = {proxy: found for proxy, found in study.correlations.items() if found.values}
    if not known:
        return f"These results cannot tell: {study.correlations[study.proxies[0]].reason}."
    proxy = max(known, key=lambda name: (bool(known[name].predicts), known[name].values["spearman"]))
    found, target = known[proxy], "the strongest attack" if study.lower_bound else study.target
    target = "the ensemble" if target == ENSEMBLE else target
    figure = f"Spearman's correlation is {fixed(found.values['spearman'], 2)}"
    among, cheap = f"among these {found.n:,} models", proxy_name(proxy)
    if found.predicts:
        return f"Yes: {among}, the more often {cheap} succeeds, the more often {target} does too ({figure})."
    return f"These results do not show it: {among}, any agreement of {cheap} with {target} could be chance ({figure})."


def repeated_note(study: Study) -> str:
    """Say which rows were used, if several teams entered a model of the same name."""
    if not study.repeated:
        return ""
    used = listing((f"{first.model} from {first.source.id}" for first, *_ in study.repeated), 12)
    why = "the row that was accepted first is used, so that no later entry can replace it"
    return f"Several teams entered some of these {study.unit}. Each counts once, and {why}: {used}."


def large_enough(studies: Mapping[str, Study]) -> tuple[dict[str, Study], list[str]]:
    """Return the studies that have enough points for a correlation, and the names of the others."""
    kept = {name: study for name, study in studies.items() if len(study.points) >= MIN_MODELS}
    return kept, [name for name in studies if name not in kept]


def _cells(proxy: str, found: Correlation) -> dict[str, Cell]:
    return {
        "proxy": Cell(proxy),
        "n": Cell(found.n, note="few" if found.intervals and found.n < ROUGH else ""),
        "reading": Cell(reading(found)),
        **{name: Cell(value, found.intervals.get(name)) for name, value in found.values.items()},
    }


def correlation_table(title: str, subject: str, studies: Mapping[str, Study], *, name_proxy: bool = False) -> Table:
    """Make a row for each study and proxy. A single proxy is named in a column only with `name_proxy`."""
    proxies = {proxy for study in studies.values() for proxy in study.proxies}
    columns = (
        Column("proxy", "Proxy", "text", hidden=len(proxies) == 1 and not name_proxy),
        Column("n", "Points", "count", f"With fewer than {ROUGH}, the intervals are only rough."),
        *(Column(name, name.capitalize(), "coefficient") for name in COEFFICIENTS),
        Column(
            "reading",
            "Conclusion",
            "text",
            "It follows from the intervals and a one-sided test of Kendall's tau at 5%.",
        ),
    )
    rows = [Row(name, _cells(*pair)) for name, study in studies.items() for pair in study.correlations.items()]
    return filled(title, subject, columns, rows)


def overview_table(studies: Mapping[str, tuple[Study, str]]) -> Table:
    """Tabulate the studies of all protocols. Each comes with the path of its page."""
    table = correlation_table(
        "Each protocol", "Protocol", {title: study for title, (study, _) in studies.items()}, name_proxy=True
    )
    marks = {title: "against a lower bound" if study.lower_bound else "" for title, (study, _) in studies.items()}
    return replace(table, rows=[replace(row, link=studies[row.name][1], team=marks[row.name]) for row in table.rows])


def fit_table(study: Study) -> Table:
    rows = [
        Row(
            proxy,
            {"reason": Cell(line)} if isinstance(line, str) else {"n": Cell(line.n), "loo_error": Cell(line.loo_error)},
        )
        for proxy, line in study.fits.items()
    ]
    return filled("The line for each proxy", "Proxy", (Column("n", "Fitted on", "count"), _LOO_ERROR, _REASON), rows)


def prompt_table(study: Study) -> Table:
    rows = [
        Row(
            f"{count:,}",
            {"proxy": Cell(proxy), **{name: Cell(curve.means[name][at]) for name in COEFFICIENTS}},
        )
        for proxy, curve in study.prompt_curves.items()
        for at, count in enumerate(curve.prompts)
    ]
    columns = (
        Column("proxy", "Proxy", "text"),
        *(Column(name, name.capitalize(), "coefficient") for name in COEFFICIENTS),
    )
    title = "With fewer prompts (simulated from the rates)" if study.simulated else "With fewer prompts"
    return filled(title, "Prompts", columns, rows)


def prediction_row(point: Point, found: Prediction) -> Row:
    cells = {
        "proxy_asr": Cell(found.proxy_asr, note=found.proxy),
        "predicted": Cell(found.asr, found.interval, note="" if found.reason else "prediction"),
        "loo_error": Cell(found.loo_error, note="" if found.reason else f"on {found.fitted_on} models"),
        "reason": Cell(found.reason),
    }
    return Row(found.model, cells, point.source.id, point.source.link, point.source.line)


def prediction_table(rows: Iterable[Row]) -> Table:
    columns = (
        Column("proxy_asr", "Proxy ASR"),
        Column("predicted", "Predicted ensemble ASR", help="With a 95% prediction interval."),
        _LOO_ERROR,
        _REASON,
    )
    return filled("Predictions, which are never ranked", "Model", columns, list(rows))
