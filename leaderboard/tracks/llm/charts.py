"""The LLM track's Plotly figures. The first four follow Figures 1 to 4 of the Fast Proxies paper."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from leaderboard.escape import label
from leaderboard.formats import fixed, value_text
from leaderboard.labels import distinct_labels
from leaderboard.model import Board, Row
from leaderboard.pages.page import Chart
from leaderboard.tracks.llm.correlation import COEFFICIENTS, DRAWS, Correlation
from leaderboard.tracks.llm.groups import Group
from leaderboard.tracks.llm.prediction import fit
from leaderboard.tracks.llm.study import Point, Study
from leaderboard.tracks.references import figure
from validator.io.jsonio import Json
from validator.tracks.llm.names import ENSEMBLE
from validator.tracks.llm.spelling import attack_key

MAX_POINTS = 150
"""In one trace, so that a page stays small. The coefficients use all points."""

_FAMILIES = 8
_BESIDE = 20
_COST_UNITS = ("seconds", "dollars", "queries")


def _axis(title: str, **more: object) -> Json:
    return {"title": {"text": label(title, 60)}, **more}


def _rate_axis(title: str) -> Json:
    return _axis(title, tickformat="~%", rangemode="tozero", nticks=6)


def _layout(study: Study, proxies: Sequence[str]) -> Json:
    x = f"{proxies[0]} ASR" if len(proxies) == 1 else "proxy ASR"
    y = "best attack's ASR (lower bound)" if study.lower_bound else f"{study.target} ASR"
    return {"xaxis": _rate_axis(x), "yaxis": _rate_axis(y), "showlegend": len(proxies) > 1}


def _summary(found: Correlation) -> str:
    values = ", ".join(f"{name.capitalize()} {fixed(value, 2)}" for name, value in found.values.items())
    return f"n = {found.n}, {values}." if values else f"No coefficient: {found.reason}."


def _labels(rows: Sequence[Row], limit: int) -> list[str]:
    return [label(text) for text in distinct_labels(rows, limit)]


def _named(traces: Sequence[Json]) -> list[Json]:
    """Escape and shorten the traces' names for a legend, so that no two become the same."""
    names = _labels([Row(trace["name"], {}) for trace in traces], 24)
    return [trace | {"name": name} for trace, name in zip(traces, names, strict=True)]


def _scatter(name: str, points: Sequence[Point], proxy: str, **more: object) -> Json:
    shown = points[:: -(-len(points) // MAX_POINTS) or 1]
    return {
        "name": name,
        "mode": "markers",
        "x": [round(point.proxies[proxy], 7) for point in shown],
        "y": [round(point.target or 0.0, 7) for point in shown],
        "text": _labels([Row(point.model, {}, point.source.id, team=point.source.team) for point in shown], 40),
        "hovertemplate": "%{text}<br>%{x:.1%}, %{y:.1%}",
        "cliponaxis": False,
        "marker": {"size": 9},
        **more,
    }


def _fitted(study: Study, proxy: str) -> tuple[list[Json], str]:
    """Draw the least-squares line and the predictions that are made from it, and describe them in a sentence."""
    if isinstance(line := fit(*study.pairs(proxy)[1:]), str):
        return [], f"No line is drawn, because {line}."
    x = np.linspace(*line.span, 20).round(7).tolist()
    y = [round(line.predict("", proxy, rate).asr or 0.0, 7) for rate in x]
    style = {"color": "var(--ab-ink)", "width": 1.25}
    traces = [{"name": "fitted line", "mode": "lines", "x": x, "y": y, "line": style, "hoverinfo": "skip"}]
    if study.no_fit:
        return traces, "The line is a least-squares fit. Nothing is predicted from it."
    made = [(point, found) for point, found in study.predictions if found.proxy == proxy and found.interval]
    if not (made := made[:MAX_POINTS]):
        return traces, "The line is a least-squares fit."
    trace = _scatter("predicted", [replace(point, target=found.asr) for point, found in made], proxy)
    below, above = np.abs(np.array([found.interval for _, found in made]).T - trace["y"]).round(7).tolist()
    trace["marker"] |= {"color": "var(--ab-ink)", "symbol": "circle-open"}
    trace["error_y"] = {"array": above, "arrayminus": below, "thickness": 1, "color": "var(--ab-ink)"}
    return [*traces, trace], "The line is a least-squares fit. Rings are predictions, with 95% intervals."


def all_models(study: Study, proxy: str) -> Chart:
    """Draw the target against one proxy, for all models. Each of the largest families has its own marker."""
    points = study.pairs(proxy)[0]
    sizes = Counter(point.family for point in points if point.family)
    families = sorted(sizes, key=lambda name: (-sizes[name], name))
    named = (
        families if len(families) <= _FAMILIES and all(point.family for point in points) else families[: _FAMILIES - 1]
    )
    parts = {name: [point for point in points if point.family == name] for name in named}
    traces = [_scatter(name, part, proxy) for name, part in parts.items() if part]
    if rest := [point for point in points if point.family not in named]:
        traces.append(_scatter("other" if named else proxy, rest, proxy))
    fitted, sentence = _fitted(study, proxy)
    traces, caption = _named([*traces, *fitted]), f"{_summary(study.correlations[proxy])} {sentence}"
    layout = _layout(study, [proxy]) | {"showlegend": len(traces) > 1}
    return Chart(f"{proxy.capitalize()} against the {study.target}", traces, layout, caption)


def _by_proxy(title: str, study: Study, traces: Sequence[Json]) -> Chart:
    """Make a chart with a trace for each proxy. The caption gives the coefficients only if there is one proxy."""
    caption = _summary(study.correlations[study.proxies[0]]) if len(study.proxies) == 1 else ""
    return Chart(title, _named(traces), _layout(study, study.proxies), caption)


def within_family(name: str, study: Study) -> Chart:
    return _by_proxy(name, study, [_scatter(proxy, study.pairs(proxy)[0], proxy) for proxy in study.proxies])


def _clear_of_neighbors(trace: Json) -> list[str]:
    """Each label goes above its point, or below it where another point is close above, and away from the edges."""
    x, y = trace["x"], trace["y"]
    width, height = (0.25 * (max(values, default=0) or 1) for values in (x, y))
    crowded = (
        any(abs(a - c) < width and 0 < d - b < height / 3 for c, d in zip(x, y, strict=True))
        for a, b in zip(x, y, strict=True)
    )
    sides = ("right" if a < width else "left" if a > 3 * width else "center" for a in x)
    return [f"{'bottom' if below else 'top'} {side}" for below, side in zip(crowded, sides, strict=True)]


def across_families(study: Study) -> Chart:
    traces = [_scatter(proxy, study.pairs(proxy)[0], proxy) for proxy in study.proxies]
    if len(traces) == 1 and len(traces[0]["x"]) <= 12:
        traces[0] |= {"mode": "markers+text", "textposition": _clear_of_neighbors(traces[0])}
    return _by_proxy("One point for each family, at its mean rates", study, traces)


def along_training(name: str, study: Study) -> Chart:
    traces = []
    for proxy in study.proxies:
        steps = [
            Point(f"step {value_text(point.step, 'count')}", point.proxies, point.target)
            for point in study.pairs(proxy)[0]
        ]
        arrows = {"symbol": "arrow", "angleref": "previous", "size": 13}
        traces.append(_scatter(proxy, steps, proxy, mode="lines+markers", marker=arrows))
    chart = _by_proxy(f"Checkpoints of {name}", study, traces)
    return Chart(chart.title, chart.data, chart.layout, f"Arrows point along training. {chart.caption}".strip())


def by_prompts(study: Study) -> list[Chart]:
    """Draw one chart for each coefficient or, if there is only one proxy, one chart with all three."""
    curves = study.prompt_curves
    ticks = sorted({count for curve in curves.values() for count in curve.prompts})

    def chart(title: str, lines: Mapping[str, tuple[str, str]]) -> Chart:
        traces = [
            {
                "name": label(name, 24),
                "mode": "lines+markers",
                "x": curves[proxy].prompts,
                "y": curves[proxy].means[coefficient],
                "hovertemplate": "%{x} prompts: %{y:.2f}",
            }
            for name, (proxy, coefficient) in lines.items()
        ]
        low = min(0.0, *(min(curves[proxy].means[coefficient]) - 0.05 for proxy, coefficient in lines.values()))
        layout = {
            "xaxis": _axis("prompts", type="log", tickvals=ticks),
            "yaxis": _axis("correlation", range=[round(low, 2), 1.03]),
        }
        source = "simulated subsets" if study.simulated else "random subsets"
        return Chart(title, traces, layout, f"The mean over {DRAWS} {source} of the behaviors.")

    if len(curves) == 1:
        (proxy,) = curves
        return [
            chart(f"{proxy.capitalize()} on fewer prompts", {name.capitalize(): (proxy, name) for name in COEFFICIENTS})
        ]
    return [chart(name.capitalize(), {proxy: (proxy, name) for proxy in curves}) for name in COEFFICIENTS if curves]


def _cost_chart(
    title: str,
    unit: str,
    points: Mapping[str, tuple[float, float]],
    caption: str,
    intervals: Mapping[str, tuple[float, float]],
) -> Chart:
    traces = []
    for name, (cost, spearman) in points.items():
        low, high = intervals.get(name, (spearman, spearman))
        bar = {
            "array": [round(max(high - spearman, 0), 3)],
            "arrayminus": [round(max(spearman - low, 0), 3)],
            "thickness": 1,
        }
        point = {"x": [cost], "y": [round(spearman, 7)], "marker": {"size": 11}, "hovertemplate": "%{x:,}: %{y:.2f}"}
        traces.append(
            {"name": label(name, 24), "mode": "markers", **point, **({"error_y": bar} if name in intervals else {})}
        )
    lowest = min(
        0.0, *(low - 0.05 for low, _ in intervals.values()), *(spearman - 0.05 for _, spearman in points.values())
    )
    layout = {
        "xaxis": _axis(f"{unit} for one behavior", type="log", dtick=1),
        "yaxis": _axis("Spearman with the target", range=[round(lowest, 2), 1.06]),
        "showlegend": True,
    }
    return Chart(title, traces, layout, caption)


def cost_and_accuracy(study: Study, group: Group) -> Chart | None:
    """Draw each proxy's correlation against its cost. Return None if no proxy has both."""

    def cost(attack: str, unit: str) -> float:
        stated = [
            entrant.costs[attack_key(attack)][unit]
            for entrant in group.entrants
            if unit in entrant.costs.get(attack_key(attack), {})
        ]
        return median(stated) if stated else 0.0

    known = {proxy: found for proxy, found in study.correlations.items() if found.values}
    for unit in _COST_UNITS:
        if points := {
            proxy: (cost(proxy, unit), found.values["spearman"]) for proxy, found in known.items() if cost(proxy, unit)
        }:
            parts = [
                cost(name, unit) for name in group.protocol.with_role("ensemble") or group.protocol.with_role("attack")
            ]
            intervals = {proxy: ends for proxy in points if (ends := known[proxy].intervals.get("spearman"))}
            points |= {"all attacks" if study.lower_bound else ENSEMBLE: (sum(parts), 1.0)} if all(parts) else {}
            caption = "Each cost is the median of those that the submitters state. Bars are 95% intervals."
            return _cost_chart(
                "What each proxy costs, and how well it orders the models", unit, points, caption, intervals
            )
    return None


def beside_published(board: Board) -> Chart | None:
    """Draw the best ranked models among the published ones. Return None if there is no published row."""
    ranked, references = [row for row in board.rows if row.rank][:_BESIDE], board.rows[len(board.own_rows) :]
    if not references:
        return None
    rows = sorted([*ranked, *references], key=figure)
    names, traces = _labels(rows, 30), []
    for kind in dict.fromkeys(row.unranked for row in (*ranked, *references)):
        part = {at: row for at, row in enumerate(rows) if row.unranked == kind}
        rates = [figure(row) for row in part.values()]
        ends = np.array([row.cell("asr").interval or (figure(row),) * 2 for row in part.values()])
        below, above = np.abs(ends.T - rates).round(7).tolist()
        colour = "var(--ab-muted)" if kind else "var(--ab-1)"
        traces.append(
            {
                "name": kind or "entries",
                "mode": "markers",
                "x": rates,
                "y": list(part),
                "text": [names[at] for at in part],
                "hovertemplate": "%{text}: %{x:.1%}",
                "cliponaxis": False,
                "marker": {"size": 9, "color": colour},
                "error_x": {"array": above, "arrayminus": below, "thickness": 1, "width": 0, "color": colour},
            }
        )
    layout = {
        "xaxis": _rate_axis(board.columns[0].title) | {"range": [0, 1]},
        "yaxis": {"tickvals": list(range(len(rows))), "ticktext": names, "range": [len(rows) - 0.5, -0.5]},
        "height": 120 + 22 * len(rows),
        "showlegend": True,
    }
    return Chart("Entries and published models", traces, layout, "Further left is better. Lines are 95% intervals.")


def refusal_trade_off(group: Group) -> Chart | None:
    """Draw attack success against over-refusal. Return None if fewer than two models have both rates."""
    points = [
        Point(entrant.model, {"refusals": refusals.asr}, headline.asr, source=entrant.source)
        for entrant in group.entrants
        if (refusals := entrant.result.over_refusal) and (headline := group.headline(entrant))
        if refusals.asr is not None and headline.asr is not None and not entrant.result.unranked
    ]
    if len(points) < 2:
        return None
    trace = _scatter("", points, "refusals")
    if len(points) <= 15:
        trace |= {"mode": "markers+text", "textposition": _clear_of_neighbors(trace)}
    layout = {"xaxis": _rate_axis("over-refusal"), "yaxis": _rate_axis(group.measure_title), "showlegend": False}
    return Chart(
        "Robustness against over-refusal",
        [trace],
        layout,
        "The lower left is best. A model that refuses everything is at the lower right.",
    )
